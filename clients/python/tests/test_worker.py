import asyncio
import contextlib
import sys
import threading
import time
from typing import Any

import psycopg
import pytest
import sqlalchemy
from cluster import TOKEN, Cluster, eventually
from conftest import Serve

import sluice


def echo(attempt: sluice.Attempt) -> object:
    return [attempt.input, attempt.job_id, attempt.tenant, attempt.number]


async def echo_async(attempt: sluice.AsyncAttempt) -> object:
    return [attempt.input, attempt.job_id, attempt.tenant, attempt.number]


class EchoAsync:
    async def __call__(self, attempt: sluice.AsyncAttempt) -> object:
        return await echo_async(attempt)


@pytest.mark.parametrize("function", [echo, echo_async, EchoAsync()])
def test_what_a_function_returns_is_the_output(cluster: Cluster, name: str, serve: Serve, function: object) -> None:
    serve(function)
    given = {"city": "Köln 🌍", "big": 2**70}
    job_id = cluster.enqueue(name, given)
    assert cluster.final(job_id)["output"] == [given, job_id, "default", 1]


def test_a_plain_function_that_returns_a_coroutine_is_told_so(cluster: Cluster, name: str, serve: Serve) -> None:
    serve(lambda attempt: echo_async(attempt))
    assert "make it an async def" in cluster.reason(cluster.enqueue(name), "failed")


