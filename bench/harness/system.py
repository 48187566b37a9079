"""Processes, files and the page cache."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

Argument = str | int | Path
Command = Sequence[Argument]

SERVER_WAIT_SECONDS = 30
SETTLE_SECONDS = 0.1


class Failure(Exception):
    """A command failed, or gave a wrong result."""


def notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def expect(actual: object, expected: object, what: str) -> None:
    if actual != expected:
        raise Failure(f"{what} is {actual}, not {expected}")


def run(command: Command, output: Path | None = None, name: Command = ()) -> str:
    """Returns the standard output, unless it goes to `output`. A failure is reported as `name`."""
    with ExitStack() as stack:
        done = subprocess.run(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(output.open("wb")) if output else subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_environment(),
            encoding="utf-8",
            errors="replace",
        )
    if done.returncode != 0:
        raise Failure(f"`{_brief(name or command)}` failed: {_end(done.stderr) or done.returncode}")
    return done.stdout or ""


@contextmanager
def server(command: Command, log: Path, ready: str) -> Iterator[re.Match[str]]:
    """Keeps a server running, from when its output matches `ready`."""
    with log.open("wb") as file:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=_environment(),
        )
    try:
        deadline = time.monotonic() + SERVER_WAIT_SECONDS
        while not (match := re.search(ready, log.read_text())):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"`{_brief(command)}` did not start: {_end(log.read_text())}")
            time.sleep(0.02)
        yield match
    finally:
        process.terminate()
        try:
            process.wait(SERVER_WAIT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def settle(*inputs: Path) -> None:
    """Puts `inputs` in the page cache and finishes earlier writes, so a timing pays for neither."""
    buffer = bytearray(1 << 20)
    for path in (file for root in inputs for file in _tree(root) if file.is_file()):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    os.sync()
    time.sleep(SETTLE_SECONDS)


def disk_bytes(path: Path) -> int:
    """Allocated bytes, as `du` counts them."""
    os.sync()
    return sum(entry.lstat().st_blocks * 512 for entry in _tree(path))


def copy(source: Path, target: Path) -> Path:
    run(["cp", "-a", "--reflink=never", source, target])
    return target


def remove(*paths: Path) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def expect_same_bytes(actual: Path, expected: Path) -> None:
    try:
        run(["cmp", actual, expected])
    except Failure:
        raise Failure(f"the exported bytes differ from {expected.name}") from None


def _tree(root: Path) -> list[Path]:
    return [root, *root.rglob("*")]


def _environment() -> Mapping[str, str]:
    """The user's own stores, tokens and IPFS repository must play no part."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("CULLET_", "IPFS_"))}
    return kept | {"IPFS_TELEMETRY": "off"}


def _brief(command: Command) -> str:
    return shlex.join(word.name if isinstance(word, Path) else str(word) for word in command)


def _end(output: str) -> str:
    return " ".join(output.split())[-400:]
