"""A job's log, its messages, and watching them."""

import asyncio
import json
import logging
import threading
from pathlib import Path

import pytest
from cluster import TOKEN, Cluster, eventually
from conftest import Serve
from test_pool import Site

import sluice
from sluice import testing
from sluice._capture import capturing
from sluice._outbox import Outbox, shorten

log = logging.getLogger("shop.orders")


def lines(cluster: Cluster, job_id: int) -> list[str]:
    """Has the last line of each, which for a traceback is its error."""
    found = sluice.logs(cluster.connection, job_id)
    return [f"{line.attempt} {line.level} {line.message.splitlines()[-1]}" for line in found]


def test_neighbours_on_one_loop_keep_their_own_lines_and_the_applications_log_is_as_it_was(
    cluster: Cluster, name: str, serve: Serve, caplog: pytest.LogCaptureFixture
) -> None:
    both = asyncio.Barrier(2)

    async def greet(attempt: sluice.AsyncAttempt) -> None:
        if attempt.number == 1:
            await both.wait()
            log.info("hello %s\0", attempt.input)
            log.debug("too fine")
            logging.getLogger("httpx").info("a library's URL")
            await both.wait()
            await attempt.step("find", lambda: {}[attempt.input])
        await asyncio.to_thread(log.warning, "%s again", attempt.input)

    serve(greet)
    for who, job_id in {who: cluster.enqueue(name, who) for who in ("ann", "bob")}.items():
        cluster.final(job_id)
        assert lines(cluster, job_id) == [
            f"1 info hello {who}\ufffd",
            f"1 error step \"find\" failed: KeyError: '{who}'",
            f"1 error KeyError: '{who}'",
            f"2 warn {who} again",
        ]
    assert sorted(each.message for each in caplog.records if each.name == log.name) == ["ann again", "bob again"]


def test_a_log_outlasts_a_segfault_a_timeout_and_a_kill(cluster: Cluster, name: str, tmp_path: Path) -> None:
    with Site(cluster, name, tmp_path) as site:
        site.start(retry={"max_attempts": 1})
        ids = {how: site.enqueue(f"say {how}", timeout=2) for how in ("segfault", "sleep", "deaf")}
        ids["exit"] = site.enqueue("say exit", "-async")
        for how, job_id in ids.items():
            assert cluster.final(job_id)["state"] == "faulted"
            assert lines(cluster, job_id)[:2] == [f"1 info about to {how}", f"1 info {how}, says a thread"]
        eventually(lambda: lines(cluster, ids["sleep"])[2:] == ["1 info cleaning up"])
    assert "about to" not in (tmp_path / "log").read_text()


def test_a_handlers_filter_takes_secrets_out_of_lines_that_only_the_job_keeps() -> None:
    def blank(record: logging.LogRecord) -> bool:
        record.args = ("***",)
        return True

    handler = logging.NullHandler()
    handler.addFilter(blank)
    written: list[str] = []
    logging.root.addHandler(handler)
    try:
        with capturing(lambda _, text: written.append(text)):
            log.info("card %s", "4111")
    finally:
        logging.root.removeHandler(handler)
    assert written == ["card ***"]


def test_a_cut_has_the_dots_by_which_a_node_finds_the_rest_of_a_secret() -> None:
    assert "a... [2000 characters dropped] ...b" in shorten("a" * 5000 + "b" * 5000)


def test_a_log_that_no_node_takes_keeps_its_ends_and_counts_its_middle() -> None:
    outbox, kept = Outbox(), []
    for number in range(5000):
        outbox.add("info", f"{number:1000}")
    while outbox:
        kept += json.loads(outbox.take())["lines"]
    assert (int(kept[0]["message"]), int(kept[-1]["message"])) == (0, 4999)
    assert len(kept) < 2100
    assert sum(line.get("dropped", 1) for line in kept) == 5000


def test_a_watcher_gets_each_message_once_across_a_restart_of_the_node(
    cluster: Cluster, name: str, serve: Serve
) -> None:
    gate = threading.Event()

    def talk(attempt: sluice.Attempt) -> None:
        attempt.emit({"text": "one\u2028"})
        gate.wait(60)
        attempt.emit(None)

    serve(talk, heartbeat=30)
    job_id = cluster.enqueue(name)
    token = sluice.job_token(cluster.connection, job_id, 600).token
    events = sluice.watch(job_id, url=cluster.url, token=token)
    first = next(events)
    assert first[:3] == ("message", 1, {"text": "one\u2028"})
    cluster.node.kill()
    cluster.node.wait()
    cluster.start()
    gate.set()
    rest = list(events)
    assert [event[:3] for event in rest] == [("message", 1, None), ("end", 1, "succeeded")]

    async def resume(after: str) -> list[sluice.Event]:
        return [event async for event in sluice.watch_async(job_id, url=cluster.url, token=TOKEN, after=after)]

    assert [event[:3] for event in asyncio.run(resume(first.id))] == [event[:3] for event in rest]
    assert asyncio.run(resume(rest[-1].id)) == []
    with pytest.raises(LookupError, match="no job"):
        next(sluice.watch(job_id + 10**9, url=cluster.url, token=TOKEN))
    with pytest.raises(sluice.Refused):
        next(sluice.watch(job_id, url=cluster.url, token="not-a-token"))


def test_a_simulation_records_lines_and_messages() -> None:
    app = sluice.App("shop")

    @app.task
    def sell(attempt: sluice.Attempt) -> None:
        log.info("selling")
        attempt.emit({"attempt": attempt.number})
        attempt.sleep("nap", 60)

    simulation = testing.Simulation(app)
    job = simulation.enqueue(sell.job())
    simulation.run()
    assert [(line.attempt, line.message) for line in job.logs] == [(1, "selling"), (2, "selling")]
    assert job.messages == [{"attempt": 1}, {"attempt": 2}]
