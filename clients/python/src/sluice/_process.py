"""The life of a process that `run` starts for functions.

They have its main thread, since only there can a signal's handler interrupt them.
"""

import asyncio
import atexit
import concurrent.futures
import contextlib
import faulthandler
import io
import logging
import os
import queue
import signal
import socket
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, ParamSpec, TypeVar

from . import _capture, _channel, _tickets
from ._channel import Channel, Message
from ._errors import AttemptOver
from ._execution import in_new_thread
from ._forker import flush
from ._link import Link
from ._runner import Run, Runner, Work, current
from ._signals import deaf

P = ParamSpec("P")
T = TypeVar("T")

_SPARE_THREADS = 32


def main(
    end: socket.socket, plain: bool, work: Work, after_fork: Sequence[Callable[[], object]], concurrency: int
) -> None:
    """Works until the supervisor closes the channel."""
    channel = Channel(end)
    tickets = None if plain else _tickets.receive(end)
    with deaf():
        if not faulthandler.is_enabled():
            faulthandler.enable(2)
        if numpy := sys.modules.get("numpy.random"):  # Unlike random, it would give each process the same numbers.
            numpy.seed()
        loop = asyncio.new_event_loop()
        loop.set_default_executor(_Executor(concurrency + _SPARE_THREADS))
        if not plain:
            asyncio.set_event_loop(loop)
        for hook in after_fork:
            hook()
        _Process(channel, work, loop, plain, tickets).run()
        atexit._run_exitfuncs()
        logging.shutdown()


class _Executor(concurrent.futures.ThreadPoolExecutor):
    """Knows which attempt each call of asyncio.to_thread is for."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> concurrent.futures.Future[T]:
        future = super().submit(fn, *args, **kwargs)
        if run := current.get():
            run.threads.add(future)
            future.add_done_callback(run.threads.discard)
        return future


class _Process(Runner):
    def __init__(
        self, channel: Channel, work: Work, loop: asyncio.AbstractEventLoop, plain: bool, tickets: io.FileIO | None
    ) -> None:
        super().__init__(channel, work, loop, self._start_plain)
        self._plain, self._tickets = plain, tickets
        self._for_main = queue.SimpleQueue[Callable[[], None] | None]()
        self._on_main: Run | None = None
        self._interrupted: Run | None = None
        self._owners = weakref.WeakKeyDictionary[asyncio.Future[Any], int]()
        self._closed = False

    def run(self) -> None:
        signal.signal(signal.SIGURG, self._interrupt)
        threading.Thread(target=self._read, name="sluice-channel", daemon=True).start()
        self.channel.send("ready")
        if self._plain:
            threading.Thread(target=self._turn, name="sluice-loop", daemon=True).start()
            while work := self._for_main.get():
                work()
        else:
            if self.loop.get_task_factory() is None:
                self.loop.set_task_factory(self._new_task)
            self._turn()

    def receive(self, message: Message) -> None:
        match message:
            case ("ping",):
                self.loop.call_soon_threadsafe(self.channel.send, "pong")
            case ("stalled",):
                task = asyncio.current_task(self.loop)
                self.channel.send("blocked", task and self._owners.get(task))
            case _:
                super().receive(message)

    def may_begin(self) -> bool:
        if self._tickets and not self._tickets.read(1):
            return False
        run = current.get()
        _capture.adopt_new_threads(run.link.write if run and len(self.runs) == 1 else None)
        return True

    def resident(self) -> int:
        flush()  # The next attempt may get this process killed.
        try:
            with open("/proc/self/statm", "rb", buffering=0) as pages:
                return int(pages.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        except OSError:
            import resource  # Windows lacks it.

            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    def _read(self) -> None:
        try:
            for message in self.channel:
                self.receive(message)
        except Exception:
            traceback.print_exc()
        if self.runs:  # Nobody keeps them alive, so they will run elsewhere.
            os.killpg(0, signal.SIGKILL)
        self._closed = True
        self._for_main.put(None)
        self.loop.call_soon_threadsafe(self.loop.stop)

    def _turn(self) -> None:
        while not self._closed:  # One function's task does not end the loop of all.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                self.loop.run_forever()

    def _new_task(self, loop: asyncio.AbstractEventLoop, coroutine: Any, /, **options: Any) -> asyncio.Task[Any]:
        task = asyncio.Task(coroutine, loop=loop, **options)
        if run := context.get(current) if (context := options.get("context")) else current.get():
            self._owners[task] = run.id
        return task

    def _start_plain(self, link: Link, work: Callable[[], None]) -> None:
        if self._on_main and self._on_main.id in self.runs:
            in_new_thread(link, work)
        else:
            self._on_main = current.get()
            self._for_main.put(work)

    def _interrupt(self, _: int, frame: FrameType | None) -> None:
        """Raises AttemptOver in the code that the main thread is in, if that is a function which should have ended."""
        run = current.get()
        if not (run and run.stopping and run.link.running) or (frame and frame.f_globals is vars(_channel)):
            return
        again, self._interrupted = self._interrupted is run, run
        if self._plain:
            if not again and not isinstance(sys.exception(), AttemptOver):  # It may be cleaning up.
                raise AttemptOver
        elif not again:  # An async function is left to its cancel, unless the loop has not turned by the next signal.
            self.loop.call_soon_threadsafe(setattr, self, "_interrupted", None)
        elif asyncio.current_task(self.loop):
            raise AttemptOver
