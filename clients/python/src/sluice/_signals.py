"""Catches the signals that stop a worker, in this process and in none that it forks."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

_STOP = signal.SIGTERM, signal.SIGINT

_replaced: dict[int, Any] = {}
_forking = threading.local()


@contextlib.contextmanager
def on_stop(handle: Callable[[], object]) -> Iterator[None]:
    try:
        for number in _STOP:
            _replaced[number] = signal.signal(number, lambda *_: handle())
        yield
    finally:
        _restore()


def deaf() -> contextlib.AbstractContextManager[None]:
    """Leaves stopping to the worker's first process, since systemd signals them all. SIG_IGN would outlast an exec."""
    return on_stop(lambda: None)


def _restore() -> None:
    while _replaced:
        number, handler = _replaced.popitem()
        signal.signal(number, handler or signal.SIG_DFL)


def _before_fork() -> None:
    """A child would lose a signal that came before its handlers are back, as that of Pool.terminate may."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, list(_replaced))


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    _restore()
    _unblock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_unblock, after_in_child=_in_child)
