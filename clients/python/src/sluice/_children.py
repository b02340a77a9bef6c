"""An attempt's groups of children."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import urlencode

from ._errors import NotSucceeded
from ._handle import Handle, State
from ._jobs import Job, request
from ._journal import Journal
from ._json import encode
from ._link import Link

A_contra = TypeVar("A_contra", contravariant=True)
R_co = TypeVar("R_co", covariant=True)

_MOST_IN_A_PAGE, _BYTES_IN_A_PAGE = 1000, 4 << 20


class Mappable(Protocol[A_contra, R_co]):
    """A task that can be called with one argument."""

    @property
    def returns(self) -> object: ...
    def job(self, item: A_contra, /) -> Job: ...
    def handle(self, job_id: int) -> Handle[R_co]: ...


class Child(NamedTuple):
    id: int
    capability: str
    state: State
    output: Any
    reason: str | None

    def result(self) -> Any:
        """Returns its output, or raises NotSucceeded."""
        if self.state != "succeeded":
            raise NotSucceeded(self.id, self.state, self.reason)
        return self.output


class Groups:
    """Its coroutines run on the worker's loop."""

    def __init__(self, link: Link, journal: Journal) -> None:
        self._link, self._journal = link, journal

    async def spawn(self, name: str, jobs: Sequence[Job]) -> list[int]:
        what = f"the group of children {name!r}"
        ids: list[int] = []
        with self._link.branches.busy():
            for offset, page in _pages([self._journal.write(what, request(job)) for job in jobs]):
                answer = await self._journal.keep(what, "children", {"name": name, "jobs": page, "offset": offset})
                ids += answer["ids"]
        return ids

    async def read(self, name: str, offset: int, kind: object) -> tuple[list[Child], int | None]:
        """Returns a page, and the offset of the next."""
        self._link.raise_if_stopped()
        query = urlencode({"name": name, "offset": offset, "limit": _MOST_IN_A_PAGE})
        with self._link.branches.busy():
            page = await self._link.call(f"children?{query}", None)
        return [self._child(child, kind) for child in page["children"]], page["next"]

    def _child(self, child: dict[str, Any], kind: object) -> Child:
        output = child.get("output")
        if child["state"] == "succeeded":
            output = self._journal.read(f"the output of job {child['id']}", kind, output, exact=False)
        return Child(child["id"], child["capability"], child["state"], output, child.get("reason"))


def _pages(jobs: list[object]) -> Iterator[tuple[int, list[object]]]:
    """Cuts the same jobs into the same pages in every attempt. A group of none has one page too."""
    first = size = 0
    for i, job in enumerate(jobs):
        length = len(encode(job))
        if i > first and (i - first == _MOST_IN_A_PAGE or size + length > _BYTES_IN_A_PAGE):
            yield first, jobs[first:i]
            first, size = i, 0
        size += length
    yield first, jobs[first:]
