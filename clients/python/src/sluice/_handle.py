"""Reading and steering a job that has been enqueued."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, NamedTuple, TypeVar, cast

from . import _jobs, _kept
from ._database import AsyncConnection, Connection
from ._errors import NotSucceeded
from ._json import Duration, decode, seconds
from ._plans import Plan, Statement, both, follow, follow_async

R_co = TypeVar("R_co", covariant=True)
State = Literal["queued", "held", "running", "awaiting", "succeeded", "faulted", "cancelled"]

_ID = "cast({id} as bigint)"
_STATUS = (
    f"select state, reason, cast(output as text), cast(progress as text), attempts from sluice.jobs where id = {_ID}"
)
# It leaves out the reason, which takes milliseconds to plan.
_LOOK = (
    "select j.state, cast(j.output as text), cast(pg_current_xact_id_if_assigned() as text),"
    " case when current_setting('transaction_isolation') in ('repeatable read', 'serializable') then now() end"
    f" from (select) one left join sluice.jobs j on j.id = {_ID}"
)
_REPLAY = f"select sluice.replay({_ID}, cast({{from_step}} as text), cast({{afresh}} as boolean))"
_LOGS = f"select attempt, at, level, message from sluice.logs where job_id = {_ID} order by id"
_TOKEN = f"select token, expires_at from sluice.job_token({_ID}, make_interval(secs => cast({{seconds}} as float8)))"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.5


class Status(NamedTuple):
    state: State
    reason: str | None
    """Why it waits, or did not succeed."""
    output: Any
    progress: Mapping[str, Any] | None
    attempts: int


class LogLine(NamedTuple):
    attempt: int
    at: datetime
    level: str
    message: str


class JobToken(NamedTuple):
    token: str
    expires_at: datetime


def _status(job_id: int) -> Plan[Status]:
    """Says where a job is. Raises LookupError if there is none."""
    for state, reason, output, progress, attempts in (yield Statement(_STATUS, {"id": job_id})):
        return Status(state, reason, _decode(output), _decode(progress), attempts)
    raise _missing(job_id)


def _result(job_id: int, timeout: Duration | None = None, *, returns: object = Any) -> Plan[Any]:
    """Waits for a job's output. Raises NotSucceeded if it has faulted or was cancelled, or else TimeoutError."""
    return _wait(job_id, timeout, returns, None)


def _wait(job_id: int, timeout: Duration | None, kind: object, enqueued_in: str | None) -> Plan[Any]:
    end = math.inf if timeout is None else time.monotonic() + seconds(timeout)
    pause, last_snapshot = _FIRST_PAUSE, None
    while True:
        ((state, output, transaction, snapshot),) = yield Statement(_LOOK, {"id": job_id})
        if state is None:
            raise _missing(job_id)
        if state == "succeeded":
            return _kept.read(kind, _decode(output), f"the output of job {job_id}", exact=False)
        if state in {"faulted", "cancelled"}:
            raise NotSucceeded(job_id, state, (yield from _status(job_id)).reason)
        if transaction is not None and transaction == enqueued_in:
            raise RuntimeError(
                f"job {job_id} cannot start while the transaction that enqueued it is open: commit first"
            )
        if snapshot is not None and snapshot == last_snapshot:
            raise RuntimeError(f"this transaction's snapshot will never show job {job_id} end: wait in read committed")
        if (left := end - time.monotonic()) <= 0:
            raise TimeoutError(f"job {job_id} is still {state}, and goes on")
        yield min(pause, left)
        pause, last_snapshot = min(1.5 * pause, _LONGEST_PAUSE), snapshot


def _cancel(job_id: int) -> Plan[bool]:
    """Ends a job and its children, and has its steps undone. Returns whether it did."""
    return _jobs.whether(f"select sluice.cancel({_ID})", id=job_id)


def _replay(job_id: int, *, from_step: str | None = None, afresh: bool = False) -> Plan[bool]:
    """Has a faulted or cancelled job go on where it stopped, or redo work as asked. Returns whether it did."""
    return _jobs.whether(_REPLAY, id=job_id, from_step=from_step, afresh=afresh)


