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

MOST_PROCESSES = 100

_INTERRUPT_AFTER = 0.5
_PING_EVERY, _STALLED_AFTER = 0.25, 1.0
_RESCUE_BEFORE_DEADLINE = 1.0
_LONGEST_STALL_BY_STUCK = 60.0
_TIME_TO_EXIT = 3.0
_LONGEST_IDLE = 300.0
_MOST_GROWTH = 256 << 20
# How many processes of a kind may be stalled or on their way out, before no more are started in their place.
_SPARE = 8
# A job whose process was lost this often is blamed for the next, whatever ran beside it.
_MOST_STRIKES = 2
_SUSPECTS_REMEMBERED = 10_000


class Kind(NamedTuple):
    """Attempts of a kind get a process each, up to most, and share them beyond that."""

    plain: bool
    most: int
    suspect: bool = False


class Renewal(NamedTuple):
    attempts: int | None
    memory: int | None


class _Process(Host):
    def __init__(self, pool: "Pool", kind: Kind) -> None:
        ours, theirs = socket.socketpair()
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
            case ("blocked", blocker, withdrawn):
                self._blocker = blocker
                for lease in filter(None, [self.leases.pop(each, None) for each in withdrawn]):
                    lease.moved = True
                    self._pool.place(lease)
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
        elif self.stalled:
            self._rescue(now)
        elif now > self._pinged_at + _STALLED_AFTER:
            self.stalled = True
            self.peer.send("stalled", [lease.id for lease in self.leases.values() if not lease.moved])

    def _rescue(self, now: float) -> None:
        """Hands back the attempts that would expire for another's sake."""
        for lease in self.leases.values() if len(self.leases) > 1 else ():
            late = now > lease.expires - _RESCUE_BEFORE_DEADLINE
            if late and lease.id != self._blocker and not lease.over and self._pool.excuse(lease):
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
        kind = self._kinds[lease.capability]
        if lease.job_id in self._strikes:
            kind = Kind(kind.plain, MOST_PROCESSES, suspect=True)
        if self._lost or lease.over:
            lease.give_up()
            lease.end()
            return
        try:
            self._choose(kind).place(lease)
        except OSError as error:
            log.warning("no process could be started for job %s: %s", lease.job_id, error)
            lease.end(encode({"outcome": "unavailable", "reason": f"no process could be started for it: {error}"}))

    def watch(self, now: float) -> None:
        if self._lost:
            raise RuntimeError("the process that starts the worker's processes was killed: start the worker again")
        seen: set[Kind] = set()
        for process in self._processes.values():
            process.watch(now, needed=process.kind not in seen and not process.kind.suspect)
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

    def excuse(self, lease: Lease) -> bool:
        """Says whether a job may be taken for a bystander once more. If so, it runs apart from now on."""
        strikes = self._strikes[lease.job_id] = self._strikes.pop(lease.job_id, 0) + 1
        if len(self._strikes) > _SUSPECTS_REMEMBERED:
            del self._strikes[next(iter(self._strikes))]
        return strikes <= _MOST_STRIKES

    def _choose(self, kind: Kind) -> _Process:
        kin = [process for process in self._processes.values() if process.kind == kind]
        crowded = len(kin) >= kind.most + _SPARE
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
        for lease in process.leases.values():
            if lease.over:
                lease.end()
            elif not process.ready and not process.killed:
                log.error("the process for job %s %s as it started", lease.job_id, how)
                lease.end(encode({"outcome": "unavailable", "reason": f"its process {how} as it started"}))
            elif process.killed or (len(process.leases) > 1 and self.excuse(lease)):
                log.warning("job %s is handed back: the process that it shared %s", lease.job_id, how)
                lease.give_up()
                lease.end()
            else:
                log.error("the process of job %s %s", lease.job_id, how)
                lease.end(encode({"outcome": "error", "reason": f"its process {how}"}))
