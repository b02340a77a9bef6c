"""What a job is given, keeps and returns is JSON. Pydantic writes and reads it as the type that the code declares."""

import contextlib
import dataclasses
import functools
import inspect
import math
import sys
import types
import typing
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from typing import Any

import pydantic
import typing_extensions

from ._json import decode, encode, has_digits, leaves

_Adapter = pydantic.TypeAdapter[Any]
_ANY = _Adapter(Any)
_MOST_FAULTS = 5
_MASK = "**********"


def write(value: object, kind: object = Any) -> Any:
    """Returns value as plain JSON, or raises TypeError, ValueError or RecursionError if that would not stand for it."""
    adapter = _adapter(kind)
    written = decode(encode(value if adapter is None or has_digits(value) else _dump(adapter, value)).encode())
    if value is not None and any(leaf is None or leaf == _MASK for leaf in leaves(written)):
        _refuse_blanks((adapter or _ANY).dump_python(value, warnings=False), written)
    if adapter is not None and (rivals := _rivals(adapter)):
        back = None
        with contextlib.suppress(ValueError):  # Whoever reads it says that.
            back = _validate(adapter, written, "it")
        _refuse_mix_ups(value, back, rivals)
    return written


def read(kind: object, value: Any, path: str = "it", exact: bool = True) -> Any:
    """Returns JSON as kind, or raises ValueError. A kind that says nothing of JSON, such as Any, takes it as it is.

    Unless exact, it passes over the fields that kind does not have.
    """
    if (adapter := _adapter(kind)) is None:
        return value
    typed = _validate(adapter, value, path)
    if exact:
        for where, before, after in _pairs(value, _dump(adapter, typed), path):
            if after is _DROPPED:
                raise ValueError(f"{where}: Unknown field")
            if isinstance(before, bool) != isinstance(after, bool):  # To a Literal, True is 1.
                raise ValueError(f"{where}: Input should be {after!r}")
    return typed


def write_argument(name: str, value: object, kind: object) -> Any:
    """Is write for a value that is sure to come back, so that a mistake shows where the job is enqueued."""
    try:
        written = write(value, kind)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name}: {error}") from error
    read(kind, written, name, exact=False)
    return written


def is_known(kind: object) -> bool:
    """Whether read gives values of this kind, or the kind asks for none."""
    return kind is Any or kind is object or _adapter(kind) is not None


def result_type(work: Callable[..., object]) -> object:
    """Is what work is annotated to return, or Any."""
    while isinstance(work, functools.partial):
        work = work.func
    try:
        kind = Any if inspect.isclass(work) else resolve(work, getattr(work, "__annotations__", {}).get("return", Any))
    except (NameError, TypeError):  # An annotation may name what only a type checker imports.
        return Any
    return typing.get_args(kind)[-1] if typing.get_origin(kind) in (Awaitable, Coroutine) else kind


def resolve(function: Callable[..., object], annotation: object) -> object:
    """Evaluates one annotation of a function, whatever its others are. It may raise NameError."""
    if annotation is Any:
        return Any
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    return typing.get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), include_extras=True)[
        "it"
    ]


def _refuse_blanks(plain: object, written: object) -> None:
    """Pydantic masks a secret, and writes null for a NaN or an infinity where no annotation says float."""
    masked = _MASK in leaves(written)
    for leaf in leaves(plain):
        if masked and isinstance(leaf, pydantic.Secret | pydantic.SecretStr | pydantic.SecretBytes):
            raise ValueError(f"a secret would arrive as {_MASK}: pass a reference to it")
        if isinstance(leaf, float) and not math.isfinite(leaf):
            raise ValueError(f"{leaf} has no form in JSON: use None or text")


@functools.lru_cache(maxsize=4096)
def _rivals(adapter: _Adapter) -> frozenset[type]:
    """Are the dataclasses and models of a type that has a union, in which one may be read as another."""
    classes, has_union = set(), False
    parts: list[object] = [adapter.core_schema]
    while parts:
        match parts.pop():
            case dict(schema):
                has_union |= schema.get("type") == "union"
                if schema.get("type") in ("dataclass", "model") and "cls" in schema:
                    classes.add(schema["cls"])
                parts += schema.values()
            case list(items) | tuple(items):
                parts += items
    return frozenset(classes if has_union and len(classes) > 1 else ())


def _refuse_mix_ups(given: object, back: object, rivals: frozenset[type]) -> None:
    if type(given) is not type(back) and {type(given), type(back)} <= rivals:
        raise ValueError(
            f"a {type(given).__name__} would arrive as a {type(back).__name__}:"
            " give each class a Literal field that tells them apart"
        )
    for one, other in zip(_parts(given), _parts(back), strict=False):
        _refuse_mix_ups(one, other, rivals)


