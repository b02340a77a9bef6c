"""The backend for Django's tasks framework."""

from __future__ import annotations

import asyncio
import dataclasses
import inspect
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from asgiref.sync import async_to_sync
from django.apps import apps
from django.core.checks import Error
from django.db import connections
from django.utils import timezone

from .._attempt import Attempt
from .._errors import AttemptOver, Failed, Snooze, Unavailable
from .._jobs import Limits, enqueue
from .._json import Duration, duration, encode, seconds
from . import _results, _settings
from ._framework import BaseTaskBackend, InvalidTask, base, normalize_json, signals
from ._results import Status


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class Task(base.Task):  # type: ignore[type-arg]  # Django's own takes no parameters.
    timeout: Duration | None = None
    """How long an attempt may take, in place of the worker's timeout."""
    limits: Limits = dataclasses.field(default=(), hash=False)
    """The named limits that it needs room in, or a function that makes them of its arguments."""
    tags: Mapping[str, str] | Callable[..., Mapping[str, str]] | None = dataclasses.field(default=None, hash=False)
    """Pairs of text to find its jobs by, or a function that makes them of its arguments."""


class Backend(BaseTaskBackend):
    """Stores each task as a job, in the caller's transaction. A queue is the capability `django.` and its name."""

    task_class = Task
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def validate_task(self, task: _results.Task) -> None:
        super().validate_task(task)
        if (timeout := getattr(task, "timeout", None)) is not None:
            try:
                duration(timeout)
            except ValueError as error:
                raise InvalidTask(f"timeout: {error}") from None
            if seconds(timeout) <= 0:
                raise InvalidTask(f"timeout is {timeout}: use more than 0")

    def enqueue(self, task: _results.Task, args: Sequence[object], kwargs: Mapping[str, object]) -> _results.Result:
        self.validate_task(task)
        call = _results.write(task, args, kwargs)
        limits: Limits = getattr(task, "limits", ())
        tags = getattr(task, "tags", None)
        job_id = enqueue(
            connections[_settings.database()],
            _results.PREFIX + task.queue_name,
            call,
            priority=_priority(task.priority),
            run_at=_results.aware(task.run_after) if task.run_after else None,
            timeout=getattr(task, "timeout", None),
            limits=(limits(*args, **kwargs) if callable(limits) else limits) or None,
            tags=tags(*args, **kwargs) if callable(tags) else tags,
        )
        result = _results.unstarted(task, job_id, call, timezone.now())
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> _results.Result:
        return _results.fetch(self.alias, result_id)

    def check(self, **kwargs: Any) -> Iterator[Error]:
        backend, database = f"TASKS[{self.alias!r}]", _settings.database()
        if not apps.is_installed("sluice.django"):
            yield Error(f"{backend} needs 'sluice.django' in INSTALLED_APPS.", id="sluice.E002")
        if database in connections and connections[database].vendor != "postgresql":
            yield Error(
                f"{backend} needs PostgreSQL, which the database {database!r} is not: name one in SLUICE['DATABASE'].",
                id="sluice.E003",
            )
        if self.options:
            yield Error(f"{backend} takes no OPTIONS: a worker's settings go in SLUICE['WORKER'].", id="sluice.E004")

    def _work(self, worker: str, attempt: Attempt) -> object:
        """Runs the task of an attempt. Whether an error is retried is the node's decision, so each one is signalled."""
        task = _results.read(self.alias, attempt.capability, attempt.input)
        if attempt.number == 1 and task.run_after is None:  # The attempt has all that the database would say.
            result = _results.unstarted(task, attempt.job_id, attempt.input, attempt.run_at)
            _results.start(result, worker, timezone.now())
        else:
            result = self.get_result(str(attempt.job_id))
        signals.task_started.send_robust(type(self), task_result=result)
        context = [base.TaskContext(task_result=result)] if task.takes_context else []
        try:
            value = _output(_call(attempt, task, [*context, *result.args], result.kwargs))
        except (AttemptOver, Snooze, Unavailable):
            raise
        except BaseException as error:
            path = f"{type(error).__module__}.{type(error).__qualname__}"
            result.errors.append(base.TaskError(exception_class_path=path, traceback=traceback.format_exc()))
            self._finish(result, status=Status.FAILED)
            raise
        self._finish(result, status=Status.SUCCESSFUL, _return_value=value)
        return value

    def _finish(self, result: _results.Result, **fields: object) -> None:
        _results.update(result, finished_at=timezone.now(), **fields)
        signals.task_finished.send_robust(type(self), task_result=result)


def _call(attempt: Attempt, task: _results.Task, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """Is task.call, which would leave a coroutine running in its loop's thread once this one is stopped."""
    if not inspect.iscoroutinefunction(task.func):
        return task.call(*args, **kwargs)
    ended = threading.Event()

    async def until_over() -> object:
        try:
            work = asyncio.ensure_future(task.acall(*args, **kwargs))
            while not (work.done() or attempt.over):
                await asyncio.wait([work], timeout=0.1)
            work.cancel()
            return await work
        finally:
            ended.set()

    try:
        return async_to_sync(until_over)()
    finally:
        if attempt.over:
            ended.wait()  # If it will not end, the worker kills the process.
            attempt.raise_if_over()


def _priority(priority: int) -> int:
    """Turns Django's -100 to 100, of which the highest goes first, into Sluice's 4 to 1. Both defaults meet."""
    if priority >= 0:
        return 1 if priority > 0 else 2
    return 3 if priority >= -50 else 4


def _output(returned: object) -> object:
    """A retry would repeat the work, and return the same."""
    try:
        value = normalize_json(returned)
        encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise Failed(f"the task's return value is not JSON: {error}") from error
    return value
