"""A pull worker: its settings, its functions, and the two ways to run them."""

import asyncio
import contextlib
import functools
import os
import socket
import sys
import uuid
from collections.abc import Callable, Sequence
from typing import Literal, TypedDict, TypeVar, Unpack

from . import _django, _inherited, _process
from ._embedded import Application
from ._execution import Function, Hook, is_async
from ._forker import Forker, run_and_exit
from ._json import Duration, duration, encode, fields, seconds
from ._node import address, check_token, log
from ._pool import MOST_PROCESSES, SHARED, Kind, Pool, Renewal
from ._runner import Work
from ._signals import on_stop
from ._supervisor import Settings, Supervisor

F = TypeVar("F", bound=Function)
H = TypeVar("H", bound=Hook)
S = TypeVar("S", bound=Callable[[], object])

# With the process id, which a fork changes, this tells a worker's instances apart.
_RUN = uuid.uuid4().hex
# Tells a program that was started again, with start="spawn", which process it is to be.
_SPAWNED = "SLUICE_SPAWNED"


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

    url and token default to SLUICE_URL and SLUICE_TOKEN. concurrency is for this instance. It may be silent for
    heartbeat, and each claim stays open for wait. Attempts get grace to finish in when it stops.

    With claim_ahead, jobs in a backlog of very quick ones are claimed a moment before they can begin. Meanwhile they
    are running, and count towards limits. One that cannot begin within half a second is handed back, which raises
    its attempt's number and spends no retry. A timeout under ten seconds turns this off.

    Under run, plain functions have up to processes processes, which begin as start says. Attempts beyond that share
    them in threads, and share a crash. A process is renewed after renew_after attempts, or once it has max_memory
    resident bytes: by default 256 MiB more than after its first attempt. What it has started ends with it, except
    what has its own session. The attempts on a loop that crashes or stays blocked are handed back, and spend no retry.

    The other settings go to the node as they are.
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
        claim_ahead: bool = True,
        processes: int = MOST_PROCESSES,
        renew_after: int | None = 10_000,
        max_memory: int | None = None,
        start: Literal["fork", "spawn"] = "fork",
        **settings: Unpack[_Settings],
    ) -> None:
        self._url, self._token = address(url), check_token(token)
        if concurrency < 1:
            raise ValueError(f"concurrency is {concurrency}: use 1 or more")
        if not isinstance(processes, int) or processes < 0:
            raise ValueError(f"processes is {processes!r}: use 1 or more, or 0 to run functions in this one")
        if renew_after is not None and (not isinstance(renew_after, int) or renew_after < 1):
            raise ValueError(f"renew_after is {renew_after!r}: use a number of attempts, or None")
        if max_memory is not None and (not isinstance(max_memory, int | float) or max_memory < 1 << 20):
            raise ValueError(f"max_memory is {max_memory!r}: use a number of bytes, such as 500_000_000")
        if start not in {"fork", "spawn"}:
            raise ValueError(f'start is {start!r}: use "fork" or "spawn"')
        self._concurrency, self._processes = concurrency, processes
        self._claim_ahead = bool(claim_ahead)
        self._renewal, self._start = Renewal(renew_after, max_memory), start
        self._heartbeat, self._wait, self._grace = seconds(heartbeat), seconds(wait), seconds(grace)
        self._claim = fields({"worker": name, "heartbeat": duration(heartbeat), "wait": wait, **settings})
        self._functions: dict[str, Function] = {}
        self._alone: set[str] = set()
        self._hooks: list[Hook] = [_django.around]
        self._after_fork: list[Callable[[], object]] = []
        self._applications: set[Application] = set()

    def capability(self, name: str, *, alone: bool = False) -> Callable[[F], F]:
        """Makes a function, plain or async, do the jobs of a capability. What it returns is the job's output.

        With alone, run gives each attempt of an async function a process, as it does those of a plain one.
        """
        if not isinstance(name, str):
            raise TypeError('the decorator needs a name: write @worker.capability("resize")')

        def register(function: F) -> F:
            if name in self._functions:
                raise ValueError(f"the capability {name!r} has a function already: a worker has one for each")
            self._functions[name] = function
            if alone:
                self._alone.add(name)
            return function

        return register

    def around_attempt(self, hook: H) -> H:
        """Has each function run inside the context manager that hook(attempt) returns, in its own thread or task.

        For an AsyncAttempt that may be an async context manager.
        """
        self._hooks.append(hook)
        return hook

    def after_fork(self, hook: S) -> S:
        """Has each process in which run calls functions call hook first."""
        self._after_fork.append(hook)
        return hook

    @property
    def stuck(self) -> list[int]:
        """The jobs whose attempts are over, but whose functions still hold a slot of serve."""
        return [job_id for application in list(self._applications) for job_id in application.stuck]

    def run(self) -> None:
        """Supervises processes that work until SIGTERM or SIGINT, and then drains. A second signal ends the grace."""
        if _is_imported_by_multiprocessing():
            return
        if not self._processes or not hasattr(os, "fork"):
            asyncio.run(self._serve_until_signalled())
            return
        settings = self._settings()
        main = functools.partial(
            _process.main, work=self._work(), after_fork=self._after_fork, concurrency=self._concurrency
        )
        match os.environ.pop(_SPAWNED, "").split():
            case [pid, descriptor, plain] if int(pid) == os.getpid():
                os.set_inheritable(int(descriptor), False)
                run_and_exit(lambda: main(socket.socket(fileno=int(descriptor)), plain == "plain"))
        with contextlib.closing(_spawner() if self._start == "spawn" else _forker(main)) as forker:
            asyncio.run(self._supervise(settings, forker))

    async def serve(self) -> None:
        """Works in this process until its task is cancelled, and then drains. Raises Refused if a node refuses it."""
        settings = self._settings()
        ours, theirs = socket.socketpair()
        application = Application(ours, self._work())
        self._applications.add(application)
        try:
            await application.serve(settings, theirs)
        finally:
            self._applications.remove(application)
            ours.close()

    def _work(self) -> Work:
        _django.watch_forks()
        return Work(self._functions, self._hooks)

    def _settings(self) -> Settings:
        if not self._functions:
            raise ValueError("the worker has no capability: decorate a function with @worker.capability(name)")
        claim = encode({**self._claim, "capabilities": list(self._functions), "instance": f"{os.getpid()}-{_RUN}"})
        spans = float(self._heartbeat), float(self._wait), float(self._grace)
        return Settings(str(self._url), self._token, claim, int(self._concurrency), *spans, self._claim_ahead)

    async def _supervise(self, settings: Settings, forker: Forker) -> None:
        kinds = {
            name: SHARED if is_async(work) and name not in self._alone else Kind(not is_async(work), self._processes)
            for name, work in self._functions.items()
        }
        loop, supervisor = asyncio.get_running_loop(), Supervisor(settings, Pool(forker, kinds, self._renewal))
        with on_stop(lambda: loop.call_soon_threadsafe(supervisor.stop)):
            await supervisor.run()

    async def _serve_until_signalled(self) -> None:
        for hook in self._after_fork:
            hook()
        loop, serving = asyncio.get_running_loop(), asyncio.create_task(self.serve())
        with on_stop(lambda: loop.call_soon_threadsafe(serving.cancel)):
            await asyncio.wait([serving])
        if not serving.cancelled():
            serving.result()


def _forker(main: Callable[[socket.socket, bool], None]) -> Forker:
    _inherited.empty_pools()
    if connections := _inherited.connections():
        log.warning(
            "functions cannot use the connections that were open before run(), to %s:"
            ' open theirs in a function with @worker.after_fork, or use start="spawn"',
            ", ".join(sorted(set(connections.values()))),
        )
    return Forker(main, lambda: _inherited.cut(list(connections)))


def _spawner() -> Forker:
    """Has each process run the whole program again, up to its call of run. So nothing needs to be importable."""
    if sys.argv[0] in {"", "-"}:
        raise ValueError('start is "spawn", but this program cannot be started again: put it in a file')

    def main(end: socket.socket, plain: bool) -> None:
        end.set_inheritable(True)
        role = f"{os.getpid()} {end.fileno()} {'plain' if plain else 'async'}"
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_SPAWNED: role})

    return Forker(main, lambda: None)


def _is_imported_by_multiprocessing() -> bool:
    """A process that a function spawns imports the main module, which may call run without a guard."""
    module = sys.modules.get("multiprocessing.process")
    return bool(module and getattr(module.current_process(), "_inheriting", False))
