"""The setting SLUICE."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, cast

from django.conf import settings
from django.core.checks import Error
from django.db import DEFAULT_DB_ALIAS


class Settings(TypedDict, total=False):
    APP: str
    DATABASE: str
    MIGRATE: Sequence[str] | None
    WORKER: Mapping[str, Any]


def read() -> Settings:
    return cast(Settings, getattr(settings, "SLUICE", {}))


def database() -> str:
    return read().get("DATABASE", DEFAULT_DB_ALIAS)


def check(**_: object) -> list[Error]:
    if not isinstance(read(), Mapping):
        return [Error("SLUICE is not a dictionary.", id="sluice.E001")]
    known = ", ".join(Settings.__annotations__)
    faults = [f"SLUICE has the key {key!r}: use {known}." for key in read() if key not in Settings.__annotations__]
    if database() not in settings.DATABASES:
        faults.append(f"SLUICE['DATABASE'] is {database()!r}: use a key of DATABASES.")
    if not isinstance(read().get("MIGRATE"), list | tuple | None):
        faults.append("SLUICE['MIGRATE'] is not a list: write a command's words, like ['/opt/sluice/migrate'].")
    if "APP" in read() and "WORKER" in read():
        faults.append("SLUICE has both APP and WORKER: the app is the worker, so give the settings to it.")
    return [Error(fault, id="sluice.E001") for fault in faults]
