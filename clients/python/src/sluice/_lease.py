"""An attempt as its supervisor holds it: its heartbeats, its function's calls, and its result."""

import asyncio
import contextlib
import itertools
import math
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from ._errors import AttemptOver, Refused
from ._json import decode, encode
from ._node import OVER, PATIENCE, Node, detail_of, log
from ._outbox import Outbox
from ._results import Results

_PROGRESS_EVERY = 1.0
_ASK_AFTER_DEADLINE_EVERY = 0.25
_TIME_TO_CLEAN_UP = 10.0
_TIME_TO_SEND_LINES, _TIME_ONCE_OVER = 5.0, 1.0

_ids = itertools.count(1)


class Lease:
    def __init__(self, node: Node, text: str, claimed: Mapping[str, Any], heartbeat: float) -> None:
        self.id = next(_ids)
        self.text = text
        """The attempt as the node wrote it."""
        self.job_id: int = claimed["job_id"]
        self.capability: str = claimed["capability"]
        self.expires: float = time.monotonic() + claimed["timeout"]
        self.ended: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        """Frees its slot, and has the result if there is one to send."""
        self.tell: Callable[..., None] = lambda *_: None
        """Sends a message to its function's process."""
        self.spared_until = 0.0
        """An attempt that has ended itself is not stopped before this."""
        self.stopped_at = math.inf
        self.stuck = False
        self.moves = 0
        """How many processes it has been taken from before it began."""
        self._node, self._token, self._deadline = node, claimed["token"], claimed["deadline"]
        self._interval, self._beaten_at = heartbeat / 3, time.monotonic()
        self._beating: asyncio.Task[None] | None = None
        self._requests: set[asyncio.Task[None]] = set()
        self._progress: str | None = None
        self._lines: Outbox | None = None
        self._sending_lines: asyncio.Task[None] | None = None
        self._gone = self._handing_back = False

    @property
    def over(self) -> bool:
        """Whether its function should stop."""
        return self._gone or self._handing_back

    def end(self, result: str | None = None) -> None:
        if not self.ended.done():
            self.ended.set_result(result)

    def give_up(self) -> None:
        """Has it handed back once it has ended, unless a result comes after all."""
        self._handing_back, self.spared_until = True, 0.0
        self.tell("over", self.id)

    def show(self, progress: str) -> None:
        self._progress = progress

    def write(self, level: str, message: str) -> None:
        if self._lines is None:
            self._lines = Outbox()
        self._lines.add(level, message)

    def send_lines(self) -> None:
        if self._lines and not (self._sending_lines and not self._sending_lines.done()):
            self._sending_lines = self._start(self._send_lines(self._lines))

    def spare(self, until: float = 0.0) -> None:
        if not self._handing_back:
            self.spared_until = max(self.spared_until, until, time.monotonic() + _TIME_TO_CLEAN_UP)

    def keep_alive(self, now: float) -> None:
        """Sends a heartbeat if one is due. From the deadline on, that asks whether the node has let it expire."""
        if self._gone or (self._beating and not self._beating.done()):
            return
        quiet = now - self._beaten_at
        if (
            quiet >= self._interval
            or (self._progress is not None and quiet >= _PROGRESS_EVERY)
            or (now >= self.expires and quiet >= _ASK_AFTER_DEADLINE_EVERY)
        ):
            self._beaten_at = now
            self._beating = self._start(self._beat(patience=max(self._interval, 1)))

    def relay(self, call: int, route: str, body: str | None) -> None:
        """Makes a call for the function, and tells it the answer."""
        self._start(self._relay(call, route, body))

    async def conclude(self, results: Results) -> None:
        """Tells a node how the attempt has ended."""
        await self._flush_lines()
        with contextlib.suppress(AttemptOver):
            self._raise_if_gone()
            if (result := self.ended.result()) is not None:
                if self._progress is not None:
                    await self._beat(PATIENCE)
                await self._deliver(results, result)
            elif self._handing_back:
                with contextlib.suppress(Refused):
                    await self._node.call("results", "v1/attempt/hand-back", self._token, "{}", decode)
        if self._sending_lines:  # What had to let the result pass.
            await asyncio.wait([self._sending_lines], timeout=_TIME_TO_SEND_LINES)

    async def close(self) -> None:
        self._gone = True
        if self._requests:
            for request in self._requests:
                request.cancel()
            await asyncio.wait(self._requests)

    def _start(self, request: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(request)
        self._requests.add(task)
        task.add_done_callback(self._requests.discard)
        return task

    def _raise_if_gone(self) -> None:
        if self._gone:
            raise AttemptOver

    async def _send_lines(self, lines: Outbox) -> None:
        while lines:
            try:
                await self._node.call("logs", "v1/attempt/log", self._token, lines.take(), bytes)
            except Refused as refusal:
                if refusal.status not in OVER:
                    log.warning("job %s: lines of its log are dropped: %s", self.job_id, refusal)

    async def _flush_lines(self) -> None:
        """Gives the log a while to go ahead of what ends the attempt, but never the time that a result needs."""
        self.send_lines()
        if self._sending_lines:
            spare = _TIME_ONCE_OVER if self.over else (self.expires - time.monotonic()) / 2
            await asyncio.wait([self._sending_lines], timeout=min(spare, _TIME_TO_SEND_LINES))

    async def _deliver(self, results: Results, result: str) -> None:
        try:
            await results.send(self._token, result, self._raise_if_gone)
        except Refused as refusal:
            if refusal.status not in OVER:
                with contextlib.suppress(Refused):
                    await results.send(self._token, unsendable(refusal), self._raise_if_gone)

    async def _relay(self, call: int, route: str, body: str | None) -> None:
        if route in {"suspend", "result"}:
            await self._flush_lines()
        if route == "suspend" and self._progress is not None:
            await self._beat(PATIENCE)
        try:
            text, answer = await self._call(route, body, PATIENCE, heartbeat=False)
        except AttemptOver:
            self.tell("answer", call, 409, "the attempt is over")
        except Refused as refusal:
            self.tell("answer", call, refusal.status, detail_of(refusal))
        else:
            if answer.get("state") == "suspended" or route == "result":
                self.spare()
            self.tell("answer", call, 200, text)

    async def _beat(self, patience: float) -> None:
        progress, self._progress = self._progress, None
        body = "{}" if progress is None else f'{{"progress":{progress}}}'
        try:
            await self._call("heartbeat", body, patience, heartbeat=True)
        except AttemptOver:
            pass
        except Refused as refusal:
            log.warning("job %s: its progress is dropped: %s", self.job_id, refusal)
            if progress is not None:
                await self._beat(patience)

    async def _call(self, route: str, body: str | None, patience: float, *, heartbeat: bool) -> tuple[bytes, Any]:
        try:
            text, answer = await self._node.call(
                "heartbeats" if heartbeat else "calls",
                f"v1/attempt/{route}",
                self._token,
                body,
                lambda text: (text, decode(text)),
                patience=patience,
                check=self._raise_if_gone,
            )
        except Refused as refusal:
            if refusal.status not in OVER:
                raise
            self._gone = True
            self.tell("over", self.id)
            raise AttemptOver from None
        if answer.get("timeout") is not None and answer.get("deadline", self._deadline) != self._deadline:
            self._deadline = str(answer["deadline"])
            self.expires = max(self.expires, time.monotonic() + float(answer["timeout"]))
            self.tell("deadline", self.id, self._deadline)
        return text, answer


def unsendable(error: BaseException) -> str:
    """Is the result for one that cannot be sent. A retry would repeat the work, and end the same way."""
    reason = f"the result cannot be sent: {error}"[:4000].replace("\0", "\ufffd")
    return encode({"outcome": "failed", "reason": reason})
