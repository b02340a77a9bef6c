"""The process that starts the processes for functions, and kills them when the supervisor has gone.

It is forked before the supervisor has a loop, a thread, a connection or a token, so they inherit none of those.
Each leads a session of its own: Ctrl-C does not reach it, and what it starts can be killed with it.
"""

import asyncio
import atexit
import contextlib
import gc
import itertools
import os
import select
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from ._signals import deaf

Main = Callable[[socket.socket, bool], object]
"""What a new process does, given its channel and whether it is for plain functions."""

_MESSAGE = struct.Struct("!cqq")  # What, the process's number, and a value.
_START, _SIGNAL, _STARTED, _EXITED, _FAILED = b"s", b"k", b"p", b"x", b"f"
_PR_SET_CHILD_SUBREAPER = 36


class Forker:
    """The supervisor's side. It knows processes by numbers, which unlike process ids are never used again."""

    def __init__(self, main: Main, prepare: Callable[[], None]) -> None:
        self._control, theirs = socket.socketpair()
        self._control.setblocking(True)
        self._numbers = itertools.count(1)
        self._starting: dict[int, socket.socket] = {}
        self._pids: dict[int, int] = {}
        self._unread = bytearray()
        supervisor = os.getpid()

        def serve() -> None:
            self._control.close()
            prepare()
            _Loop(theirs, main, supervisor).run()

        with theirs:
            self._pid = _fork(serve)

    def listen(self, exited: Callable[[int, str], None], lost: Callable[[], None]) -> None:
        asyncio.get_running_loop().add_reader(self._control, self._read, exited, lost)

    def start(self, channel: socket.socket, plain: bool) -> int:
        number = next(self._numbers)
        self._starting[number] = channel  # On macOS it must stay open until it has arrived.
        with contextlib.suppress(BlockingIOError, ConnectionError):  # Or many starts would fill both ways, for good.
            self._unread += self._control.recv(1 << 16, socket.MSG_DONTWAIT)
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._control, [_MESSAGE.pack(_START, number, plain)], [channel.fileno()])
        return number

    def signal(self, number: int, which: int) -> None:
        with contextlib.suppress(ConnectionError):
            self._control.sendall(_MESSAGE.pack(_SIGNAL, number, which))

    def close(self) -> None:
        """Returns once every process has been killed."""
        with contextlib.suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        for end in self._control, *self._starting.values():
            end.close()
        with contextlib.suppress(ChildProcessError):
            os.waitpid(self._pid, 0)

    def _read(self, exited: Callable[[int, str], None], lost: Callable[[], None]) -> None:
        chunk = b""
        try:
            with contextlib.suppress(ConnectionError):
                chunk = self._control.recv(1 << 16, socket.MSG_DONTWAIT)
        except BlockingIOError:  # A start has taken it, and will be answered.
            return
        if not chunk:
            asyncio.get_running_loop().remove_reader(self._control)
            for pid in self._pids.values():
                _kill(pid)
            lost()
        self._unread += chunk
        while len(self._unread) >= _MESSAGE.size:
            what, number, value = _MESSAGE.unpack_from(self._unread)
            del self._unread[: _MESSAGE.size]
            if channel := self._starting.pop(number, None):
                channel.close()
            if what == _STARTED:
                self._pids[number] = value
            else:
                self._pids.pop(number, None)
                exited(number, f"failed with {os.strerror(value)!r}" if what == _FAILED else _ending(value))


class _Loop:
    """The forker's own side."""

    def __init__(self, control: socket.socket, main: Main, supervisor: int) -> None:
        control.setblocking(True)
        self._control, self._main, self._supervisor = control, main, supervisor
        self._woken, self._wake = os.pipe()
        self._numbers: dict[int, int] = {}

    def run(self) -> None:
        atexit._clear()  # They are the supervisor's to run.
        gc.freeze()  # A collection would copy every page that the processes share.
        _adopt_orphans()
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        events = select.poll()
        for each in self._control.fileno(), self._woken:
            events.register(each, select.POLLIN)
        try:
            with deaf(), contextlib.suppress(ConnectionError):
                while os.getppid() == self._supervisor:
                    for each, _ in events.poll(1000):
                        if each == self._woken:
                            os.read(self._woken, 4096)
                        else:
                            self._obey()
                    self._reap()
        finally:
            for pid in self._numbers:
                _kill(pid)
            for pid in self._numbers:
                os.waitpid(pid, 0)

    def _obey(self) -> None:
        message, channels, _, _ = socket.recv_fds(self._control, _MESSAGE.size, 1)
        if not message:
            raise ConnectionError
        what, number, value = _MESSAGE.unpack(message)
        if what == _START:
            with socket.socket(fileno=channels[0]) as channel:
                self._start(number, channel, plain=bool(value))
            return
        for pid in [pid for pid, its in self._numbers.items() if its == number]:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, value)

    def _start(self, number: int, channel: socket.socket, *, plain: bool) -> None:
        def begin() -> None:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._control.close()
            os.close(self._woken)
            os.close(self._wake)
            channel.set_inheritable(False)
            self._main(channel, plain)

        try:
            pid = _fork(begin)
        except OSError as error:
            self._control.sendall(_MESSAGE.pack(_FAILED, number, error.errno or 0))
        else:
            self._numbers[pid] = number
            self._control.sendall(_MESSAGE.pack(_STARTED, number, pid))

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = child
                if number := self._numbers.pop(pid, None):
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(pid, signal.SIGKILL)
                    self._control.sendall(_MESSAGE.pack(_EXITED, number, os.waitstatus_to_exitcode(status)))


def flush() -> None:
    for stream in sys.stdout, sys.stderr:
        with contextlib.suppress(Exception):
            stream.flush()


def run_and_exit(main: Callable[[], object]) -> NoReturn:
    """Never returns into the program that this process is a copy of, nor waits for a thread."""
    status = 1
    try:
        main()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        flush()
        os._exit(status)


def _fork(main: Callable[[], None]) -> int:
    flush()
    if pid := os.fork():
        return pid

    def lead() -> None:
        os.setsid()
        main()

    run_and_exit(lead)


def _kill(pid: int) -> None:
    for kill in os.kill, os.killpg:  # One that has only just started has no group yet.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)


def _adopt_orphans() -> None:
    """In a container nobody else would reap what a killed process had started."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError, AttributeError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def _ending(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-code, f'signal {-code}')}"
