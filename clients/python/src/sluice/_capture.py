"""Copies what a function writes with `logging` to its job's log.

It wraps two methods of Logger. A handler on the root logger would miss the loggers that do not propagate, be lost to
dictConfig, and turn off basicConfig and the last resort, and so change what the application's own log shows.
"""

import contextlib
import contextvars
import functools
import logging
import sys
import threading
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from ._node import log

Write = Callable[[int, str], None]
"""Takes a line's level and its text."""


class _Lone(NamedTuple):
    write: Write
    older_threads: Container[threading.Thread]


_writer = contextvars.ContextVar[Write | None]("writer", default=None)
_lone: _Lone | None = None
_FORMATTER = logging.Formatter()
# These only repeat the job's history, and would make every job pay for a log.
_NOT_COPIED = (log.name, "django.tasks")


@contextlib.contextmanager
def capturing(write: Write) -> Iterator[None]:
    """Covers this context and its copies: tasks, asyncio.to_thread and the like."""
    _install()
    before = _writer.set(write)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _writer.reset(before)


def adopt_new_threads(write: Write | None) -> None:
    """A thread has no context of its starter's. While a process has one attempt, those that begin are taken for its."""
    global _lone
    _lone = write and _Lone(write, threading.enumerate())


def _current() -> Write | None:
    if write := _writer.get():
        return write
    lone = _lone
    return lone.write if lone and threading.current_thread() not in lone.older_threads else None


@functools.cache
def _install() -> None:
    is_enabled, call_handlers = logging.Logger.isEnabledFor, logging.Logger.callHandlers

    def is_enabled_or_wanted(self: logging.Logger, level: int) -> bool:
        return is_enabled(self, level) or (level >= logging.INFO and bool(_current()) and _is_wanted(self, level))

    def call_handlers_and_copy(self: logging.Logger, record: logging.LogRecord) -> None:
        write = _current()
        if not write or is_enabled(self, record.levelno) or not _is_wanted(self, record.levelno):
            call_handlers(self, record)  # First, since a handler's filter may take secrets out of the record.
        else:
            record = _filtered(self, record)
        if write and self.name not in _NOT_COPIED:
            with contextlib.suppress(Exception):  # As in any handler, a bad format does not fail the caller.
                write(record.levelno, _FORMATTER.format(record))

    logging.Logger.isEnabledFor = is_enabled_or_wanted  # type: ignore[method-assign]
    logging.Logger.callHandlers = call_handlers_and_copy  # type: ignore[method-assign]


def _filtered(logger: logging.Logger | None, record: logging.LogRecord) -> logging.LogRecord:
    """Lets the handlers' filters take secrets out of a record that the handlers will not write."""
    while logger:
        for handler in logger.handlers:
            with contextlib.suppress(Exception):
                if isinstance(changed := handler.filter(record), logging.LogRecord):
                    record = changed
        logger = logger.parent if logger.propagate else None
    return record


def _is_wanted(logger: logging.Logger, level: int) -> bool:
    """Whether only the root's default level keeps a line of the application's own from being written.

    Libraries are left out, since some show URLs or statements at that level.
    """
    if logger.disabled or level <= logger.manager.disable or logging.root.level != logging.WARNING:
        return False
    each = logger
    while each.parent:
        if each.level:
            return False
        each = each.parent
    return not _is_library(logger.name.partition(".")[0])


def _is_library(name: str) -> bool:
    module = sys.modules.get(name)
    place = getattr(module, "__path__", None) or getattr(module, "__file__", "")
    return name != "__main__" and (name in sys.stdlib_module_names or "-packages" in str(place))
