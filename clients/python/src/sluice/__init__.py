"""Enqueue Sluice jobs in your own transaction, and work on them."""

from ._attempt import AsyncAttempt, Attempt
from ._errors import AttemptOver, Declined, Failed, Refused, Snooze, Unavailable, WaitTimedOut
from ._jobs import (
    Debounce,
    Enqueued,
    Job,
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
from ._worker import Limit, Outage, Retry, Worker

__all__ = [
    "AsyncAttempt",
    "Attempt",
    "AttemptOver",
    "Debounce",
    "Declined",
    "Enqueued",
    "Failed",
    "Job",
    "Limit",
    "Outage",
    "Refused",
    "Retry",
    "Signal",
    "Snooze",
    "Unavailable",
    "WaitTimedOut",
    "Worker",
    "enqueue",
    "enqueue_async",
    "signal",
    "signal_async",
    "signal_by_key",
    "signal_by_key_async",
    "submit",
    "submit_async",
]
