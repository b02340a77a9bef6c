"""Claims as many attempts as there is room for, keeps them alive, and drains. It runs no function itself."""

import asyncio
import collections
import contextlib
import json
import re
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from ._json import decode, encode
from ._lease import Lease
from ._node import Node, log
from ._pace import Pace, longest_wait
from ._results import Results

_TICK = 0.1
_MOST_IN_A_CLAIM = 1000
_LINGER = 0.005
_TIME_TO_ANSWER, _TIME_TO_ANSWER_AHEAD = 10.0, 1.0
_TIME_TO_UNWIND = 1.5
_TIME_TO_HAND_BACK, _MORE_FOR_EACH = 3.0, 0.005
_SUCCESS = '{"outcome":"success"'
_DEEPEST_CLAIM = 1100  # An input may be 1,000 levels deep.
_ATTEMPTS, _SEPARATOR = re.compile(r'"attempts"\s*:\s*\[\s*'), re.compile(r"\s*,?\s*")


class Settings(NamedTuple):
    url: str
    token: str
    claim: str
    """A claim's body, but for its max."""
    concurrency: int
    heartbeat: float
    wait: float
    grace: float
    claim_ahead: bool


class Hosts(Protocol):
    """Where functions run. It ends each lease that it is given."""

    async def open(self) -> None: ...

    def place(self, lease: Lease) -> None: ...

    def watch(self, now: float) -> None:
        """Stops what is over. It raises once no function can run any more."""

    def halt(self) -> None:
        """Ends every lease without waiting for its function."""

    async def close(self) -> None: ...


