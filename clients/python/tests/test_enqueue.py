import asyncio
import contextlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg
import psycopg2
import psycopg2.extras
import pytest
import sqlalchemy
from cluster import Cluster
from psycopg.rows import scalar_row
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import sluice

TEXT = "Köln 🌍 'a' \"b\" %s %(c)s :d {e} \\"


def inputs(cluster: Cluster, capability: str) -> list[object]:
    return [row["input"] for row in cluster.rows("select input from sluice.jobs where capability = %s", capability)]


@pytest.fixture(params=["psycopg", "psycopg2", "connection", "session", "scoped_session"])
def connection(request: pytest.FixtureRequest, cluster: Cluster) -> Iterator[Any]:
    engine = sqlalchemy.create_engine(
        cluster.database_url.replace("postgresql:", "postgresql+psycopg:"),
        poolclass=sqlalchemy.NullPool,
    )
    connect: Any = {
        "psycopg": lambda: psycopg.connect(cluster.database_url, row_factory=scalar_row),
        "psycopg2": lambda: psycopg2.connect(cluster.database_url, cursor_factory=psycopg2.extras.RealDictCursor),
        "connection": engine.connect,
        "session": lambda: orm.Session(engine),
        "scoped_session": lambda: orm.scoped_session(orm.sessionmaker(engine)),
    }[request.param]
    with contextlib.closing(connect()) as connection:
        yield connection


def test_a_job_exists_only_if_its_transaction_commits(cluster: Cluster, name: str, connection: Any) -> None:
    sluice.enqueue(connection, name, "rolled back")
    connection.rollback()
    job_id = sluice.enqueue(connection, name, {"text": TEXT})
    assert inputs(cluster, name) == []
    connection.commit()
    assert inputs(cluster, name) == [cluster.job(job_id)["input"]] == [{"text": TEXT}]


@pytest.mark.parametrize("driver", ["plain", "psycopg", "asyncpg"])
def test_the_same_holds_for_async_connections(cluster: Cluster, name: str, driver: str) -> None:
    async def connect() -> Any:
        if driver == "plain":
            return await psycopg.AsyncConnection.connect(cluster.database_url)
        url = sqlalchemy.make_url(cluster.database_url).set(drivername=f"postgresql+{driver}", query={})
        return AsyncSession(create_async_engine(url, poolclass=sqlalchemy.NullPool))

    async def enqueue() -> None:
        async with await connect() as connection:
            with pytest.raises(TypeError, match="enqueue_async"):
                sluice.enqueue(connection, name)
            await sluice.enqueue_async(connection, name, "rolled back")
            await connection.rollback()
            job_id = await sluice.enqueue_async(connection, name, TEXT)
            assert await sluice.signal_async(connection, job_id, "go", {"by": TEXT}, signal_id="evt 1")
            assert not await sluice.signal_by_key_async(connection, name, "no such key", "go")
            assert inputs(cluster, name) == []
            await connection.commit()

    asyncio.run(enqueue())
    assert inputs(cluster, name) == [TEXT]


def test_options_reach_the_job_and_leave_its_input_alone(cluster: Cluster, name: str) -> None:
    later = datetime(2099, 1, 2, 3, 4, 5, tzinfo=UTC)
    given = {"wait": 5, "nothing": None}
    parent = cluster.enqueue(name)
    options: Any = {
        "tenant": "acme",
        "key": TEXT,
        "run_at": later,
        "start_by": later + timedelta(days=1),
        "priority": 1,
        "group_key": "case 7",
        "order_key": "account 7",
        "after": [parent],
    }
    job = cluster.job(sluice.enqueue(cluster.connection, name, given, **options))
    assert {option: job[option] for option in options} == options
    assert (job["input"], cluster.job(parent)["input"]) == (given, {})


def test_submit_ties_jobs_by_ref_and_tells_duplicates(cluster: Cluster, name: str) -> None:
    first, again, child = sluice.submit(
        cluster.connection,
        [
            {"capability": name, "key": "k", "ref": "first"},
            {"capability": name, "key": "k"},
            {"capability": name, "after": ["first"], "after_mode": "ended"},
        ],
    )
    assert (first.created, again, cluster.job(child.id)["after"]) == (
        True,
        (first.id, False),
        [first.id],
    )


def test_a_debounced_job_takes_the_latest_input(cluster: Cluster, name: str) -> None:
    for version in 1, 2:
        sluice.enqueue(
            cluster.connection,
            name,
            version,
            debounce={"key": "7", "wait": 60, "max_wait": timedelta(1)},
        )
    assert inputs(cluster, name) == [2]


def test_mistakes_are_named(cluster: Cluster, name: str) -> None:
    with pytest.raises(ValueError, match=r"run_at .* has no time zone"):
        sluice.enqueue(cluster.connection, name, run_at=datetime.fromisoformat("2099-01-01T00:00"))
    with pytest.raises(TypeError, match="Engine holds no transaction"):
        sluice.enqueue(sqlalchemy.create_engine("postgresql+psycopg://"), name)  # type: ignore[arg-type]
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="prioirty"):
        sluice.enqueue(cluster.connection, name, prioirty=1)  # type: ignore[call-arg]
    assert inputs(cluster, name) == []


def test_the_tags_of_a_call_add_to_its_tasks(cluster: Cluster, name: str) -> None:
    @sluice.App(name).task(name=name, tags={"team": "billing", "timeout": "none"})
    def charge() -> None: ...

    job = charge.enqueue(cluster.connection, tags={"customer": "c-17", "team": "sales"})
    assert cluster.rows(
        "select 1 from sluice.jobs where id = %s and tags = %s::jsonb",
        job.id,
        '{"customer": "c-17", "team": "sales", "timeout": "none"}',
    )
