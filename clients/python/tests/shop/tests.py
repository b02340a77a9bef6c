"""Django's own runner runs these, on a test database."""

from django.db import connection
from django.test import TestCase, TransactionTestCase

import sluice

from .tasks import add


class RolledBack(TestCase):
    def test_a_task_is_stored(self) -> None:
        assert add.get_result(add.enqueue(1).id).args == [1]


class Flushed(TransactionTestCase):
    def test_a_key_is_free(self) -> None:
        assert sluice.submit(connection, [{"capability": "bill", "key": "order 1"}])[0].created

    test_it_is_free_again = test_a_key_is_free


class FlushedWithNoSignal(Flushed):
    serialized_rollback = True
