"""The spec, and the job that every system runs."""

import json
import os

SPEC = json.loads(os.environ["SLUICE_BENCH_WORKER"])
TALLY = os.environ["SLUICE_BENCH_TALLY"]
# Either each of `workers` processes runs one plain function at a time, or one process runs that many coroutines.
WORKERS: int = SPEC["workers"]
ASYNC: bool = SPEC["async"]

_tally = os.open(TALLY, os.O_WRONLY | os.O_APPEND)


def count() -> None:
    os.write(_tally, b".")


async def count_async() -> None:
    count()
