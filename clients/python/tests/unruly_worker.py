"""A worker whose jobs do what their inputs name. Its arguments are its name, a directory, and its settings as JSON.

Each run leaves a line with its process id in the directory's file for its job.
"""

import asyncio
import contextlib
import ctypes
import json
import logging
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import sluice

name, directory, settings = sys.argv[1], Path(sys.argv[2]), json.loads(sys.argv[3])
serving, database = settings.pop("serve", False), settings.pop("database", None)
logging.basicConfig(level=logging.WARNING, filename=directory / "log")
worker = sluice.Worker(name, **({"heartbeat": 6, "retry": {"max_attempts": 2, "delay": 0}} | settings))
kept: list[object] = []

if database:
    import psycopg
    import sqlalchemy

    connection = psycopg.connect(database, autocommit=True)
    engine = sqlalchemy.create_engine(database.replace("postgresql:", "postgresql+psycopg:"))
    engine.connect().close()


@worker.after_fork
def prepare() -> None:
    if (directory / "broken").exists():
        raise OSError("no model")
    kept.append(os.getpid())


@worker.around_attempt
@contextlib.contextmanager
def note(attempt: sluice.Attempt) -> Iterator[None]:
    with (directory / str(attempt.job_id)).open("a") as runs:
        print(os.getpid(), file=runs)
    try:
        yield
    finally:
        (directory / f"{attempt.job_id}.unwound").touch()


def say(how: str) -> object:
    logging.info("about to %s", how)
    thread = threading.Thread(target=logging.getLogger(__name__).info, args=["%s, says a thread", how])
    thread.start()
    thread.join()
    try:
        return misbehave(how)
    finally:
        logging.info("cleaning up")


def misbehave(how: str) -> object:
    if how.startswith("say "):
        return say(how.removeprefix("say "))
    match how:
        case "sleep":
            time.sleep(600)
        case "spin":
            while True:
                pass
        case "regex":
            re.match("(a+)+$", "a" * 64 + "b")
        case "deaf":
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGURG])
            time.sleep(600)
        case "gil":
            ctypes.PyDLL(None).sleep(5)
        case "hog":
            ctypes.PyDLL(None).system(f"until [ -e gate ] || ! kill -0 {os.getpid()}; do sleep 0.2; done".encode())
        case "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        case "exit":
            os._exit(3)
        case "leak":
            kept.append(b"x" * (150 << 20))
        case "program":
            with subprocess.Popen(["sleep", "600"]) as program:
                (directory / "program").write_text(str(program.pid))
                ctypes.PyDLL(None).sleep(600)
        case "fork" | "spawn":
            with multiprocessing.get_context(how).Pool(1) as pool:
                return pool.map(abs, [-1, -2])
        case "gate":
            while not (directory / "gate").exists():
                time.sleep(0.02)
        case "prepared":
            return kept == [os.getpid()]
        case "engine":
            with engine.connect() as pooled:
                return pooled.scalar(sqlalchemy.text("select 1"))
        case "connection":
            return connection.execute("select 1").fetchone()
    return os.getpid()


@worker.capability(name)
def plain(attempt: sluice.Attempt) -> object:
    if attempt.input == "complete":
        with psycopg.connect(database) as own:
            attempt.complete(own)
        while not attempt.over:
            time.sleep(0.02)
        time.sleep(1.5)
        (directory / "after the commit").touch()
    return misbehave(attempt.input)


async def awaited(attempt: sluice.AsyncAttempt) -> object:
    match attempt.input:
        case "gate":
            while not (directory / "gate").exists():  # noqa: ASYNC110
                await asyncio.sleep(0.25)
            return os.getpid()
        case "thread":
            return await asyncio.to_thread(misbehave, "sleep")
    return misbehave(attempt.input)


worker.capability(f"{name}-async")(awaited)
worker.capability(f"{name}-alone", alone=True)(awaited)

if serving:
    asyncio.run(worker.serve())
else:
    worker.run()
