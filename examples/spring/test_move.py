"""Moves the application from Quartz to Sluice, as docs/how-to/move-from-quartz.md does. .ci/clients runs this."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlencode

import pytest
from cluster import Cluster, eventually

JAR = Path(__file__).parent / "target" / "billing.jar"


def application(cluster: Cluster, *settings: str) -> list[str]:
    at = cluster.connection.info
    login = urlencode({"user": at.user, "password": at.password})
    url = f"jdbc:postgresql://{at.host}:{at.port}/{at.dbname}?{login}"
    java = "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC"
    return [*java, "-jar", str(JAR), f"--spring.datasource.url={url}", *settings]


class Billing:
    """The moved application, through its console."""

    def __init__(self, cluster: Cluster, process: subprocess.Popen[str]) -> None:
        self.cluster, self.process = cluster, process

    def ask(self, command: str) -> str:
        assert self.process.stdin
        assert self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith(("ok", "refused")):
                return line.strip()
            print(line, end="")
        raise AssertionError("the application has exited")

    def do(self, *commands: str) -> None:
        for command in commands:
            assert self.ask(command) == "ok"

    def ledger(self, job: str) -> list[str]:
        return [row["entry"] for row in self.cluster.rows("select entry from ledger where job = %s order by id", job)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with Cluster(tmp_path_factory.mktemp("node")) as cluster:
        cluster.start()
        subprocess.run(application(cluster, "--spring.profiles.active=fill"), check=True, stdout=subprocess.DEVNULL)
        # One trigger is due, and the others are paused, so that the time of day does not matter.
        cluster.connection.execute(
            """update qrtz_triggers set trigger_state = 'PAUSED' where trigger_name <> 'daily-report';
               update qrtz_triggers set next_fire_time = extract(epoch from now()) * 1000, misfire_instr = -1
               where trigger_name = 'daily-report'"""
        )
        move = cluster.command("scheduler", "import-quartz", "--from", cluster.database_url, "--zone", "UTC", "--json")
        rehearsed = json.loads(subprocess.check_output([*move, "--dry-run"]))
        assert [trigger["verdict"] for trigger in rehearsed] == ["carried"] * 7
        assert json.loads(subprocess.check_output(move)) == rehearsed
        cluster.connection.execute("drop table qrtz_triggers, qrtz_job_details cascade")
        yield cluster


@pytest.fixture(scope="module")
def billing(cluster: Cluster) -> Iterator[Billing]:
    command = application(cluster, "--sluice.quartz.enabled=true", "--spring.profiles.active=console")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            moved = Billing(cluster, process)
            assert "billing.invoices=PAUSED" in moved.ask("list")
            yield moved
        finally:
            process.kill()


def test_a_moved_trigger_fires_with_its_beans_and_its_data(billing: Billing) -> None:
    assert eventually(lambda: billing.ledger("report"))[0] == "2 pdf for billing.daily-report"


def test_the_counter_goes_on_from_where_quartz_left_it(billing: Billing) -> None:
    billing.do("run invoice", "run invoice", "run invoice")
    eventually(lambda: billing.ledger("invoice") == ["41", "42", "43"])


def test_a_job_that_throws_is_faulted_and_runs_again_only_on_replay(billing: Billing, cluster: Cluster) -> None:
    billing.do("run archive")
    (job,) = eventually(lambda: cluster.rows("select id, reason from sluice.jobs where state = 'faulted'"))
    assert "the archive is full" in job["reason"]
    assert billing.ledger("archive") == ["tried"]
    cluster.rows("select sluice.replay(%s)", job["id"])
    eventually(lambda: billing.ledger("archive") == ["tried", "tried"])


def test_each_button_of_the_admin_screen_takes_effect(billing: Billing) -> None:
    billing.do("schedule report 0 0 0 1 1 ? 2099", "pause report")
    assert "admin.report=PAUSED" in billing.ask("list")
    billing.do("resume report", "schedule report * * * * * ?")
    eventually(lambda: "2 pdf for admin.report" in billing.ledger("report"))
    billing.do("delete report")
    assert "report" not in billing.ask("list")
    assert billing.ask("run report").startswith("refused")


def test_an_order_is_reminded_of_unless_it_is_paid_and_leaves_no_trigger(billing: Billing) -> None:
    billing.do("order paid 3600")
    assert "ObjectAlreadyExistsException" in billing.ask("order paid 0")
    assert "reminders.paid=NORMAL" in billing.ask("list")
    billing.do("pay paid", "order unpaid 0")
    eventually(lambda: "reminders." not in billing.ask("list"))
    assert billing.ledger("order") == ["paid", "unpaid"]
    assert billing.ledger("reminder") == ["unpaid"]


def test_a_long_job_runs_alone_and_is_interrupted_by_a_cancel_and_by_the_screen(billing: Billing) -> None:
    billing.do("run sync", "run sync")
    eventually(lambda: billing.ledger("sync") == ["started"])
    billing.cluster.rows("select sluice.cancel(id) from sluice.jobs where state = 'running'")
    eventually(lambda: billing.ledger("sync") == ["started", "interrupted", "started"])
    billing.do("interrupt sync")
    eventually(lambda: billing.ledger("sync") == ["started", "interrupted", "started", "interrupted"])
