"""The processes of `run`: which gets an attempt, when each is interrupted, killed or renewed, and who pays for it."""

import asyncio
import math
import signal
import socket
import time
from collections.abc import Mapping
from typing import NamedTuple

from ._channel import Message
from ._forker import Forker
from ._host import Host
from ._json import encode
from ._lease import Lease
from ._node import log
from ._tickets import Tickets

MOST_PROCESSES = 100

_INTERRUPT_AFTER = 0.5
_PING_EVERY, _STALLED_AFTER = 0.25, 1.0
_LONGEST_HARMLESS_STALL = 5.0
_APART_FOR = 600.0
_RESCUE_BEFORE_DEADLINE = 1.0
_LONGEST_STALL_BY_STUCK = 60.0
_TIME_TO_EXIT = 3.0
_LONGEST_IDLE = 300.0
_MOST_GROWTH = 256 << 20
# How many processes of a kind may be stalled or on their way out, before no more are started in their place.
_SPARE = 10
# A job whose process was lost this often is blamed for the next, whatever ran beside it.
_MOST_STRIKES = 2
_SUSPECTS_REMEMBERED = 10_000


class Kind(NamedTuple):
    """Attempts of a kind get a process each, up to most, and share them beyond that."""

    plain: bool
    most: int
    strikes: int = 0
    """How often their jobs have lost a process. Each loss narrows down the suspects."""


SHARED = Kind(plain=False, most=1)
"""The loop of async functions."""
_APART = Kind(plain=False, most=10)
"""For async functions that have lately harmed that loop, and attempts that have twice waited behind one."""


class Renewal(NamedTuple):
    attempts: int | None
    memory: int | None


