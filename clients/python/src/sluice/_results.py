"""Sends the results that come together in one request."""

import asyncio
import contextlib
from collections.abc import Callable

from ._errors import Refused
from ._json import decode, encode
from ._node import OVER, Node

_LINGER, _LINGER_WHILE_BUSY = 0.002, 0.015
_BATCHES_AT_ONCE = 4
_MOST_IN_A_BATCH = 200
_LONGEST_IN_A_BATCH = 4096


class Results:
    def __init__(self, node: Node, token: str, busy: Callable[[], bool]) -> None:
        """busy says whether more results are about to follow."""
        self._node, self._token, self._busy = node, token, busy
        self._waiting: list[tuple[str, asyncio.Future[bool]]] = []
        self._senders: set[asyncio.Task[None]] = set()
        self._gathering = False

    async def send(self, token: str, result: str, check: Callable[[], None]) -> None:
        """Returns once a node has taken the result, or raises why it will not."""
        if len(result) <= _LONGEST_IN_A_BATCH:
            settled = asyncio.get_running_loop().create_future()
            self._waiting.append((f'{{"token":{encode(token)},{result[1:]}', settled))
            self._gather()
            if await settled:
                return
        await self._node.call("results", "v1/attempt/result", token, result, decode, check=check)

    async def close(self) -> None:
        self._waiting.clear()
        for sender in self._senders:
            sender.cancel()
        await asyncio.gather(*self._senders, return_exceptions=True)

    def _gather(self) -> None:
        if self._waiting and not self._gathering and len(self._senders) < _BATCHES_AT_ONCE:
            self._gathering = True
            sender = asyncio.create_task(self._send_batch())
            self._senders.add(sender)
            sender.add_done_callback(self._sent)

    def _sent(self, sender: asyncio.Task[None]) -> None:
        self._senders.remove(sender)
        self._gather()

    async def _send_batch(self) -> None:
        """Leaves a result that it does not settle to be sent by itself, which finds out what is wrong with it."""
        await asyncio.sleep(_LINGER_WHILE_BUSY if self._busy() else _LINGER)
        batch, self._waiting = self._waiting[:_MOST_IN_A_BATCH], self._waiting[_MOST_IN_A_BATCH:]
        self._gathering = False
        self._gather()
        statuses: list[int] = []
        try:
            with contextlib.suppress(Refused):
                body = f'{{"results":[{",".join(text for text, _ in batch)}]}}'
                answer = await self._node.call("results", "v1/results", self._token, body, decode)
                statuses = [each["status"] for each in answer["results"]]
        finally:
            for index, (_, settled) in enumerate(batch):
                if not settled.done():
                    settled.set_result(index < len(statuses) and statuses[index] in {200, *OVER})
