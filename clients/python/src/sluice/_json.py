"""Values as Sluice reads and writes them."""

import json
import sys
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Self

import pydantic_core

Duration = timedelta | float
"""A timedelta, or a number of seconds."""

_DEEPEST_ANSWER = 1100  # An input may be 1,000 levels deep.
_DURATIONS = frozenset({"wait", "max_wait", "delay", "max_delay", "timeout", "every", "succeed_within"})


class _Digits(float):
    """A number of which a float alone would lose digits, such as 19.90. They go on to a Decimal, or back to JSON."""

    __slots__ = ("_text",)
    _text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number._text = text
        return number

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._text,)

    def __repr__(self) -> str:
        return self._text


def encode(value: object) -> str:
    """Writes dates, decimals, UUIDs, enums, dataclasses and models too. May raise TypeError or ValueError."""
    try:
        text = _ENCODER.encode(value)
    except _Unwritable:
        raise
    except TypeError:  # A key is a date or the like.
        return _ENCODER.encode(_convert(value))
    return _encode_digits(value) if "." in text and has_digits(value) else text


class _Unwritable(TypeError):
    pass


def _plain(value: object) -> object:
    # An iterator would be used up, and only an annotation could bring back the others.
    if isinstance(value, set | frozenset | bytes | bytearray | Iterator):
        raise _Unwritable(f"a {type(value).__name__} has no form in JSON")
    return _convert(value)


def _convert(value: object) -> object:
    try:
        return pydantic_core.to_jsonable_python(value, by_alias=True, round_trip=True)
    except pydantic_core.PydanticSerializationError as error:
        raise _Unwritable(f"a {type(value).__name__} has no form in JSON: {error}") from None


_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"), default=_plain)


def _encode_digits(value: object) -> str:
    if isinstance(value, dict):
        # The encoder writes the key, as "key":0.
        pairs = (_ENCODER.encode({key: 0})[1:-2] + _encode_digits(item) for key, item in value.items())
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_encode_digits, value)) + "]"
    return repr(value) if isinstance(value, _Digits) else _ENCODER.encode(value)


def has_digits(value: object) -> bool:
    """Whether it holds a number that was read with more digits than its float has."""
    return any(type(leaf) is _Digits for leaf in leaves(value))


def leaves(value: object) -> Iterator[object]:
    """Gives all that is in the lists and dicts of a value, however deep."""
    stack, seen = [value], set()
    while stack:
        if not isinstance(value := stack.pop(), (dict, list, tuple)):
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            stack.extend(value.values() if isinstance(value, dict) else value)


def decode(text: bytes) -> Any:
    """Reads whatever a node may send, so that one odd input cannot spoil a claim of many."""
    try:
        return json.loads(text, parse_int=_integer, parse_float=_fraction)
    except RecursionError:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _DEEPEST_ANSWER)
        try:
            return json.loads(text, parse_int=_integer, parse_float=_fraction)
        finally:
            sys.setrecursionlimit(limit)


def _integer(digits: str) -> int | Decimal:
    try:
        return int(digits)
    except ValueError:  # It has more digits than Python converts.
        return Decimal(digits)


def _fraction(digits: str) -> float:
    return number if repr(number := float(digits)) == digits else _Digits(digits)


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
    if isinstance(value, timedelta | int | float) and name in _DURATIONS:
        return duration(value)
    if isinstance(value, Mapping):
        return dict(value) if name == "tags" else fields(value)
    return value
