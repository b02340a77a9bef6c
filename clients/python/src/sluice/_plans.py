"""A call to the database is written once, as a plan, and has a blocking and an async form."""

import asyncio
import inspect
import time
from collections.abc import Callable, Coroutine, Generator, Mapping
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeAlias, TypeVar

from ._database import AsyncConnection, Connection, Rows, query, query_async

P = ParamSpec("P")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Statement(NamedTuple):
    text: str
    values: Mapping[str, object]


Plan: TypeAlias = Generator[Statement | float, Rows, T]
"""Yields statements, for their rows, and seconds to pause for."""


class Blocking(Protocol[P, T_co]):
    def __call__(self, connection: Connection, *args: P.args, **kwargs: P.kwargs) -> T_co: ...


class Awaited(Protocol[P, T_co]):
    def __call__(self, connection: AsyncConnection, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, T_co]: ...


def follow(connection: Connection, plan: Plan[T]) -> T:
    rows: Any = None
    while True:
        try:
            step = plan.send(rows)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if isinstance(step, Statement):
            rows = query(connection, step.text, **step.values)
        else:
            time.sleep(step)


async def follow_async(connection: AsyncConnection, plan: Plan[T]) -> T:
    rows: Any = None
    while True:
        try:
            step = plan.send(rows)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        if isinstance(step, Statement):
            rows = await query_async(connection, step.text, **step.values)
        else:
            await asyncio.sleep(step)


def both(plan: Callable[P, Plan[T]]) -> tuple[Blocking[P, T], Awaited[P, T]]:
    """Returns the two forms of a plan. They take a connection before its arguments, and have its name and help."""

    def blocking(connection: Connection, *args: P.args, **kwargs: P.kwargs) -> T:
        return follow(connection, plan(*args, **kwargs))

    async def awaited(connection: AsyncConnection, *args: P.args, **kwargs: P.kwargs) -> T:
        return await follow_async(connection, plan(*args, **kwargs))

    first = inspect.Parameter("connection", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    signature = inspect.Signature([first, *inspect.signature(plan).parameters.values()])
    forms: dict[str, Any] = {"": blocking, "_async": awaited}
    for suffix, form in forms.items():
        form.__name__ = form.__qualname__ = plan.__name__.lstrip("_") + suffix
        form.__module__, form.__doc__, form.__signature__ = plan.__module__, plan.__doc__, signature
    return blocking, awaited
