"""Requests to a node, repeated until they are answered."""

import asyncio
import functools
import logging
import os
import random
import ssl
from collections.abc import Callable
from typing import Literal, TypeVar

import httpx

from ._errors import Refused

T = TypeVar("T")
Lane = Literal["claims", "heartbeats", "calls", "results", "logs"]

log = logging.getLogger("sluice")

PATIENCE = 30.0
OVER = frozenset({401, 409})
"""What a node answers for an attempt that is over."""

# Any other status may come from a proxy, or from a node that is starting or draining.
_REFUSALS = frozenset({400, 401, 403, 409, 413, 415, 422})
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0
# A node hangs up on a longer body, so its refusal may never be read.
_LONGEST_BODY = 8 << 20
# Requests at once. No heartbeat waits behind another kind of request.
_LANES: dict[Lane, int] = {"claims": 1, "heartbeats": 32, "calls": 32, "results": 16, "logs": 16}


class Node:
    """Any node of a cluster, or the load balancer in front of them.

    Each connection has a client of its own, since an httpx pool looks at all of its connections for every request.
    """

    def __init__(self, connect: Callable[[], httpx.AsyncClient]) -> None:
        self._connect = connect
        self._lanes = {lane: asyncio.Semaphore(width) for lane, width in _LANES.items()}
        self._idle: list[httpx.AsyncClient] = []

    @classmethod
    def at(cls, url: str) -> "Node":
        verify, limits = tls(), httpx.Limits(max_connections=None)
        return cls(lambda: httpx.AsyncClient(base_url=url, verify=verify, limits=limits))

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()

    async def call(
        self,
        lane: Lane,
        route: str,
        token: str,
        body: str | None,
        read: Callable[[bytes], T],
        *,
        patience: float = PATIENCE,
        check: Callable[[], None] = lambda: None,
    ) -> T:
        """Posts body, or gets the route if it is None. Each try has patience seconds, and check may raise before it.

        An answer for which read raises ValueError is taken for a proxy's.
        """
        if body is not None and len(body) > _LONGEST_BODY:
            raise Refused(413, f"it has {len(body)} bytes, and a node takes {_LONGEST_BODY}: send a reference")
        headers = {"Content-Type": "application/json"} | bearer(token)
        pause = _FIRST_PAUSE
        while True:
            async with self._lanes[lane]:
                check()
                http = self._idle.pop() if self._idle else self._connect()
                try:
                    answer = await http.request(
                        "GET" if body is None else "POST", route, content=body, headers=headers, timeout=patience
                    )
                    if answer.status_code == httpx.codes.OK:
                        return read(answer.content)
                    raise_if_refused(answer)
                    trouble = f"{_detail(answer)} (HTTP {answer.status_code})"
                except httpx.InvalidURL as error:
                    raise Refused(400, str(error)) from None
                except (httpx.RequestError, ValueError) as error:
                    trouble = repr(error)
                finally:
                    self._idle.append(http)
            log.warning("%s at %s is tried again: %s", route, http.base_url.netloc.decode(), trouble)
            await asyncio.sleep(random.uniform(pause / 2, pause))
            # A short heartbeat has little patience, and must reach a node soon after it is back.
            pause = min(2 * pause, _LONGEST_PAUSE, patience / 3)


def address(url: str | None) -> httpx.URL:
    parsed = httpx.URL((url or os.environ.get("SLUICE_URL") or "http://localhost:8080").strip())
    if parsed.scheme not in {"http", "https"} or not parsed.host or parsed.userinfo:
        raise ValueError("url is not a node's address: write it like http://localhost:8080, with no user")
    return parsed


def check_token(token: str | None) -> str:
    token = (token or os.environ.get("SLUICE_TOKEN") or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise ValueError("token has a character that no header can carry: use printable ASCII")
    return token


def bearer(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


@functools.cache
def tls() -> ssl.SSLContext:
    """Is shared, since it takes tens of milliseconds to make."""
    return httpx.create_ssl_context()


def raise_if_refused(answer: httpx.Response) -> None:
    if answer.status_code in _REFUSALS or (answer.request.method == "GET" and is_missing(answer)):
        raise Refused(answer.status_code, _detail(answer))


def detail_of(refusal: Refused) -> str:
    """Is what to make the same refusal from in another process."""
    return str(refusal).removesuffix(f" (HTTP {refusal.status})")


def is_missing(answer: httpx.Response) -> bool:
    """Some proxies answer 404 while they have no node."""
    from_node: bool = answer.headers.get("Content-Type", "").startswith("application/problem+json")
    return answer.status_code == httpx.codes.NOT_FOUND and from_node


def _detail(answer: httpx.Response) -> str:
    try:
        return str(answer.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return answer.reason_phrase