def _run_now(job_id: int) -> Plan[bool]:
    """Ends a job's back-off or delay. Returns whether it did."""
    return _jobs.whether(f"select sluice.run_now({_ID})", id=job_id)


def _logs(job_id: int) -> Plan[list[LogLine]]:
    """Returns what a job's attempts have logged, oldest first."""
    return [LogLine(*row) for row in (yield Statement(_LOGS, {"id": job_id}))]


def _job_token(job_id: int, expires_in: Duration = 3600) -> Plan[JobToken]:
    """Makes a token for a browser, which reads this job's stream and nothing else."""
    for row in (yield Statement(_TOKEN, {"id": job_id, "seconds": float(seconds(expires_in))})):
        return JobToken(*row)
    raise _missing(job_id)


def _decode(text: str | None) -> Any:
    return None if text is None else decode(text.encode())


def _missing(job_id: int) -> LookupError:
    return LookupError(f"there is no job {job_id}: its transaction has not committed, or retention has removed it")


status, status_async = both(_status)
result, result_async = both(_result)
cancel, cancel_async = both(_cancel)
replay, replay_async = both(_replay)
run_now, run_now_async = both(_run_now)
logs, logs_async = both(_logs)
job_token, job_token_async = both(_job_token)


@dataclass(frozen=True)
class Handle(Generic[R_co]):
    """A task's job. Each method is the function of that name in sluice, for this job."""

    id: int
    created: bool = field(default=False, compare=False)
    """Whether the call that returned this added the job. It did not if a job had the key already."""
    _returns: object = field(default=Any, compare=False, repr=False)
    _enqueued_in: str | None = field(default=None, compare=False, repr=False)

    def result(self, connection: Connection, timeout: Duration | None = None) -> R_co:
        """Waits for what the task returns. Raises NotSucceeded if it has faulted or was cancelled, or TimeoutError."""
        return cast(R_co, follow(connection, _wait(self.id, timeout, self._returns, self._enqueued_in)))

    def status(self, connection: Connection) -> Status:
        return status(connection, self.id)

    def cancel(self, connection: Connection) -> bool:
        return cancel(connection, self.id)

    def replay(self, connection: Connection, *, from_step: str | None = None, afresh: bool = False) -> bool:
        return replay(connection, self.id, from_step=from_step, afresh=afresh)

    def run_now(self, connection: Connection) -> bool:
        return run_now(connection, self.id)

    def logs(self, connection: Connection) -> list[LogLine]:
        return logs(connection, self.id)

    def job_token(self, connection: Connection, expires_in: Duration = 3600) -> JobToken:
        return job_token(connection, self.id, expires_in)

    def signal(
        self, connection: Connection, name: str, payload: object = None, *, signal_id: str | None = None
    ) -> bool:
        return _jobs.signal(connection, self.id, name, payload, signal_id=signal_id)

    async def result_async(self, connection: AsyncConnection, timeout: Duration | None = None) -> R_co:  # noqa: ASYNC109
        return cast(R_co, await follow_async(connection, _wait(self.id, timeout, self._returns, self._enqueued_in)))

    async def status_async(self, connection: AsyncConnection) -> Status:
        return await status_async(connection, self.id)

    async def cancel_async(self, connection: AsyncConnection) -> bool:
        return await cancel_async(connection, self.id)

    async def replay_async(
        self, connection: AsyncConnection, *, from_step: str | None = None, afresh: bool = False
    ) -> bool:
        return await replay_async(connection, self.id, from_step=from_step, afresh=afresh)

    async def run_now_async(self, connection: AsyncConnection) -> bool:
        return await run_now_async(connection, self.id)

    async def logs_async(self, connection: AsyncConnection) -> list[LogLine]:
        return await logs_async(connection, self.id)

    async def job_token_async(self, connection: AsyncConnection, expires_in: Duration = 3600) -> JobToken:
        return await job_token_async(connection, self.id, expires_in)

    async def signal_async(
        self, connection: AsyncConnection, name: str, payload: object = None, *, signal_id: str | None = None
    ) -> bool:
        return await _jobs.signal_async(connection, self.id, name, payload, signal_id=signal_id)
