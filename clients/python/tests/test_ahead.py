"""Attempts that are claimed before they have a slot."""

import asyncio
import threading
from typing import Any

import httpx
import pytest
from cluster import TOKEN, Cluster, eventually
from conftest import Serve

import sluice
from sluice._pace import Pace


def quick_pace() -> Pace:
    """Has seen a job end each millisecond, up to the time 0."""
    pace = Pace()
    pace.claimed(1, [60])
    for now in range(-300, 1):
        pace.ended((now - 1) / 1000, now / 1000, succeeded=True)
    return pace


def test_only_a_long_run_of_quick_jobs_is_claimed_ahead_of() -> None:
    pace = Pace()
    pace.claimed(1, [60])
    for _ in range(100):
        pace.ended(0, 0, succeeded=True)
    assert pace.ahead(0) == 0
    assert 50 <= quick_pace().ahead(0) <= 51
    assert quick_pace().ahead(1) == 0


def test_any_sign_against_it_ends_claiming_ahead() -> None:
    slow, failing, drained, urgent, mistaken = paces = [quick_pace() for _ in range(5)]
    slow.ended(-1, 0, succeeded=True)
    for _ in range(5):
        failing.ended(0, 0, succeeded=False)
    drained.claimed(2, [60])
    urgent.claimed(1, [5])
    mistaken.handed_back(0)
    assert [pace.ahead(0) for pace in paces] == [0] * 5


@pytest.fixture
def eager(monkeypatch: pytest.MonkeyPatch) -> None:
    """Has a worker's first claim ask for three ahead."""
    counts = iter([3])
    monkeypatch.setattr(Pace, "ahead", lambda *_: next(counts, 0))


def ahead_of_a_slow_job(cluster: Cluster, name: str, serve: Serve, **settings: Any) -> list[int]:
    """Returns the numbers of the attempts that ran, once the slow one has been let go."""
    release, numbers = threading.Event(), []

    def work(attempt: sluice.Attempt) -> None:
        numbers.append(attempt.number)
        release.wait(60)

    ids = [job["id"] for job in cluster.rows("select sluice.enqueue(%s) id from generate_series(1, 4)", name)]
    serve(work, concurrency=1, retry={"max_attempts": 1}, **settings)
    eventually(lambda: numbers)
    eventually(lambda: [cluster.job(job_id)["state"] for job_id in ids].count("running") == 1)
    assert numbers == [1]
    release.set()
    assert {cluster.final(job_id)["state"] for job_id in ids} == {"succeeded"}
    return numbers


@pytest.mark.usefixtures("eager")
def test_what_waits_behind_a_slow_job_is_handed_back_at_no_cost(cluster: Cluster, name: str, serve: Serve) -> None:
    assert ahead_of_a_slow_job(cluster, name, serve) == [1, 2, 2, 2]


@pytest.mark.usefixtures("eager")
def test_claiming_ahead_can_be_turned_off(cluster: Cluster, name: str, serve: Serve) -> None:
    assert ahead_of_a_slow_job(cluster, name, serve, claim_ahead=False) == [1, 1, 1, 1]


def test_no_more_run_at_once_than_the_concurrency(
    cluster: Cluster, name: str, serve: Serve, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(Pace, "ahead", lambda *_: 10)
    running: set[int] = set()
    seen: list[tuple[int, int]] = []

    async def work(attempt: sluice.AsyncAttempt) -> None:
        running.add(attempt.job_id)
        seen.append((attempt.job_id, len(running)))
        await asyncio.sleep(0.002)
        running.remove(attempt.job_id)

    ids = [job["id"] for job in cluster.rows("select sluice.enqueue(%s) id from generate_series(1, 50)", name)]
    serve(work, concurrency=2)
    assert {cluster.final(job_id)["state"] for job_id in ids} == {"succeeded"}
    assert sorted(job_id for job_id, _ in seen) == ids
    assert max(at_once for _, at_once in seen) == 2


def test_silence_counts_no_crash_against_a_job_that_was_ahead_unless_it_repeats(cluster: Cluster, name: str) -> None:
    def claim(ahead: int) -> httpx.Response:
        body = {"worker": name, "capabilities": [name], "heartbeat": "1s", "concurrency": 1, "max": 2, "ahead": ahead}
        return httpx.post(
            f"{cluster.url}/v1/claims", json=body, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60
        )

    def crashes_after_silence(job_id: int, ahead: int) -> int:
        before = cluster.events(job_id).count("interrupted")
        eventually(lambda: claim(ahead).json()["attempts"])
        eventually(lambda: cluster.events(job_id).count("interrupted") > before)
        return len(cluster.rows("select crashes from sluice.any_job where id = %s", job_id)[0]["crashes"] or [])

    assert "ahead is 3" in claim(3).json()["detail"]
    job_id = cluster.enqueue(name)
    assert [crashes_after_silence(job_id, 2), crashes_after_silence(job_id, 2)] == [0, 1]
    cluster.rows("select sluice.cancel(%s)", job_id)
    assert crashes_after_silence(cluster.enqueue(name), 1) == 1  # It had the one free slot.
