"""How many attempts to claim ahead of their slots, so that quick jobs do not wait for a claim each."""

import collections
import math

_MOST_AHEAD = 100
_HORIZON = 0.05
_QUICK = 0.015
# The mean of how long attempts last begins high, so that only a run of over a hundred quick ones brings it down.
_UNKNOWN, _WEIGHT = 1.0, 1 / 32
# What an attempt is taken to have lasted if it did not succeed. A worker that fails fast gets no more for that.
_UNSUCCESSFUL = 0.1
_LONGEST_WAIT, _SHARE_OF_TIMEOUT = 0.5, 0.01
_PAUSE_AFTER_MISTAKE = 10.0


def longest_wait(timeout: float) -> float:
    """Is how long an attempt may be without a slot, before it is handed back."""
    return min(_LONGEST_WAIT, timeout * _SHARE_OF_TIMEOUT)


class Pace:
    def __init__(self) -> None:
        self._mean = _UNKNOWN
        self._ends = collections.deque[float](maxlen=_MOST_AHEAD)
        self._backlog = False
        self._paused_until = -math.inf

    def ahead(self, now: float) -> int:
        """Is as many as have just ended, while jobs are quick and more are queued."""
        if not self._backlog or self._mean > _QUICK or now < self._paused_until:
            return 0
        while self._ends and self._ends[0] < now - _HORIZON:
            self._ends.popleft()
        return len(self._ends)

    def claimed(self, asked: int, timeouts: list[float]) -> None:
        self._backlog = len(timeouts) == asked
        if any(longest_wait(timeout) < 2 * _HORIZON for timeout in timeouts):
            self._mean = _UNKNOWN

    def ended(self, began: float, now: float, *, succeeded: bool) -> None:
        lasted = now - began if succeeded else max(now - began, _UNSUCCESSFUL)
        self._mean += (lasted - self._mean) * _WEIGHT
        self._ends.append(now)

    def handed_back(self, now: float) -> None:
        self._paused_until = now + _PAUSE_AFTER_MISTAKE
