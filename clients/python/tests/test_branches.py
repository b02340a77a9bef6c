import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from cluster import Cluster, eventually
from conftest import Serve

import sluice


def suspensions(cluster: Cluster, job_id: int, count: int) -> None:
    eventually(lambda: cluster.events(job_id).count("suspended") == count)


def test_a_repeated_signal_counts_once_and_a_wait_for_any_names_it(cluster: Cluster, name: str, serve: Serve) -> None:
    def work(attempt: sluice.Attempt) -> object:
        return [attempt.wait_for_any(["rejected", "approved"]), attempt.wait_for("rejected")]

    def send(by: str) -> bool:
        return sluice.signal_by_key(cluster.connection, name, "order 7", "rejected", by, tenant="acme", signal_id=by)

    job_id = sluice.enqueue(cluster.connection, name, key="order 7", tenant="acme")
    assert [send("finance"), send("finance")] == [True, True]
    serve(work)
    suspensions(cluster, job_id, 1)
    assert send("legal")
    assert cluster.final(job_id)["output"] == [["rejected", "finance"], "legal"]
    assert [send("legal"), send("sales")] == [True, False]


@pytest.mark.parametrize("signal", ["approved", "rejected"])
def test_either_of_two_waits_wakes_the_job(cluster: Cluster, name: str, serve: Serve, signal: str) -> None:
    async def work(attempt: sluice.AsyncAttempt) -> object:
        waits = [asyncio.create_task(attempt.wait_for(each)) for each in ("approved", "rejected")]
        done, pending = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        for loser in pending:
            loser.cancel()
        first = await asyncio.gather(*done)
        await attempt.wait_for("shipped")
        return first

    serve(work)
    job_id = cluster.enqueue(name)
    suspensions(cluster, job_id, 1)
    sluice.signal(cluster.connection, job_id, signal, signal)
    suspensions(cluster, job_id, 2)
    for late in "approved", "rejected", "shipped":
        sluice.signal(cluster.connection, job_id, late, "late")
    job = cluster.final(job_id)
    assert (job["output"], job["attempts"]) == ([signal], 3)


@pytest.mark.parametrize("kind", ["gather", "group", "threads", "snooze"])
def test_a_step_is_kept_before_another_branch_sleeps(cluster: Cluster, name: str, serve: Serve, kind: str) -> None:
    runs: list[int] = []
    begun = threading.Event()

    def charge() -> int:
        runs.append(1)
        begun.set()
        threading.Event().wait(1.5)  # Longer than the lull after which an idle attempt ends.
        return 7

    async def work_async(attempt: sluice.AsyncAttempt) -> object:
        step = attempt.step("charge", lambda: asyncio.to_thread(charge))
        if kind == "gather":
            return (await asyncio.gather(attempt.sleep("nap", 3600), step))[1]
        async with asyncio.TaskGroup() as group:
            group.create_task(attempt.sleep("nap", 3600))
            charged = group.create_task(step)
        return charged.result()

    def work(attempt: sluice.Attempt) -> object:
        charged = pool.submit(attempt.step, "charge", charge)
        begun.wait(60)
        if kind == "threads":
            attempt.sleep("nap", 3600)
        elif attempt.number == 1:
            raise sluice.Snooze(3600)
        return charged.result()

    with ThreadPoolExecutor() as pool:
        serve(work_async if kind in {"gather", "group"} else work)
        job_id = cluster.enqueue(name)
        suspensions(cluster, job_id, 1)
        assert cluster.rows("select result from sluice.steps where job_id = %s and kind = 'step'", job_id)
        cluster.rows("select sluice.run_now(%s)", job_id)
        assert (cluster.final(job_id)["output"], runs) == (7, [1])


def test_a_sleep_inside_a_step_does_not_wait_for_that_step(cluster: Cluster, name: str, serve: Serve) -> None:
    serve(lambda attempt: attempt.step("outer", lambda: attempt.sleep("nap", 0.2)))
    assert cluster.final(cluster.enqueue(name))["state"] == "succeeded"


def test_an_outcome_in_a_task_group_is_the_attempts(cluster: Cluster, name: str, serve: Serve) -> None:
    async def decline() -> None:
        raise sluice.Declined("too long")

    async def work(_: sluice.AsyncAttempt) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(decline())

    serve(work)
    assert "too long" in cluster.reason(cluster.enqueue(name), "declined")


def test_a_job_has_its_own_timeout_which_a_step_restarts(cluster: Cluster, name: str, serve: Serve) -> None:
    async def work(attempt: sluice.AsyncAttempt) -> object:
        first = attempt.deadline
        await attempt.step("slow", lambda: asyncio.sleep(0.2))
        return [first - attempt.run_at >= timedelta(hours=2), attempt.deadline - first >= timedelta(seconds=0.2)]

    serve(work)
    job_id = sluice.enqueue(cluster.connection, name, timeout=timedelta(hours=2), detached=True)
    assert cluster.final(job_id)["output"] == [True, True]
