"""A task as a job's input, and a job as a task's result."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeAlias

from django.conf import settings
from django.db import connections
from django.utils import timezone
from django.utils.module_loading import import_string

from .._errors import Failed
from .._json import decode
from . import _settings
from ._framework import base, exceptions, normalize_json

if TYPE_CHECKING:
    Task: TypeAlias = base.Task[..., Any]
    Result: TypeAlias = base.TaskResult[Any]

Status = base.TaskResultStatus

PREFIX = "django."
"""A queue's capability is its name after this."""

_STATUSES = {
    "queued": Status.READY,
    "held": Status.READY,
    "running": Status.RUNNING,
    "awaiting": Status.RUNNING,
    "succeeded": Status.SUCCESSFUL,
    "faulted": Status.FAILED,
    "cancelled": Status.FAILED,
}
_EXCEPTIONS = {
    "failed": "sluice.Failed",
    "declined": "sluice.Declined",
    "expired": "builtins.TimeoutError",
    "cancelled": "concurrent.futures.CancelledError",
}
_UNKNOWN = "builtins.RuntimeError"
# The reason of an error starts as a traceback ends: with the exception's class, and its module unless it is built in.
_RAISED = re.compile(r"^((?:[\w<>]+\.)*)(\w+)(?::|$)", re.MULTILINE)

_JOB = """
    select capability, state, cast(input as text), cast(output as text), created_at, finished_at
    from sluice.jobs where id = %s"""
_EVENTS = "select type, worker, reason, at from sluice.events where job_id = %s order by id"


def write(task: Task, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, Any]:
    """Returns the input of a task's job."""
    call = {"task": task.module_path, "args": normalize_json(args), "kwargs": normalize_json(kwargs)}
    if task.priority:
        call["priority"] = task.priority
    if task.run_after:
        call["run_after"] = aware(task.run_after).isoformat()
    return call


def read(backend: str, capability: str, call: Any) -> Task:
    """Returns the task that an input names. An ImportError may pass with a deploy, so it is not Failed."""
    match call:
        case {"task": str(path)} if isinstance(call.get("args", []), list) and isinstance(call.get("kwargs", {}), dict):
            task = import_string(path)
        case _:
            raise Failed('the input is not a call: write {"task": "shop.tasks.send", "args": [], "kwargs": {}}')
    if not isinstance(task, base.Task):
        raise Failed(f"{path} is not a task: decorate it with @task")
    return dataclasses.replace(
        task,
        backend=backend,
        queue_name=capability.removeprefix(PREFIX),
        priority=call.get("priority", 0),
        run_after=local(datetime.fromisoformat(call["run_after"])) if "run_after" in call else None,
    )


def unstarted(task: Task, job_id: int, call: Mapping[str, Any], enqueued_at: datetime) -> Result:
    return base.TaskResult(
        task=task,
        id=str(job_id),
        status=Status.READY,
        enqueued_at=local(enqueued_at),
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        args=call.get("args", []),
        kwargs=call.get("kwargs", {}),
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


def fetch(backend: str, result_id: object) -> Result:
    job_id = int(str(result_id)) if re.fullmatch("[0-9]{1,18}", str(result_id)) else None
    with connections[_settings.database()].cursor() as cursor:
        cursor.execute(_JOB, [job_id])
        job = cursor.fetchone()
        if job_id is None or job is None or not job[0].startswith(PREFIX):
            raise exceptions.TaskResultDoesNotExist(result_id)
        cursor.execute(_EVENTS, [job_id])
        events = cursor.fetchall()
    capability, state, input, output, created_at, finished_at = job
    call = decode(input.encode())
    result = unstarted(read(backend, capability, call), job_id, call, created_at)
    for event in events:
        _apply(result, *event)
    if state == "faulted" and not result.errors:  # It crashed, or never started.
        result.errors.append(base.TaskError(exception_class_path=_UNKNOWN, traceback=events[-1][2] or ""))
    value = None if output is None else decode(output.encode())
    update(result, status=_STATUSES[state], finished_at=finished_at and local(finished_at), _return_value=value)
    return result


def start(result: Result, worker: str, at: datetime) -> None:
    result.worker_ids.append(worker)
    update(result, status=Status.RUNNING, started_at=result.started_at or local(at), last_attempted_at=local(at))


def update(result: Result, **fields: object) -> None:
    """Results are frozen to all but their backend."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def aware(time: datetime) -> datetime:
    return time if timezone.is_aware(time) else timezone.make_aware(time, timezone.get_default_timezone())


def local(time: datetime) -> datetime:
    """Has a zone if and only if the project's times do."""
    return aware(time) if settings.USE_TZ else timezone.make_naive(aware(time), timezone.get_default_timezone())


def _apply(result: Result, event: str, worker: str, reason: str | None, at: datetime) -> None:
    if event == "started":
        start(result, worker, at)
    elif event == "errored":
        raised = _RAISED.search(reason or "")
        path = (raised[1] or "builtins.") + raised[2] if raised else _UNKNOWN
        result.errors.append(base.TaskError(exception_class_path=path, traceback=reason or ""))
    elif event in _EXCEPTIONS:
        result.errors.append(base.TaskError(exception_class_path=_EXCEPTIONS[event], traceback=reason or event))
