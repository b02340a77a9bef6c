"""Enqueueing and signalling. Each call takes effect when the caller's transaction commits."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, NotRequired, Required, TypedDict, Unpack, cast

from ._database import AsyncConnection, Connection, query, query_async
from ._json import Duration, encode, fields

_SUBMIT = "select id, created from sluice.submit(cast(cast({jobs} as text) as jsonb))"
_SIGNAL = (
    "select sluice.signal(cast({id} as bigint), cast({name} as text), cast(cast({payload} as text) as jsonb),"
    " cast({signal_id} as text))"
)
_SIGNAL_BY_KEY = (
    "select sluice.signal_by_key(cast({capability} as text), cast({key} as text), cast({name} as text),"
    " cast(cast({payload} as text) as jsonb), cast({tenant} as text), cast({signal_id} as text))"
)


class Debounce(TypedDict):
    key: str
    wait: Duration
    max_wait: NotRequired[Duration]


class _Options(TypedDict, total=False):
    tenant: str | None
    key: str | None
    run_at: datetime | None
    start_by: datetime | None
    priority: int | None
    group_key: str | None
    order_key: str | None
    after: Sequence[int | str] | None
    after_mode: Literal["succeeded", "ended"] | None
    debounce: Debounce | None
    timeout: Duration | None
    detached: bool | None


class Job(_Options, total=False):
    """An object of sluice.submit. Later jobs of one call may list its ref in their after."""

    capability: Required[str]
    input: object
    ref: str


class Enqueued(NamedTuple):
    id: int
    created: bool
    """False if a job had the key already."""


def enqueue(connection: Connection, capability: str, input: object = None, **options: Unpack[_Options]) -> int:
    """Adds a job, and returns its id, or that of the job that has its key."""
    return submit(connection, [_job(capability, input, options)])[0].id


async def enqueue_async(
    connection: AsyncConnection, capability: str, input: object = None, **options: Unpack[_Options]
) -> int:
    """Is enqueue for an async connection or session."""
    return (await submit_async(connection, [_job(capability, input, options)]))[0].id


def submit(connection: Connection, jobs: Iterable[Job]) -> list[Enqueued]:
    """Adds all of the jobs or none, in one statement."""
    return [Enqueued(*row) for row in query(connection, _SUBMIT, jobs=_encode(jobs))]


async def submit_async(connection: AsyncConnection, jobs: Iterable[Job]) -> list[Enqueued]:
    """Is submit for an async connection or session."""
    return [Enqueued(*row) for row in await query_async(connection, _SUBMIT, jobs=_encode(jobs))]


def signal(
    connection: Connection, job_id: int, name: str, payload: object = None, *, signal_id: str | None = None
) -> bool:
    """Sends a signal for a job to wait for. Returns False if the job is final or unknown.

    A repeat of a signal_id that the job has had changes nothing, and returns True.
    """
    return bool(query(connection, _SIGNAL, id=job_id, **_signal(name, payload, signal_id))[0][0])


async def signal_async(
    connection: AsyncConnection, job_id: int, name: str, payload: object = None, *, signal_id: str | None = None
) -> bool:
    """Is signal for an async connection or session."""
    return bool((await query_async(connection, _SIGNAL, id=job_id, **_signal(name, payload, signal_id)))[0][0])


def signal_by_key(
    connection: Connection,
    capability: str,
    key: str,
    name: str,
    payload: object = None,
    *,
    tenant: str | None = None,
    signal_id: str | None = None,
) -> bool:
    """Is signal for the job that has a key."""
    values = {"capability": capability, "key": key, "tenant": tenant, **_signal(name, payload, signal_id)}
    return bool(query(connection, _SIGNAL_BY_KEY, **values)[0][0])


async def signal_by_key_async(
    connection: AsyncConnection,
    capability: str,
    key: str,
    name: str,
    payload: object = None,
    *,
    tenant: str | None = None,
    signal_id: str | None = None,
) -> bool:
    """Is signal_by_key for an async connection or session."""
    values = {"capability": capability, "key": key, "tenant": tenant, **_signal(name, payload, signal_id)}
    return bool((await query_async(connection, _SIGNAL_BY_KEY, **values))[0][0])


def _signal(name: str, payload: object, signal_id: str | None) -> dict[str, object]:
    return {"name": name, "payload": encode(payload), "signal_id": signal_id}


def _job(capability: str, input: object, options: _Options) -> Job:
    return cast(Job, {"capability": capability, "input": input, **options})


def _encode(jobs: Iterable[Job]) -> str:
    return encode([_object(job) for job in jobs])


def _object(job: Job) -> dict[str, object]:
    options = fields({**job, "input": None})
    return options if job.get("input") is None else {**options, "input": job["input"]}
