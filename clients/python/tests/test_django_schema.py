import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, LiteralString

import psycopg
import pytest
from cluster import database


@pytest.fixture
def url() -> Iterator[str]:
    with database() as url:
        yield url


def manage(url: str, *words: str, status: int = 0, path: str | None = None, **settings: object) -> str:
    environment = os.environ | {
        "DJANGO_SETTINGS_MODULE": "shop.settings",
        "SHOP_DATABASE_URL": url,
        "SHOP_SETTINGS": json.dumps(settings),
        "PATH": path or os.environ["PATH"],
    }
    command = [sys.executable, "-m", "django", *words]
    done = subprocess.run(command, env=environment, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def value(url: str, query: LiteralString) -> Any:
    with psycopg.connect(url) as connection:
        return connection.execute(query).fetchall()[0][0]


def migrate(url: str, *words: str) -> str:
    return subprocess.check_output(["migrate", *words, "--database-url", url], text=True)


def test_migrate_makes_the_schema_and_follows_later_versions(url: str) -> None:
    manage(url, "migrate")
    assert "nothing to do" in migrate(url, "up")
    migrate(url, "down", "--to", "13")
    job_id = value(url, "select sluice.enqueue('bill')")
    assert "No migrations to apply" in manage(url, "migrate")
    assert "nothing to do" in migrate(url, "up")

    value(url, "insert into sluice.goose_db_version (version_id, is_applied) values (9000, true) returning 1")
    manage(url, "migrate", "sluice", "zero")
    manage(url, "flush", "--no-input")
    assert value(url, "select id from sluice.jobs") == job_id


def test_a_test_database_has_the_schema_and_keeps_no_job_between_tests(url: str) -> None:
    assert "Ran 5 tests" in manage(url, "test", "shop", "--no-input")


def test_without_the_program_a_schema_will_do_and_none_is_an_error(url: str, tmp_path: Path) -> None:
    stranger = tmp_path / "migrate"
    stranger.write_text("#!/bin/sh\necho 'drop table django_migrations'\n")
    stranger.chmod(0o755)
    assert "install the wheel sluice-scheduler" in manage(url, "migrate", status=1, path=str(tmp_path))
    manage(url, "migrate", path=str(tmp_path), SLUICE={"MIGRATE": [shutil.which("migrate")]})
    manage(url, "migrate", path=str(tmp_path))
    assert "nothing to do" in migrate(url, "up")


def test_a_schema_that_another_role_owns_is_left_to_it(url: str) -> None:
    migrate(url, "up")
    migrate(url, "down", "--to", "13")
    role = f"shop_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"create role {role}; grant create on schema public to {role}")
        try:
            manage(f"{url}{'&' if '?' in url else '?'}options=-crole%3D{role}", "migrate")
        finally:
            admin.execute(f"drop owned by {role}; drop role {role}")
    assert value(url, "select version from sluice.schema_version()") == 13


def test_checks_name_what_is_set_wrongly(url: str) -> None:
    said = manage(
        url,
        "check",
        status=1,
        SLUICE={"WORKERS": {}, "MIGRATE": "migrate", "APP": "shop.tasks.app", "WORKER": {}},
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3"}},
        TASKS={"default": {"BACKEND": "sluice.django.Backend", "OPTIONS": {"timeout": 5}}},
    )
    for fault in "'WORKERS'", "is not a list", "both APP and WORKER", "needs PostgreSQL", "takes no OPTIONS":
        assert fault in said


def test_the_worker_refuses_a_queue_that_no_backend_has(url: str) -> None:
    assert "--queue is 'mial'" in manage(url, "sluice_worker", "--queue", "mial", status=1)
