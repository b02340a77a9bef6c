"""One attempt as its function's process has it."""

import asyncio
import threading
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol

from ._branches import Branches
from ._errors import AttemptOver, Failed, Refused
from ._node import OVER
from ._outbox import level_name, shorten

_GREATEST_COST = 1_000_000_000


class Line(Protocol):
    """An attempt's way to a node."""

    async def call(self, route: str, body: object) -> Any:
        """Posts body to a route below /v1/attempt/, or gets the route if it is None. It may raise Refused."""

    def show(self, progress: Mapping[str, object]) -> None: ...

    def write(self, level: str, message: str) -> None:
        """Adds a line to the job's log, without waiting for a node."""

    def completing(self) -> None: ...


class Link:
    """Its coroutines run on the worker's loop. The rest may be used from a function's thread."""

    def __init__(self, line: Line, claimed: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.claimed = claimed
        self.loop = loop or asyncio.get_running_loop()
        self.over = threading.Event()
        self.running = False
        """The function has begun, and has not ended."""
        self.failure: Failed | None = None
        """Is the attempt's outcome, even if its function has caught it."""
        self.branches = Branches(self.over, self._suspend)
        self._line = line
        self._completing = False
        self._used: list[tuple[str, int]] = []

    @cached_property
    def deadline(self) -> datetime:
        return datetime.fromisoformat(self.claimed["deadline"])

    @property
    def completing(self) -> bool:
        """Whether a transaction of the function's own is to end the attempt."""
        return self._completing

    @completing.setter
    def completing(self, completing: bool) -> None:
        self._completing = completing
        if completing:
            self._line.completing()

    def put_off(self, deadline: str) -> None:
        self.deadline = max(self.deadline, datetime.fromisoformat(deadline))

    def raise_if_over(self) -> None:
        if self.over.is_set():
            raise AttemptOver

    def show(self, progress: Mapping[str, object]) -> None:
        self.raise_if_over()
        self._line.show(progress)

    def write(self, level: int, message: str) -> None:
        """Also works once the attempt is over, for what its function says as it cleans up."""
        self._line.write(level_name(level), shorten(message))

    def use(self, limit: str, cost: int) -> None:
        self.raise_if_over()
        if not isinstance(cost, int) or not 0 <= cost <= _GREATEST_COST:
            raise ValueError(f"the cost under {limit!r} is {cost!r}: use a whole number from 0 to {_GREATEST_COST:,}")
        self._used.append((limit, int(cost)))

    def costs(self) -> dict[str, object]:
        """Is what the request that ends the attempt says of its true costs."""
        used: dict[str, int] = {}
        for limit, cost in self._used:
            used[limit] = min(used.get(limit, 0) + cost, _GREATEST_COST)
        return {"used": used} if used else {}

    def fail(self, reason: str) -> Failed:
        self.failure = self.failure or Failed(reason)
        return self.failure

    def raise_if_stopped(self) -> None:
        """Keeps a function from building on kept state that did not fit."""
        self.raise_if_over()
        if self.failure:
            raise self.failure

    async def call(self, route: str, body: object) -> Any:
        self.raise_if_over()
        try:
            answer = await self._line.call(route, body)
        except Refused as refusal:
            if refusal.status not in OVER:
                raise
            self.over.set()
            raise AttemptOver from None
        if answer.get("state") == "suspended":
            self.over.set()
            raise AttemptOver
        if answer.get("deadline"):
            self.put_off(answer["deadline"])
        return answer

    async def wait(self, route: str, body: Mapping[str, Any]) -> Any:
        """Returns the answer to a sleep, wait or join that has ended. Otherwise the attempt ends, with its branches."""
        with self.branches.busy():
            answer = await self.call(route, {**body, "suspend": False})
        if answer["state"] == "waiting":
            await self.branches.wait(body["name"])
        return answer

    async def _suspend(self, names: list[str]) -> None:
        await self.call("suspend", {"names": names, **self.costs()})
