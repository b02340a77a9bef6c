import asyncio
import dataclasses
import json
import os
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import django
import pytest
from asgiref.sync import sync_to_async
from cluster import TOKEN, Cluster, eventually, process
from django.db import connection, connections, transaction
from django.test import override_settings

import sluice
from sluice.django._framework import InvalidTask, exceptions, signals

POOL = {"OPTIONS": {"pool": {"min_size": 1, "max_size": 2, "timeout": 20}}}


def worker(cluster: Cluster, *words: str, database: object = None, **settings: object) -> Any:
    return process(
        *[sys.executable, "-m", "django", "sluice_worker", "--pythonpath", str(Path(__file__).parent), *words],
        SLUICE_URL=cluster.url,
        SLUICE_TOKEN=TOKEN,
        SHOP_DATABASE=json.dumps(database or {}),
        SHOP_SETTINGS=json.dumps(settings),
    )


@pytest.fixture(scope="module")
def tasks(cluster: Cluster) -> Iterator[Any]:
    """Is the project's tasks, with a worker for the queue default."""
    os.environ.update(DJANGO_SETTINGS_MODULE="shop.settings", SHOP_DATABASE_URL=cluster.database_url)
    cluster.connection.execute("create table signalled (id serial, job text, status text)")
    with worker(cluster, "--queue", "default", "--concurrency", "2"):
        django.setup()
        from shop import tasks

        yield tasks
        connections.close_all()


def finished(result: Any) -> Any:
    eventually(lambda: result.refresh() or result.is_finished)
    return result


def test_a_task_runs_and_its_result_is_read(tasks: Any) -> None:
    enqueued = []

    def hear(task_result: Any, **_: object) -> None:
        enqueued.append(task_result)

    signals.task_enqueued.connect(hear)
    result = tasks.add.enqueue(2, b=3)
    assert (result.status, result.attempts, enqueued) == ("READY", 0, [result])
    read = tasks.add.get_result(finished(result).id)
    assert (read.return_value, read.args, read.kwargs) == ({"sum": 5}, [2], {"b": 3})
    assert (read.status, read.errors, read.worker_ids) == ("SUCCESSFUL", [], ["shop"])
    assert read.enqueued_at <= read.started_at == read.last_attempted_at <= read.finished_at
    with pytest.raises(exceptions.TaskResultMismatch):
        tasks.refuse.get_result(result.id)


def test_a_task_logs_to_its_job_with_no_setting(tasks: Any) -> None:
    result = finished(tasks.session_of_async.enqueue())
    assert [line.message for line in sluice.logs(connection, int(result.id))] == ["asking"]


def test_a_task_exists_only_if_its_transaction_commits(cluster: Cluster, tasks: Any) -> None:
    with transaction.atomic():
        ids = [tasks.add.enqueue(1).id, sluice.enqueue(connection, "bill")]
        assert tasks.add.get_result(ids[0]).status == "READY"
        transaction.set_rollback(True)
    assert cluster.rows("select from sluice.jobs where id = any(%s)", [int(i) for i in ids]) == []
    for unknown in ids[0], "x", "9" * 30, "", str(cluster.enqueue("bill")):
        with pytest.raises(exceptions.TaskResultDoesNotExist):
            tasks.add.get_result(unknown)


def test_an_async_task_is_enqueued_and_read_from_a_loop(tasks: Any) -> None:
    async def main() -> Any:
        result = await tasks.session_of_async.aenqueue()
        read = await tasks.session_of_async.aget_result(result.id)
        await sync_to_async(connections.close_all)()
        return read

    assert finished(asyncio.run(main())).return_value > 0


def test_a_retry_sees_its_history_and_each_attempt_is_signalled(cluster: Cluster, tasks: Any) -> None:
    first, second = finished(tasks.flaky.enqueue(0)), finished(tasks.flaky.enqueue(1))
    assert (first.return_value, second.return_value) == ([first.id, 1, 0], [second.id, 2, 1])
    heard = cluster.rows("select status from signalled where job = %s order by id", second.id)
    assert [row["status"] for row in heard] == ["RUNNING", "FAILED", "RUNNING", "SUCCESSFUL"]


def test_errors_keep_their_classes_and_tracebacks(tasks: Any) -> None:
    result = finished(tasks.flaky.enqueue(2))
    assert (result.status, [error.exception_class for error in result.errors]) == (
        "FAILED",
        [tasks.OutOfStock, KeyError],
    )
    assert "in flaky" in result.errors[0].traceback


def test_what_no_retry_can_mend_fails_at_once(cluster: Cluster, tasks: Any) -> None:
    for task, reason in (tasks.refuse, "no such customer"), (tasks.price, "return value is not JSON"):
        (error,) = finished(task.enqueue()).errors
        assert (error.exception_class, reason in error.traceback) == (sluice.Failed, True)
    for call, reason in ({"task": "os.getpid"}, "is not a task"), ([], "is not a call"):
        assert reason in cluster.reason(cluster.enqueue("django.default", call), "failed")


def test_a_task_makes_its_limits_and_tags_of_its_arguments(tasks: Any) -> None:
    task = dataclasses.replace(tasks.hang_async, limits=lambda path: [{"name": "disk", "key": path}])
    task = dataclasses.replace(task, tags=lambda path: {"path": path})
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(
            "select cast(limits as text), tags ->> 'path' from sluice.jobs where id = %s", [task.enqueue("/a").id]
        )
        assert cursor.fetchall() == [('[{"key": "/a", "cost": 1, "name": "disk"}]', "/a")]
        transaction.set_rollback(True)


