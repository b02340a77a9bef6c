"""A process that runs functions, as its supervisor sees it."""

import socket

from ._channel import Message, Peer
from ._lease import Lease

_TIME_TO_STOP = 5.0


class Host:
    def __init__(self, end: socket.socket) -> None:
        self.peer = Peer(end, self.receive)
        self.leases: dict[int, Lease] = {}
        """Those whose functions have not returned."""

    def place(self, lease: Lease) -> None:
        self.leases[lease.id] = lease
        lease.tell = self.peer.send
        self.peer.send("run", lease.id, lease.text)

    def receive(self, message: Message) -> None:
        if not (lease := self.leases.get(message[1])):
            return
        match message:
            case ("call", _, call, route, body):
                lease.relay(call, route, body)
            case ("progress", _, progress):
                lease.show(progress)
            case ("line", _, level, text):
                lease.write(level, text)
            case ("completing", _):  # What follows the commit is part of the function's work.
                lease.spare(until=lease.expires)
            case ("ended", _, result, _):
                del self.leases[lease.id]
                lease.end(result)

    def stop_what_is_over(self, now: float) -> list[Lease]:
        """Asks each such function to stop, and returns those that have just been too long about it."""
        stuck = []
        for lease in self.leases.values():
            if lease.stuck or not lease.over or now < lease.spared_until:
                continue
            if now < lease.stopped_at:
                lease.stopped_at = now
                self.peer.send("stop", lease.id)
            elif now >= lease.stopped_at + _TIME_TO_STOP:
                lease.stuck = True
                stuck.append(lease)
        return stuck
