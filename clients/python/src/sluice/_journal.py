"""An attempt's steps, sleeps and waits: what earlier attempts have kept, and what this one adds."""

import asyncio
import hashlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from . import _kept
from ._errors import Failed, Refused, Snooze, WaitTimedOut
from ._jobs import Job, request
from ._json import Duration, duration, fields, moment
from ._link import Link

_KINDS = {"step": "a step", "sleep": "a sleep", "signal": "a wait", "children": "a group of children"}
# A branch that lost a race in an earlier attempt has this long to be cancelled, before it could win in this one.
_HEAD_START = 0.02
# How often a replayed job looks whether the step that it is to do again has been undone.
_UNDO_POLL = 5


class Signal(NamedTuple):
    name: str
    payload: Any


class Wait(NamedTuple):
    """A sleep, wait or join that has taken its name."""

    route: str
    body: Mapping[str, Any]
    kept: Mapping[str, Any] | None


class Journal:
    """Its coroutines run on the worker's loop. The rest is called by the task or thread that asks."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._steps: Mapping[str, Mapping[str, Any]] = link.claimed.get("steps") or {}
        self._names: dict[str, object] = {}

    def begin(self, name: str, kind: str) -> Mapping[str, Any] | None:
        """Takes a name, and returns what an earlier attempt has finished under it."""
        self._link.raise_if_stopped()
        self._link.branches.note_caller()
        # A repeat would get the first one's result without a word.
        if self._names.setdefault(name, mine := object()) is not mine:
            raise Failed(f"the name {name!r} is used twice: give each step, sleep and wait a name of its own")
        kept = self._steps.get(name)
        if kept is not None and kept["kind"] != kind:
            raise self._link.fail(f"{name!r} is kept as {_KINDS[kept['kind']]}, not {_KINDS[kind]}: use another name")
        return kept

    def key(self, name: str) -> str:
        redone = (self._link.claimed.get("redone") or {}).get(name, 0)
        return hashlib.sha256(f"{self._link.claimed['job_key']}:{redone}:{name}".encode()).hexdigest()[:32]

    def read(self, what: str, kind: object, value: object, exact: bool = True) -> Any:
        try:
            return _kept.read(kind, value, exact=exact)
        except (TypeError, ValueError) as error:
            raise self._link.fail(
                f"{what} does not fit {getattr(kind, '__name__', kind)}: {error}:"
                " have the code read it as it is, and replay the job"
            ) from error

    def write(self, what: str, value: object, kind: object = Any) -> object:
        try:
            return _kept.write(value, kind)
        except (TypeError, ValueError, RecursionError) as error:
            raise self._link.fail(f"{what} cannot be sent: {error}") from error

    async def keep(self, what: str, route: str, body: Mapping[str, object]) -> Mapping[str, Any]:
        try:
            answer: Mapping[str, Any] = await self._link.call(route, body)
        except Refused as refusal:
            raise self._link.fail(f"{what} cannot be kept: {refusal}") from refusal
        return answer

    async def undo(self, step: str, job: Job) -> None:
        self._link.raise_if_stopped()
        what = f"the undo of step {step!r}"
        with self._link.branches.busy():
            answer = await self.keep(what, "undo", {"name": step, "job": self.write(what, request(job))})
        if not answer["recorded"]:
            outcome: Any = self._link.failure or Snooze(_UNDO_POLL)
            self._link.failure = outcome
            raise outcome

    def begin_join(self, name: str, within: Duration | None) -> Wait:
        """The group's spawn has taken the name."""
        self._link.raise_if_stopped()
        self._link.branches.note_caller()
        kept = self._steps.get(name)
        ended = kept if kept is not None and kept["kind"] == "children" else None
        return Wait("join", fields({"name": name, "timeout": within}), ended)

    def begin_sleep(self, name: str, span: Duration | datetime) -> Wait:
        when = {"until": moment("span", span)} if isinstance(span, datetime) else {"duration": duration(span)}
        return Wait("sleep", {"name": name, **when}, self.begin(name, "sleep"))

    def begin_wait(self, signals: Iterable[str], within: Duration | None, name: str | None) -> Wait:
        if isinstance(signals, str):
            raise TypeError(f"signals is the text {signals!r}: give a list of names")
        signals = sorted(set(signals))
        name = name or " or ".join(signals)
        return Wait("wait", fields({"name": name, "signals": signals, "timeout": within}), self.begin(name, "signal"))

    async def end(self, wait: Wait, kind: object = Any) -> Signal:
        """Returns once a sleep or wait has ended, in this attempt or before it."""
        name = wait.body["name"]
        if wait.kept is not None:
            late, signal, payload = wait.kept.get("timed_out"), wait.kept.get("signal", name), wait.kept.get("result")
        else:
            if self._steps and self._link.branches.several:
                await asyncio.sleep(_HEAD_START)
            answer = await self._link.wait(wait.route, wait.body)
            late, signal, payload = answer["state"] == "timed_out", answer.get("signal", name), answer.get("payload")
        if late:
            raise WaitTimedOut(name)
        if signal not in wait.body.get("signals", [signal]):
            raise self._link.fail(f"the wait {name!r} took the signal {signal!r}, and is not for it: use another name")
        return Signal(signal, self.read(f"the payload of the signal {signal!r}", kind, payload, exact=False))