def test_a_task_is_stopped_at_its_own_timeout(tasks: Any, tmp_path: Path) -> None:
    result = finished(dataclasses.replace(tasks.hang_async, timeout=1.5).enqueue(str(tmp_path / "stopped")))
    assert result.errors[0].exception_class is TimeoutError
    eventually((tmp_path / "stopped").exists)
    for timeout in "soon", 0:
        with pytest.raises(InvalidTask, match="timeout"):
            dataclasses.replace(tasks.hang, timeout=timeout)


def test_arguments_that_are_not_json_leave_the_transaction_whole(tasks: Any) -> None:
    with transaction.atomic():
        for argument in Decimal(1), float("nan"):
            with pytest.raises((TypeError, ValueError)):
                tasks.add.enqueue(argument)
        assert tasks.session()


def test_queue_priority_and_run_after_reach_the_job_and_come_back(cluster: Cluster, tasks: Any) -> None:
    later = datetime(2099, 1, 1, tzinfo=UTC)
    for priority, stored in (100, 1), (1, 1), (0, 2), (-1, 3), (-50, 3), (-51, 4):
        task = tasks.add.using(queue_name="idle", priority=priority, run_after=later)
        job = cluster.job(int(task.enqueue(1).id))
        assert (job["capability"], job["priority"], job["run_at"]) == ("django.idle", stored, later)
        assert tasks.add.get_result(str(job["id"])).task == task
    cluster.rows("select sluice.cancel(%s)", job["id"])
    result = tasks.add.get_result(str(job["id"]))
    assert (result.status, result.errors[0].exception_class) == ("FAILED", CancelledError)


def test_without_time_zones_a_time_is_the_projects(cluster: Cluster, tasks: Any) -> None:
    in_tokyo = datetime.fromisoformat("2099-01-01T09:00")
    with override_settings(USE_TZ=False):
        result = tasks.add.get_result(tasks.add.using(run_after=in_tokyo).enqueue(1).id)
    assert (result.task.run_after, result.enqueued_at.tzinfo) == (in_tokyo, None)
    assert cluster.job(int(result.id))["run_at"] == datetime(2099, 1, 1, tzinfo=UTC)


def test_every_kind_of_job_gives_its_connection_back_to_the_pool(cluster: Cluster, tasks: Any) -> None:
    with worker(cluster, "--queue", "pooled", database=POOL, SLUICE={"APP": "shop.tasks.app"}):
        ids = [cluster.enqueue(capability) for capability in ["shop-plain", "shop-async"] * 12]
        for task in [tasks.use_database, tasks.session_of_async] * 6:
            ids.append(int(task.using(queue_name="pooled").enqueue().id))
        jobs = [cluster.final(job_id) for job_id in ids]
        assert {(job["state"], job["attempts"]) for job in jobs} == {("succeeded", 1)}
        assert all(len(set(job["output"])) == 1 for job in jobs if job["capability"] == "shop-async")
        before, child, after = finished(tasks.fork.using(queue_name="pooled").enqueue()).return_value
        assert before == after != child


def test_a_jobs_child_process_has_a_connection_of_its_own(tasks: Any) -> None:
    before, child, after = finished(tasks.fork.enqueue()).return_value
    assert before == after != child


def test_a_connection_is_kept_until_it_breaks(cluster: Cluster, tasks: Any) -> None:
    task, kept = tasks.use_database.using(queue_name="kept"), {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
    with worker(cluster, "--queue", "kept", "--concurrency", "1", database=kept):
        session = finished(task.enqueue()).return_value
        assert finished(task.enqueue()).return_value == session
        cluster.rows("select pg_terminate_backend(%s, 10000)", session)
        assert finished(task.enqueue()).errors == []


def test_a_connection_that_was_stopped_amid_a_statement_is_not_kept(cluster: Cluster, tasks: Any) -> None:
    task = tasks.use_database.using(queue_name="stopped")
    with worker(cluster, "--queue", "stopped", "--concurrency", "1", database={"CONN_MAX_AGE": 600}):
        finished(task.enqueue())
        finished(dataclasses.replace(tasks.hang, queue_name="stopped", timeout=0.5).enqueue())
        assert finished(task.enqueue()).errors == []


@pytest.mark.parametrize("processes", [0, 2])
def test_a_worker_without_the_command_shares_a_pool_as_well(cluster: Cluster, tasks: Any, processes: int) -> None:
    program = (
        "import sys, django, sluice; sys.path.insert(0, sys.argv[1]); django.setup(); from shop.tasks import session;"
        f"session(); worker = sluice.Worker('own-{processes}', processes={processes}, retry=dict(max_attempts=1));"
        f"worker.capability('own-{processes}')(lambda _: session()); worker.run()"
    )
    environment = {"SLUICE_URL": cluster.url, "SLUICE_TOKEN": TOKEN, "SHOP_DATABASE": json.dumps(POOL)}
    with process(sys.executable, "-c", program, Path(__file__).parent, **environment):
        ids = [cluster.enqueue(f"own-{processes}") for _ in range(12)]
        assert {cluster.final(job_id)["state"] for job_id in ids} == {"succeeded"}


def test_a_typed_task_joins_djangos_transaction(cluster: Cluster, tasks: Any) -> None:
    with worker(cluster, "--queue", "pooled", SLUICE={"APP": "shop.tasks.app"}):
        with transaction.atomic():
            job = tasks.double.enqueue(connection, Decimal("1.10"))
            assert cluster.rows("select from sluice.jobs where id = %s", job.id) == []
        assert str(job.result(connection, timeout=60)) == "2.20"
