import contextlib
from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.db import connections
from django.db.models.signals import post_migrate

from . import _schema, _settings


class SluiceConfig(AppConfig):
    name = "sluice.django"
    label = "sluice"
    verbose_name = "Sluice"

    def ready(self) -> None:
        checks.register(_settings.check)
        post_migrate.connect(_upgrade, sender=self)
        with contextlib.suppress(ImportError):  # The framework registers the backends' checks when it is imported.
            from . import _framework  # noqa: F401


def _upgrade(*, using: str, plan: object = None, **_: Any) -> None:
    """Follows the installed version of Sluice, with no migration for each. A flush sends the signal with no plan."""
    if plan is not None:
        _schema.upgrade(connections[using])
