"""Runs the attempts that a supervisor sends to this process.

A thread reads the messages, so that they arrive even while a function blocks the loop.
"""

import asyncio
import concurrent.futures
import contextvars
import itertools
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._channel import Channel, Message
from ._errors import Refused
from ._execution import Function, Hook, Start, conclude, in_new_thread, is_async
from ._json import decode, encode
from ._lease import unsendable
from ._link import Link
from ._node import log

_PROGRESS_EVERY = 0.2

current = contextvars.ContextVar["Run | None"]("run", default=None)


class Work(NamedTuple):
    functions: Mapping[str, Function]
    hooks: Sequence[Hook]


class Run:
    """An attempt in this process, and its Line."""

    def __init__(self, runner: "Runner", id: int, text: str) -> None:
        self.id = id
        self.link = Link(self, decode(text.encode()), runner.loop)
        self.task: asyncio.Task[Any] | None = None
        self.stopping = False
        self.threads: set[concurrent.futures.Future[Any]] = set()
        """What it has given to the loop's executor."""
        self._runner = runner
        self._progress: Mapping[str, object] | None = None
        self._shown_at, self._showing_soon = 0.0, False

    async def call(self, route: str, body: object) -> Any:
        self.flush_progress()
        status, answer = await self._runner.ask(self.id, f"{route}", None if body is None else encode(body))
        if status != 200:
            raise Refused(status, answer)
        return decode(answer)

    def show(self, progress: Mapping[str, object]) -> None:
        self._progress = progress
        if time.monotonic() >= self._shown_at + _PROGRESS_EVERY:
            self.flush_progress()
        elif not self._showing_soon:
            self._showing_soon = True
            self.link.loop.call_soon_threadsafe(self.link.loop.call_later, _PROGRESS_EVERY, self.flush_progress)

    def flush_progress(self) -> None:
        self._showing_soon = False
        progress, self._progress = self._progress, None
        if progress is not None:
            self._shown_at = time.monotonic()
            try:
                self._runner.channel.send("progress", self.id, encode(progress))
            except (TypeError, ValueError) as error:
                log.warning("job %s: its progress is dropped: %s", self.link.claimed["job_id"], error)

    def write(self, level: str, message: str) -> None:
        """Sends it at once, so that the supervisor has it if this process is killed."""
        self._runner.channel.send("line", self.id, level, message)

    def completing(self) -> None:
        self._runner.channel.send("completing", self.id)


class Runner:
    def __init__(
        self, channel: Channel, work: Work, loop: asyncio.AbstractEventLoop, start: Start = in_new_thread
    ) -> None:
        self.channel, self.loop = channel, loop
        self.runs: dict[int, Run] = {}
        self._work, self._start = work, start
        self._context = contextvars.copy_context()
        self._tasks: set[asyncio.Task[None]] = set()
        self._calls: dict[int, tuple[int, asyncio.Future[tuple[int, Any]]]] = {}
        self._numbers = itertools.count()

    def receive(self, message: Message) -> None:
        """Is called by the thread that reads."""
        match message:
            case ("run", id, text):
                run = self.runs[id] = Run(self, id, text)
                self.loop.call_soon_threadsafe(self._begin, run, self._work.functions[run.link.claimed["capability"]])
            case ("answer", call, status, answer):
                self.loop.call_soon_threadsafe(self._answer, call, status, answer)
            case ("deadline", id, deadline) if known := self.runs.get(id):
                known.link.put_off(deadline)
            case ("over", id) if known := self.runs.get(id):
                known.link.over.set()
                self.loop.call_soon_threadsafe(self._hang_up, known)
            case ("stop", id) if known := self.runs.get(id):
                known.link.over.set()
                known.stopping = True
                self.loop.call_soon_threadsafe(self.cancel, known)

    async def ask(self, id: int, route: str, body: str | None) -> tuple[int, Any]:
        call, answered = next(self._numbers), asyncio.Future[tuple[int, Any]]()
        self._calls[call] = id, answered
        try:
            self.channel.send("call", id, call, route, body)
            return await answered
        finally:
            del self._calls[call]

    def cancel(self, run: Run) -> None:
        self._hang_up(run)
        if run.task and run.link.running and is_async(self._work.functions[run.link.claimed["capability"]]):
            run.task.cancel()

    def abandon(self) -> None:
        """Stops waiting for the functions that are left."""
        for run in list(self.runs.values()):
            run.link.over.set()
            self._hang_up(run)
        for task in self._tasks:
            task.cancel()

    def may_begin(self) -> bool:
        """Says whether the next run is still this process's."""
        return True

    def resident(self) -> int:
        """Is this process's memory in bytes, where the supervisor has a use for that."""
        return 0

    def _answer(self, call: int, status: int, answer: object) -> None:
        if (asked := self._calls.get(call)) and not asked[1].done():
            asked[1].set_result((status, answer))

    def _hang_up(self, run: Run) -> None:
        for call in [call for call, (id, _) in self._calls.items() if id == run.id]:
            self._answer(call, 409, "the attempt is over")

    def _begin(self, run: Run, function: Function) -> None:
        context = self._context.copy()
        context.run(current.set, run)
        task = self.loop.create_task(self._execute(run, function), context=context)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _execute(self, run: Run, function: Function) -> None:
        if not self.may_begin():
            del self.runs[run.id]
            return
        run.task = asyncio.current_task()
        result = None
        try:
            if not run.link.over.is_set():
                result = _written(await conclude(run.link, function, self._work.hooks, self._start))
            if run.stopping and (threads := run.threads.copy()):  # Its task's cancel does not stop these.
                await asyncio.gather(*map(asyncio.wrap_future, threads), return_exceptions=True)
        finally:
            if run.link.over.is_set():
                result = None
            run.flush_progress()
            run.link.over.set()
            self._hang_up(run)
            del self.runs[run.id]
            self.channel.send("ended", run.id, result, self.resident())


def _written(result: object) -> str:
    try:
        return encode(result)
    except Exception as error:
        return unsendable(error)
