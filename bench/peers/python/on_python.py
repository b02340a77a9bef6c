"""Sluice's Python worker, with a typed task."""

import contextlib

import job

import sluice

COPIES = 1

app = sluice.App("doer", url=job.SPEC["service"], concurrency=job.WORKERS)
app.task(name="noop")(job.count_async if job.ASYNC else job.count)


def prepare(_: contextlib.ExitStack) -> None:
    """The benchmark itself makes the schema and the jobs."""


if __name__ == "__main__":
    app.run()
