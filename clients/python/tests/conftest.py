import asyncio
import contextlib
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from cluster import TOKEN, Cluster

import sluice

Serve = Callable[..., sluice.Worker]


@pytest.fixture(scope="session")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with Cluster(tmp_path_factory.mktemp("node")) as cluster:
        cluster.start()
        yield cluster


@pytest.fixture
def name() -> str:
    """Names the test's own capability and worker."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def serve(cluster: Cluster, name: str, monkeypatch: pytest.MonkeyPatch) -> Iterator[Serve]:
    """Has a worker in this process do the test's capability with a function."""
    monkeypatch.setattr(sys, "frozen", True, raising=False)  # Its supervisor is then a thread, which starts sooner.
    with contextlib.ExitStack() as stack:

        def start(function: Any, **settings: Any) -> sluice.Worker:
            defaults: Any = {
                "url": cluster.url,
                "token": TOKEN,
                "heartbeat": 6,
                "grace": 0,
                "retry": {"delay": 0},
            }
            worker = sluice.Worker(name, **(defaults | settings))
            worker.capability(name)(function)
            loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
            serving = loop.create_task(worker.serve())
            thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([serving])])
            thread.start()
            stack.callback(thread.join)
            stack.callback(lambda: loop.call_soon_threadsafe(serving.cancel))
            return worker

        yield start
