"""A worker whose jobs run until the file that their input names exists. Its arguments are its name and its grace."""

import logging
import multiprocessing
import os
import sys
import time

import sluice

WORKER = os.getpid()

logging.basicConfig(level=logging.INFO, filename=os.environ["WORKER_LOG"])
worker = sluice.Worker(sys.argv[1], heartbeat=6, grace=float(sys.argv[2]), retry={"max_attempts": 1})


@worker.capability(sys.argv[1])
def wait(attempt: sluice.Attempt) -> int:
    attempt.progress(message=str(os.getpid()))
    while not os.path.exists(attempt.input):
        time.sleep(0.02)
    return WORKER


@worker.capability(f"{sys.argv[1]}-fork")
def end_a_child(_: sluice.Attempt) -> int | None:
    context = multiprocessing.get_context("fork")
    begun = context.Event()

    def idle() -> None:
        begun.set()
        time.sleep(10)

    child = context.Process(target=idle)
    child.start()
    begun.wait(60)
    child.terminate()
    child.join()
    return child.exitcode


worker.run()
