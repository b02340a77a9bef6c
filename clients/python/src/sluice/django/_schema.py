"""Makes and upgrades the schema. Its SQL comes from the program `migrate`, so it is always that of the nodes."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Sequence

from django.core.management import CommandError
from django.db import transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from . import _settings

_HEADING = re.compile(r"-- Takes the schema sluice from version \d+ to (\d+)\.")
_BLOCK = re.compile(r"^(do \$sluice\$$.*?^end \$sluice\$;)$", re.MULTILINE | re.DOTALL)
_STATEMENT = re.compile(r"^(?!--)\S", re.MULTILINE)

# It has no row without the schema, and needs no right on it.
_IS_OWNER = """
    select pg_has_role(c.relowner, 'usage') from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where n.nspname = 'sluice' and c.relname = 'goose_db_version'"""
_TABLES_OF_JOBS = """
    select c.oid::regclass::text from pg_class c
    where c.relnamespace = to_regnamespace('sluice') and c.relkind = 'r' and pg_relation_size(c.oid) > 0
      and (c.relname in ('job', 'river_job', 'timetable') or exists (
          select from pg_attribute a where a.attrelid = c.oid and a.attname in ('job_id', 'child')))"""


def upgrade(connection: BaseDatabaseWrapper) -> None:
    """Leaves alone a schema that is newer, that another role owns, or for which there is no program."""
    if not _holds_sluice(connection) or _settings.read().get("MIGRATE", ()) is None:
        return
    version = _version(connection)
    if version is None:
        return
    try:
        command, latest, script = _find_program()
    except _NoProgram:
        if version == 0:
            raise
        return
    if version < latest:
        _run(connection, _script(command, version) if version else script)


def forget_jobs(connection: BaseDatabaseWrapper) -> None:
    """Empties a test database of jobs and schedules. Settings and nodes stay."""
    if _holds_sluice(connection):
        with connection.cursor() as cursor:
            cursor.execute(_TABLES_OF_JOBS)
            if tables := [table for (table,) in cursor.fetchall()]:
                cursor.execute(f"truncate {', '.join(tables)}")


def _holds_sluice(connection: BaseDatabaseWrapper) -> bool:
    return connection.alias == _settings.database() and connection.vendor == "postgresql"


def _version(connection: BaseDatabaseWrapper) -> int | None:
    """Is 0 without the schema, and None if it is another role's."""
    with connection.cursor() as cursor:
        cursor.execute(_IS_OWNER)
        if (row := cursor.fetchone()) is None:
            return 0
        if not row[0]:
            return None
        cursor.execute("select coalesce(max(version_id), 0) from sluice.goose_db_version")
        return int(cursor.fetchone()[0])


class _NoProgram(CommandError):
    def __init__(self) -> None:
        super().__init__(
            "the database has no schema sluice, and Sluice's program `migrate` is not installed to make it: "
            "install the wheel sluice-scheduler, or name the command in SLUICE['MIGRATE']"
        )


def _find_program() -> tuple[Sequence[str], int, str]:
    """Returns the command, its latest version, and its script for an empty database."""
    if named := _settings.read().get("MIGRATE"):
        script = _script(named, 0)
        if heading := _HEADING.match(script):
            return named, int(heading[1]), script
        raise CommandError(f"SLUICE['MIGRATE'] is {named!r}, which printed no script: name Sluice's `migrate`")
    for folder in [sysconfig.get_path("scripts"), *os.get_exec_path()]:
        if program := shutil.which("migrate", path=folder):
            try:
                script = _script([program], 0)
            except CommandError:  # Other projects have a program of this name.
                continue
            if heading := _HEADING.match(script):
                return [program], int(heading[1]), script
    raise _NoProgram


def _script(command: Sequence[str], version: int) -> str:
    words = [*map(str, command), "sql", "--plain", "--from", str(version)]
    try:
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        raise CommandError(f"`{shlex.join(words)}` did not start: {error}") from error
    if done.returncode != 0:
        raise CommandError(f"`{shlex.join(words)}` failed: {done.stderr.strip()}")
    return done.stdout


def _run(connection: BaseDatabaseWrapper, script: str) -> None:
    """Each block is a transaction. What lies between two cannot run in one."""
    with connection.cursor() as cursor:
        for part in _BLOCK.split(script):
            if _BLOCK.match(part):
                outermost = connection.get_autocommit()
                with transaction.atomic(using=connection.alias):
                    if outermost:
                        cursor.execute("set transaction isolation level read committed")
                        cursor.execute("set local statement_timeout = 0")
                    cursor.execute(part)
            elif _STATEMENT.search(part):
                cursor.execute(part)
