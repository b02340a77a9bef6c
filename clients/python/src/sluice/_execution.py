"""The life of one attempt: its function, its heartbeats and its result."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import re
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ._attempt import AsyncAttempt, Attempt
from ._errors import AttemptOver, Declined, Failed, Refused, Snooze, Unavailable
from ._json import duration
from ._link import Link
from ._node import log

Function = Callable[[Attempt], object] | Callable[[AsyncAttempt], Awaitable[object]]
Hook = Callable[[Any], contextlib.AbstractContextManager[object] | contextlib.AbstractAsyncContextManager[object]]
_Result = dict[str, object]

_TIME_TO_UNWIND = 1.0
_TIME_TO_HAND_BACK = 3.0
_LONGEST_REASON = 4000
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


async def execute(link: Link, function: Function, heartbeat: float, abandon: asyncio.Event) -> None:
    """Returns when the function has, so that it holds its slot, or soon after abandon is set."""
    working = asyncio.create_task(_work(link, function))
    beating = asyncio.create_task(link.keep_alive(heartbeat))
    abandoned = asyncio.create_task(abandon.wait())
    try:
        await asyncio.wait([working, beating, abandoned], return_when=asyncio.FIRST_COMPLETED)
        if link.concluded and abandon.is_set():
            await _deliver(link, working)
            return
        link.over.set()
        if _is_async(function) and not link.completing:
            working.cancel()
        await asyncio.wait([working, abandoned], return_when=asyncio.FIRST_COMPLETED)
        if abandon.is_set():
            await asyncio.wait([working], timeout=_TIME_TO_UNWIND)
            await _hand_back(link)
    finally:
        link.over.set()
        for task in working, beating, abandoned:
            task.cancel()


def around(function: Callable[[Any], Any], hooks: Sequence[Callable[[Any], Any]]) -> Function:
    """Is function inside the context manager of each hook."""

    def plain(attempt: Attempt) -> object:
        with contextlib.ExitStack() as stack:
            for hook in hooks:
                stack.enter_context(hook(attempt))
            return function(attempt)

    async def awaited(attempt: AsyncAttempt) -> object:
        async with contextlib.AsyncExitStack() as stack:
            for hook in hooks:
                if isinstance(manager := hook(attempt), contextlib.AbstractAsyncContextManager):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            return await function(attempt)

    return awaited if _is_async(function) else plain


def _is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def _deliver(link: Link, working: asyncio.Task[None]) -> None:
    """Spends the time of a hand-back on the result, since a hand-back would repeat work that is done."""
    await asyncio.wait([working], timeout=_TIME_TO_UNWIND + _TIME_TO_HAND_BACK)
    if not working.done():
        log.warning("job %s has ended, but no node took its result: it may run again", link.claimed["job_id"])


async def _hand_back(link: Link) -> None:
    try:
        await asyncio.wait_for(link.hand_back(), _TIME_TO_HAND_BACK)
    except TimeoutError:
        log.warning("job %s was not handed back: it runs again once its heartbeat is missed", link.claimed["job_id"])


async def _work(link: Link, function: Callable[[Any], Any]) -> None:
    if _is_async(function):
        try:
            result = _success(link, await function(AsyncAttempt(link)))
        except BaseException as error:
            result = _conclusion(link, error)
    else:
        result = await _in_thread(link, function)
    link.branches.close()
    if link.failure:
        result = _conclusion(link, link.failure)
    if result["outcome"] != "success":  # The job may run again, and is not to repeat the steps of other branches.
        await link.branches.finish()
    link.concluded = True
    with contextlib.suppress(AttemptOver):
        await link.flush_progress()
        try:
            await link.call("result", result)
        except (Refused, TypeError, ValueError, RecursionError) as error:
            await link.call("result", {"outcome": "failed", "reason": f"the result cannot be sent: {error}"})


async def _in_thread(link: Link, function: Callable[[Attempt], object]) -> _Result:
    """Uses a daemon thread, since the threads of an executor would keep a drained process from ending."""
    result = concurrent.futures.Future[_Result]()
    result.set_running_or_notify_cancel()

    def work() -> None:
        try:
            result.set_result(_success(link, function(Attempt(link))))
        except BaseException as error:
            result.set_result(_conclusion(link, error))

    threading.Thread(target=work, name=f"sluice-job-{link.claimed['job_id']}", daemon=True).start()
    return await asyncio.wrap_future(result)


def _success(link: Link, output: object) -> _Result:
    if inspect.iscoroutine(output):
        output.close()
        raise Failed("the function returned a coroutine, which has not run: make it an async def, and await that")
    if link.completing:  # If the transaction has committed, the attempt is over and this changes nothing.
        return {"outcome": "error", "reason": "the transaction that was to complete the job did not commit"}
    return {"outcome": "success", "output": output}


def _conclusion(link: Link, error: BaseException) -> _Result:
    match error:
        case BaseExceptionGroup() if chosen := error.subgroup((Snooze, Declined, Failed, Refused, Unavailable)):
            return _conclusion(link, chosen.exceptions[0])
        case Snooze():
            return {"outcome": "snooze", "delay": duration(error.delay)}
        case Declined():
            outcome = "declined"
        case Failed() | Refused():
            outcome = "failed"
        case Unavailable():
            outcome = "unavailable"
        case _:
            if not link.over.is_set():
                log.error("job %s raised", link.claimed["job_id"], exc_info=error)
            return {"outcome": "error", "reason": _reason(_describe(error))}
    return {"outcome": outcome, "reason": _reason(str(error))}


def _reason(text: str) -> str:
    """A node would refuse the whole result for one character that PostgreSQL cannot store."""
    return _UNSTORABLE.sub("\ufffd", text[:_LONGEST_REASON])


def _describe(error: BaseException) -> str:
    """Is the error, and then as much of its traceback's end as a node keeps."""
    summary = "".join(traceback.format_exception_only(error))[: _LONGEST_REASON // 4]
    return summary + "".join(traceback.format_exception(error))[len(summary) - _LONGEST_REASON :]
