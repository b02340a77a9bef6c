"""Sluice as a Django application: its schema, a backend for the tasks framework, and the command sluice_worker."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._backend import Backend

__all__ = ["Backend"]


def __getattr__(name: str) -> object:
    """Imports the tasks framework only for a project that uses it, since Django 5.2 comes without."""
    if name != "Backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._backend import Backend

    return Backend
