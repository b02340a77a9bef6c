"""An attempt's log lines on their way to a node."""

import collections
import logging
import re
import uuid
from datetime import UTC, datetime

from ._json import encode

_LONGEST_LINE = 8000  # A node would cut the end off one that is much longer.
_MOST_AT_EACH_END = 1 << 20
_MOST_IN_A_BATCH, _LONGEST_BATCH = 500, 1 << 19
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_LEVELS = (logging.ERROR, "error"), (logging.WARNING, "warn"), (logging.INFO, "info")


def storable(text: str) -> str:
    """A node would refuse a whole request for one character that PostgreSQL cannot store."""
    return _UNSTORABLE.sub("\ufffd", text)


def level_name(level: int) -> str:
    return next((name for least, name in _LEVELS if level >= least), "debug")


def shorten(message: str) -> str:
    """Keeps both ends, since a traceback ends with its error. The dots tell a node to blank a secret that is cut."""
    if (excess := len(message) - _LONGEST_LINE) > 0:
        half = _LONGEST_LINE // 2
        message = f"{message[:half]}... [{excess} characters dropped] ...{message[-half:]}"
    return storable(message)


class Outbox:
    """While no node keeps up, it holds the first lines and the last, and counts those between."""

    def __init__(self) -> None:
        self._first, self._last = collections.deque[str](), collections.deque[str]()
        self._first_bytes = self._last_bytes = self._dropped = 0

    def __bool__(self) -> bool:
        return bool(self._first or self._last)

    def add(self, level: str, message: str) -> None:
        line = encode({"level": level, "message": message, "at": datetime.now(UTC).isoformat()})
        if not self._last and self._first_bytes < _MOST_AT_EACH_END:
            self._first.append(line)
            self._first_bytes += len(line)
            return
        self._last.append(line)
        self._last_bytes += len(line)
        while self._last_bytes > _MOST_AT_EACH_END:
            self._last_bytes -= len(self._last.popleft())
            self._dropped += 1

    def take(self) -> str:
        """Returns the body of the next request. Its key lets that be sent again."""
        if not self._first:
            if self._dropped:
                notice = encode({"dropped": self._dropped})
                self._last.appendleft(notice)
                self._last_bytes += len(notice)
            self._first, self._last = self._last, self._first
            self._first_bytes, self._last_bytes, self._dropped = self._last_bytes, 0, 0
        batch: list[str] = []
        before = self._first_bytes
        while self._first and len(batch) < _MOST_IN_A_BATCH and before - self._first_bytes < _LONGEST_BATCH:
            batch.append(self._first.popleft())
            self._first_bytes -= len(batch[-1])
        return f'{{"key":"{uuid.uuid4().hex}","lines":[{",".join(batch)}]}}'
