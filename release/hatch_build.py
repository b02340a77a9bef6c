"""Makes the programs in the directory SLUICE_PROGRAMS the wheel's scripts, and tags it with their platform."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Go's own needs set the oldest macOS. Without cgo, a program for Linux needs no C library at all.
PLATFORMS = {
    ("linux", "amd64"): "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    ("linux", "arm64"): "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    ("darwin", "amd64"): "macosx_12_0_x86_64",
    ("darwin", "arm64"): "macosx_12_0_arm64",
    ("windows", "amd64"): "win_amd64",
}


def platform(program: Path) -> str:
    build = json.loads(subprocess.check_output(["go", "version", "-m", "-json", program]))
    settings = {setting["Key"]: setting.get("Value", "") for setting in build["Settings"]}
    system, processor = settings["GOOS"], settings["GOARCH"]
    if (system, processor) not in PLATFORMS:
        raise ValueError(f"{program} is for {system}/{processor}, which has no wheel: add its tag to PLATFORMS")
    tag = PLATFORMS[system, processor]
    if system == "linux" and settings["CGO_ENABLED"] == "1":
        return "linux_" + tag.rpartition("musllinux_1_1_")[2]  # It needs this machine's C library.
    return tag


class Programs(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        directory = Path(os.environ["SLUICE_PROGRAMS"])
        suffix = ".exe" if (directory / "scheduler.exe").exists() else ""
        programs = [directory / f"{name}{suffix}" for name in ("scheduler", "migrate")]
        build_data["tag"] = f"py3-none-{platform(programs[0])}"
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {str(program): program.name for program in programs}
        build_data["extra_metadata"] = {str(Path(self.root).parent / "LICENSE"): "LICENSE"}
