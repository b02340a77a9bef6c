"""A node in memory, for sluice.testing. It answers an attempt's requests, so the client's own code runs in a test."""

import re
import uuid
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl

from ._errors import Refused
from ._handle import LogLine, State
from ._json import decode, encode

_Body = dict[str, Any]

_PAUSE = timedelta(seconds=1)
_UNSIMULATED = frozenset({"after", "debounce", "start_by"})
_NUL = re.compile(r"(?<!\\)(?:\\\\)*\\u0000")


@dataclass
class _Step:
    kind: str
    finished: bool = False
    result: Any = None
    timed_out: bool = False
    due: datetime | None = None
    signals: list[str] = field(default_factory=list)
    signal: str | None = None
    children: list["SimulatedJob"] = field(default_factory=list)


class SimulatedJob:
    """A job of a Simulation. Its input, output and steps are JSON, as a node would store them."""

    def __init__(self, job_id: int, request: _Body, now: datetime) -> None:
        self.id = job_id
        self.capability: str = request["capability"]
        self.tenant: str = request["tenant"]
        self.input: Any = request.get("input", {})
        self.state: State = "queued"
        self.output: Any = None
        self.reason: str | None = None
        """Why it waits, or did not succeed."""
        self.progress: _Body | None = None
        self.logs: list[LogLine] = []
        self.messages: list[Any] = []
        """What its attempts have emitted."""
        self.limits: list[_Body] = [{"key": "", "cost": 1, **limit} for limit in request.get("limits", ())]
        self.used: dict[str, int] = {}
        """The true costs that its attempts have reported, summed by limit."""
        self.attempts = 0
        self.idle_attempts = 0
        """How many attempts there have been since the last progress."""
        self._request, self._key = request, uuid.uuid4().hex
        self._run_at = datetime.fromisoformat(request["run_at"]) if "run_at" in request else now
        self._due = self._run_at
        self._errors = self._most_errors = 0
        self._checkpoint: Any = None
        self._steps: dict[str, _Step] = {}
        self._awaited: list[str] = []
        self._signals: list[tuple[str, Any]] = []
        self._signal_ids: set[str] = set()
        self._undos: dict[str, _Body] = {}
        self._undone: set[str] = set()
        self._behind: SimulatedJob | None = None

    def __repr__(self) -> str:
        return f"<job {self.id} of {self.capability}: {self.state}{f', {self.reason}' if self.reason else ''}>"

    @property
    def steps(self) -> dict[str, Any]:
        """The results of its finished steps, by name."""
        return {name: step.result for name, step in self._steps.items() if step.kind == "step"}

    @property
    def children(self) -> list["SimulatedJob"]:
        return [child for step in self._steps.values() for child in step.children]

    @property
    def _final(self) -> bool:
        return self.state in {"succeeded", "faulted", "cancelled"}


class SimulatedLine:
    """The Line of a job's latest attempt."""

    def __init__(self, node: "SimulatedNode", job: SimulatedJob) -> None:
        self._node, self._job, self._attempt = node, job, job.attempts

    async def call(self, route: str, body: object) -> Any:
        if (self._job.state, self._job.attempts) != ("running", self._attempt):
            raise Refused(409, "the attempt is over")
        return self._node.answer(self._job, route, body)

    def show(self, progress: Mapping[str, object]) -> None:
        self._job.progress = dict(progress)

    def write(self, level: str, message: str) -> None:
        self._job.logs.append(LogLine(self._attempt, self._node.now, level, message))

    def completing(self) -> None:
        pass


