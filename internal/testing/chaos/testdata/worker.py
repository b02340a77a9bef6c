"""An instance of the Python worker. Its argument is the file in which it notes each run, by its job's id."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import sys
import time

import sluice

worker = sluice.Worker("python", concurrency=8, heartbeat=6, wait=1, retry={"max_attempts": 2, "delay": 0})


def note(job_id: int) -> None:
    with open(sys.argv[1], "a") as runs:
        print(job_id, file=runs)


@worker.capability("plain python")
def plain(attempt: sluice.Attempt) -> None:
    note(attempt.job_id)
    match attempt.input:
        case "spin":
            while True:
                pass
        case "hang":
            time.sleep(3600)
        case "keep the GIL":
            ctypes.PyDLL(None).sleep(8)
        case "fork":
            with multiprocessing.get_context("fork").Pool(2) as pool:
                pool.map(abs, range(10))
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case _:
            time.sleep(0.3)


@worker.capability("async python")
async def awaited(attempt: sluice.AsyncAttempt) -> None:
    note(attempt.job_id)
    if attempt.input == "hang":
        time.sleep(3600)
    await asyncio.sleep(0.3)


print("started", flush=True)
worker.run()
