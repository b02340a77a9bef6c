import functools
from typing import Any

import django
from django.conf import settings
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connections
from django.utils.module_loading import autodiscover_modules, import_string

import sluice
from sluice.django import _settings


class Command(BaseCommand):
    help = "Runs the project's tasks until SIGTERM or SIGINT."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--queue",
            action="append",
            dest="queues",
            metavar="NAME",
            help="Takes this queue of TASKS, and no other. It can be repeated.",
        )
        parser.add_argument("--concurrency", type=int, metavar="N", help="Runs this many tasks at once.")

    def handle(self, *, queues: list[str] | None, concurrency: int | None, **_: Any) -> None:
        autodiscover_modules("tasks")  # Before any fork, so that processes share them and an ImportError shows here.
        worker = _worker()
        if concurrency is not None:
            if concurrency < 1:
                raise CommandError(f"--concurrency is {concurrency}: use 1 or more")
            worker._concurrency = concurrency
        _add_queues(worker, queues)
        if not worker._functions:
            raise CommandError(
                "there is nothing to run: put 'sluice.django.Backend' in TASKS, or an app in SLUICE['APP']"
            )
        _close_connections()
        self.stdout.write(f"Working on {', '.join(worker._functions)}.")
        self.stdout.flush()
        try:
            worker.run()
        except sluice.Refused as refusal:
            raise CommandError(f"a node refused this worker: {refusal}") from refusal


def _worker() -> sluice.Worker:
    if path := _settings.read().get("APP"):
        try:
            app = import_string(path)
        except ImportError as error:
            raise CommandError(f"SLUICE['APP'] is {path!r}, which cannot be imported: {error}") from error
        if not isinstance(app, sluice.Worker):
            raise CommandError(f"SLUICE['APP'] is {path!r}, a {type(app).__name__}: name a sluice.App")
        return app
    try:
        return sluice.Worker(**{"name": "django", **_settings.read().get("WORKER", {})})
    except (TypeError, ValueError) as error:
        raise CommandError(f"SLUICE['WORKER']: {error}") from error


def _add_queues(worker: sluice.Worker, only: list[str] | None) -> None:
    added = set[str]()
    if django.VERSION >= (6, 0) or hasattr(settings, "TASKS"):
        from sluice.django._backend import Backend
        from sluice.django._framework import task_backends
        from sluice.django._results import PREFIX

        for backend in task_backends.all():
            if not isinstance(backend, Backend):
                continue
            if not backend.queues and not only:
                raise CommandError(f"TASKS[{backend.alias!r}] allows any queue: name those to take with --queue")
            for queue in dict.fromkeys(only or sorted(backend.queues)):
                if queue not in added and (queue in backend.queues or not backend.queues):
                    worker.capability(PREFIX + queue)(functools.partial(backend._work, str(worker._claim["worker"])))
                    added.add(queue)
    if unknown := [queue for queue in only or () if queue not in added]:
        raise CommandError(f"--queue is {unknown[0]!r}: use one of the QUEUES of a 'sluice.django.Backend' in TASKS")


def _close_connections() -> None:
    """The checks may have opened some, and this process runs no task."""
    for connection in connections.all(initialized_only=True):
        connection.close()
        if hasattr(connection, "close_pool"):
            connection.close_pool()
