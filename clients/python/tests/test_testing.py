"""None of these has a node or a database."""

import asyncio
import threading
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

import sluice
from sluice import testing

app = sluice.App("shop", retry={"max_attempts": 5})
START = datetime(2027, 1, 1, tzinfo=UTC)
done: list[str] = []


@pytest.fixture(autouse=True)
def _forget() -> None:
    done.clear()


@app.task
async def price(item: str) -> Decimal:
    if item not in {"tea", "jam"}:
        raise sluice.Failed(f"no price for {item}")
    return Decimal("1.10")


@app.task
def refund(day: date) -> None:
    done.append(f"refund {day}")


@app.task
def total(attempt: sluice.Attempt, items: list[str]) -> Decimal:
    attempt.sleep("open", timedelta(days=30))
    return sum(attempt.map("prices", price, items), Decimal(0))


@app.task
async def sell(attempt: sluice.AsyncAttempt) -> str:
    await attempt.undo("charge", refund.job(START.date()))
    await attempt.step("charge", lambda: asyncio.to_thread(done.append, "charge"))
    try:
        return str(await attempt.wait_for("approved", timedelta(days=3)))
    except sluice.WaitTimedOut:
        return "nobody"


@app.task(retry={"max_attempts": 3})
def flaky(attempt: sluice.Attempt) -> None:
    done.append("try")
    raise OSError("no disk")


def test_a_task_runs_with_its_sleeps_and_children() -> None:
    assert repr(testing.run(total, ["tea", "jam"])) == "Decimal('2.20')"
    with pytest.raises(sluice.NotSucceeded, match="no price for ham"):
        testing.run(total, ["tea", "ham"])


def test_a_wait_gets_its_signal_or_times_out_and_no_step_runs_twice() -> None:
    simulation = testing.Simulation(app, now=START)
    approved, forgotten = simulation.enqueue(sell.job()), simulation.enqueue(sell.job())
    simulation.run(timedelta(days=1))
    assert (approved.state, approved.steps) == ("queued", {"charge": None})
    assert simulation.signal(approved, "approved", "finance")
    simulation.run()
    assert (approved.output, forgotten.output, done) == ("finance", "nobody", ["charge", "charge"])
    assert (approved.attempts, simulation.now) == (2, START + timedelta(days=3))


def test_a_cancel_undoes_steps() -> None:
    simulation = testing.Simulation(app)
    job = simulation.enqueue(sell.job())
    simulation.run(0)
    assert simulation.cancel(job)
    simulation.run()
    assert (job.state, done) == ("cancelled", ["charge", "refund 2027-01-01"])


def test_a_replay_revives_a_child_which_a_stub_can_do() -> None:
    simulation = testing.Simulation(app)
    job = simulation.enqueue(total.job(["tea", "ham"]))
    simulation.run()
    simulation.stub(price, lambda _: "5")
    assert simulation.replay(job)
    simulation.run()
    assert (job.output, [child.attempts for child in job.children]) == ("6.10", [1, 2])


def test_a_plain_function_runs_in_the_tests_own_thread() -> None:
    where = sluice.App("threads").task(name="where")(lambda: threading.get_ident())
    assert testing.run(where) == threading.get_ident()
    assert asyncio.run(testing.run_async(price, "tea")) == Decimal("1.10")


def test_errors_spend_the_tasks_own_retries() -> None:
    with pytest.raises(sluice.NotSucceeded, match="no disk"):
        testing.run(flaky)
    assert done == ["try"] * 3


def test_an_interrupt_ends_the_test_and_is_not_retried() -> None:
    @sluice.App("interrupted").task
    def hang() -> None:
        done.append("try")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        testing.run(hang)
    assert done == ["try"]


def test_a_job_that_cannot_end_is_named() -> None:
    simulation = testing.Simulation()

    async def snooze(_: sluice.AsyncAttempt) -> None:
        raise sluice.Snooze(60)

    simulation.stub("poll", snooze)
    simulation.enqueue({"capability": "poll"})
    with pytest.raises(RuntimeError, match="gets no further"):
        simulation.run()
