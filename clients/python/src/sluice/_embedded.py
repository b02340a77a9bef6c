"""`serve`: functions run in the application's process, and their supervisor in one of its own."""

import asyncio
import contextlib
import logging
import os
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator

from ._channel import Channel, Message
from ._errors import Refused
from ._execution import thread_name
from ._host import Host
from ._lease import Lease
from ._node import detail_of, log
from ._runner import Runner, Work
from ._signals import deaf
from ._supervisor import Settings, Supervisor

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from sluice._embedded import main; main(int(sys.argv[1]))"
_TIME_TO_EXIT = 1.0


class Application(Runner):
    """The application's side."""

    def __init__(self, end: socket.socket, work: Work) -> None:
        super().__init__(Channel(end), work, asyncio.get_running_loop())
        self._stuck: set[int] = set()
        self._done = self.loop.create_future()
        self._error: Exception | None = RuntimeError("the process that keeps the worker's heartbeats has died")

    @property
    def stuck(self) -> list[int]:
        return [run.link.claimed["job_id"] for run in list(self.runs.values()) if run.id in self._stuck]

    async def serve(self, settings: Settings, theirs: socket.socket) -> None:
        reader = threading.Thread(target=self._read, name="sluice-channel", daemon=True)
        with _supervising(theirs):
            try:
                reader.start()
                self.channel.send("settings", tuple(settings))
                await self._until_done()
            finally:
                self.abandon()
                self.channel.hang_up()
                reader.join()

    def receive(self, message: Message) -> None:
        match message:
            case ("log", level, text):
                log.log(level, "%s", text)
            case ("stuck", id):
                self._report(id)
            case ("done", refusal):
                self._error = Refused(*refusal) if refusal else None
            case _:
                super().receive(message)

    async def _until_done(self) -> None:
        """Passes two cancels on to the supervisor, and gives way to a third."""
        cancels = 0
        while not self._done.done():
            try:
                await asyncio.wait([self._done])
            except asyncio.CancelledError:
                if (cancels := cancels + 1) > 2:
                    raise
                self.channel.send("drain")
        if cancels:
            raise asyncio.CancelledError
        if self._error:
            raise self._error

    def _read(self) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have been closed under it.
            try:
                for message in self.channel:
                    self.receive(message)
            finally:
                self.channel.hang_up()
                self.loop.call_soon_threadsafe(self._done.set_result, None)

    def _report(self, id: int) -> None:
        if not (run := self.runs.get(id)):
            return
        self._stuck = {id, *self._stuck.intersection(self.runs.copy())}
        frames = sys._current_frames()
        threads = [thread.ident for thread in threading.enumerate() if thread.name == thread_name(run.link)]
        stacks = ["".join(traceback.format_stack(frames[ident], 5)) for ident in threads if ident in frames]
        log.warning(
            "job %s is over, but its function is stuck and holds a slot (%d in all): run() would stop it%s",
            run.link.claimed["job_id"],
            len(self._stuck),
            "".join(f"\n{stack.rstrip()}" for stack in stacks),
        )


@contextlib.contextmanager
def _supervising(end: socket.socket) -> Iterator[None]:
    """Runs a supervisor until end is hung up on. It makes do with a thread where it cannot start Python with end."""
    name = os.path.basename(sys.executable or "").lower()
    if os.name != "posix" or getattr(sys, "frozen", False) or not name.startswith(("python", "pypy")):
        thread = threading.Thread(target=lambda: asyncio.run(_Host.supervise(end)), name="sluice", daemon=True)
        thread.start()
        try:
            yield
        finally:
            thread.join(_TIME_TO_EXIT)
        return
    with end:
        command = [sys.executable, "-c", _PROGRAM, str(end.fileno()), *map(str, sys.path)]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[end.fileno()], start_new_session=True)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def main(descriptor: int) -> None:
    with deaf():
        asyncio.run(_Host.supervise(socket.socket(fileno=descriptor), relay_log=True))


class _Relay(logging.Handler):
    def __init__(self, send: Callable[..., None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send("log", record.levelno, self.format(record))


class _Host(Host):
    """The supervisor's side."""

    def __init__(self, end: socket.socket) -> None:
        super().__init__(end)
        self._started = asyncio.Future[Supervisor]()

    @classmethod
    async def supervise(cls, end: socket.socket, relay_log: bool = False) -> None:
        host = cls(end)
        if relay_log:
            log.addHandler(_Relay(host.peer.send))
            log.setLevel(logging.INFO)
        try:
            await asyncio.wait([host._started, host.peer.closed], return_when=asyncio.FIRST_COMPLETED)
            if host._started.done():
                await host._started.result().run()
            host.peer.send("done", None)
        except Refused as refusal:
            host.peer.send("done", (refusal.status, detail_of(refusal)))
        finally:
            host.peer.close()
            await host.peer.closed

    def receive(self, message: Message) -> None:
        match message:
            case ("settings", settings):
                self._started.set_result(Supervisor(Settings(*settings), self))
                self.peer.closed.add_done_callback(lambda _: self._lose())
            case ("drain",):
                self._started.result().stop()
            case _:
                super().receive(message)

    def _lose(self) -> None:
        """Hands nothing back. A job may have killed the application, and only silence counts towards crash_loop."""
        self.halt()
        self._started.result().stop()

    async def open(self) -> None:
        pass

    def place(self, lease: Lease) -> None:
        super().place(lease)
        if self.peer.closed.done():
            lease.give_up()
            lease.end()

    def watch(self, now: float) -> None:
        for lease in self.stop_what_is_over(now):
            self.peer.send("stuck", lease.id)

    def halt(self) -> None:
        for lease in self.leases.values():
            lease.end()

    async def close(self) -> None:
        pass
