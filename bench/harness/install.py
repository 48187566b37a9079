"""Builds Cullet and installs the peers, each at most once."""

import hashlib
import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from harness.system import Failure, notice, remove, run

BENCH = Path(__file__).resolve().parent.parent
PROJECT = BENCH.parent
KUBO_VERSION = "0.40.1"

FROM_CONDA_FORGE = {
    "kubo": (KUBO_VERSION, "bin/ipfs"),
    "minio-server": ("2025.01.20.14.49.07", "bin/minio"),
    "nginx": ("1.31.1", "sbin/nginx"),
    "rclone": ("1.73.3", "bin/rclone"),
}
"""Each package's version and program."""

HINTS = {
    "cargo": "install Rust, or pass --cullet and --driver",
    "micromamba": "it fetches peers from conda-forge; see https://mamba.readthedocs.io",
    "strace": "it counts syncs; on Debian, run `apt-get install strace`",
    "wrk": "it makes the HTTP load; on Debian, run `apt-get install wrk`",
}


@dataclass(frozen=True)
class Tools:
    cullet: Path
    driver: Path
    python: Path
    ipfs: Path
    minio: Path
    nginx: Path
    rclone: Path
    peer_versions: str
    """A digest of the pinned versions, for naming what the peers have stored."""


def prepare(home: Path, needed: set[str], cullet: Path | None, driver: Path | None) -> Tools:
    """Makes ready the two binaries and the `needed` tools."""
    requirements = BENCH / "requirements.txt"
    versions = hashlib.sha256(requirements.read_bytes()).hexdigest()[:8]
    venv = home / f"venv-{versions}"
    for program in sorted(needed & HINTS.keys()):
        _require(program)
    if "python" in needed and not (venv / "complete").exists():
        notice("installing the Python peers")
        run([sys.executable, "-m", "venv", "--clear", venv])
        run([venv / "bin/python", "-m", "pip", "install", "--requirement", requirements])
        (venv / "complete").touch()
    return Tools(
        _binary(cullet, "cullet"),
        _binary(driver, "cullet-bench"),
        venv / "bin/python",
        **{
            Path(program).name: _from_conda_forge(home, package, install=package in needed)
            for package, (_, program) in FROM_CONDA_FORGE.items()
        },
        peer_versions=versions,
    )


def _from_conda_forge(home: Path, package: str, *, install: bool) -> Path:
    version, program = FROM_CONDA_FORGE[package]
    folder = home / f"{package}-{version}"
    if install and not (folder / program).exists():
        _require("micromamba")
        notice(f"installing {package} {version}")
        remove(folder)
        place: list[str | Path] = ["--root-prefix", home / "mamba", "--prefix", folder]
        run(["micromamba", "create", "--yes", *place, "-c", "conda-forge", f"{package}={version}"])
    return folder / program


def _require(program: str) -> None:
    if not shutil.which(program):
        raise Failure(f"{program} is not on the PATH: {HINTS[program]}")


def _binary(given: Path | None, package: str) -> Path:
    if given:
        if not given.is_file():
            raise Failure(f"{given} is not a file: give the path of a built {package}")
        return given.resolve()
    _require("cargo")
    notice(f"building {package}")
    build = ["build", "--release", "--message-format=json-render-diagnostics", "--package", package]
    messages = run(["cargo", *build, "--manifest-path", PROJECT / "Cargo.toml"]).splitlines()
    return Path(next(filter(None, (json.loads(m).get("executable") for m in reversed(messages)))))
