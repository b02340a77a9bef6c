"""Treats Django's connections as Django does around a request, in any worker of a process that has set Django up."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import AsyncIterator, Iterator

from ._attempt import AsyncAttempt, Attempt

_inherited: list[object] = []
"""What belongs to the parent process. If it were collected, its driver might end the parent's session."""


def around(
    attempt: Attempt | AsyncAttempt,
) -> contextlib.AbstractContextManager[None] | contextlib.AbstractAsyncContextManager[None]:
    if not _is_set_up():
        return contextlib.nullcontext()
    return _in_task() if isinstance(attempt, AsyncAttempt) else _in_thread()


@functools.cache
def watch_forks() -> None:
    """Covers the worker's processes, and those that a function forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_drop_inherited)


def _drop_inherited() -> None:
    """Drops the parent's connections and pools without closing them, so that this process opens its own."""
    if not _is_set_up():
        return
    from django.db import connections

    for connection in connections.all(initialized_only=True):
        if connection.vendor != "sqlite":  # Its database may be in memory.
            _inherited.append(connection.connection)
            connection.connection = None
            connection.in_atomic_block = connection.needs_rollback = False
    if postgresql := sys.modules.get("django.db.backends.postgresql.base"):
        pools = getattr(postgresql.DatabaseWrapper, "_connection_pools", {})  # Django can only close a pool.
        _inherited.extend(pools.values())
        pools.clear()


def _is_set_up() -> bool:
    return "django.db" in sys.modules and bool(sys.modules["django.conf"].settings.configured)


@contextlib.contextmanager
def _in_thread() -> Iterator[None]:
    from django.db import close_old_connections, reset_queries

    reset_queries()
    close_old_connections()
    try:
        yield
    finally:
        _release(keep=threading.current_thread() is threading.main_thread())  # No other outlasts its attempt.


@contextlib.asynccontextmanager
async def _in_task() -> AsyncIterator[None]:
    """Gives the attempt's calls of the ORM a thread of their own, and so a connection and a transaction."""
    from asgiref.sync import ThreadSensitiveContext, sync_to_async

    async with ThreadSensitiveContext():  # type: ignore[no-untyped-call, unused-ignore]  # By its version.
        try:
            yield
        finally:
            await sync_to_async(_release)(keep=False)


def _release(*, keep: bool) -> None:
    """With keep, connections stay for CONN_MAX_AGE."""
    from django.core.cache import caches
    from django.db import close_old_connections, connections

    if keep:
        close_old_connections()
    else:
        connections.close_all()
    caches.close_all()
