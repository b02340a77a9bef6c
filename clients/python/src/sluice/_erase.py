"""Erasing a tenant, which needs an operator's grants."""

from datetime import datetime
from typing import NamedTuple

from ._plans import Plan, Statement, both

_ERASE = "select sluice.erase(cast({tenant} as text))"
_READ = (
    "select tenant, asked_at, finished_at, jobs, waits_for from sluice.erasures"
    " where tenant = cast({tenant} as text) order by id desc limit 1"
)


class Erasure(NamedTuple):
    """A row of sluice.erasures."""

    tenant: str
    asked_at: datetime
    finished_at: datetime | None
    """None while the erasure is under way."""
    jobs: int
    waits_for: str | None


def _erase(tenant: str) -> Plan[bool]:
    """Has the nodes cancel a tenant's jobs and delete all that is kept of it, once the transaction commits.

    Returns False if they are doing so already.
    """
    rows = yield Statement(_ERASE, {"tenant": tenant})
    return bool(rows[0][0])


def _erasure(tenant: str) -> Plan[Erasure | None]:
    """Returns a tenant's latest erasure, if it has had one."""
    rows = yield Statement(_READ, {"tenant": tenant})
    return Erasure(*rows[0]) if rows else None


erase, erase_async = both(_erase)
erasure, erasure_async = both(_erasure)
