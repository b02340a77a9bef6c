"""A worker for the errands of the capability that is its argument."""

import logging
import sys
import time

import sluice

log = logging.getLogger(__name__)
app = sluice.App("python", heartbeat=3, timeout=3600, retry={"max_attempts": 1})


@app.task(name=sys.argv[1])
def errand(do: str, n: int) -> None:
    log.info("working on %d", n)
    if do == "fail":
        raise ValueError(f"invoice {n} is <b>locked</b>")
    try:
        time.sleep(600)
    finally:
        log.info("told to stop")


app.run()
