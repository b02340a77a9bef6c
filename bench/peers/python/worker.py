"""A Python job queue as a worker process of the benchmark. The protocol is in worker.go.

The module on_SYSTEM has `prepare`, which runs here, and `COPIES`, how many times to run it as a program.
"""

import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
    tally = Path(directory, "tally")
    tally.touch()
    os.environ["SLUICE_BENCH_TALLY"] = str(tally)
    system = importlib.import_module("on_" + importlib.import_module("job").SPEC["system"])
    system.prepare(stack)
    workers: list[subprocess.Popen[bytes]] = []
    print([], flush=True)
    for line in sys.stdin:
        if line == "start\n":
            for _ in range(system.COPIES):
                command = [sys.executable, "-m", system.__name__]
                worker = subprocess.Popen(command, cwd=Path(__file__).parent, stdin=subprocess.DEVNULL, stdout=2)
                workers.append(stack.enter_context(worker))
                stack.callback(worker.terminate)
        if any(worker.poll() is not None for worker in workers):
            sys.exit("a worker has exited")
        print([tally.stat().st_size] if line == "calls\n" else [], flush=True)
