"""Procrastinate has no pool of processes, so each is a worker of its own."""

import contextlib
import logging

import job
import procrastinate

COPIES = 1 if job.ASYNC else job.WORKERS

logging.getLogger("procrastinate.blueprints").setLevel(logging.ERROR)  # It warns of any app in __main__.
app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=job.SPEC["url"]))
noop = app.task(name="noop")(job.count_async if job.ASYNC else job.count)


def prepare(_: contextlib.ExitStack) -> None:
    with app.open():
        if job.SPEC["install"]:
            app.schema_manager.apply_schema()
        if job.SPEC["seed"]:
            noop.batch_defer(*[{}] * job.SPEC["seed"])


if __name__ == "__main__":
    app.run_worker(concurrency=job.WORKERS if job.ASYNC else 1)
