"""Run tasks in a test, with their steps, signals and children, and no server or database.

Each sleep, wait, join and retry ends the attempt, and the function starts again from its top, as it does on a node.
"""

import asyncio
import concurrent.futures
import contextlib
import queue
import threading
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, ParamSpec, TypeVar, cast

from . import _django, _kept
from ._errors import NotSucceeded, Refused
from ._execution import Hook, Start, conclude, in_new_thread
from ._jobs import Job, request
from ._json import Duration, decode, encode, seconds
from ._link import Link
from ._simulated import SimulatedJob, SimulatedLine, SimulatedNode
from ._task import Task
from ._worker import Worker

__all__ = ["SimulatedJob", "Simulation", "run", "run_async"]

P = ParamSpec("P")
R = TypeVar("R")

_USUAL_ATTEMPTS = 20
_MOST_IDLE_ATTEMPTS = 1000
_TIME_TO_UNWIND = 1.0


class Simulation:
    """Stands for a cluster with these workers. It runs one attempt at a time, and its clock jumps over each wait.

    It has no timeouts, priorities or schedules, a limit holds only while paused, and a retry waits one second.
    """

    def __init__(self, *workers: Worker, now: datetime | None = None) -> None:
        self._node = SimulatedNode(now or datetime.now(UTC))
        self._functions: dict[str, Callable[[Any], Any]] = {}
        self._most_attempts: dict[str, int] = {}
        self._hooks: dict[str, list[Hook]] = {}
        self._interrupts: list[KeyboardInterrupt] = []
        for worker in workers:
            claim: Mapping[str, Any] = worker._claim
            for name, function in worker._functions.items():
                retry = claim.get("retry", {}) | claim.get("overrides", {}).get(name, {}).get("retry", {})
                self._functions[name], self._most_attempts[name] = function, retry.get("max_attempts")
                # Django's would close the test's connection.
                self._hooks[name] = [hook for hook in worker._hooks if hook is not _django.around]

    @property
    def now(self) -> datetime:
        return self._node.now

    @property
    def jobs(self) -> list[SimulatedJob]:
        """All jobs, oldest first, with the children and those that undo steps."""
        return list(self._node.jobs.values())

    def stub(self, task: Task[..., Any] | str, function: Callable[[Any], object]) -> None:
        """Has a function, which is given the attempt, do the jobs of a task or of another service's capability."""
        self._functions[task if isinstance(task, str) else task.name] = function

    def enqueue(self, job: Job) -> SimulatedJob:
        """Adds a job, such as task.job(arguments)."""
        return self._node.add(_as_sent(request(job)))

    def signal(self, job: SimulatedJob, name: str, payload: object = None, *, signal_id: str | None = None) -> bool:
        """Sends a signal, which the job keeps until it waits for it. Returns False if the job is final."""
        return self._node.signal(job, name, _as_sent(payload), signal_id)

    def cancel(self, job: SimulatedJob) -> bool:
        """Cancels a job and its children, and enqueues what undoes their steps. Returns whether it did."""
        return self._node.cancel(job)

    def replay(self, job: SimulatedJob) -> bool:
        """Has a faulted or cancelled job go on where it stopped. Returns whether it did."""
        return self._node.replay(job)

    def run(self, span: Duration | None = None) -> None:
        """Works until every job is final or waits for a signal. Given a span, it lets just that much time pass."""
        calls = queue.SimpleQueue[Callable[[], None] | None]()
        stop = threading.Event()
        # Plain functions run in this thread, where they share the test's connection and transaction.
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            running = pool.submit(asyncio.run, self._run(span, lambda _, call: calls.put(call), stop))
            running.add_done_callback(lambda _: calls.put(None))
            try:
                while call := calls.get():
                    call()
                    if self._interrupts:
                        raise self._interrupts.pop()
            finally:
                stop.set()
        running.result()

    async def run_async(self, span: Duration | None = None) -> None:
        """Is run for a test that has a loop. Async functions run on that, and plain ones in threads."""
        await self._run(span, in_new_thread, threading.Event())

    async def _run(self, span: Duration | None, start: Start, stop: threading.Event) -> None:
        end = None if span is None else self.now + timedelta(seconds=seconds(span))
        while not stop.is_set() and (job := self._node.advance(self._functions, end)):
            await self._attempt(job, start, stop)
            if job.idle_attempts >= _MOST_IDLE_ATTEMPTS and end is None:
                raise RuntimeError(f"job {job.id} ({job.capability}) gets no further: give run a span of time")

    @contextlib.contextmanager
    def _interruptible(self, _: object) -> Iterator[None]:
        """Ctrl-C is for the test. As an error of the function it would only be retried."""
        try:
            yield
        except KeyboardInterrupt as interrupt:
            self._interrupts.append(interrupt)
            raise

    async def _attempt(self, job: SimulatedJob, start: Start, stop: threading.Event) -> None:
        claimed = self._node.start(job, self._most_attempts.get(job.capability) or _USUAL_ATTEMPTS)
        line = SimulatedLine(self._node, job)
        link = Link(line, _as_sent(claimed))
        hooks: list[Hook] = [self._interruptible, *self._hooks.get(job.capability, ())]
        working = asyncio.create_task(conclude(link, self._functions[job.capability], hooks, start))
        try:
            # A branch that awaits something of its own does not hear that another has ended the attempt.
            while not (working.done() or link.over.is_set() or stop.is_set()):
                await asyncio.wait([working], timeout=0.05)
            await asyncio.wait([working], timeout=_TIME_TO_UNWIND)
            if working.done() and not link.over.is_set():
                try:
                    await line.call("result", working.result())
                except (Refused, TypeError, ValueError, RecursionError) as error:
                    await line.call("result", {"outcome": "failed", "reason": f"the result cannot be sent: {error}"})
        finally:
            link.over.set()
            working.cancel()


def run(task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Runs a job of a task to its end, with the other tasks of its app. Returns its result, or raises NotSucceeded."""
    simulation = Simulation(task.app)
    job = simulation.enqueue(task.job(*args, **kwargs))
    simulation.run()
    return _result(task, job)


async def run_async(task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Is run for a test that has a loop."""
    simulation = Simulation(task.app)
    job = simulation.enqueue(task.job(*args, **kwargs))
    await simulation.run_async()
    return _result(task, job)


def _result(task: Task[P, R], job: SimulatedJob) -> R:
    if job.state == "queued":
        raise RuntimeError(f"{job.reason}: use a Simulation, to send the signal or to stub the child's capability")
    if job.state != "succeeded":
        raise NotSucceeded(job.id, job.state, job.reason)
    return cast(R, _kept.read(task.returns, job.output, "the output", exact=False))


def _as_sent(value: object) -> Any:
    return decode(encode(value).encode())
