"""The tasks or threads of one attempt. The job sleeps or waits only once none of them has anything else to do."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable, Iterator

from ._errors import AttemptOver

# Nothing shows what a branch is blocked on. So one that makes no call for this long is taken to await the others.
_LULL_ALONE, _LULL_AMONG_BRANCHES = 0.05, 1.0

_inside = contextvars.ContextVar[frozenset[object]]("inside", default=frozenset())


class Branches:
    """Its coroutines run on the worker's loop. The rest may be used from a function's threads."""

    def __init__(self, over: threading.Event, suspend: Callable[[list[str]], Awaitable[object]]) -> None:
        self.several = False
        self._over, self._suspend = over, suspend
        self._first: object = None
        self._lock = threading.Lock()
        self._under_way: set[object] = set()
        self._moves = 0
        self._closed = False
        self._waiting: dict[str, frozenset[object]] = {}
        """Has for each wait the steps that it is inside of, which cannot finish before it."""
        self._watcher: asyncio.Task[None] | None = None

    def note_caller(self) -> None:
        try:
            caller: object = asyncio.current_task()
        except RuntimeError:
            caller = threading.current_thread()
        with self._lock:
            self._first = self._first or caller
            self.several |= caller is not self._first
            self._moves += 1

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Keeps the attempt from ending meanwhile. Once it is ending, only what is under way may go on."""
        work, outer = object(), _inside.get()
        with self._lock:
            if self._closed and not outer & self._under_way:
                raise AttemptOver
            self._under_way.add(work)
        token = _inside.set(outer | {work})
        try:
            yield
        finally:
            _inside.reset(token)
            with self._lock:
                self._under_way.remove(work)
                self._moves += 1

    async def wait(self, name: str) -> None:
        """Raises AttemptOver once the job is suspended. If it is cancelled first, this wait does not wake the job."""
        self._waiting[name] = _inside.get()
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            await asyncio.shield(self._watcher)
        finally:
            self._waiting.pop(name, None)
        raise AttemptOver

    def close(self) -> None:
        """Lets no branch begin anything more."""
        with self._lock:
            self._closed = True

    async def finish(self) -> None:
        """Returns once the steps that are under way have been kept."""
        while self._is_busy() and not self._over.is_set():  # noqa: ASYNC110 (threads set no asyncio.Event)
            await asyncio.sleep(_LULL_ALONE)

    def _is_busy(self) -> bool:
        return bool(self._under_way.difference(*self._waiting.values()))

    async def _watch(self) -> None:
        moves, quiet = self._moves, 0.0
        while self._waiting and not self._over.is_set():
            await asyncio.sleep(_LULL_ALONE)
            with self._lock:
                quiet = 0 if self._is_busy() or self._moves != moves else quiet + _LULL_ALONE
                moves = self._moves
                if self._closed or not self._waiting or quiet < (_LULL_AMONG_BRANCHES if self.several else _LULL_ALONE):
                    continue
                self._closed = True
            with contextlib.suppress(AttemptOver):
                await self._suspend(list(self._waiting))
