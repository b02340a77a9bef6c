import asyncio
import contextlib
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, assert_type
from uuid import UUID

import psycopg
import pydantic
import pytest
from cluster import TOKEN, Cluster, eventually

import sluice


@dataclass
class Order:
    id: UUID
    total: Decimal
    placed: datetime


class Receipt(pydantic.BaseModel):
    order: Order
    note: str


ORDER = Order(UUID(int=7), Decimal("12345678901234567890.10"), datetime(2027, 1, 31, 9, tzinfo=UTC))


@pytest.fixture(autouse=True)
def _supervise_in_a_thread(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(sys, "frozen", True, raising=False)


@pytest.fixture
def app(cluster: Cluster, name: str) -> sluice.App:
    return sluice.App(name, url=cluster.url, token=TOKEN, grace=0, retry={"delay": 0})


@contextlib.contextmanager
def serving(app: sluice.App) -> Iterator[None]:
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        task = loop.create_task(app.serve())
        thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([task])])
        thread.start()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.join()


def test_arguments_and_results_make_the_round_trip(cluster: Cluster, name: str, app: sluice.App) -> None:
    @app.task(name=name)
    def charge(order: Order, note: str = "none") -> Receipt:
        assert repr(order.total) == repr(ORDER.total)
        return Receipt(order=order, note=note)

    with psycopg.connect(cluster.database_url) as connection, serving(app):
        job = charge.enqueue(connection, ORDER, key="order 7")
        assert_type(job, sluice.Handle[Receipt])
        with pytest.raises(RuntimeError, match="commit first"):
            job.result(connection)
        connection.commit()
        assert job.result(connection, timeout=60) == Receipt(order=ORDER, note="none")
        again = charge.using(key="order 7").enqueue(connection, order=ORDER, note="again")
        assert (job.created, again.created, again) == (True, False, job)
        with pytest.raises(ValueError, match="order: Input should be an object"):
            charge.enqueue(connection, "order 7", key="k")  # type: ignore[call-overload]
        connection.commit()

        sent = f'{{"order": {{"id": "{ORDER.id}", "total": {ORDER.total}, "placed": "2027-01-31T09:00:00Z"}}}}'
        by_sql = cluster.rows("select sluice.enqueue(%s, %s::jsonb) as id", name, sent)[0]["id"]
        assert charge.handle(by_sql).result(connection, 60).order == ORDER


def test_an_async_task_gets_its_attempt(cluster: Cluster, name: str, app: sluice.App) -> None:
    @app.task(name=name)
    async def approve(
        attempt: sluice.AsyncAttempt, /, key: str, *days: timedelta, **rest: Decimal
    ) -> tuple[str, Order]:
        return f"{key} {days} {rest}", await attempt.wait_for("approved", returns=Order)

    async def main() -> tuple[str, Order]:
        async with await psycopg.AsyncConnection.connect(cluster.database_url, autocommit=True) as connection:
            job = await approve.enqueue_async(connection, "k", timedelta(1), fee=Decimal("1.10"))
            assert await job.signal_async(connection, "approved", ORDER)
            return await job.result_async(connection, 60)

    with serving(app):
        assert asyncio.run(main()) == ("k (datetime.timedelta(days=1),) {'fee': Decimal('1.10')}", ORDER)


def test_input_that_does_not_fit_is_failed_with_its_field(cluster: Cluster, name: str, app: sluice.App) -> None:
    @app.task(name=name)
    def count(orders: list[Order], times: int = 1) -> None:
        raise AssertionError("it ran")

    misfits: dict[str, object] = {
        "orders[0].total": {"orders": [{"id": ORDER.id, "total": "much", "placed": ORDER.placed}]},
        "times: Input should be a valid integer": {"orders": [], "times": "7"},
        "orders: Field required; ordres: Unknown field": {"ordres": []},
        "not an object": [1],
    }
    ids = {fault: cluster.enqueue(name, input) for fault, input in misfits.items()}
    with serving(app):
        for fault, job_id in ids.items():
            assert fault in cluster.reason(job_id, "failed")


def test_mistakes_show_where_they_are_made() -> None:
    app = sluice.App("mistakes")

    @app.task
    def log_in(password: pydantic.SecretStr) -> None: ...

    @app.task
    def wake(event: threading.Event) -> None: ...

    with pytest.raises(ValueError, match="password: a secret"):
        log_in.job(pydantic.SecretStr("hush"))
    with pytest.raises(TypeError, match=r"'event' .* no form in JSON"):
        wake.job(threading.Event())
    with pytest.raises(TypeError, match="'log_in' cannot take"):
        log_in.job()  # type: ignore[call-arg]
    with pytest.raises(TypeError, match="no setting 'retries'"):
        app.task(retries=3)(wake.function)  # type: ignore[call-overload]
    with pytest.raises(TypeError, match="give 'event' a default"):
        app.periodic(every=60)(wake.function)


