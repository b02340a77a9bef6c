import asyncio
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import sqlalchemy
from cluster import Cluster, eventually
from conftest import Serve

import sluice
from sluice import testing


def test_a_job_reports_its_true_cost_and_pauses_only_its_own_key(cluster: Cluster, serve: Serve, name: str) -> None:
    def ask(attempt: sluice.Attempt) -> None:
        if attempt.input == "throttled" and attempt.number == 1:
            raise sluice.Unavailable("slow down", limit=name, delay=3600)
        attempt.used(name, 10)
        attempt.used(name, 20)
        if attempt.input == "sleeps":
            attempt.sleep("nap", 3600)
        if attempt.input == "completes":
            with psycopg.connect(cluster.database_url) as own:
                attempt.complete(own)

    def enqueue(input: str, key: str, cost: int) -> int:
        return sluice.enqueue(connection, name, input, limits=[{"name": name, "key": key, "cost": cost}])

    connection = cluster.connection
    sluice.set_limit(connection, name, rate="100/h")
    serve(ask)
    enqueue("throttled", "throttled", 1)
    eventually(lambda: [usage for usage in sluice.limits(connection, name, "throttled") if usage.paused_until])
    for ending in "returns", "sleeps", "completes":
        enqueue(ending, "sound", 5)
    eventually(lambda: cluster.rows("select 1 from sluice.limits where name = %s and spent = 90", name))
    waiting = enqueue("returns", "sound", 11)
    eventually(lambda: [usage for usage in sluice.limits(connection, name, "sound") if usage.waiting])
    sluice.set_limit(connection, name, "sound", rate="200/h")
    assert cluster.final(waiting)["state"] == "succeeded"


def test_limits_change_through_each_kind_of_connection(cluster: Cluster, name: str) -> None:
    async def pause() -> list[sluice.LimitUsage]:
        async with await psycopg.AsyncConnection.connect(cluster.database_url) as connection:
            await sluice.pause_limit_async(connection, name, "", later)
            await sluice.pause_limit_async(connection, name, "a:b", timedelta(hours=1))
            return await sluice.limits_async(connection, name)

    later = datetime.now(UTC) + timedelta(days=1)
    url = sqlalchemy.make_url(cluster.database_url).set(drivername="postgresql+psycopg")
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
        sluice.set_limit(connection, name, concurrency=2)
        sluice.set_limit(connection, name, "a:b", rate="5/m")
        assert sluice.limits(connection, name, "a:b")[0][3:5] == (5, timedelta(minutes=1))
    each, empty, own = asyncio.run(pause())
    assert (each.key, each.concurrency, empty.paused_until) == (None, 2, later)
    assert own.paused_until
    assert own.paused_until < later
    sluice.resume_limit(cluster.connection, name, "a:b")
    sluice.remove_limit(cluster.connection, name, "a:b")
    assert sluice.limits(cluster.connection, name, "a:b") == []
    with pytest.raises(TypeError, match="remove_limit"):
        sluice.set_limit(cluster.connection, name)


def test_a_task_makes_its_limits_of_its_arguments_and_a_simulation_keeps_a_pause() -> None:
    app = sluice.App("crawler")

    @app.task(limits=lambda host, pages: [{"name": "host", "key": host, "cost": pages}])
    def fetch(attempt: sluice.Attempt, host: str, pages: int = 3) -> None:
        if (attempt.job_id, attempt.number) == (1, 1):
            raise sluice.Unavailable("429", limit="host", delay=60)
        attempt.used("host", 2)

    assert fetch.using(limits=[{"name": "all"}]).job("a")["limits"] == [
        {"name": "host", "key": "a", "cost": 3},
        {"name": "all"},
    ]
    assert fetch.using(limits=[{"name": "host"}]).job("a")["limits"] == [{"name": "host"}]
    simulation = testing.Simulation(app)
    jobs = [simulation.enqueue(fetch.job(host)) for host in "aab"]
    simulation.run(59)
    assert [job.state for job in jobs] == ["queued", "queued", "succeeded"]
    simulation.run(1)
    assert [job.used for job in jobs] == [{"host": 2}] * 3