class _Process(Host):
    def __init__(self, pool: "Pool", kind: Kind) -> None:
        ours, theirs = socket.socketpair()
        self.tickets = None if kind.plain else Tickets(ours)
        super().__init__(ours)
        self.kind = kind
        self.ready = self.retired = self.killed = False
        self.stalled = False
        """Its loop does not answer."""
        self.worn = False
        self._pool = pool
        self._soiled = False
        self._attempts, self._most_memory = 0, pool.renewal.memory
        self._used_at = self._ponged_at = time.monotonic()
        self._pinged_at = self._closed_at = math.inf
        self._blocker: int | None = None
        self.number = pool.forker.start(theirs, kind.plain)

    def place(self, lease: Lease) -> None:
        if self.tickets:
            self.tickets.issue()
        super().place(lease)
        self._attempts += 1
        self.worn |= self._attempts == self._pool.renewal.attempts

    def receive(self, message: Message) -> None:
        match message:
            case ("ready",):
                self.ready = True
                self._pool.changed.set()
            case ("pong",):
                self.stalled, self._blocker = False, None
                self._pinged_at, self._ponged_at = math.inf, time.monotonic()
            case ("blocked", blocker):
                self._blocker = blocker
            case ("ended", _, _, resident):
                super().receive(message)
                self._used_at = time.monotonic()
                self._most_memory = self._most_memory or resident + _MOST_GROWTH
                self.worn |= resident > self._most_memory
                # What a function that was cut short has started may still run, and ends with the process.
                if not self.leases and (self.retired or self.worn or self._soiled):
                    self.close()
            case _:
                super().receive(message)

    def watch(self, now: float, *, needed: bool) -> None:
        unwanted = self.retired or (not needed and now > self._used_at + _LONGEST_IDLE)
        if self.peer.closed.done() or (unwanted and not self.leases):
            self.close()
        if now > self._closed_at + _TIME_TO_EXIT:
            self._pool.forker.signal(self.number, signal.SIGKILL)
        if self.leases and not self.killed:
            self._stop(now)
            if self.ready and (not self.kind.plain or len(self.leases) > 1):
                self._look_for_stall(now)

    def close(self) -> None:
        """Has it exit."""
        self.retired, self._closed_at = True, min(self._closed_at, time.monotonic())
        self.peer.close()

    def kill(self) -> None:
        self.retired = self.killed = True
        self._pool.forker.signal(self.number, signal.SIGKILL)

    def move_waiting(self) -> None:
        """Gives the attempts that the shared loop has not begun to another."""
        if self.kind == SHARED and self.tickets and (waiting := self.tickets.take_back()):
            self.retired = True  # They would take the tickets of later ones.
            for id in list(self.leases)[-waiting:]:
                lease = self.leases.pop(id)
                lease.moves += 1
                self._pool.place(lease)

    def _stop(self, now: float) -> None:
        """Asks, then raises in the function, then kills. A kill waits for the attempts that share the process."""
        for lease in self.stop_what_is_over(now):
            if not lease.ended.done():
                log.warning("job %s is over, and its function does not stop: its process is killed", lease.job_id)
            lease.end()
        stopping = [lease for lease in self.leases.values() if lease.stopped_at <= now]
        self._soiled |= bool(stopping)
        stuck = sum(lease.stuck for lease in stopping)
        if stuck == len(self.leases) or (stuck and now > self._pinged_at + _LONGEST_STALL_BY_STUCK):
            self.kill()
        elif any(now >= lease.stopped_at + _INTERRUPT_AFTER and not lease.stuck for lease in stopping):
            self.retired = True  # An exception from nowhere may leave a lock held, or a connection half read.
            self._pool.forker.signal(self.number, signal.SIGURG)

    def _look_for_stall(self, now: float) -> None:
        if self._pinged_at == math.inf and now >= self._ponged_at + _PING_EVERY:
            self._pinged_at = now
            self.peer.send("ping")
        elif now > self._pinged_at + _STALLED_AFTER:
            if not self.stalled:
                self.stalled = True
                self.peer.send("stalled")
            if not self._pool.is_crowded(self.kind):
                self.move_waiting()
            if now > self._pinged_at + _LONGEST_HARMLESS_STALL:
                for lease in self.leases.values():
                    if lease.id == self._blocker or len(self.leases) == 1:
                        self._pool.set_apart(lease.capability)
            self._rescue(now)

    def _rescue(self, now: float) -> None:
        """Hands back the attempts that would expire for another's sake."""
        for lease in self.leases.values() if len(self.leases) > 1 else ():
            late = not lease.over and now > lease.expires - _RESCUE_BEFORE_DEADLINE
            if late and lease.id != self._blocker and self._pool.strike(lease) <= _MOST_STRIKES:
                log.warning("job %s is handed back: its process is blocked, and its time is nearly up", lease.job_id)
                lease.give_up()
                lease.end()