def test_an_annotation_may_name_what_its_module_gets_later(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delattr(sluice, "Debounce")

    @sluice.App("circular").task
    def wait(rule: "sluice.Retry | sluice.Debounce") -> None: ...

    monkeypatch.undo()
    assert wait.job({"max_attempts": 2})["input"] == {"rule": {"max_attempts": 2}}


def test_a_handle_steers_its_job(cluster: Cluster, name: str, app: sluice.App) -> None:
    runs: list[str] = []

    @app.task(name=name)
    def ship(attempt: sluice.Attempt) -> None:
        for step in "pack", "post":
            attempt.step(step, lambda: runs.append(step))  # noqa: B023
        raise sluice.Failed("no van")

    connection = cluster.connection
    job = ship.enqueue(connection, run_at=datetime(2099, 1, 1, tzinfo=UTC))
    with pytest.raises(TimeoutError):
        job.result(connection, timeout=0.05)
    with psycopg.connect(cluster.database_url) as frozen:
        frozen.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        with pytest.raises(RuntimeError, match="read committed"):
            job.result(frozen)
    with pytest.raises(LookupError):
        sluice.result(connection, -1)
    assert job.run_now(connection)
    assert job.cancel(connection)
    assert job.status(connection).state == "cancelled"
    replays: list[Any] = [{}, {}, {"from_step": "post"}, {"afresh": True}]
    with serving(app):
        for how in replays:
            assert job.replay(connection, **how)
            with pytest.raises(sluice.NotSucceeded, match="no van"):
                job.result(connection, 60)
    assert runs == ["pack", "post", "post", "pack", "post"]


def test_a_replay_of_a_map_redoes_only_the_child_that_faulted(cluster: Cluster, name: str, app: sluice.App) -> None:
    runs: list[int] = []

    @app.task(name=f"{name} child")
    async def price(page: int) -> Decimal:
        runs.append(page)
        if runs.count(2) == 1 and page == 2:
            raise sluice.Failed("smudged")
        return Decimal(page) / 10

    @app.task(name=name)
    def read(attempt: sluice.Attempt, pages: int) -> list[Decimal]:
        return assert_type(attempt.map("no pages", price, []) + attempt.map("a&b", price, range(pages)), list[Decimal])

    job = read.enqueue(cluster.connection, 3)
    with serving(app):
        with pytest.raises(sluice.NotSucceeded, match="smudged"):
            job.result(cluster.connection, 60)
        job.replay(cluster.connection)
        assert job.result(cluster.connection, 60) == [Decimal(0), Decimal("0.1"), Decimal("0.2")]
    assert sorted(runs) == [0, 1, 2, 2]


def test_a_large_group_goes_in_pages_and_its_join_times_out(cluster: Cluster, name: str, app: sluice.App) -> None:
    @app.task(name=name)
    async def fan_out(attempt: sluice.AsyncAttempt) -> bool:
        ids = await attempt.spawn("all", [{"capability": f"{name} nobody"}] * 1001)
        with pytest.raises(sluice.WaitTimedOut):
            await attempt.join("all", 0.1)
        return len(set(ids)) == 1001 and ids == [child.id async for child in attempt.children("all")]

    with serving(app):
        assert fan_out.enqueue(cluster.connection).result(cluster.connection, 60)


def test_a_cancel_undoes_a_step(cluster: Cluster, name: str, app: sluice.App) -> None:
    refunded: list[Order] = []

    @app.task(name=f"{name} refund")
    def refund(order: Order) -> None:
        refunded.append(order)

    @app.task(name=name)
    def sell(attempt: sluice.Attempt, order: Order) -> None:
        attempt.undo("charge", refund.job(order))
        attempt.step("charge", lambda: None)
        attempt.wait_for("shipped")

    job = sell.enqueue(cluster.connection, ORDER)
    with serving(app):
        eventually(lambda: "suspended" in cluster.events(job.id))
        job.cancel(cluster.connection)
        assert eventually(lambda: refunded) == [ORDER]


def test_a_periodic_task_has_its_terms_and_stops_with_its_code(cluster: Cluster, name: str) -> None:
    def version() -> sluice.App:
        app = sluice.App(name, url=cluster.url, token=TOKEN, grace=0, heartbeat=2)
        app.task(name=f"{name} other")(lambda: None)
        return app

    old = version()

    @old.periodic(name=name, every=0.2, overlap="skip", timeout=7200, retry={"max_attempts": 2, "delay": 0})
    def close_day(attempt: sluice.Attempt) -> None:
        raise ValueError(f"{attempt.deadline - attempt.run_at >= timedelta(hours=2)} for {attempt.schedule}")

    with serving(old):
        query = "select attempts, reason from sluice.jobs where schedule = %s and state = 'faulted' order by id"
        job = eventually(lambda: cluster.rows(query, name))[0]
        assert (job["attempts"], f"True for {name}" in job["reason"]) == (2, True)
    with serving(version()):
        eventually(lambda: cluster.rows("select 1 from sluice.schedules where name = %s and state = 'done'", name))


def test_a_periodic_task_that_does_not_succeed_in_time_alerts_another(cluster: Cluster, name: str) -> None:
    app = sluice.App(name, url=cluster.url, token=TOKEN, grace=0, heartbeat=2)
    alerts: list[str] = []

    @app.task(name=f"{name} alert")
    def alert(schedule: str, tenant: str, slot: datetime, cause: str, job_id: int | None) -> None:
        alerts.append(schedule)

    @app.periodic(name=name, every=1, succeed_within=1, on_miss=alert)
    def close_day() -> None:
        raise sluice.Failed("the books do not balance")

    with serving(app):
        assert eventually(lambda: alerts)[0] == name
