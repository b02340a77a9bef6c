"""Values as Sluice reads and writes them."""

import json
import sys
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

Duration = timedelta | float
"""A timedelta, or a number of seconds."""

_DEEPEST_ANSWER = 1100  # An input may be 1,000 levels deep.


def encode(value: object, default: Callable[[Any], object] | None = None) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"), default=default)


def decode(text: bytes) -> Any:
    """Reads whatever a node may send, so that one odd input cannot spoil a claim of many."""
    try:
        return json.loads(text, parse_int=_integer)
    except RecursionError:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _DEEPEST_ANSWER)
        try:
            return json.loads(text, parse_int=_integer)
        finally:
            sys.setrecursionlimit(limit)


def _integer(digits: str) -> int | Decimal:
    try:
        return int(digits)
    except ValueError:  # It has more digits than Python converts.
        return Decimal(digits)


def seconds(span: Duration) -> float:
    return span.total_seconds() if isinstance(span, timedelta) else span


def duration(span: Duration) -> str:
    try:
        return f"{round(seconds(span) * 1000)}ms"
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{span!r} is not a duration: use a timedelta or a number of seconds") from None


def moment(name: str, time: datetime) -> str:
    if time.utcoffset() is None:
        raise ValueError(f"{name} is {time}, which has no time zone: give it one, as in datetime.now(UTC)")
    return time.isoformat()


def fields(options: Mapping[str, object]) -> dict[str, object]:
    """Writes the times and durations among options as text, and leaves out what is None."""
    return {name: _field(name, value) for name, value in options.items() if value is not None}


def _field(name: str, value: object) -> object:
    if isinstance(value, datetime):
        return moment(name, value)
    if isinstance(value, timedelta | int | float) and name in {"wait", "max_wait", "delay", "max_delay", "timeout"}:
        return duration(value)
    if isinstance(value, Mapping):
        return fields(value)
    return value
