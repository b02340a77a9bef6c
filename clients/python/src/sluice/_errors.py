"""What a worker's function raises to conclude, and what is raised in it."""

from ._json import Duration, duration


class Declined(Exception):
    """This worker does not do such a job. The capability's policy decides where it goes."""


class Failed(Exception):
    """The work cannot succeed on this worker, so it is not retried here."""


class NotSucceeded(Failed):
    """A job whose result was asked for has faulted or was cancelled. In a parent, it makes the attempt Failed."""

    def __init__(self, job_id: int, state: str, reason: str | None) -> None:
        super().__init__(job_id, state, reason)
        self.job_id, self.state, self.reason = job_id, state, reason

    def __str__(self) -> str:
        return f"job {self.job_id} is {self.state}" + (f": {self.reason}" if self.reason else "")


class Unavailable(Exception):
    """Something that the worker needs is down. The job waits, for the delay if one is given, and spends no retry.

    With the name of one of the job's limits, its key is paused for the delay, and other keys go on.
    """

    delay: Duration | None = None
    limit: str | None = None

    def __init__(self, *args: object, delay: Duration | None = None, limit: str | None = None) -> None:
        if delay is not None:
            duration(delay)  # A wrong one raises here, as an error of the function.
        elif limit is not None:
            raise TypeError(f"the limit {limit!r} cannot be paused without a delay: give one")
        super().__init__(*args)
        self.delay, self.limit = delay, limit


class Snooze(Exception):
    """Has the job run again after a delay, without spending a retry."""

    def __init__(self, delay: Duration) -> None:
        duration(delay)  # A wrong one raises here, as an error of the function.
        super().__init__(delay)
        self.delay = delay


class WaitTimedOut(TimeoutError):
    """No signal came in time, or the children did not end in time."""


class Refused(Exception):
    """A node refused a request as wrong. Repeating it would not help."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"{detail} (HTTP {status})")
        self.status = status


class AttemptOver(BaseException):
    """The attempt was cancelled, expired or handed back, or its job now sleeps or waits.

    Let it pass. Like asyncio.CancelledError, it is not caught by `except Exception`.
    """