class SimulatedNode:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self.jobs: dict[int, SimulatedJob] = {}
        self._paused_until: dict[tuple[str, str], datetime] = {}

    def add(self, request: _Body, tenant: str = "default") -> SimulatedJob:
        if unsimulated := request.keys() & _UNSIMULATED:
            raise Refused(422, f"a simulation has no {min(unsimulated)}: test that against a node")
        request = {"tenant": tenant, **request}
        if "key" in request:
            for job in self.jobs.values():
                if all(job._request.get(name) == request[name] for name in ("tenant", "capability", "key")):
                    return job
        job = SimulatedJob(len(self.jobs) + 1, request, self.now)
        self.jobs[job.id] = job
        return job

    def signal(self, job: SimulatedJob, name: str, payload: object, signal_id: str | None) -> bool:
        if signal_id in job._signal_ids:
            return True
        if job._final:
            return False
        if signal_id is not None:
            job._signal_ids.add(signal_id)
        job._signals.append((name, payload))
        return True

    def cancel(self, job: SimulatedJob) -> bool:
        if job._final and not (job.state == "faulted" and job._undos):
            return False
        job.state, job.reason, behind = "cancelled", None, None
        for step, request in reversed(job._undos.items()):
            undoing = self.add(request, job.tenant)
            undoing._behind, behind = behind, undoing
            job._undone.add(step)
        job._undos = {}
        self._cancel_children(job)
        return True

    def _cancel_children(self, job: SimulatedJob) -> None:
        for child in job.children:
            if child._request.get("detached"):
                continue
            if child._final:
                self._cancel_children(child)
            else:
                self.cancel(child)

    def replay(self, job: SimulatedJob) -> bool:
        if job.state not in {"faulted", "cancelled"}:
            return False
        job.state, job.reason, job._errors, job._due, job._awaited = "queued", None, 0, self.now, []
        for step in reversed(job._steps.values()):
            if step.kind == "step":
                break
            if sum(self.replay(child) for child in step.children):
                step.finished, step.timed_out, step.due = False, False, None
        return True

    def advance(self, served: Container[str], end: datetime | None) -> SimulatedJob | None:
        """Moves the clock on to the next job that is due by the end, or else to the end."""
        due = [(at, job.id) for job in self.jobs.values() if job.capability in served and (at := self._due(job))]
        if due and (end is None or min(due)[0] <= end):
            self.now, job_id = min(due)
            return self.jobs[job_id]
        self.now = end or self.now
        return None

    def _due(self, job: SimulatedJob) -> datetime | None:
        if job.state != "queued" or (job._behind is not None and not job._behind._final):
            return None
        if not job._awaited:
            pauses = (self._paused_until.get((limit["name"], limit["key"]), self.now) for limit in job.limits)
            return max(job._due, self.now, *pauses)
        steps = [job._steps[name] for name in job._awaited]
        # Each is looked at, since a wait takes its signal, and a join its time-out, at the moment that it comes.
        if sum(self._settle(job, step) for step in steps):
            return self.now
        return min((step.due for step in steps if step.due is not None), default=None)

    def _settle(self, job: SimulatedJob, step: _Step) -> bool:
        """Finishes a sleep, wait or join if it can be, and says whether it is."""
        if step.finished:
            return True
        if sent := next((sent for sent in job._signals if sent[0] in step.signals), None):
            job._signals.remove(sent)
            step.signal, step.result = sent
        elif step.kind != "children" or not all(child._final for child in step.children):
            if step.due is None or step.due > self.now:
                return False
            step.timed_out = step.kind != "sleep"
        step.finished = True
        return True

    def start(self, job: SimulatedJob, most_errors: int) -> _Body:
        """Returns what a claim would."""
        for name in job._awaited:
            self._settle(job, job._steps[name])
        job.state, job.reason, job._awaited, job._most_errors = "running", None, [], most_errors
        job.attempts += 1
        job.idle_attempts += 1
        steps = {
            name: {"kind": step.kind, "result": step.result, "timed_out": step.timed_out, "signal": step.signal or name}
            for name, step in job._steps.items()
            if step.finished
        }
        return {
            "token": "simulated",
            "job_id": job.id,
            "capability": job.capability,
            "tenant": job.tenant,
            "input": job.input,
            "attempt": job.attempts,
            "job_key": job._key,
            "idempotency_key": job._key[::-1],
            "run_at": job._run_at,
            "timeout": 60,
            "deadline": self.now + timedelta(seconds=60),
            "checkpoint": job._checkpoint,
            "steps": steps,
        }

    def answer(self, job: SimulatedJob, route: str, body: object) -> Any:
        route, _, query = route.partition("?")
        if _NUL.search(text := encode(body)):
            raise Refused(422, "it has a NUL, which PostgreSQL cannot store")
        handler = getattr(self, f"_{'get' if body is None else 'post'}_{route}", None)
        if handler is None:
            raise Refused(404, f"a simulation has no route {route!r}: test that against a node")
        return decode(encode(handler(job, dict(parse_qsl(query)) if body is None else decode(text.encode()))).encode())

    def _open(self, job: SimulatedJob, name: str, new: _Step) -> _Step:
        if name not in job._steps:
            job._errors = job.idle_attempts = 0
        step = job._steps.setdefault(name, new)
        if step.kind != new.kind:
            raise Refused(422, f"{name!r} is another kind of step: use another name")
        return step

    def _group(self, job: SimulatedJob, name: str) -> _Step:
        if name not in job._steps or job._steps[name].kind != "children":
            raise Refused(422, f"the job has no group of children named {name!r}: spawn it first")
        return job._steps[name]

    def _after(self, span: str | None) -> datetime | None:
        return None if span is None else self.now + timedelta(milliseconds=int(span.removesuffix("ms")))

    def _timeout(self, body: _Body) -> datetime | None:
        """One of zero is none."""
        return None if body.get("timeout") == "0ms" else self._after(body.get("timeout"))

    def _state(self, job: SimulatedJob, step: _Step) -> _Body:
        if not self._settle(job, step):
            return {"state": "waiting"}
        answer = {"state": "timed_out" if step.timed_out else "done", "payload": step.result}
        return answer if step.signal is None else answer | {"signal": step.signal}

    def _post_heartbeat(self, job: SimulatedJob, body: _Body) -> _Body:
        job.progress = body.get("progress", job.progress)
        if body.get("checkpoint") not in (None, job._checkpoint):
            job._checkpoint, job._errors, job.idle_attempts = body["checkpoint"], 0, 0
        return {}

    def _post_emit(self, job: SimulatedJob, body: _Body) -> _Body:
        job.messages.append(body["data"])
        return {}

    def _post_steps(self, job: SimulatedJob, body: _Body) -> _Body:
        return {"result": self._open(job, body["name"], _Step("step", True, body.get("result"))).result}

    def _post_undo(self, job: SimulatedJob, body: _Body) -> _Body:
        if body["name"] in job._undone and body["name"] in job.steps:
            raise Refused(422, f"step {body['name']!r} was undone, so its result no longer holds")
        if body["job"].keys() & {"key", "after", "debounce"}:
            raise Refused(422, f"the undo of step {body['name']!r} has a key, after or debounce: leave them out")
        job._undos[body["name"]] = body["job"]
        return {"recorded": True}

    def _post_sleep(self, job: SimulatedJob, body: _Body) -> _Body:
        due = self._after(body.get("duration")) or datetime.fromisoformat(body["until"])
        return self._state(job, self._open(job, body["name"], _Step("sleep", due=due)))

    def _post_wait(self, job: SimulatedJob, body: _Body) -> _Body:
        wait = _Step("signal", due=self._timeout(body), signals=body["signals"])
        return self._state(job, self._open(job, body["name"], wait))

    def _post_join(self, job: SimulatedJob, body: _Body) -> _Body:
        group = self._group(job, body["name"])
        group.due = group.due or self._timeout(body)
        return self._state(job, group)

    def _post_suspend(self, job: SimulatedJob, body: _Body) -> _Body:
        self._charge(job, body)
        job.state, job._awaited = "queued", body["names"]
        job.reason = f"job {job.id} waits at {' or '.join(map(repr, job._awaited))}"
        return {"state": "suspended"}

    def _post_children(self, job: SimulatedJob, body: _Body) -> _Body:
        group, first = self._open(job, body["name"], _Step("children")), body.get("offset", 0)
        if first == len(group.children) and not group.finished:
            group.children += [self.add(request, job.tenant) for request in body["jobs"]]
        return {"ids": [child.id for child in group.children[first : first + len(body["jobs"])]]}

    def _get_children(self, job: SimulatedJob, query: _Body) -> _Body:
        children = self._group(job, query["name"]).children[int(query.get("offset", 0)) :]
        names = "id", "capability", "state", "output", "reason"
        return {"children": [{name: getattr(child, name) for name in names} for child in children], "next": None}

    def _charge(self, job: SimulatedJob, body: _Body) -> None:
        for name, cost in body.get("used", {}).items():
            job.used[name] = job.used.get(name, 0) + cost

    def _post_result(self, job: SimulatedJob, body: _Body) -> _Body:
        job.state, job.reason, job._due = "queued", body.get("reason"), self.now + _PAUSE
        self._charge(job, body)
        match body["outcome"]:
            case "success":
                job.state, job.output = "succeeded", body.get("output")
            case "snooze" | "unavailable":
                job._due = self._after(body.get("delay")) or job._due
                paused = (limit for limit in job.limits if limit["name"] == body.get("limit"))
                self._paused_until |= {(limit["name"], limit["key"]): job._due for limit in paused}
            case "error":
                job._errors += 1
                job.state = "queued" if job._errors < job._most_errors else "faulted"
            case "declined" | "failed":
                job.state = "faulted"
        return {}
