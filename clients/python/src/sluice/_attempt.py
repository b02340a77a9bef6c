"""What a worker's function is given."""

import asyncio
import concurrent.futures
import contextlib
import logging
import traceback
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar, cast

from . import _kept
from ._children import Child, Groups, Mappable
from ._database import AsyncConnection, Connection, query, query_async
from ._errors import AttemptOver
from ._jobs import Job
from ._journal import Journal, Signal
from ._json import Duration, encode, fields
from ._link import Link

A = TypeVar("A")
T = TypeVar("T")

_COMPLETE = (
    "select sluice.complete(cast({token} as text), cast(cast({output} as text) as jsonb),"
    " used => cast(cast({used} as text) as jsonb))"
)


class _Facts:
    def __init__(self, link: Link) -> None:
        claimed = link.claimed
        self._link = link
        self._journal = Journal(link)
        self._groups = Groups(link, self._journal)
        link.branches.note_caller()
        self.input: Any = claimed.get("input")
        self.job_id: int = claimed["job_id"]
        self.capability: str = claimed["capability"]
        self.tenant: str = claimed["tenant"]
        self.number: int = claimed["attempt"]
        """Counts the job's attempts on all workers, from 1."""
        self.job_key: str = claimed["job_key"]
        """The same for the job's whole life: the key to give a payment provider."""
        self.idempotency_key: str = claimed["idempotency_key"]
        """The same for each of this worker's attempts at the job."""
        self.run_at = datetime.fromisoformat(claimed["run_at"])
        """The schedule's slot, or else the job's earliest start."""
        self.schedule: str | None = claimed.get("schedule")
        self.parents: Sequence[Mapping[str, Any]] = claimed.get("parents") or ()
        self.last_checkpoint: Any = claimed.get("checkpoint")
        """What an earlier attempt stored, or None."""
        self.traceparent: str | None = claimed.get("traceparent")
        self.tracestate: str | None = claimed.get("tracestate")

    @property
    def deadline(self) -> datetime:
        """When the attempt expires. Each new step or checkpoint puts it off."""
        return self._link.deadline

    @property
    def over(self) -> bool:
        """Whether the attempt is known to be over, so that its work should stop."""
        return self._link.over.is_set()

    def raise_if_over(self) -> None:
        """Raises AttemptOver if it is. So does every other method."""
        self._link.raise_if_over()

    def progress(self, done: int | None = None, total: int | None = None, message: str | None = None) -> None:
        """Shows progress. It never waits, and is sent about once a second."""
        self._link.show(fields({"done": done, "total": total, "message": message}))

    def used(self, limit: str, cost: int) -> None:
        """Reports the true cost under one of the job's limits, in place of the estimate. An attempt's calls add up."""
        self._link.use(limit, cost)

    def last_checkpoint_as(self, kind: type[T]) -> T | None:
        """Is last_checkpoint as a type of yours. If it does not fit, the attempt is Failed."""
        if self.last_checkpoint is None:
            return None
        return cast(T, self._journal.read("the checkpoint", kind, self.last_checkpoint))

    def step_key(self, name: str) -> str:
        """The key to give a provider in a step. It changes only when a replay asks for that step to be redone."""
        return self._journal.key(name)

    def _completion(self, output: object) -> dict[str, object]:
        used = self._link.costs().get("used")
        return {"token": self._link.claimed["token"], "output": encode(output), "used": used and encode(used)}

    async def _checkpoint(self, value: object) -> None:
        self._link.raise_if_stopped()
        written = self._journal.write("the checkpoint", value)
        with self._link.branches.busy():
            await self._journal.keep("the checkpoint", "heartbeat", {"checkpoint": written})

    @contextlib.contextmanager
    def _in_step(self, name: str) -> Iterator[None]:
        """A step that raises keeps nothing, so only the log can name it."""
        try:
            with self._link.branches.busy():
                yield
        except Exception as error:
            summary = "".join(traceback.format_exception_only(error)).rstrip()
            self._link.write(logging.ERROR, f'step "{name}" failed: {summary}')
            raise

    async def _emit(self, data: object) -> None:
        await self._call("emit", {"data": _kept.write(data), "key": uuid.uuid4().hex})

    async def _keep(self, name: str, result: object, kind: object) -> Mapping[str, Any]:
        what = f"the result of step {name!r}"
        written = self._journal.write(what, result, kind)
        return await self._journal.keep(what, "steps", {"name": name, "result": written})

    def _result(self, name: str, kind: object, kept: Mapping[str, Any]) -> Any:
        return self._journal.read(f"the result of step {name!r}", kind, kept.get("result"))

    async def _call(self, route: str, body: object) -> Any:
        self._link.raise_if_stopped()
        if (
            route in {"sleep", "wait", "join"}
            and isinstance(body, Mapping)
            and "name" in body
            and "suspend" not in body
        ):
            return await self._link.wait(route, body)
        with self._link.branches.busy():
            return await self._link.call(route, body)


