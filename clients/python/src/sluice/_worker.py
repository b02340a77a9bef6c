"""A pull worker: it claims as many attempts as it has room for, and drains when it is stopped."""

import asyncio
import os
import signal
import uuid
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict, TypeVar, Unpack

import httpx

from ._execution import Function, Hook, around, execute
from ._json import Duration, duration, fields, seconds
from ._link import Link
from ._node import Node, log

F = TypeVar("F", bound=Function)
H = TypeVar("H", bound=Hook)
S = TypeVar("S", bound=Callable[[], object])

_MOST_IN_A_CLAIM = 1000
_TIME_TO_ANSWER = 10.0
# With the process id, which a fork changes, this tells a worker's instances apart.
_RUN = uuid.uuid4().hex
_STOP_SIGNALS = signal.SIGTERM, signal.SIGINT


class Retry(TypedDict, total=False):
    max_attempts: int
    delay: Duration
    backoff: Literal["fixed", "exponential", "exponential_jitter"]
    max_delay: Duration


class Limit(TypedDict, total=False):
    concurrency: int
    rate: str


class Outage(TypedDict):
    wait: Duration


class _Settings(TypedDict, total=False):
    tenants: Sequence[str]
    timeout: Duration
    retry: Retry
    priority: int
    weight: int
    limit: Limit
    outage: Outage


class Worker:
    """Processes that use one name are one worker.

    url and token default to SLUICE_URL and SLUICE_TOKEN. concurrency is for this process. It may be silent for
    heartbeat, each claim stays open for wait, and attempts get grace to finish in when it stops. The other settings
    go to the node as they are.
    """

    def __init__(
        self,
        name: str,
        *,
        url: str | None = None,
        token: str | None = None,
        concurrency: int = 10,
        heartbeat: Duration = 30,
        wait: Duration = 20,
        grace: Duration = 25,
        **settings: Unpack[_Settings],
    ) -> None:
        self._url = httpx.URL((url or os.environ.get("SLUICE_URL") or "http://localhost:8080").strip())
        self._token = (token or os.environ.get("SLUICE_TOKEN") or "").strip()
        if self._url.scheme not in {"http", "https"} or not self._url.host or self._url.userinfo:
            raise ValueError("url is not a node's address: write it like http://localhost:8080, with no user")
        if not (self._token.isascii() and self._token.isprintable()):
            raise ValueError("token has a character that no header can carry: use printable ASCII")
        if concurrency < 1:
            raise ValueError(f"concurrency is {concurrency}: use 1 or more")
        self._concurrency = concurrency
        self._heartbeat, self._wait, self._grace = seconds(heartbeat), seconds(wait), seconds(grace)
        self._claim = fields({"worker": name, "heartbeat": duration(heartbeat), "wait": wait, **settings})
        self._functions: dict[str, Function] = {}
        self._hooks: list[Hook] = []
        self._after_fork: list[Callable[[], object]] = []

    def capability(self, name: str) -> Callable[[F], F]:
        """Makes a function, plain or async, do the jobs of a capability. What it returns is the job's output."""
        if not isinstance(name, str):
            raise TypeError('the decorator needs a name: write @worker.capability("resize")')

        def register(function: F) -> F:
            if name in self._functions:
                raise ValueError(f"the capability {name!r} has a function already: a worker has one for each")
            self._functions[name] = function
            return function

        return register

    def around_attempt(self, hook: H) -> H:
        """Has each function run inside the context manager that hook(attempt) returns, in its own thread or task.

        For an AsyncAttempt that may be an async context manager.
        """
        self._hooks.append(hook)
        return hook

    def after_fork(self, hook: S) -> S:
        """Has each process that run starts call hook before its first attempt."""
        self._after_fork.append(hook)
        return hook

    def run(self) -> None:
        """Works until SIGTERM or SIGINT, and then drains. A second signal ends the grace."""

        async def main() -> None:
            loop, serving = asyncio.get_running_loop(), asyncio.create_task(self.serve())
            for number in _STOP_SIGNALS:
                loop.add_signal_handler(number, serving.cancel)
            await asyncio.wait([serving])
            if not serving.cancelled():
                serving.result()

        handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS}

        def restore_signals() -> None:
            """A forked child would ignore these signals, and pass them on to this process through the loop."""
            signal.set_wakeup_fd(-1)
            for number, handler in handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)

        os.register_at_fork(after_in_child=restore_signals)
        asyncio.run(main())

    async def serve(self) -> None:
        """Works until its task is cancelled, and then drains. Raises Refused if a node will not have this worker."""
        if not self._functions:
            raise ValueError("the worker has no capability: decorate a function with @worker.capability(name)")
        running: set[asyncio.Task[None]] = set()
        abandon = asyncio.Event()
        async with httpx.AsyncClient(base_url=self._url, limits=httpx.Limits(max_connections=None)) as http:
            node = Node(http)
            try:
                while True:
                    while len(running) >= self._concurrency:
                        await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                    for claimed in await self._claim_up_to(node, self._concurrency - len(running)):
                        function = around(self._functions[claimed["capability"]], self._hooks)
                        task = asyncio.create_task(execute(Link(node, claimed), function, self._heartbeat, abandon))
                        running.add(task)
                        task.add_done_callback(running.discard)
            finally:
                await self._drain(running, abandon)

    async def _claim_up_to(self, node: Node, room: int) -> list[dict[str, Any]]:
        claim = {**self._claim, "capabilities": list(self._functions), "max": min(room, _MOST_IN_A_CLAIM)}
        claim["instance"] = f"{os.getpid()}-{_RUN}"
        answer = await node.call("v1/claims", self._token, claim, patience=self._wait + _TIME_TO_ANSWER)
        return list(answer["attempts"])

    async def _drain(self, running: set[asyncio.Task[None]], abandon: asyncio.Event) -> None:
        try:
            if running:
                log.info("draining: %d attempts have %g s to finish", len(running), self._grace)
                await asyncio.wait(running, timeout=self._grace)
        finally:
            abandon.set()
            if running:
                await asyncio.wait(running)
