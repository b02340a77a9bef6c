"""Enqueueing and signalling. Each call takes effect when the caller's transaction commits."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Literal, NamedTuple, NotRequired, Required, TypedDict, Unpack, cast

from ._json import Duration, encode, fields
from ._plans import Plan, Statement, both

_SUBMIT = (
    "select id, created, cast(pg_current_xact_id_if_assigned() as text)"
    " from sluice.submit(cast(cast({jobs} as text) as jsonb))"
)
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


class JobLimit(TypedDict):
    """A named limit that a job needs room in. key defaults to "", and cost to 1."""

    name: str
    key: NotRequired[str]
    cost: NotRequired[int]


Limits = Sequence[JobLimit] | Callable[..., Sequence[JobLimit]]
"""A task's limits, or a function that makes them of the task's arguments."""


class Options(TypedDict, total=False):
    """The fields of sluice.submit that say when and how a job runs."""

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
    limits: Sequence[JobLimit] | None
    tags: Mapping[str, str] | None


class Job(Options, total=False):
    """An object of sluice.submit. Later jobs of one call may list its ref in their after."""

    capability: Required[str]
    input: object
    ref: str


class Enqueued(NamedTuple):
    id: int
    created: bool
    """False if a job had the key already."""


def _enqueue(capability: str, input: object = None, **options: Unpack[Options]) -> Plan[int]:
    """Adds a job, and returns its id, or that of the job that has its key."""
    return (yield from _submit([cast(Job, {"capability": capability, "input": input, **options})]))[0].id


def _submit(jobs: Iterable[Job]) -> Plan[list[Enqueued]]:
    """Adds all of the jobs or none, in one statement."""
    return [Enqueued(job_id, created) for job_id, created, _ in (yield submission(jobs))]


def _signal(job_id: int, name: str, payload: object = None, *, signal_id: str | None = None) -> Plan[bool]:
    """Sends a signal for a job to wait for. Returns False if the job is final or unknown.

    A repeat of a signal_id that the job has had changes nothing, and returns True.
    """
    return whether(_SIGNAL, id=job_id, name=name, payload=encode(payload), signal_id=signal_id)


def _signal_by_key(
    capability: str,
    key: str,
    name: str,
    payload: object = None,
    *,
    tenant: str | None = None,
    signal_id: str | None = None,
) -> Plan[bool]:
    """Is signal for the job that has a key."""
    job = {"capability": capability, "key": key, "tenant": tenant}
    return whether(_SIGNAL_BY_KEY, **job, name=name, payload=encode(payload), signal_id=signal_id)


enqueue, enqueue_async = both(_enqueue)
submit, submit_async = both(_submit)
signal, signal_async = both(_signal)
signal_by_key, signal_by_key_async = both(_signal_by_key)


def submission(jobs: Iterable[Job]) -> Statement:
    """Its rows have each job's id, whether it is new, and the transaction's id."""
    return Statement(_SUBMIT, {"jobs": encode([request(job) for job in jobs])})


def request(job: Job) -> dict[str, object]:
    """Is a job as a node reads it."""
    options = fields({**job, "input": None})
    return options if job.get("input") is None else {**options, "input": job["input"]}


def whether(statement: str, **values: object) -> Plan[bool]:
    return bool((yield Statement(statement, values))[0][0])
