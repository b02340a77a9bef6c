"""Settles which attempts a process has begun, without asking it: a function may keep the GIL, or have crashed it.

The supervisor puts a byte in a pipe for each attempt that it sends. The process takes one before it begins each, in the
same order. Both can read the pipe, so each byte that the supervisor takes back is an attempt that never begins there.
"""

import io
import os
import socket


class Tickets:
    """The supervisor's side. It is made before anything else is sent on the channel."""

    def __init__(self, channel: socket.socket) -> None:
        taking, issuing = os.pipe()
        self._taking, self._issuing = io.FileIO(taking), io.FileIO(issuing, "w")
        for end in taking, issuing:
            os.set_blocking(end, False)
        socket.send_fds(channel, [b"t"], [taking])

    def issue(self) -> None:
        os.write(self._issuing.fileno(), b"t")

    def take_back(self) -> int:
        return len(self._taking.read() or b"")

    def close(self) -> None:
        self._taking.close()
        self._issuing.close()


def receive(channel: socket.socket) -> io.FileIO:
    """Is the process's side, from which each read of a byte is a ticket."""
    _, (taking,), _, _ = socket.recv_fds(channel, 1, 1)
    os.set_inheritable(taking, False)
    return io.FileIO(taking)