def _parts(value: object) -> Iterable[object]:
    if isinstance(value, pydantic.BaseModel):
        return [getattr(value, name, None) for name in type(value).model_fields]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()


def _dump(adapter: _Adapter, value: object) -> Any:
    return adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, warnings=False)


def _validate(adapter: _Adapter, value: object, path: str) -> Any:
    """Turns no text into a number, nor anything else into another of JSON's types, as pydantic would by default."""
    try:
        typed = adapter.validate_json(encode(value), strict=True, by_name=True)
        # Pydantic's parser rounds a number to a float before it makes a Decimal of it.
        return adapter.validate_python(value, strict=False, by_name=True) if has_digits(value) else typed
    except pydantic.ValidationError as error:
        # Behind a validator that runs before the fields', strict mode takes no text for a date.
        with contextlib.suppress(ValueError):
            typed = adapter.validate_python(value, by_name=True)
            pairs = _pairs(value, _dump(adapter, typed), path)
            if all(after is _DROPPED or _sort(before) is _sort(after) for _, before, after in pairs):
                return typed
        faults = error.errors()[:_MOST_FAULTS]
        # Pydantic's own message quotes the values.
        raise ValueError("; ".join(f"{_place(path, fault['loc'])}: {fault['msg']}" for fault in faults)) from None


def _place(path: str, location: tuple[int | str, ...]) -> str:
    return path + "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)


def _sort(value: object) -> type:
    return float if isinstance(value, int | float) and not isinstance(value, bool) else type(value)


_DROPPED = object()


def _pairs(kept: object, rewritten: object, path: str) -> Iterator[tuple[str, object, object]]:
    """Gives the path of each part of kept, with what it was and what it has become."""
    if isinstance(kept, list) and isinstance(rewritten, list):
        for i, (before, after) in enumerate(zip(kept, rewritten, strict=False)):
            yield from _pairs(before, after, f"{path}[{i}]")
    elif isinstance(kept, dict) and isinstance(rewritten, dict):
        # The keys of a mapping may be spelt anew, as a time's are.
        respelt = len(kept) == len(rewritten) and not any(map(str.isidentifier, rewritten.keys() - kept.keys()))
        for name, before in kept.items():
            if name in rewritten or not respelt:
                yield from _pairs(before, rewritten.get(name, _DROPPED), f"{path}.{name}")
    else:
        yield path, kept, rewritten


def _adapter(kind: Any) -> _Adapter | None:
    if kind is Any or kind is object:
        return None
    try:
        hash(kind)
    except TypeError:
        return _new_adapter(kind)
    return _cached_adapter(kind, repr(kind))


@functools.lru_cache(maxsize=4096)
def _cached_adapter(kind: Any, _spelling: str) -> _Adapter | None:
    """Unions are equal in any order, but are tried in theirs."""
    return _new_adapter(kind)


def _new_adapter(kind: Any) -> _Adapter | None:
    if sys.version_info < (3, 12):
        _admit_typed_dicts(kind, set())
    try:
        adapter = _Adapter(kind)
        adapter.rebuild()
    except (pydantic.PydanticUserError, NameError):
        return None
    return adapter


def _admit_typed_dicts(kind: Any, seen: set[type]) -> None:
    """On Python 3.11 pydantic takes only the TypedDict of typing_extensions, so each of typing's gets such a twin."""
    parts = list(typing.get_args(kind))
    if isinstance(kind, type) and kind not in seen:
        seen.add(kind)
        if dataclasses.is_dataclass(kind) or issubclass(kind, tuple | dict):
            with contextlib.suppress(NameError):
                hints = typing.get_type_hints(kind, include_extras=True)
                parts += hints.values()
                if typing.is_typeddict(kind) and not hasattr(kind, "__get_pydantic_core_schema__"):
                    _give_twin(kind, hints)
    for part in parts:
        _admit_typed_dicts(part, seen)


def _give_twin(kind: Any, hints: dict[str, Any]) -> None:
    new: Any = typing_extensions.TypedDict
    optional: Any = typing.NotRequired
    marked = {
        name: optional[hint]
        if name in kind.__optional_keys__ and typing.get_origin(hint) is not typing.Required
        else hint
        for name, hint in hints.items()
    }
    twin = new(kind.__name__, marked)
    kind.__get_pydantic_core_schema__ = staticmethod(lambda _, handler: handler.generate_schema(twin))
