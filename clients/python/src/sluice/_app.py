"""An application: a worker whose capabilities are typed tasks."""

from collections.abc import Callable, Coroutine, Mapping
from datetime import datetime
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, cast, overload

from ._attempt import AsyncAttempt, Attempt
from ._jobs import Limits, Options
from ._json import Duration, fields
from ._task import Task
from ._worker import Retry, Worker

P = ParamSpec("P")
R = TypeVar("R")


class _TaskSettings(TypedDict, total=False):
    name: str
    timeout: Duration
    retry: Retry
    priority: int
    limits: Limits
    tags: Mapping[str, str]
    alone: bool


class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[Concatenate[AsyncAttempt, P], Coroutine[Any, Any, R]], /) -> Task[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Task[P, R]: ...
    @overload
    def __call__(self, function: Callable[Concatenate[Attempt, P], R], /) -> Task[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class App(Worker):
    """A worker with tasks. A program that only enqueues them imports it too, and never runs it."""

    @overload
    def task(self, function: Callable[Concatenate[AsyncAttempt, P], Coroutine[Any, Any, R]], /) -> Task[P, R]: ...
    @overload
    def task(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> Task[P, R]: ...
    @overload
    def task(self, function: Callable[Concatenate[Attempt, P], R], /) -> Task[P, R]: ...
    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...
    @overload
    def task(self, /, **settings: Unpack[_TaskSettings]) -> _Decorator: ...
    def task(self, function: Any = None, /, **settings: Unpack[_TaskSettings]) -> Any:
        """Makes a task of a function, plain or async. A first parameter annotated as an attempt gets the attempt.

        name defaults to the function's. timeout and retry take the place of the app's, whoever enqueues the job.
        priority, tags and limits are for the jobs that this task enqueues. limits may be a function of its arguments,
        and the option limits adds to them, replacing those of the same name.
        """
        if function is None:
            return lambda function: self._register(self._new_task(function, settings), settings)
        return self._register(self._new_task(function, settings), settings)

    def periodic(
        self,
        *,
        cron: str | None = None,
        every: Duration | None = None,
        zone: str | None = None,
        start_at: datetime | None = None,
        end_at: datetime | None = None,
        misfire: Literal["once", "skip", "catch_up"] | None = None,
        overlap: Literal["allow", "skip", "queue"] | None = None,
        succeed_within: Duration | None = None,
        on_miss: Task[..., Any] | str | None = None,
        tenant: str | None = None,
        **settings: Unpack[_TaskSettings],
    ) -> _Decorator:
        """Makes a task that the nodes enqueue on a schedule of the same name, until the app runs without it.

        A slot that has not succeeded within succeed_within is late, and on_miss, a task or capability, gets a job.
        That job's arguments are schedule, tenant, slot, cause and job_id.
        """
        if on_miss is not None and succeed_within is None:
            raise TypeError("on_miss needs succeed_within, which says when a slot is late: give that too")
        if (cron is None) == (every is None):
            raise TypeError("a periodic task has either cron or every: give one")
        timing = {"cron": cron, "every": every, "zone": zone}
        rules = {"start_at": start_at, "end_at": end_at, "misfire": misfire, "overlap": overlap}
        alert = {"succeed_within": succeed_within, "on_miss": on_miss.name if isinstance(on_miss, Task) else on_miss}
        schedule = fields({**timing, **rules, **alert, "tenant": tenant, "priority": settings.get("priority")})

        def declare(function: Callable[..., Any]) -> Task[..., Any]:
            task = self._new_task(function, settings)
            if required := task._parameters.required:
                raise TypeError(f"the periodic task {task.name!r} gets no arguments: give {required[0]!r} a default")
            self._register(task, settings)
            own = fields({"limits": task.job().get("limits"), "tags": settings.get("tags")})
            self._declared("schedules", []).append({"name": task.name, "capability": task.name, **schedule, **own})
            return task if tenant is None else task.using(tenant=tenant)

        return cast(_Decorator, declare)

    def _new_task(self, function: Callable[..., Any], settings: Mapping[str, Any]) -> Task[..., Any]:
        if unknown := settings.keys() - _TaskSettings.__optional_keys__:
            raise TypeError(
                f"a task has no setting {min(unknown)!r}: it has name, timeout, retry, priority, limits, tags and alone"
            )
        if not callable(function):
            raise TypeError(f'{function!r} is not a function: write @app.task, or @app.task(name="resize")')
        options: Options = {"priority": settings["priority"]} if "priority" in settings else {}
        if "tags" in settings:
            options["tags"] = settings["tags"]
        return Task(self, settings.get("name") or function.__name__, function, options, settings.get("limits") or ())

    def _register(self, task: Task[..., Any], settings: Mapping[str, Any]) -> Task[..., Any]:
        terms = fields({"timeout": settings.get("timeout"), "retry": settings.get("retry")})
        work: Any = task._work_async if task._is_async else task._work
        self.capability(task.name, alone=settings.get("alone", False))(work)
        if terms:
            self._declared("overrides", {})[task.name] = terms
        return task

    def _declared(self, field: str, empty: object) -> Any:
        return self._claim.setdefault(field, empty)
