"""Calls a function inside the worker's hooks, and makes a result of how it ends."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import logging
import os
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ._attempt import AsyncAttempt, Attempt
from ._capture import capturing
from ._errors import Declined, Failed, Refused, Snooze, Unavailable
from ._json import duration, fields
from ._link import Link
from ._node import log
from ._outbox import storable

Function = Callable[[Attempt], object] | Callable[[AsyncAttempt], Awaitable[object]]
Hook = Callable[[Any], contextlib.AbstractContextManager[object] | contextlib.AbstractAsyncContextManager[object]]
Result = dict[str, object]
Start = Callable[[Link, Callable[[], None]], None]
"""Has some thread do an attempt's work."""

_LONGEST_REASON = 4000


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def thread_name(link: Link) -> str:
    return f"sluice-job-{link.claimed['job_id']}"


def in_new_thread(link: Link, work: Callable[[], None]) -> None:
    """Uses a daemon thread, since the threads of an executor would keep a drained process from ending."""
    threading.Thread(target=work, name=thread_name(link), daemon=True).start()


async def conclude(
    link: Link, function: Callable[[Any], Any], hooks: Sequence[Hook] = (), start: Start = in_new_thread
) -> Result:
    """Returns once the function has. The result counts only if the attempt is not over."""
    with capturing(link.write):
        if is_async(function):
            result = await _await(link, function, hooks)
        else:
            called, context = concurrent.futures.Future[Result](), contextvars.copy_context()
            called.set_running_or_notify_cancel()
            start(link, lambda: called.set_result(context.run(_call, link, function, hooks)))
            result = await asyncio.wrap_future(called)
    link.branches.close()
    if link.failure:
        result = _conclusion(link, link.failure)
    if result["outcome"] != "success":  # The job may run again, and is not to repeat the steps of other branches.
        await link.branches.finish()
    return result | link.costs()


def _call(link: Link, function: Callable[[Attempt], object], hooks: Sequence[Callable[[Any], Any]]) -> Result:
    output, pid = None, os.getpid()
    try:
        with contextlib.ExitStack() as stack:
            attempt = Attempt(link)
            for hook in hooks:
                stack.enter_context(hook(attempt))
            try:
                link.running = True
                output = function(attempt)
            finally:
                link.running = False
                if os.getpid() != pid:
                    _exit_as_child(sys.exception())
        return _success(link, output)
    except BaseException as error:
        return _raised(link, error)


async def _await(link: Link, function: Callable[[AsyncAttempt], Any], hooks: Sequence[Hook]) -> Result:
    output = None
    try:
        async with contextlib.AsyncExitStack() as stack:
            link.running, attempt = True, AsyncAttempt(link)
            for hook in hooks:
                if isinstance(manager := hook(attempt), contextlib.AbstractAsyncContextManager):
                    await stack.enter_async_context(manager)
                else:
                    stack.enter_context(manager)
            output = await function(attempt)
        return _success(link, output)
    except BaseException as error:
        return _raised(link, error)
    finally:
        link.running = False


def _exit_as_child(error: BaseException | None) -> None:
    """Ends a child of the function's own fork, which has come back to where only the function's process may."""
    status = error.code if isinstance(error, SystemExit) else error
    os._exit(status if isinstance(status, int) else int(status is not None))


def _success(link: Link, output: object) -> Result:
    if inspect.iscoroutine(output):
        output.close()
        raise Failed("the function returned a coroutine, which has not run: make it an async def, and await that")
    if link.completing:  # If the transaction has committed, the attempt is over and this changes nothing.
        return {"outcome": "error", "reason": "the transaction that was to complete the job did not commit"}
    return {"outcome": "success", "output": output}


def _raised(link: Link, error: BaseException) -> Result:
    result = _conclusion(link, error)
    stopped = link.over.is_set() and not isinstance(error, Exception)
    if result["outcome"] in {"error", "failed"} and not stopped:
        link.write(logging.ERROR, "".join(traceback.format_exception(error)).rstrip())
    return result


def _conclusion(link: Link, error: BaseException) -> Result:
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
            wait = fields({"delay": error.delay, "limit": error.limit})
            return {"outcome": "unavailable", "reason": _reason(str(error)), **wait}
        case _:
            if not link.over.is_set():
                log.error("job %s raised", link.claimed["job_id"], exc_info=error)
            return {"outcome": "error", "reason": _reason(_describe(error))}
    return {"outcome": outcome, "reason": _reason(str(error))}


def _reason(text: str) -> str:
    return storable(text[:_LONGEST_REASON])


def _describe(error: BaseException) -> str:
    """Is the error, and then as much of its traceback's end as a node keeps."""
    summary = "".join(traceback.format_exception_only(error))[: _LONGEST_REASON // 4]
    return summary + "".join(traceback.format_exception(error))[len(summary) - _LONGEST_REASON :]
