from typing import Any

from django.core.management.commands import flush
from django.db import connections

from sluice.django._schema import forget_jobs


class Command(flush.Command):
    """Keeps the jobs of one TransactionTestCase, and their keys, from the next."""

    def handle(self, **options: Any) -> None:
        super().handle(**options)
        if "inhibit_post_migrate" in options:  # A test case passes this, and no command line can.
            forget_jobs(connections[options["database"]])