class Supervisor:
    def __init__(self, settings: Settings, hosts: Hosts) -> None:
        self._settings, self._hosts = settings, hosts
        self._node = Node.at(settings.url)
        self._results = Results(self._node, settings.token, busy=lambda: bool(self._waiting))
        self._leases: dict[Lease, asyncio.Task[None]] = {}
        self._running: dict[Lease, float] = {}
        """Those that have a slot, and since when."""
        self._waiting = collections.deque[tuple[Lease, float]]()
        """Those that were claimed ahead, and until when each may wait for a slot."""
        self._pace = Pace()
        self._claiming_ahead = False
        self._freed = asyncio.Event()
        loop = asyncio.get_running_loop()
        self._stopping, self._hurrying = loop.create_future(), loop.create_future()

    def stop(self) -> None:
        """Begins to drain, or else ends the grace."""
        for stage in self._stopping, self._hurrying:
            if not stage.done():
                stage.set_result(None)
                return

    async def run(self) -> None:
        """Works until it is stopped or refused, and drains."""
        claiming, watching = asyncio.create_task(self._claim()), asyncio.create_task(self._watch())
        try:
            await asyncio.wait([claiming, watching, self._stopping], return_when=asyncio.FIRST_COMPLETED)
            if self._claiming_ahead:  # It is answered soon, and to cut it could strand many attempts.
                await asyncio.wait([claiming], timeout=_TIME_TO_ANSWER_AHEAD)
            claiming.cancel()
            await self._drain()
            for task in claiming, watching:
                if task.done() and not task.cancelled():
                    task.result()
        finally:
            tasks = [claiming, watching, *self._leases.values()]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._hosts.close()
            await self._results.close()
            await self._node.close()

    async def _claim(self) -> None:
        settings = self._settings
        # A claim that stayed open would bring the next jobs ahead too, however slow they are.
        without_wait = encode(decode(settings.claim.encode()) | {"wait": "0s"})
        await self._hosts.open()
        while not self._stopping.done():
            ahead = await self._await_room()
            most = min(self._room(ahead), _MOST_IN_A_CLAIM)
            if ahead:
                body = f'{{"max":{most},"ahead":{most - max(0, min(most, self._room(0)))},{without_wait[1:]}'
            else:
                body = f'{{"max":{most},{settings.claim[1:]}'
            self._claiming_ahead, patience = ahead > 0, settings.wait + _TIME_TO_ANSWER
            attempts = await self._node.call("claims", "v1/claims", settings.token, body, _attempts, patience=patience)
            self._claiming_ahead = False
            self._pace.claimed(most, [claimed["timeout"] for _, claimed in attempts])
            for text, claimed in attempts:
                self._admit(Lease(self._node, text, claimed, settings.heartbeat), claimed["timeout"])

    async def _await_room(self) -> int:
        """Returns how many to claim ahead, once there is room for half of them or for one attempt."""
        while self._room(ahead := self._ahead()) < max(1, ahead // 2):
            self._freed.clear()
            await self._freed.wait()
        if not ahead:
            await self._linger()
        return ahead

    def _ahead(self) -> int:
        return self._pace.ahead(time.monotonic()) if self._settings.claim_ahead else 0

    async def _linger(self) -> None:
        """Quick attempts end together, and one claim then replaces them all."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINGER):
                while self._running:
                    self._freed.clear()
                    await self._freed.wait()

    def _room(self, ahead: int) -> int:
        """A slot is free while its result is on the way, as long as results do not pile up."""
        most = self._settings.concurrency + ahead
        return min(most - len(self._running) - len(self._waiting), 2 * most - len(self._leases))

    def _admit(self, lease: Lease, timeout: float) -> None:
        self._leases[lease] = asyncio.create_task(self._attend(lease))
        if len(self._running) < self._settings.concurrency:
            self._begin(lease)
        else:
            self._waiting.append((lease, time.monotonic() + longest_wait(timeout)))

    def _begin(self, lease: Lease) -> None:
        self._running[lease] = time.monotonic()
        self._hosts.place(lease)

    def _fill_slots(self, now: float) -> None:
        while self._waiting and len(self._running) < self._settings.concurrency:
            lease, until = self._waiting.popleft()
            if self._may_wait(lease, until, now):
                self._begin(lease)

    def _may_wait(self, lease: Lease, until: float, now: float) -> bool:
        """Hands back an attempt that may not."""
        if now <= until and not lease.over:
            return True
        self._pace.handed_back(now)
        lease.give_up()
        lease.end()
        return False

    def _shed(self, now: float) -> None:
        self._waiting = collections.deque(each for each in self._waiting if self._may_wait(*each, now))

    async def _attend(self, lease: Lease) -> None:
        try:
            result = await lease.ended
            if lease in self._running:
                now = time.monotonic()
                self._pace.ended(self._running.pop(lease), now, succeeded=(result or "").startswith(_SUCCESS))
                self._fill_slots(now)
            self._freed.set()
            await lease.conclude(self._results)
        finally:
            await lease.close()
            del self._leases[lease]
            self._freed.set()

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            now = time.monotonic()
            for lease in self._leases:
                lease.keep_alive(now)
                lease.send_lines()
            self._shed(now)
            self._hosts.watch(now)

    async def _drain(self) -> None:
        if not self._leases:
            return
        log.info("draining: %d attempts have %g s to finish", len(self._leases), self._settings.grace)
        finished = asyncio.gather(*self._leases.values(), return_exceptions=True)
        ends: list[asyncio.Future[Any]] = [finished, self._hurrying]
        await asyncio.wait(ends, timeout=self._settings.grace, return_when=asyncio.FIRST_COMPLETED)
        if unfinished := [lease for lease in self._leases if not lease.ended.done()]:
            for lease in unfinished:
                lease.give_up()
            self._shed(time.monotonic())
            await asyncio.wait([lease.ended for lease in unfinished], timeout=_TIME_TO_UNWIND)
            self._hosts.halt()
        await asyncio.wait([finished], timeout=_TIME_TO_HAND_BACK + _MORE_FOR_EACH * len(self._leases))
        for lease in self._leases:
            log.warning("no node heard how job %s ended: it runs again once its heartbeat is missed", lease.job_id)


def _attempts(answer: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Is each attempt of a claim, as its own text and as read. No odd input can spoil the others."""
    try:
        return list(_split(answer.decode()))
    except RecursionError:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _DEEPEST_CLAIM)
        try:
            return list(_split(answer.decode()))
        finally:
            sys.setrecursionlimit(limit)


def _split(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not (before := _ATTEMPTS.search(text)):
        raise ValueError("the answer has no attempts")
    decoder = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 30 else None)
    while before and not text.startswith("]", before.end()):
        claimed, end = decoder.raw_decode(text, before.end())
        yield text[before.end() : end], claimed
        before = _SEPARATOR.match(text, end)
