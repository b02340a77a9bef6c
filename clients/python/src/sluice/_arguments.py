"""A task's arguments are its job's input: an object with a field for each parameter."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from . import _kept
from ._attempt import AsyncAttempt, Attempt
from ._errors import Failed

T = TypeVar("T")

_ATTEMPT = re.compile(r"(?:sluice\.)?(Attempt|AsyncAttempt)")


class Parameters:
    """Those of a task's function. Their annotations are evaluated at the first use, so they may name later classes."""

    def __init__(self, task: str, function: Callable[..., object], is_async: bool) -> None:
        self._task, self._function = task, function
        parameters = list(_signature(function).parameters.values())
        attempt = _attempt_class(function, parameters[0].annotation) if parameters else None
        needed = "AsyncAttempt" if is_async else "Attempt"
        if attempt not in {None, needed}:
            raise TypeError(f"the task {task!r} takes an {attempt}, but its function gets an {needed}: annotate that")
        self.takes_attempt = attempt is not None
        self._signature = inspect.Signature(parameters[self.takes_attempt :])
        self._named = {p.name: p for p in self._signature.parameters.values() if p.kind is not p.VAR_KEYWORD}
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
        self.required = [
            p.name for p in self._named.values() if p.default is p.empty and p.kind is not p.VAR_POSITIONAL
        ]

    def __contains__(self, name: str) -> bool:
        return name in self._named

    def write(self, args: tuple[object, ...], kwargs: Mapping[str, object]) -> dict[str, object]:
        """Returns the input for a call. It leaves defaults to the worker."""
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"the task {self._task!r} cannot take these arguments: {error}") from None
        if self._rest is not None:
            given |= given.pop(self._rest, {})
        try:
            return {name: _kept.write_argument(name, value, self._kind(name)) for name, value in given.items()}
        except ValueError as error:
            raise ValueError(f"the task {self._task!r} cannot take these arguments: {error}") from None

    def apply(self, function: Callable[..., T], args: tuple[object, ...], kwargs: Mapping[str, object]) -> T:
        """Calls another function with the arguments that the task's would get, defaults included."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return function(*bound.args, **bound.kwargs)

    def read(self, input: object) -> inspect.BoundArguments:
        """Returns the arguments in an input, or raises Failed."""
        try:
            return self._read({} if input is None else input)
        except (TypeError, ValueError) as error:
            raise Failed(f"the input does not fit the task {self._task!r}: {error}") from None

    def _read(self, input: object) -> inspect.BoundArguments:
        if not isinstance(input, dict):
            raise ValueError(f"it is not an object: give a field for each of {list(self._named)}")
        unknown = [name for name in input if name not in self._named]
        faults = [f"{name}: Field required" for name in self.required if name not in input]
        faults += [f"{name}: Unknown field" for name in unknown[:5] if self._rest is None]
        if faults:
            raise ValueError("; ".join(faults))
        values = {name: _kept.read(self._kind(name), value, name, exact=False) for name, value in input.items()}
        bound = self._signature.bind_partial()
        if self._rest is not None:
            bound.arguments[self._rest] = {name: values.pop(name) for name in unknown}
        bound.arguments.update(values)
        bound.apply_defaults()
        return bound

    def _kind(self, name: str) -> object:
        return self._kinds[name if name in self._named else str(self._rest)]

    @cached_property
    def _kinds(self) -> dict[str, object]:
        return {name: self._resolve(parameter) for name, parameter in self._signature.parameters.items()}

    def _resolve(self, parameter: inspect.Parameter) -> object:
        what = f"the parameter {parameter.name!r} of the task {self._task!r}"
        try:
            kind: Any = Any if parameter.annotation is parameter.empty else parameter.annotation
            kind = _kept.resolve(self._function, kind)
        except NameError as error:
            raise TypeError(f"the type of {what} is unknown: {error}: import it at the top of the module") from None
        if not _kept.is_known(kind):
            raise TypeError(f"{what} is a {kind}, which has no form in JSON: pass an id, a dataclass or a model")
        return tuple[kind, ...] if parameter.kind is parameter.VAR_POSITIONAL else kind


def _signature(function: Callable[..., object]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _attempt_class(function: Callable[..., object], annotation: object) -> str | None:
    """Is Attempt or AsyncAttempt, if the annotation is one of Sluice's, even where only a type checker imports it."""
    try:
        kind = _kept.resolve(function, annotation)
    except (NameError, AttributeError):  # Its module may be halfway through a circular import.
        found = _ATTEMPT.fullmatch(str(getattr(annotation, "__forward_arg__", annotation)))
        return found[1] if found else None
    return "Attempt" if kind is Attempt else "AsyncAttempt" if kind is AsyncAttempt else None
