"""One attempt's side of the protocol."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

import httpx

from ._branches import Branches
from ._errors import AttemptOver, Failed, Refused
from ._node import Node, log

_PATIENCE = 30.0
_PROGRESS_EVERY = 1.0


class Link:
    """Its coroutines run on the worker's loop. The rest may be used from a function's thread."""

    def __init__(self, node: Node, claimed: Mapping[str, Any]) -> None:
        self.claimed = claimed
        self.loop = asyncio.get_running_loop()
        self.over = threading.Event()
        self.completing = False
        self.concluded = False
        """The function has ended, and only its result is left to send."""
        self.failure: Failed | None = None
        """Is the attempt's outcome, even if its function has caught it."""
        self.branches = Branches(self.over, self._suspend)
        self._node = node
        self._progress: Mapping[str, object] | None = None
        self._sent_progress: Mapping[str, object] | None = None

    @cached_property
    def deadline(self) -> datetime:
        return datetime.fromisoformat(self.claimed["deadline"])

    def raise_if_over(self) -> None:
        if self.over.is_set():
            raise AttemptOver

    def show(self, progress: Mapping[str, object]) -> None:
        self.raise_if_over()
        self._progress = progress

    def fail(self, reason: str) -> Failed:
        self.failure = self.failure or Failed(reason)
        return self.failure

    def raise_if_stopped(self) -> None:
        """Keeps a function from building on kept state that did not fit."""
        self.raise_if_over()
        if self.failure:
            raise self.failure

    async def call(self, route: str, body: object, patience: float = _PATIENCE) -> Any:
        try:
            answer = await self._node.call(
                f"v1/attempt/{route}", self.claimed["token"], body, patience=patience, check=self.raise_if_over
            )
        except Refused as refusal:
            if refusal.status not in {httpx.codes.UNAUTHORIZED, httpx.codes.CONFLICT}:
                raise
            self.over.set()
            raise AttemptOver from None
        if answer.get("state") == "suspended":
            self.over.set()
            raise AttemptOver
        if answer.get("deadline"):
            self.deadline = max(self.deadline, datetime.fromisoformat(answer["deadline"]))
        return answer

    async def wait(self, route: str, body: Mapping[str, Any]) -> Any:
        """Returns the answer to a sleep, wait or join that has ended. Otherwise the attempt ends, with its branches."""
        with self.branches.busy():
            answer = await self.call(route, {**body, "suspend": False})
        if answer["state"] == "waiting":
            await self.branches.wait(body["name"])
        return answer

    async def _suspend(self, names: list[str]) -> None:
        await self.flush_progress()
        await self.call("suspend", {"names": names})

    async def keep_alive(self, heartbeat: float) -> None:
        """Sends heartbeats and progress, and returns once the attempt is over."""
        interval = heartbeat / 3
        due = time.monotonic() + interval
        with contextlib.suppress(AttemptOver):
            while True:
                await asyncio.sleep(min(_PROGRESS_EVERY, due - time.monotonic()))
                if self._progress is not self._sent_progress or time.monotonic() >= due:
                    due = time.monotonic() + interval
                    await self._beat(patience=max(interval, 1))

    async def flush_progress(self) -> None:
        if self._progress is not self._sent_progress:
            await self._beat(_PATIENCE)

    async def _beat(self, patience: float) -> None:
        progress = self._progress
        body = {} if progress is self._sent_progress else {"progress": progress}
        self._sent_progress = progress
        try:
            await self.call("heartbeat", body, patience)
        except (Refused, TypeError, ValueError) as error:
            log.warning("job %s: its progress is dropped: %s", self.claimed["job_id"], error)
            if body:
                await self._beat(patience)

    async def hand_back(self) -> None:
        with contextlib.suppress(Refused):
            await self._node.call("v1/attempt/hand-back", self.claimed["token"], {}, patience=_PATIENCE)
