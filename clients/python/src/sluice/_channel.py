"""Messages between a supervisor and a process that runs functions.

| from the supervisor                    | to it                                              |
| -------------------------------------- | -------------------------------------------------- |
|                                        | ready                                              |
| run, attempt, its claim's text         | ended, attempt, result or None, resident bytes     |
| answer, call, status, text             | call, attempt, call, route, body or None           |
| deadline, attempt, time                | progress, attempt, text                            |
| over, attempt; and then stop, attempt  | completing, attempt                                |
|                                        | line, attempt, level, message                      |
| ping                                   | pong                                               |
| stalled                                | blocked, by which attempt                          |

Under `serve` the supervisor also gets settings and drain, and sends stuck, log and done.
"""

import asyncio
import collections
import contextlib
import marshal
import os
import socket
import struct
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, cast

Message = tuple[Any, ...]

_LENGTH = struct.Struct("!I")
_CHUNK = 1 << 16

_private = weakref.WeakSet[socket.socket]()


def _frame(message: Message) -> bytes:
    body = marshal.dumps(message)
    return _LENGTH.pack(len(body)) + body


def _unframe(unread: bytearray) -> Iterator[Message]:
    """Takes the whole messages off the front of unread."""
    while len(unread) >= _LENGTH.size and len(unread) >= (end := _LENGTH.size + _LENGTH.unpack_from(unread)[0]):
        message = marshal.loads(unread[_LENGTH.size : end])
        del unread[:end]
        yield message


class Channel:
    """The end that needs no loop, which a function might block. Any thread may send, and one reads."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)
        _private.add(end)
        self._end = end
        self._sending = threading.RLock()
        self._unsent = collections.deque[bytes]()
        self._pid = os.getpid()

    def send(self, *message: object) -> None:
        """Does nothing once the other end has gone, which the reader finds out."""
        if os.getpid() != self._pid:
            return
        frame = _frame(message)
        with self._sending:
            self._unsent.append(frame)
            if len(self._unsent) > 1:  # A finalizer or a signal's handler logs in the middle of this thread's send.
                return
            try:
                while self._unsent:
                    self._end.sendall(self._unsent[0])
                    self._unsent.popleft()
            except OSError:
                pass
            finally:
                self._unsent.clear()

    def __iter__(self) -> Iterator[Message]:
        unread = bytearray()
        with contextlib.suppress(OSError):
            while chunk := self._end.recv(_CHUNK):
                unread += chunk
                yield from _unframe(unread)

    def hang_up(self) -> None:
        """Ends the reading at both ends."""
        with contextlib.suppress(OSError):
            self._end.shutdown(socket.SHUT_RDWR)


class Peer(asyncio.Protocol):
    """The supervisor's end."""

    def __init__(self, end: socket.socket, receive: Callable[[Message], None]) -> None:
        loop = asyncio.get_running_loop()
        self.closed = loop.create_future()
        """Is done once all that was sent has been received."""
        self._receive = receive
        self._unread, self._unsent = bytearray(), bytearray()
        self._transport: asyncio.Transport | None = None
        self._closing = False
        self._connecting = loop.create_task(loop.create_connection(lambda: self, sock=end))

    def send(self, *message: object) -> None:
        if self._transport is None:
            self._unsent += _frame(message)
        elif not self._transport.is_closing():
            self._transport.write(_frame(message))

    def close(self) -> None:
        self._closing = True
        if self._transport:
            self._transport.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.write(bytes(self._unsent))
        self._unsent.clear()
        if self._closing:
            self.close()

    def data_received(self, data: bytes) -> None:
        self._unread += data
        for message in _unframe(self._unread):
            self._receive(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)


def _close_private() -> None:
    """What a function forks must not speak for its process, nor keep the channel open after it."""
    for end in _private:
        end.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_private)
