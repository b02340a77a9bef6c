"""Enqueue Sluice jobs in your own transaction, and work on them."""

from ._app import App
from ._attempt import AsyncAttempt, Attempt
from ._children import Child
from ._errors import AttemptOver, Declined, Failed, NotSucceeded, Refused, Snooze, Unavailable, WaitTimedOut
from ._handle import (
    Handle,
    Status,
    cancel,
    cancel_async,
    replay,
    replay_async,
    result,
    result_async,
    run_now,
    run_now_async,
    status,
    status_async,
)
from ._jobs import (
    Debounce,
    Enqueued,
    Job,
    Options,
    enqueue,
    enqueue_async,
    signal,
    signal_async,
    signal_by_key,
    signal_by_key_async,
    submit,
    submit_async,
)
from ._journal import Signal
from ._task import Task
from ._worker import Limit, Outage, Retry, Worker

__all__ = [
    "App",
    "AsyncAttempt",
    "Attempt",
    "AttemptOver",
    "Child",
    "Debounce",
    "Declined",
    "Enqueued",
    "Failed",
    "Handle",
    "Job",
    "Limit",
    "NotSucceeded",
    "Options",
    "Outage",
    "Refused",
    "Retry",
    "Signal",
    "Snooze",
    "Status",
    "Task",
    "Unavailable",
    "WaitTimedOut",
    "Worker",
    "cancel",
    "cancel_async",
    "enqueue",
    "enqueue_async",
    "replay",
    "replay_async",
    "result",
    "result_async",
    "run_now",
    "run_now_async",
    "signal",
    "signal_async",
    "signal_by_key",
    "signal_by_key_async",
    "status",
    "status_async",
    "submit",
    "submit_async",
]
