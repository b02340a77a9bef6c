"""Follows a job's stream from any node, and resumes it after a cut."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Generator
from typing import Any, Literal, NamedTuple, cast

import httpx

from ._json import Duration, decode, seconds
from ._node import address, bearer, check_token, is_missing, log, raise_if_refused, tls

_Kind = Literal["progress", "message", "end"]

_LONGEST_SILENCE = 45.0  # A node writes at least every 15 seconds.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0


class Event(NamedTuple):
    kind: _Kind
    attempt: int
    """A later attempt supersedes what an earlier one has emitted."""
    data: Any
    """The job's progress, the message, or the state in which the job has ended."""
    id: str
    """What to give as after, to go on from here."""
    dropped: int = 0
    """If not zero, it stands for so many messages that the job's bound has dropped."""


class _Stream:
    """All of watching but the I/O."""

    def __init__(self, job_id: int, url: str | None, token: str | None, after: str | None, patience: Duration) -> None:
        self.ended = False
        self._job_id, self._url, self._token = job_id, address(url), check_token(token)
        self._after, self._patience = after, seconds(patience)
        self._unread = b""
        self._fields: dict[bytes, bytes] = {}
        self._pause = _FIRST_PAUSE
        self._cut_at: float | None = None

    def settings(self) -> dict[str, Any]:
        return {"base_url": self._url, "timeout": _LONGEST_SILENCE, "verify": tls()}

    def request(self) -> dict[str, Any]:
        headers = bearer(self._token) | ({"Last-Event-ID": self._after} if self._after else {})
        return {"method": "GET", "url": f"v1/jobs/{self._job_id:d}/stream", "headers": headers}

    def is_open(self, answer: httpx.Response) -> bool:
        """If not, read the answer and give it to judge."""
        self._unread, self._fields = b"", {}
        return answer.is_success and answer.headers.get("Content-Type", "").startswith("text/event-stream")

    def judge(self, answer: httpx.Response) -> str:
        """Returns the trouble, unless asking again cannot help."""
        if is_missing(answer):
            raise LookupError(f"there is no job {self._job_id}: it is not committed, removed, or not this token's")
        raise_if_refused(answer)
        self.ended = answer.status_code == httpx.codes.NO_CONTENT
        return f"HTTP {answer.status_code}"

    def feed(self, chunk: bytes) -> Generator[Event, None, None]:
        """Splits at line feeds alone: httpx would also split at what JSON may hold, such as U+2028."""
        self._pause, self._cut_at = _FIRST_PAUSE, None
        *lines, self._unread = (self._unread + chunk).split(b"\n")
        for line in lines:
            if line := line.removesuffix(b"\r"):
                name, _, value = line.partition(b":")
                self._fields[name] = value.removeprefix(b" ")
            elif event := self._dispatch():
                yield event

    def pause(self, trouble: str) -> float:
        """Returns how long to wait before the next try."""
        self._cut_at = self._cut_at or time.monotonic()
        if time.monotonic() - self._cut_at > self._patience:
            raise ConnectionError(f"no node at {self._url} has served the stream of job {self._job_id}: {trouble}")
        log.info("the stream of job %s is resumed: %s", self._job_id, trouble)
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        return random.uniform(pause / 2, pause)

    def _dispatch(self) -> Event | None:
        fields, self._fields = self._fields, {}
        self._after = fields.get(b"id", b"").decode() or self._after
        kind = fields.get(b"event", b"").decode()
        if not (field := {"progress": "progress", "message": "data", "end": "state"}.get(kind)):
            return None
        body = decode(fields[b"data"])
        self.ended = kind == "end"
        return Event(cast(_Kind, kind), body["attempt"], body.get(field), self._after or "", body.get("dropped", 0))


def watch(
    job_id: int, *, url: str | None = None, token: str | None = None, after: str | None = None, patience: Duration = 300
) -> Generator[Event, None, None]:
    """Gives a job's progress, its messages from the first, and its end.

    url and token default to SLUICE_URL and SLUICE_TOKEN. It raises LookupError if there is no such job, Refused for
    a bad token, and ConnectionError once no node has answered for the span of patience.
    """
    stream = _Stream(job_id, url, token, after, patience)
    with httpx.Client(**stream.settings()) as http:
        while True:
            trouble = "the node has closed it"
            try:
                with http.stream(**stream.request()) as answer:
                    if stream.is_open(answer):
                        for chunk in answer.iter_bytes():
                            yield from stream.feed(chunk)
                    else:
                        answer.read()
                        trouble = stream.judge(answer)
            except httpx.RequestError as error:
                trouble = repr(error)
            if stream.ended:
                return
            time.sleep(stream.pause(trouble))


async def watch_async(
    job_id: int, *, url: str | None = None, token: str | None = None, after: str | None = None, patience: Duration = 300
) -> AsyncGenerator[Event, None]:
    """Is watch for `async for`."""
    stream = _Stream(job_id, url, token, after, patience)
    async with httpx.AsyncClient(**stream.settings()) as http:
        while True:
            trouble = "the node has closed it"
            try:
                async with http.stream(**stream.request()) as answer:
                    if stream.is_open(answer):
                        async for chunk in answer.aiter_bytes():
                            for event in stream.feed(chunk):
                                yield event
                    else:
                        await answer.aread()
                        trouble = stream.judge(answer)
            except httpx.RequestError as error:
                trouble = repr(error)
            if stream.ended:
                return
            await asyncio.sleep(stream.pause(trouble))
