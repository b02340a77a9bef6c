"""Follows docs/tutorials/python.md in a new environment that has no Go.

It takes the wheels in the directory SLUICE_WHEELS, or else packs the scheduler and migrate that are on the PATH.
"""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from pathlib import Path

import httpx
import psycopg
import pytest
from cluster import eventually

ROOT = Path(__file__).resolve().parents[1]
EXAMPLES = [ROOT / "examples/django", ROOT / "examples/fastapi"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def program(name: str) -> Path:
    found = shutil.which(name)
    assert found, f"{name} is not on the PATH"
    return Path(found)


class Machine:
    """A directory with a virtual environment. Its PATH has that and git."""

    def __init__(self, home: Path) -> None:
        self.home, programs = home, home / "venv/bin"
        venv.create(home / "venv", symlinks=True)
        (programs / "git").symlink_to(program("git"))
        self.environment = {
            name: value for name, value in os.environ.items() if not re.match("PYTHON|SLUICE_(?!POSTGRES_BIN)", name)
        } | {"PATH": str(programs)}
        for example in EXAMPLES:
            shutil.copytree(example, home / example.name)

    def run(self, directory: str, *command: str | Path) -> None:
        subprocess.run(command, cwd=self.home / directory, env=self.environment, check=True)

    def install(self, *what: str | Path) -> None:
        self.run(".", *PIP, "--python", "venv/bin/python", "install", "--no-compile", *what)

    @contextlib.contextmanager
    def running(self, directory: str, *command: str, output: int | None = None) -> Iterator[subprocess.Popen[str]]:
        with subprocess.Popen(command, cwd=self.home / directory, env=self.environment, stdout=output, text=True) as it:
            try:
                yield it
            finally:
                it.terminate()

    @contextlib.contextmanager
    def serving(self, directory: str, *command: str) -> Iterator[httpx.Client]:
        """Runs a web server, whose command lacks only the port."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = str(free.getsockname()[1])
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        with self.running(directory, *command, port) as server, client:

            def answers() -> bool:
                assert server.poll() is None, "the web server has exited"
                with contextlib.suppress(httpx.TransportError):
                    return bool(client.get("/"))
                return False

            eventually(answers)
            yield client

    def jobs(self, capability: str) -> list[str]:
        with psycopg.connect(self.environment["SLUICE_DATABASE_URL"]) as db:
            return [row[0] for row in db.execute("select state from sluice.jobs where capability = %s", [capability])]


@pytest.fixture(scope="module")
def wheels(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if built := os.environ.get("SLUICE_WHEELS"):
        return Path(built).resolve()
    directory = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [*PIP, "wheel", "--no-deps", "--wheel-dir", directory, ROOT / "release", ROOT / "clients/python"],
        env=os.environ | {"SLUICE_PROGRAMS": str(program("scheduler").parent), "SLUICE_VERSION": "0"},
        check=True,
    )
    return directory


@pytest.fixture(scope="module")
def installed(wheels: Path) -> Iterator[Machine]:
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        os.chmod(home, 0o755)  # Root's PostgreSQL runs as another user.
        machine = Machine(Path(home))
        machine.install("--no-index", "--find-links", wheels, "sluice-scheduler")
        machine.install(*wheels.glob("sluice_client-*.whl"), *(f"-r{each}/requirements.txt" for each in EXAMPLES))
        machine.environment["SLUICE_HTTP_LISTEN"] = "127.0.0.1:0"
        with machine.running(".", "scheduler", "dev", output=subprocess.PIPE) as node:
            for line in node.stdout or ():
                if dashboard := re.search(r"Dashboard +(http://[^/\s]+)", line):
                    machine.environment["SLUICE_URL"] = dashboard[1]
                if export := re.search(r"export (\w+)='(.*)'", line):
                    machine.environment[export[1]] = export[2]
                    break
            else:
                pytest.fail("scheduler dev has exited")
            yield machine


@pytest.fixture(scope="module", params=["wheel", "git"])
def machine(request: pytest.FixtureRequest, installed: Machine) -> Machine:
    """Has the client from its wheel, and then from a repository of the working tree's files."""
    if request.param == "git":
        caches = shutil.ignore_patterns(".*", "__pycache__")
        shutil.copytree(ROOT / "clients/python", installed.home / "clone/clients/python", ignore=caches)
        installed.run("clone", "git", "init", "--quiet")
        installed.run("clone", "git", "add", ".")
        installed.run("clone", "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "All")
        url = f"git+{(installed.home / 'clone').as_uri()}#subdirectory=clients/python"
        installed.install("--force-reinstall", "--no-deps", url)
    return installed


def test_fastapi_bills_an_order_once(machine: Machine) -> None:
    before = machine.jobs("bill")
    order = {"number": len(before), "prices": ["12.00", "30.00"]}
    with (
        machine.running("fastapi", "python", "tasks.py"),
        machine.serving("fastapi", "uvicorn", "web:api", "--port") as web,
    ):
        assert web.post("/orders", json=order).status_code == 202
        assert web.post("/orders", json=order).status_code == 409
        assert eventually(lambda: web.get(f"/orders/{order['number']}").json().get("total")) == "42.00"
    assert machine.jobs("bill") == [*before, "succeeded"]


def test_django_bills_an_order(machine: Machine) -> None:
    before, manage = machine.jobs("django.default"), ["python", "manage.py"]
    machine.run("django", *manage, "migrate")
    with (
        machine.running("django", *manage, "sluice_worker"),
        machine.serving("django", *manage, "runserver", "--noreload") as web,
    ):
        order = web.post("/orders", data={"quantity": "3"}).json()["order"]
        assert eventually(lambda: web.get(f"/orders/{order}").json()["total"]) == "42.00"
    assert machine.jobs("django.default") == [*before, "succeeded"]


def test_the_tutorial_shows_the_examples_as_they_are() -> None:
    code = "".join(file.read_text() for example in EXAMPLES for file in example.rglob("*.py"))
    shown = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorials/python.md").read_text(), re.DOTALL)
    assert shown
    assert [block for block in shown if block not in code] == []
