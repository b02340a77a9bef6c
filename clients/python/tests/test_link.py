import asyncio
import time

import httpx
import pytest

from sluice._lease import Lease
from sluice._node import Node


def test_a_node_that_comes_back_hears_a_short_heartbeat_in_time(monkeypatch: pytest.MonkeyPatch) -> None:
    """A node waits for one heartbeat from its start, and then has the job run again."""
    pauses: list[float] = []
    statuses = iter([503] * 8 + [409])

    async def pause(span: float) -> None:
        pauses.append(span)

    async def beat() -> None:
        transport = httpx.MockTransport(lambda _: httpx.Response(next(statuses)))
        node = Node(lambda: httpx.AsyncClient(base_url="http://localhost", transport=transport))
        claimed = {"job_id": 1, "capability": "read", "token": "t", "timeout": 60, "deadline": ""}
        lease, over = Lease(node, "", claimed, heartbeat=1), asyncio.Event()
        lease.tell = lambda *_: over.set()
        lease.keep_alive(time.monotonic() + 1)
        await over.wait()
        await node.close()

    monkeypatch.setattr(asyncio, "sleep", pause)
    asyncio.run(beat())
    assert len(pauses) == 8
    assert max(pauses) <= 1 / 3
