"""What a job keeps is JSON. It is read as the type that the code declares, and only if it fits that exactly."""

import contextlib
import dataclasses
import enum
import functools
import inspect
import types
import typing
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from ._json import decode, encode

_FROM_TEXT: dict[type, Callable[[str], object]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
}


def write(value: object) -> Any:
    """Returns value as plain JSON, or raises TypeError, ValueError or RecursionError."""
    return decode(encode(value, default=_plain).encode())


def _plain(value: Any) -> object:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    if _is_model(type(value)):
        return value.model_dump(mode="json", by_alias=True, round_trip=True)
    raise TypeError(f"a {type(value).__name__} has no form in JSON")


def _is_model(kind: object) -> bool:
    """Knows a model of pydantic, which need not be installed."""
    return hasattr(kind, "model_validate_json")


def result_type(work: Callable[..., object]) -> object:
    """Is what work is annotated to return, or Any."""
    while isinstance(work, functools.partial):
        work = work.func
    kind = Any if inspect.isclass(work) else _hints(work).get("return", Any)
    return typing.get_args(kind)[-1] if typing.get_origin(kind) in (Awaitable, Coroutine) else kind


def _hints(annotated: object) -> dict[str, Any]:
    try:
        return typing.get_type_hints(annotated)
    except (NameError, TypeError):  # An annotation may name what only a type checker imports.
        return {}


def read(kind: Any, value: Any, path: str = "it", exact: bool = True) -> Any:
    """Returns JSON as kind, or raises ValueError. A kind that says nothing of JSON, such as Any, takes it as it is.

    Unless exact, it passes over the fields that kind does not have.
    """
    kind = type(None) if kind is None else kind
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is typing.Annotated:
        return read(arguments[0], value, path, exact)
    if isinstance(kind, typing.NewType):
        return read(kind.__supertype__, value, path, exact)
    if origin in (typing.Union, types.UnionType):
        return _read_either(arguments, value, path, exact)
    if origin is typing.Literal:
        return _read_choice(arguments, value, path)
    if not inspect.isclass(origin):
        return value
    if issubclass(origin, enum.Enum):
        return _read_choice(list(origin), value, path)
    if origin in (type(None), bool, int, str):
        return _expect(value, path, origin)
    if origin is float:
        return float(_expect(value, path, float, int))
    if origin in _FROM_TEXT:
        return _read_text(origin, value, path)
    if _is_model(origin):
        return _read_model(origin, value, path, exact)
    if dataclasses.is_dataclass(origin) or typing.is_typeddict(origin):
        return _read_fields(origin, _expect(value, path, dict), path, exact)
    if origin in (dict, Mapping):
        key, item = arguments or (Any, Any)
        items = _expect(value, path, dict).items()
        return {int(k) if key is int else read(key, k, path): read(item, v, f"{path}.{k}", exact) for k, v in items}
    if origin in (list, Sequence) or issubclass(origin, tuple):
        return _read_items(origin, arguments, _expect(value, path, list), path, exact)
    return value


def _expect(value: Any, path: str, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"{path} is of type {type(value).__name__}, not {kinds[0].__name__}")
    return value


def _read_either(kinds: Sequence[object], value: object, path: str, exact: bool) -> object:
    faults = []
    if not exact:
        with contextlib.suppress(ValueError):  # A kind that has every field is the better choice.
            return _read_either(kinds, value, path, exact=True)
    for kind in sorted(kinds, key=lambda kind: kind is not type(value)):
        try:
            return read(kind, value, path, exact)
        except ValueError as fault:
            faults.append(str(fault))
    raise ValueError("; ".join(faults))


def _read_choice(choices: Sequence[object], value: object, path: str) -> object:
    for choice in choices:
        if encode(write(choice)) == encode(value):
            return choice
    raise ValueError(f"{path} is none of {', '.join(map(repr, choices))}")


def _read_text(kind: type, value: object, path: str) -> object:
    text = str(value) if kind is Decimal and type(value) in (int, float, Decimal) else _expect(value, path, str)
    try:
        return _FROM_TEXT[kind](text)
    except (ValueError, ArithmeticError):
        raise ValueError(f"{path} is not a {kind.__name__}") from None


def _read_items(kind: Any, kinds: Sequence[object], items: list[object], path: str, exact: bool) -> object:
    named = hasattr(kind, "_fields")
    if named:
        kinds = [_hints(kind).get(name, Any) for name in kind._fields]
    elif kind is not tuple or not kinds or kinds[-1] is ...:
        kinds = [kinds[0] if kinds else Any] * len(items)
    if len(kinds) != len(items):
        raise ValueError(f"{path} has {len(items)} items, not {len(kinds)}")
    values = [read(kinds[i], item, f"{path}[{i}]", exact) for i, item in enumerate(items)]
    return kind(*values) if named else tuple(values) if issubclass(kind, tuple) else values


def _read_fields(kind: Any, value: dict[str, object], path: str, exact: bool) -> object:
    if typing.is_typeddict(kind):
        known, required = kind.__annotations__.keys(), kind.__required_keys__
    else:
        fields = [field for field in dataclasses.fields(kind) if field.init]
        known = {field.name for field in fields}
        required = {f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING}
    if not exact:
        value = {name: item for name, item in value.items() if name in known}
    faults = [f"has the unknown field {name!r}" for name in sorted(value.keys() - known)[:5]]
    faults += [f"lacks the field {name!r}" for name in sorted(required - value.keys())]
    if faults:
        raise ValueError(f"{path} {', and '.join(faults)}")
    hints = _hints(kind)
    return kind(**{name: read(hints.get(name, Any), item, f"{path}.{name}", exact) for name, item in value.items()})


def _read_model(kind: Any, value: object, path: str, exact: bool) -> object:
    model = kind.model_validate_json(encode(value), strict=True)
    if exact:
        _refuse_dropped(value, write(model), path)
    return model


def _refuse_dropped(kept: object, rewritten: object, path: str) -> None:
    """A model passes over the fields that it does not know."""
    if isinstance(kept, list) and isinstance(rewritten, list):
        for i, (before, after) in enumerate(zip(kept, rewritten, strict=False)):
            _refuse_dropped(before, after, f"{path}[{i}]")
    elif isinstance(kept, dict) and isinstance(rewritten, dict):
        for name, before in kept.items():
            if name not in rewritten:
                raise ValueError(f"{path} has the unknown field {name!r}")
            _refuse_dropped(before, rewritten[name], f"{path}.{name}")
