"""What a job's code can and cannot do to its worker, and to the jobs beside it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from cluster import TOKEN, Cluster, eventually
from conftest import Serve

import sluice


class Site(contextlib.ExitStack):
    def __init__(self, cluster: Cluster, name: str, directory: Path) -> None:
        super().__init__()
        self.cluster, self.name, self.directory = cluster, name, directory

    def start(self, **settings: object) -> subprocess.Popen[bytes]:
        program = Path(__file__).with_name("unruly_worker.py")
        environment = {"SLUICE_URL": self.cluster.url, "SLUICE_TOKEN": TOKEN}
        command: list[str | Path] = [sys.executable, program, self.name, self.directory, json.dumps(settings)]
        worker = self.enter_context(
            subprocess.Popen(command, env=os.environ | environment, cwd=self.directory, start_new_session=True)
        )
        self.callback(worker.kill)
        return worker

    def enqueue(self, how: str, kind: str = "", **options: Any) -> int:
        return sluice.enqueue(self.cluster.connection, self.name + kind, how, **options)

    def begin(self, how: str, kind: str = "", **options: Any) -> int:
        job_id = self.enqueue(how, kind, **options)
        eventually(lambda: self.runs(job_id))
        return job_id

    def output(self, how: str, kind: str = "") -> Any:
        return self.cluster.final(self.enqueue(how, kind))["output"]

    def runs(self, job_id: int) -> list[int]:
        path = self.directory / str(job_id)
        return [int(line) for line in path.read_text().split()] if path.exists() else []

    def unwound(self, job_id: int) -> bool:
        return (self.directory / f"{job_id}.unwound").exists()

    def ran_once(self, *job_ids: int) -> bool:
        (self.directory / "gate").touch()
        jobs = [self.cluster.final(job_id) for job_id in job_ids]
        return all((job["state"], job["attempts"], len(self.runs(job["id"]))) == ("succeeded", 1, 1) for job in jobs)


@pytest.fixture
def site(cluster: Cluster, name: str, tmp_path: Path) -> Iterator[Site]:
    with Site(cluster, name, tmp_path) as site:
        yield site


def is_gone(pid: int) -> bool:
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] in {"", "Z"}


@pytest.mark.parametrize("serve", [False, True], ids=["run", "serve"])
def test_a_call_that_keeps_the_gil_starves_no_heartbeat(site: Site, serve: bool) -> None:
    site.start(heartbeat=3, serve=serve)
    neighbours = site.begin("gate"), site.begin("gate", "-async")
    busy = site.enqueue("gil"), site.enqueue("gil", "-async")
    assert site.ran_once(*busy, *neighbours)


@pytest.mark.parametrize("kind", ["-async", ""])
def test_ten_functions_that_keep_the_gil_run_at_once(site: Site, kind: str) -> None:
    jobs = [site.enqueue("hog", kind, timeout=300) for _ in range(10)]
    site.start()
    eventually(lambda: all(map(site.runs, jobs)))
    assert site.ran_once(*jobs)


def test_functions_that_hang_are_stopped_and_their_slots_return(site: Site) -> None:
    site.start(concurrency=5)
    neighbour = site.begin("gate")
    hung = [site.enqueue(how, timeout=2) for how in ("sleep", "spin", "regex", "deaf")]
    for job_id in hung:
        eventually(lambda job_id=job_id: (runs := site.runs(job_id)) and is_gone(runs[0]))  # type: ignore[misc]
    assert [site.unwound(job_id) for job_id in hung] == [True, True, True, False]
    assert site.ran_once(neighbour, *[site.begin("gate") for _ in hung])


@pytest.mark.parametrize("how", ["sleep", "regex"])
def test_an_async_function_that_blocks_its_loop_is_stopped_alone(site: Site, how: str) -> None:
    site.start(heartbeat=3)
    neighbour = site.begin("gate", "-async")
    blocker = site.begin(how, "-async")
    assert site.runs(blocker) == site.runs(neighbour)
    site.cluster.rows("select sluice.cancel(%s)", blocker)
    eventually(lambda: site.unwound(blocker))
    assert site.ran_once(neighbour)


def test_no_job_expires_because_another_blocks_their_loop(site: Site) -> None:
    site.start()
    site.output("", "-async")
    neighbour = site.begin("gate", "-async", timeout=5)
    blocker = site.begin("sleep", "-async")
    assert site.ran_once(site.enqueue("", "-async"))
    assert site.cluster.final(neighbour)["state"] == "succeeded"
    assert len(site.runs(blocker)) == 1


def test_a_thread_that_outlasts_its_attempt_ends_with_the_process(site: Site) -> None:
    site.start()
    neighbour = site.begin("gate", "-async")
    hung = site.begin("thread", "-async", timeout=1)
    eventually(lambda: site.unwound(hung))
    assert site.ran_once(neighbour)
    eventually(lambda: is_gone(site.runs(hung)[0]))


def test_a_crash_is_an_error_of_its_own_job(site: Site) -> None:
    site.start()
    neighbours = site.begin("gate"), site.begin("gate", "-async"), site.begin("gate", "-alone")
    for how, kind, reason in ("segfault", "", "SIGSEGV"), ("exit", "", "status 3"), ("exit", "-alone", "status 3"):
        job_id = site.enqueue(how, kind)
        assert (site.cluster.final(job_id)["cause"], len(site.runs(job_id))) == ("retries_exhausted", 2)
        assert reason in site.cluster.reason(job_id, "errored")
    assert site.ran_once(*neighbours)


@pytest.mark.parametrize("kind", ["-async", ""])
def test_a_crash_in_a_shared_process_spends_only_the_culprits_retries(site: Site, kind: str) -> None:
    site.start(processes=1, retry={"max_attempts": 1})
    neighbour = site.begin("gate", kind)
    assert site.cluster.final(site.enqueue("exit", kind))["state"] == "faulted"
    (site.directory / "gate").touch()
    assert (site.cluster.final(neighbour)["state"], len(site.runs(neighbour))) == ("succeeded", 2)


def test_a_crash_repeats_no_attempt_that_had_not_begun(site: Site) -> None:
    jobs = [site.enqueue("exit", "-async") for _ in range(4)]
    site.start(retry={"max_attempts": 1})
    assert [(site.cluster.final(job_id)["attempts"], len(site.runs(job_id))) for job_id in jobs] == [(1, 1)] * 4


def test_an_async_function_that_has_crashed_leaves_the_shared_loop(site: Site) -> None:
    site.start()
    assert site.cluster.final(site.enqueue("exit", "-async"))["state"] == "faulted"
    neighbour = site.begin("gate", "-async")
    assert site.cluster.final(site.enqueue("exit", "-async"))["state"] == "faulted"
    assert site.ran_once(neighbour)


def test_a_process_is_renewed_by_count_and_by_memory(site: Site) -> None:
    site.start(renew_after=3, max_memory=150 << 20)
    first, second, third, leaky, last = [site.output(how) for how in ("", "", "", "leak", "")]
    assert first == second == third
    assert len({third, leaky, last}) == 3
    eventually(lambda: is_gone(first) and is_gone(leaky))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_function_may_use_multiprocessing(site: Site, start: str) -> None:
    site.start(start=start)
    assert [site.output(how) for how in ("prepared", "fork", "spawn")] == [True, [1, 2], [1, 2]]


def test_a_killed_worker_leaves_no_process(site: Site) -> None:
    worker = site.start()
    job_id, note = site.begin("program"), site.directory / "program"
    program = int(eventually(lambda: note.exists() and note.read_text()))
    os.killpg(worker.pid, signal.SIGKILL)
    eventually(lambda: is_gone(site.runs(job_id)[0]) and is_gone(program))


def test_a_signal_to_every_process_drains(site: Site) -> None:
    worker = site.start()
    jobs = site.begin("gate"), site.begin("gate", "-async")
    os.killpg(worker.pid, signal.SIGINT)
    for job_id in jobs:
        os.kill(site.runs(job_id)[0], signal.SIGTERM)
    assert site.ran_once(*jobs)
    assert worker.wait(60) == 0


def test_no_connection_is_shared_between_processes(site: Site) -> None:
    site.start(database=site.cluster.database_url)
    assert site.output("engine") == 1
    assert "OperationalError" in site.cluster.reason(site.enqueue("connection"), "errored")
    assert "after_fork" in (site.directory / "log").read_text()


def test_a_worker_that_can_start_no_process_claims_nothing(site: Site) -> None:
    (site.directory / "broken").touch()
    job_id = site.enqueue("")
    assert site.start().wait(60) == 1
    assert site.cluster.events(job_id) == ["enqueued"]


def test_what_follows_a_completion_is_not_cut_short(site: Site) -> None:
    site.start(heartbeat=3, database=site.cluster.database_url)
    site.enqueue("complete")
    eventually((site.directory / "after the commit").exists)


def test_a_thousand_async_jobs_run_at_once(site: Site) -> None:
    site.start(concurrency=1000, heartbeat=15, timeout=300)
    site.cluster.rows("""select sluice.enqueue(%s, '"gate"') from generate_series(1, 1000)""", f"{site.name}-async")
    query = "select state, attempts, count(*) from sluice.jobs where capability = %s group by 1, 2"

    def all_are(state: str) -> bool:
        return site.cluster.rows(query, f"{site.name}-async") == [{"state": state, "attempts": 1, "count": 1000}]

    eventually(lambda: all_are("running"))
    time.sleep(16)  # Longer than they may be silent.
    (site.directory / "gate").touch()
    eventually(lambda: all_are("succeeded"))


def test_serve_reports_a_slot_that_is_stuck(
    cluster: Cluster, name: str, serve: Serve, caplog: pytest.LogCaptureFixture
) -> None:
    release = threading.Event()
    worker = serve(lambda _: release.wait(60), timeout=1)
    job_id = cluster.enqueue(name)
    eventually(lambda: f"job {job_id} is over, but its function is stuck" in caplog.text)
    assert (worker.stuck, "release.wait(60)" in caplog.text) == ([job_id], True)
    release.set()
    eventually(lambda: not worker.stuck)
