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

HINTS = {
    "cargo": "install Rust, or pass --cullet and --driver",
    "micromamba": "it fetches Kubo from conda-forge; see https://mamba.readthedocs.io",
    "strace": "it counts syncs; on Debian, run `apt-get install strace`",
    "wrk": "it makes the HTTP load; on Debian, run `apt-get install wrk`",
}


@dataclass(frozen=True)
class Tools:
    cullet: Path
    driver: Path
    python: Path
    ipfs: Path
    peer_versions: str
    """A digest of the pinned versions, for naming what the peers have stored."""


def prepare(home: Path, needed: set[str], cullet: Path | None, driver: Path | None) -> Tools:
    """Makes ready the two binaries and the `needed` ones of python, kubo, wrk and strace."""
    requirements = BENCH / "requirements.txt"
    versions = hashlib.sha256(requirements.read_bytes()).hexdigest()[:8]
    venv, kubo = home / f"venv-{versions}", home / f"kubo-{KUBO_VERSION}"
    for program in sorted(needed & HINTS.keys()):
        _require(program)
    if "kubo" in needed and not (kubo / "bin/ipfs").exists():
        _require("micromamba")
        notice(f"installing Kubo {KUBO_VERSION}")
        remove(kubo)
        place: list[str | Path] = ["--root-prefix", home / "mamba", "--prefix", kubo]
        run(["micromamba", "create", "--yes", *place, "-c", "conda-forge", f"kubo={KUBO_VERSION}"])
    if "python" in needed and not (venv / "complete").exists():
        notice("installing the Python peers")
        run([sys.executable, "-m", "venv", "--clear", venv])
        run([venv / "bin/python", "-m", "pip", "install", "--requirement", requirements])
        (venv / "complete").touch()
    return Tools(
        _binary(cullet, "cullet"),
        _binary(driver, "cullet-bench"),
        venv / "bin/python",
        kubo / "bin/ipfs",
        versions,
    )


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