class Pool:
    def __init__(self, forker: Forker, kinds: Mapping[str, Kind], renewal: Renewal) -> None:
        self.forker, self.renewal = forker, renewal
        self.changed = asyncio.Event()
        self._kinds = kinds
        self._processes: dict[int, _Process] = {}
        self._strikes: dict[int, int] = {}
        self._apart_until: dict[str, float] = {}
        self._last_exit = ""
        self._lost = False
        forker.listen(self._exited, self._lose)

    async def open(self) -> None:
        """Starts the first process, so that a worker which can start none claims nothing."""
        first = self._start(next(iter(self._kinds.values())))
        while not first.ready:
            if first.number not in self._processes:
                raise RuntimeError(f"the worker's first process {self._last_exit} as it started: see its output")
            self.changed.clear()
            await self.changed.wait()

    def place(self, lease: Lease) -> None:
        if self._lost or lease.over:
            lease.give_up()
            lease.end()
            return
        try:
            self._choose(self._kind_for(lease)).place(lease)
        except OSError as error:
            log.warning("no process could be started for job %s: %s", lease.job_id, error)
            lease.end(encode({"outcome": "unavailable", "reason": f"no process could be started for it: {error}"}))

    def watch(self, now: float) -> None:
        if self._lost:
            raise RuntimeError("the process that starts the worker's processes was killed: start the worker again")
        seen: set[Kind] = set()
        for process in list(self._processes.values()):
            process.watch(now, needed=process.kind not in seen and process.kind in self._kinds.values())
            if not process.retired:
                seen.add(process.kind)

    def halt(self) -> None:
        for process in self._processes.values():
            if process.leases:
                process.kill()

    async def close(self) -> None:
        self.halt()
        for process in self._processes.values():
            process.close()
        try:
            async with asyncio.timeout(_TIME_TO_EXIT):
                while self._processes:
                    self.changed.clear()
                    await self.changed.wait()
        except TimeoutError:
            log.warning("%d processes have not exited, and are killed", len(self._processes))

    def strike(self, lease: Lease) -> int:
        """Has a job run alone from now on, and returns how many processes it has lost."""
        strikes = self._strikes[lease.job_id] = self._strikes.pop(lease.job_id, 0) + 1
        if len(self._strikes) > _SUSPECTS_REMEMBERED:
            del self._strikes[next(iter(self._strikes))]
        return strikes

    def set_apart(self, capability: str) -> None:
        """Keeps a function off the shared loop for a while, since its next jobs may do as the last did."""
        self._apart_until[capability] = time.monotonic() + _APART_FOR

    def is_crowded(self, kind: Kind) -> bool:
        return sum(process.kind == kind for process in self._processes.values()) >= kind.most + _SPARE

    def _kind_for(self, lease: Lease) -> Kind:
        kind = self._kinds[lease.capability]
        if strikes := self._strikes.get(lease.job_id):
            return Kind(kind.plain, MOST_PROCESSES, min(strikes, _MOST_STRIKES))
        if kind == SHARED and (lease.moves > 1 or time.monotonic() < self._apart_until.get(lease.capability, 0)):
            return _APART
        return kind

    def _choose(self, kind: Kind) -> _Process:
        kin = [process for process in self._processes.values() if process.kind == kind]
        crowded = self.is_crowded(kind)
        for process in kin:
            if process.worn and not crowded:
                process.retired = True
        serving = [process for process in kin if not process.retired]
        awake = [process for process in serving if not process.stalled][: kind.most]
        best = min(awake or (serving if crowded else []), key=lambda process: len(process.leases), default=None)
        if best is None or (best.leases and 0 < len(awake) < kind.most):
            return self._start(kind)
        return best

    def _start(self, kind: Kind) -> _Process:
        process = _Process(self, kind)
        self._processes[process.number] = process
        return process

    def _exited(self, number: int, how: str) -> None:
        """Waits a moment for what the process sent last, which may be a result."""
        process = self._processes[number]
        process.retired = True
        process.peer.closed.add_done_callback(lambda _: self._bury(process, how))
        asyncio.get_running_loop().call_later(1, self._bury, process, how)

    def _lose(self) -> None:
        self._lost = True
        for process in list(self._processes.values()):
            process.killed = True
            self._bury(process, "was killed")

    def _bury(self, process: _Process, how: str) -> None:
        if not self._processes.pop(process.number, None):
            return
        process.close()
        self._last_exit = how
        self.changed.set()
        if process.ready:
            process.move_waiting()
        if process.tickets:
            process.tickets.close()
        for lease in process.leases.values():
            lease.end(None if lease.over else self._judge(lease, process, how))

    def _judge(self, lease: Lease, process: _Process, how: str) -> str | None:
        """Is the result of an attempt whose process has gone. One that may be a bystander is handed back instead."""
        if not process.killed:
            if not process.ready:
                log.error("the process for job %s %s as it started", lease.job_id, how)
                return encode({"outcome": "unavailable", "reason": f"its process {how} as it started"})
            if self.strike(lease) > _MOST_STRIKES or len(process.leases) == 1:
                log.error("the process of job %s %s", lease.job_id, how)
                self.set_apart(lease.capability)
                return encode({"outcome": "error", "reason": f"its process {how}"})
        log.warning("job %s is handed back: the process that it shared %s", lease.job_id, how)
        lease.give_up()
        return None
