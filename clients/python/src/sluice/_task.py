"""A task: a function whose calls become jobs."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Coroutine, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, Unpack, cast, overload

from . import _kept
from ._arguments import Parameters
from ._attempt import AsyncAttempt, Attempt
from ._database import AsyncConnection, Connection
from ._errors import Failed
from ._execution import is_async
from ._handle import Handle
from ._jobs import Job, JobLimit, Limits, Options, submission
from ._plans import Plan, follow, follow_async

if TYPE_CHECKING:
    from ._app import App

P = ParamSpec("P")
R = TypeVar("R")
F_co = TypeVar("F_co", covariant=True)
C = TypeVar("C")
H = TypeVar("H")
A1 = TypeVar("A1")
A2 = TypeVar("A2")
A3 = TypeVar("A3")


class Task(Generic[P, R]):
    """What App.task makes of a function. Its name is the capability of its jobs."""

    def __init__(self, app: App, name: str, function: Callable[..., Any], options: Options, limits: Limits) -> None:
        self.app, self.name = app, name
        self.function = function
        """The function as it was written, to call it here and now."""
        self.__doc__ = function.__doc__
        self._is_async = is_async(function)
        self._parameters = Parameters(name, function, self._is_async)
        self._options, self._limits = options, limits

    def __repr__(self) -> str:
        return f"<task {self.name}>"

    @cached_property
    def returns(self) -> object:
        """The type that its results are written and read as."""
        return _kept.result_type(self.function)

    @property
    def enqueue(self) -> _Enqueue[Callable[P, None], P, Connection, Handle[R]]:
        """enqueue(connection, *arguments, **options) adds a job, if the connection's transaction commits.

        A keyword is an option, such as key or run_at, unless the function has a parameter of that name.
        """
        return _Enqueue(self, follow)

    @property
    def enqueue_async(self) -> _Enqueue[Callable[P, None], P, AsyncConnection, Coroutine[Any, Any, Handle[R]]]:
        """Is enqueue for an async connection or session."""
        return _Enqueue(self, follow_async)

    def using(self, **options: Unpack[Options]) -> Task[P, R]:
        """Is the same task, with options for the jobs that are made of it. Tags add to those that it has."""
        task = copy.copy(self)
        task._options = self._options | options
        if tags := self._options.get("tags"):
            task._options["tags"] = {**tags, **(options.get("tags") or {})}
        return task

    def job(self, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        """Describes a job, for submit, spawn or undo. Arguments that would not arrive as their types raise here."""
        job = cast(Job, {**self._options, "capability": self.name, "input": self._parameters.write(args, kwargs)})
        if self._limits:
            own = self._parameters.apply(self._limits, args, kwargs) if callable(self._limits) else self._limits
            job["limits"] = _merged(own, job.get("limits") or ())
        return job

    def handle(self, job_id: int) -> Handle[R]:
        """Is the handle of a job of this task's that was enqueued earlier."""
        return Handle(job_id, False, self.returns)

    def _add(self, args: Any, kwargs: dict[str, Any]) -> Plan[Handle[R]]:
        names = [name for name in kwargs if name in Options.__optional_keys__ and name not in self._parameters]
        task = self.using(**{name: kwargs.pop(name) for name in names})
        ((job_id, created, transaction),) = yield submission([task.job(*args, **kwargs)])
        return Handle(job_id, created, self.returns, transaction if created else None)

    def _work(self, attempt: Attempt) -> object:
        return self._output(self._call(attempt))

    async def _work_async(self, attempt: AsyncAttempt) -> object:
        return self._output(await self._call(attempt))

    def _call(self, attempt: Attempt | AsyncAttempt) -> Any:
        bound = self._parameters.read(attempt.input)
        first = [attempt] if self._parameters.takes_attempt else []
        return self.function(*first, *bound.args, **bound.kwargs)

    def _output(self, value: object) -> object:
        if inspect.iscoroutine(value):  # The worker says what is wrong with that.
            return value
        try:
            return _kept.write(value, self.returns)
        except (TypeError, ValueError, RecursionError) as error:
            raise Failed(f"the result cannot be sent: {error}") from error


def _merged(own: Sequence[JobLimit], given: Sequence[JobLimit]) -> list[JobLimit]:
    """A caller's limit takes the place of the task's own of that name, and lifts no other."""
    replaced = {limit["name"] for limit in given}
    return [*(limit for limit in own if limit["name"] not in replaced), *given]


class _Enqueue(Generic[F_co, P, C, H]):
    """Python's types cannot add keywords to a ParamSpec, so a call with options has an overload for each length.

    Those take the types of the arguments from F_co, which has the same parameters as P.
    """

    def __init__(self, task: Task[P, Any], follow: Callable[[C, Plan[Any]], H]) -> None:
        self._task, self._follow = task, follow

    @overload
    def __call__(self, connection: C, /, *args: P.args, **kwargs: P.kwargs) -> H: ...
    @overload
    def __call__(self: _Enqueue[Callable[[], None], P, C, H], connection: C, /, **options: Unpack[Options]) -> H: ...
    @overload
    def __call__(
        self: _Enqueue[Callable[[A1], None], P, C, H], connection: C, a: A1, /, **options: Unpack[Options]
    ) -> H: ...
    @overload
    def __call__(
        self: _Enqueue[Callable[[A1, A2], None], P, C, H], connection: C, a: A1, b: A2, /, **options: Unpack[Options]
    ) -> H: ...
    @overload
    def __call__(
        self: _Enqueue[Callable[[A1, A2, A3], None], P, C, H],
        connection: C,
        a: A1,
        b: A2,
        c: A3,
        /,
        **options: Unpack[Options],
    ) -> H: ...
    def __call__(self: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._follow(connection, self._task._add(args, kwargs))