class AsyncAttempt(_Facts):
    """One try at a job, for an `async def`. Its task is cancelled once the attempt is over."""

    async def checkpoint(self, value: object) -> None:
        """Stores where to resume. The next attempt has it as last_checkpoint."""
        await self._checkpoint(value)

    async def emit(self, data: object) -> None:
        """Sends a message to whoever watches the job, and returns once it is stored."""
        await self._emit(data)

    async def step(self, name: str, work: Callable[[], Awaitable[T]], *, returns: object = None) -> T:
        """Returns the kept result, or awaits work and keeps its result. Either way it has been through JSON.

        It is read as the type in returns, or in work's annotation. If it does not fit, the attempt is Failed.
        """
        kind = returns or _kept.result_type(work)
        if (kept := self._journal.begin(name, "step")) is None:
            with self._in_step(name):
                kept = await self._keep(name, await work(), kind)
        return cast(T, self._result(name, kind, kept))

    async def sleep(self, name: str, span: Duration | datetime) -> None:
        """Returns once a span or a time has passed. Until then it ends the attempt, and the job holds no slot."""
        await self._journal.end(self._journal.begin_sleep(name, span))

    async def wait_for(
        self, signal: str, within: Duration | None = None, *, name: str | None = None, returns: object = Any
    ) -> Any:
        """Returns a signal's payload, or raises WaitTimedOut. Until then it ends the attempt, as sleep does."""
        return (await self.wait_for_any([signal], within, name=name, returns=returns)).payload

    async def wait_for_any(
        self, signals: Iterable[str], within: Duration | None = None, *, name: str | None = None, returns: object = Any
    ) -> Signal:
        """Is wait_for for the oldest of several signals, and says which it was. The others stay for later waits."""
        return await self._journal.end(self._journal.begin_wait(signals, within, name), returns)

    async def undo(self, step: str, job: Job) -> None:
        """Names the job that undoes a step if this job is cancelled. Call it before the step."""
        await self._journal.undo(step, job)

    async def map(
        self, name: str, task: Mappable[A, T], items: Iterable[A], *, within: Duration | None = None
    ) -> list[T]:
        """Has a child do the task for each item, and returns their results in order. Meanwhile the job holds no slot.

        Once all have ended, it raises NotSucceeded for the first that did not succeed.
        """
        if self._journal.begin(name, "children") is None:
            await self._groups.spawn(name, [task.job(item) for item in items])
        await self.join(name, within)
        return [child.result() async for child in self.children(name, returns=task.returns)]

    async def spawn(self, name: str, jobs: Iterable[Job]) -> list[int]:
        """Enqueues a group of children, once for the job, and returns their ids."""
        self._journal.begin(name, "children")
        return await self._groups.spawn(name, list(jobs))

    async def join(self, name: str, within: Duration | None = None) -> None:
        """Returns once all of a group have ended, in whatever way, or raises WaitTimedOut. It waits as sleep does."""
        await self._journal.end(self._journal.begin_join(name, within))

    async def children(self, name: str, *, returns: object = Any) -> AsyncIterator[Child]:
        """Gives the children of a group in order, reading a page at a time."""
        offset: int | None = 0
        while offset is not None:
            page, offset = await self._groups.read(name, offset, returns)
            for child in page:
                yield child

    async def complete(self, connection: AsyncConnection, output: object = None) -> None:
        """Has the job succeed if and only if the connection's transaction commits."""
        self._link.raise_if_stopped()
        await query_async(connection, _COMPLETE, **self._completion(output))
        self._link.completing = True

    async def call(self, route: str, body: object = None) -> Any:
        """Posts body to a route below /v1/attempt/, or gets the route if there is none."""
        self._link.branches.note_caller()
        return await self._call(route, body)