@pytest.mark.parametrize(
    ("raised", "event"),
    [
        (sluice.Declined("too long"), "declined"),
        (sluice.Failed("too long"), "failed"),
        (sluice.Unavailable("too long"), "errored"),
        (StopIteration("too long"), "errored"),
        (SystemExit("too long"), "errored"),
        (ValueError("too long \0 \ud800" + "!" * 100_000), "errored"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_it_raises_is_the_outcome(
    cluster: Cluster, name: str, serve: Serve, raised: BaseException, event: str
) -> None:
    def work(attempt: sluice.Attempt) -> None:
        if attempt.number == 1:
            raise raised

    serve(
        work,
        retry={
            "max_attempts": 1 if isinstance(raised, sluice.Unavailable) else 2,
            "delay": 0,
        },
    )
    job_id = cluster.enqueue(name)
    assert cluster.final(job_id)["state"] == ("succeeded" if event == "errored" else "faulted")
    assert "too long" in cluster.reason(job_id, event).splitlines()[0]


def test_a_snooze_spends_no_retry(cluster: Cluster, name: str, serve: Serve) -> None:
    async def work(attempt: sluice.AsyncAttempt) -> int:
        if attempt.number < 3:
            raise sluice.Snooze(0.05)
        return attempt.number

    serve(work, retry={"max_attempts": 1})
    assert cluster.final(cluster.enqueue(name))["output"] == 3


def test_a_snooze_that_is_no_duration_is_an_error_and_frees_its_slot(cluster: Cluster, name: str, serve: Serve) -> None:
    def work(attempt: sluice.Attempt) -> None:
        if attempt.number == 1:
            raise sluice.Snooze(attempt.input)

    serve(work, concurrency=1)
    job_id = cluster.enqueue(name, "120")
    assert "'120' is not a duration" in cluster.reason(job_id, "errored")
    assert cluster.final(job_id)["state"] == "succeeded"


@pytest.mark.parametrize(
    "output",
    [{1}, float("nan"), "\0", "x" * (9 << 20)],
    ids=["set", "nan", "nul", "huge"],
)
def test_an_output_that_cannot_be_stored_is_failed(cluster: Cluster, name: str, serve: Serve, output: object) -> None:
    serve(lambda _: output)
    job_id = cluster.enqueue(name)
    assert cluster.final(job_id)["attempts"] == 1
    assert "failed" in cluster.events(job_id)


def test_odd_inputs_spoil_no_claim(cluster: Cluster, name: str, serve: Serve) -> None:
    query = "select sluice.enqueue(%s, %s::jsonb) as id"
    ids = [cluster.rows(query, name, text)[0]["id"] for text in ("[" * 1000 + "]" * 1000, "1e5000", "7")]
    limit = sys.getrecursionlimit()
    serve(lambda attempt: type(attempt.input).__name__)
    done = "select output from sluice.jobs where id = %s and state = 'succeeded'"
    outputs = [eventually(lambda job_id=job_id: cluster.rows(done, job_id))[0]["output"] for job_id in ids]  # type: ignore[misc]
    assert (outputs, sys.getrecursionlimit()) == (["list", "Decimal", "int"], limit)


def test_no_more_is_claimed_than_there_is_room_for(cluster: Cluster, name: str, serve: Serve) -> None:
    pair, release = threading.Barrier(3), threading.Event()

    def work(_: sluice.Attempt) -> None:
        if not release.is_set():
            pair.wait(60)
            release.wait(60)

    ids = [cluster.enqueue(name) for _ in range(5)]
    serve(work, concurrency=2)
    pair.wait(60)
    time.sleep(0.3)
    assert sorted(cluster.job(job_id)["attempts"] for job_id in ids) == [0, 0, 0, 1, 1]
    release.set()
    assert {cluster.final(job_id)["state"] for job_id in ids} == {"succeeded"}


def test_heartbeats_and_progress_go_on_while_a_function_blocks(cluster: Cluster, name: str, serve: Serve) -> None:
    seen = threading.Event()

    def work(attempt: sluice.Attempt) -> None:
        attempt.progress(1, 2, "half")
        seen.wait(60)
        time.sleep(7.5)
        attempt.progress(2, 2)

    serve(work)
    job_id = cluster.enqueue(name)
    assert eventually(lambda: cluster.job(job_id)["progress"]) == {
        "done": 1,
        "total": 2,
        "message": "half",
    }
    seen.set()
    assert cluster.final(job_id)["attempts"] == 1


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_cancelling_a_job_stops_its_function(cluster: Cluster, name: str, serve: Serve, kind: str) -> None:
    started, stopped = threading.Event(), threading.Event()

    def work(attempt: sluice.Attempt) -> None:
        started.set()
        with contextlib.suppress(sluice.AttemptOver):
            while True:
                attempt.raise_if_over()
                time.sleep(0.02)
        stopped.set()

    async def work_async(_: sluice.AsyncAttempt) -> None:
        started.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(600)
        stopped.set()

    serve(work if kind == "sync" else work_async)
    job_id = cluster.enqueue(name)
    assert started.wait(60)
    cluster.rows("select sluice.cancel(%s)", job_id)
    assert stopped.wait(60)
    assert cluster.final(job_id)["state"] == "cancelled"


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_steps_run_once_over_errors_sleeps_and_waits(cluster: Cluster, name: str, serve: Serve, kind: str) -> None:
    charges: list[str] = []
    waiting = threading.Event()

    def charge(key: str) -> object:
        charges.append(key)
        return (7, None)

    def work(attempt: sluice.Attempt) -> object:
        receipt = attempt.step("charge", lambda: charge(attempt.job_key))
        if attempt.last_checkpoint is None:
            attempt.checkpoint({"row": 400})
            raise OSError("the disk is full")
        attempt.sleep("cool off", 0.1)
        with pytest.raises(sluice.WaitTimedOut):
            attempt.wait_for("veto", 0.1)
        waiting.set()
        return [receipt, attempt.last_checkpoint, attempt.wait_for("approved")]

    async def work_async(attempt: sluice.AsyncAttempt) -> object:
        receipt = await attempt.step("charge", lambda: asyncio.to_thread(charge, attempt.job_key))
        if attempt.last_checkpoint is None:
            await attempt.checkpoint({"row": 400})
            raise OSError("the disk is full")
        await attempt.sleep("cool off", 0.1)
        with pytest.raises(sluice.WaitTimedOut):
            await attempt.wait_for("veto", 0.1)
        waiting.set()
        return [receipt, attempt.last_checkpoint, await attempt.wait_for("approved")]

    serve(work if kind == "sync" else work_async, retry={"max_attempts": 2, "delay": 0})
    job_id = cluster.enqueue(name)
    assert waiting.wait(60)
    eventually(lambda: cluster.job(job_id)["state"] == "queued")
    assert sluice.signal(cluster.connection, job_id, "approved", {"by": "finance"})
    assert cluster.final(job_id)["output"] == [
        [7, None],
        {"row": 400},
        {"by": "finance"},
    ]
    assert len(charges) == 1


def test_a_name_that_is_used_twice_is_failed(cluster: Cluster, name: str, serve: Serve) -> None:
    serve(lambda attempt: [attempt.step("page", lambda: None) for _ in range(2)])
    assert "'page' is used twice" in cluster.reason(cluster.enqueue(name), "failed")


def test_a_completed_job_succeeds_only_with_its_transaction(cluster: Cluster, name: str, serve: Serve) -> None:
    def work(attempt: sluice.Attempt) -> None:
        with psycopg.connect(cluster.database_url) as connection:
            attempt.complete(connection, attempt.number)
            if attempt.number == 1:
                connection.rollback()

    serve(work)
    job_id = cluster.enqueue(name)
    assert cluster.final(job_id)["output"] == 2
    assert "did not commit" in cluster.reason(job_id, "errored")


def test_an_error_in_completing_shows_no_token(
    cluster: Cluster, name: str, serve: Serve, caplog: pytest.LogCaptureFixture
) -> None:
    url = cluster.database_url.replace("postgresql:", "postgresql+psycopg:")
    tokens: list[str] = []

    def work(attempt: sluice.Attempt) -> None:
        tokens.append(attempt._link.claimed["token"])
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            attempt.complete(connection, "\0")

    serve(work, retry={"max_attempts": 1})
    reason = cluster.reason(cluster.enqueue(name), "errored")
    assert "sluice.complete" in reason
    assert tokens[0] not in reason + caplog.text


def test_children_are_reached_through_call(cluster: Cluster, name: str, serve: Serve) -> None:
    def work(attempt: sluice.Attempt) -> object:
        if attempt.input != "parent":
            return attempt.input * 2
        attempt.call(
            "children",
            {
                "name": "parts",
                "jobs": [{"capability": name, "input": n} for n in (1, 2)],
            },
        )
        attempt.call("join", {"name": "parts"})
        return [child["output"] for child in attempt.call("children?name=parts")["children"]]

    serve(work, concurrency=1)
    assert cluster.final(cluster.enqueue(name, "parent"))["output"] == [2, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"token": "not-the-token"}, "401"), ({"token": TOKEN, "timout": 5}, "timout")],
)
def test_a_refused_worker_stops_and_says_why(cluster: Cluster, name: str, settings: Any, message: str) -> None:
    worker = sluice.Worker(name, url=cluster.url, **settings)
    worker.capability(name)(echo)
    with pytest.raises(sluice.Refused, match=message):
        worker.run()


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "localhost:8080"},
        {"token": "se\ncret"},
        {"concurrency": 0},
        {"processes": -1},
        {"renew_after": 0},
        {"max_memory": 512},
        {"start": "thread"},
    ],
)
def test_a_wrong_setting_is_named_and_no_token_is_shown(settings: Any) -> None:
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} ") as raised:
        sluice.Worker("reader", **settings)
    assert "cret" not in str(raised.value)
