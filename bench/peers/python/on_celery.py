"""Celery's prefork pool, on a Redis of its own that is both broker and store of results."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import celery
import celery.signals
import job

COPIES = 1
SOCKET = Path(job.TALLY).with_name("redis")

app = celery.Celery(broker=f"redis+socket://{SOCKET}", backend=f"redis+socket://{SOCKET}")
app.conf.task_acks_late = True  # At least once, as the others are.


@app.task(name="noop")
def noop() -> None:
    pass


@celery.signals.task_success.connect
def stored(**_: object) -> None:
    """Counts a job once its result is in Redis, where the benchmark does not look."""
    job.count()


def prepare(stack: contextlib.ExitStack) -> None:
    command = ["redis-server", "--port", "0", "--unixsocket", str(SOCKET), "--save", ""]
    redis = stack.enter_context(subprocess.Popen(command, cwd=SOCKET.parent, stdout=subprocess.DEVNULL))
    stack.callback(redis.terminate)
    while not SOCKET.exists():
        if redis.poll() is not None:
            sys.exit("redis-server has exited")
        time.sleep(0.01)
    with app.producer_or_acquire() as producer:
        for _ in range(job.SPEC["seed"]):
            # Unlike delay, this does not subscribe to the result.
            app.amqp.send_task_message(producer, "noop", app.amqp.create_task_message(celery.uuid(), "noop"))


if __name__ == "__main__":
    app.worker_main(["--quiet", "worker", f"--concurrency={job.WORKERS}", "--without-mingle", "--without-gossip"])
