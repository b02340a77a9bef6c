"""Changing and reading named limits. A change takes effect when the caller's transaction commits."""

from datetime import datetime, timedelta
from typing import NamedTuple

from ._json import Duration, duration, moment
from ._plans import Plan, Statement, both

_SET = (
    "select sluice.set_limit(cast({name} as text), cast({key} as text), cast({concurrency} as integer),"
    " cast({rate} as text))"
)
_PAUSE = (
    "select sluice.pause_limit(cast({name} as text), cast({key} as text),"
    " coalesce(cast(cast({until} as text) as timestamptz), clock_timestamp() + cast(cast({span} as text) as interval)))"
)
_LIST = (
    "select name, key, concurrency, rate, rate_period, in_use, waiting, paused_until from sluice.limits"
    " where (cast({name} as text) is null or name = {name}) and (cast({key} as text) is null or key = {key})"
    " order by name, key nulls first limit cast({most} as integer)"
)


class LimitUsage(NamedTuple):
    """A row of sluice.limits."""

    name: str
    key: str | None
    """None stands for each key that has no setting of its own."""
    concurrency: int | None
    rate: int | None
    rate_period: timedelta | None
    in_use: int
    waiting: int
    paused_until: datetime | None


def _set_limit(
    name: str, key: str | None = None, *, concurrency: int | None = None, rate: str | None = None
) -> Plan[None]:
    """Sets a limit for one key, or for each that has no setting of its own. It outlasts restarts.

    A rate is written like "100/s".
    """
    if concurrency is None and rate is None:
        raise TypeError(f"the limit {name!r} is given no concurrency or rate: give one, or call remove_limit")
    yield Statement(_SET, {"name": name, "key": key, "concurrency": concurrency, "rate": rate})


def _remove_limit(name: str, key: str | None = None) -> Plan[None]:
    """Removes what set_limit has set for the same name and key."""
    yield Statement(_SET, {"name": name, "key": key, "concurrency": None, "rate": None})


def _pause_limit(name: str, key: str, until: datetime | Duration) -> Plan[None]:
    """Starts no job under this key until a time, or for a span."""
    time, span = (moment("until", until), None) if isinstance(until, datetime) else (None, duration(until))
    yield Statement(_PAUSE, {"name": name, "key": key, "until": time, "span": span})


def _resume_limit(name: str, key: str) -> Plan[None]:
    """Ends a key's pause."""
    yield Statement(_PAUSE, {"name": name, "key": key, "until": None, "span": None})


def _limits(name: str | None = None, key: str | None = None, *, most: int = 1000) -> Plan[list[LimitUsage]]:
    """Lists limits, and their keys that are in use, paused or set, by name and key."""
    return [LimitUsage(*row) for row in (yield Statement(_LIST, {"name": name, "key": key, "most": most}))]


set_limit, set_limit_async = both(_set_limit)
remove_limit, remove_limit_async = both(_remove_limit)
pause_limit, pause_limit_async = both(_pause_limit)
resume_limit, resume_limit_async = both(_resume_limit)
limits, limits_async = both(_limits)