class Attempt(_Facts):
    """One try at a job, for a plain function. Under serve nothing can stop it, so long work looks at `over`."""

    def checkpoint(self, value: object) -> None:
        """Stores where to resume. The next attempt has it as last_checkpoint."""
        self._await(self._checkpoint(value))

    def emit(self, data: object) -> None:
        """Sends a message to whoever watches the job, and returns once it is stored."""
        self._await(self._emit(data))

    def step(self, name: str, work: Callable[[], T], *, returns: object = None) -> T:
        """Returns the kept result, or calls work and keeps its result. Either way it has been through JSON.

        It is read as the type in returns, or in work's annotation. If it does not fit, the attempt is Failed.
        """
        kind = returns or _kept.result_type(work)
        if (kept := self._journal.begin(name, "step")) is None:
            with self._in_step(name):
                kept = self._await(self._keep(name, work(), kind))
        return cast(T, self._result(name, kind, kept))

    def sleep(self, name: str, span: Duration | datetime) -> None:
        """Returns once a span or a time has passed. Until then it ends the attempt, and the job holds no slot."""
        self._await(self._journal.end(self._journal.begin_sleep(name, span)))

    def wait_for(
        self, signal: str, within: Duration | None = None, *, name: str | None = None, returns: object = Any
    ) -> Any:
        """Returns a signal's payload, or raises WaitTimedOut. Until then it ends the attempt, as sleep does."""
        return (self.wait_for_any([signal], within, name=name, returns=returns)).payload

    def wait_for_any(
        self, signals: Iterable[str], within: Duration | None = None, *, name: str | None = None, returns: object = Any
    ) -> Signal:
        """Is wait_for for the oldest of several signals, and says which it was. The others stay for later waits."""
        return self._await(self._journal.end(self._journal.begin_wait(signals, within, name), returns))

    def undo(self, step: str, job: Job) -> None:
        """Names the job that undoes a step if this job is cancelled. Call it before the step."""
        self._await(self._journal.undo(step, job))

    def map(self, name: str, task: Mappable[A, T], items: Iterable[A], *, within: Duration | None = None) -> list[T]:
        """Has a child do the task for each item, and returns their results in order. Meanwhile the job holds no slot.

        Once all have ended, it raises NotSucceeded for the first that did not succeed.
        """
        if self._journal.begin(name, "children") is None:
            self._await(self._groups.spawn(name, [task.job(item) for item in items]))
        self.join(name, within)
        return [child.result() for child in self.children(name, returns=task.returns)]

    def spawn(self, name: str, jobs: Iterable[Job]) -> list[int]:
        """Enqueues a group of children, once for the job, and returns their ids."""
        self._journal.begin(name, "children")
        return self._await(self._groups.spawn(name, list(jobs)))

    def join(self, name: str, within: Duration | None = None) -> None:
        """Returns once all of a group have ended, in whatever way, or raises WaitTimedOut. It waits as sleep does."""
        self._await(self._journal.end(self._journal.begin_join(name, within)))

    def children(self, name: str, *, returns: object = Any) -> Iterator[Child]:
        """Gives the children of a group in order, reading a page at a time."""
        offset: int | None = 0
        while offset is not None:
            page, offset = self._await(self._groups.read(name, offset, returns))
            yield from page

    def complete(self, connection: Connection, output: object = None) -> None:
        """Has the job succeed if and only if the connection's transaction commits."""
        self._link.raise_if_stopped()
        query(connection, _COMPLETE, **self._completion(output))
        self._link.completing = True

    def call(self, route: str, body: object = None) -> Any:
        """Posts body to a route below /v1/attempt/, or gets the route if there is none."""
        self._link.branches.note_caller()
        return self._await(self._call(route, body))

    def _await(self, request: Coroutine[None, None, T]) -> T:
        if self.over:  # The loop may be gone.
            request.close()
            raise AttemptOver
        try:
            return asyncio.run_coroutine_threadsafe(request, self._link.loop).result()
        except concurrent.futures.CancelledError:
            raise AttemptOver from None
