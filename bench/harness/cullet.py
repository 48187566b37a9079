"""Cullet's side: its command line, its server and, through the driver, its library."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import system
from harness.bench import Bench, Figures
from harness.system import Argument, Command, disk_bytes, expect, remove, run, settle

DATASET = "readings"
LONG_HISTORY = 100_000


@dataclass(frozen=True)
class Store:
    """A store that holds at most one dataset, called `DATASET`."""

    bench: Bench
    path: Path

    def command(self, *arguments: Argument) -> Command:
        return [self.bench.tools.cullet, "--store", self.path, *arguments]

    def report(self, *arguments: Argument) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(run(self.command(*arguments, "--json")))
        return report

    def timed(self, *arguments: Argument) -> tuple[Figures, dict[str, Any]]:
        """Times a command, with the store and any files that it names in the page cache."""
        settle(self.path, *(word for word in arguments if isinstance(word, Path)))
        figures, printed = self.bench.timed(self.command(*arguments, "--json"))
        return figures, json.loads(printed or "{}")

    def library(self, operation: str, *arguments: Argument) -> Figures:
        settle(self.path)
        return self.bench.driver(operation, self.path, DATASET, *arguments)

    def rows(self) -> int:
        return int(self.report("show", DATASET)["rows"])

    def copy(self) -> "Store":
        return Store(self.bench, system.copy(self.path, self.bench.path("store")))

    def stop_compacting(self) -> "Store":
        run(self.command("config", DATASET, "compact-after-fragments", 100_000))
        return self

    def create(self, source: Path, rows: int, *, keyed: bool = False) -> Figures:
        figures, report = self.timed("create", DATASET, source, *(["--key", "id"] if keyed else []))
        expect(report["rows"], rows, "the number of rows created")
        return figures | {"stored": disk_bytes(self.path)}

    def export(self, expected: Path, *, redirected: bool = False) -> Figures:
        target = self.bench.path(f"export{expected.suffix}")
        settle(self.path)
        if redirected:
            figures, _ = self.bench.timed(self.command("export", DATASET), target)
        else:
            figures, _ = self.bench.timed(self.command("export", DATASET, "-o", target))
        system.expect_same_bytes(target, expected)
        remove(target)
        return figures

    def verify(self) -> Figures:
        return self.timed("verify", DATASET)[0]

    @contextmanager
    def serve(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Gives the server's address, and the header that lets a client write."""
        token = run(self.command("token")).strip()
        command, log = self.command("serve", "--listen", "127.0.0.1:0"), self.bench.path("log")
        with system.server(command, log, r"listening on http://(127\.0\.0\.1:\d+)\s") as ready:
            yield ready[1], {"Authorization": f"Bearer {token}"}


def empty(bench: Bench, *, compressed: bool = True, path: Path | None = None) -> Store:
    store = Store(bench, path or bench.path("store"))
    run(store.command("init", *([] if compressed else ["--compression", "none"])))
    return store


def create(
    bench: Bench, source: Path, rows: int, *, compressed: bool = True, keyed: bool = False
) -> Figures:
    """Times `create` in a store that is then removed."""
    store = empty(bench, compressed=compressed)
    figures = store.create(source, rows, keyed=keyed)
    remove(store.path)
    return figures


def round_trip(bench: Bench, source: Path, rows: int, canonical: Path) -> Figures:
    """Times `create`, `export` and `verify` in a store that is then removed."""
    store = empty(bench)
    figures = by_step(
        create=store.create(source, rows), export=store.export(canonical), verify=store.verify()
    )
    remove(store.path)
    return figures


def by_step(**steps: Figures) -> Figures:
    """Several timings as one, with names such as `create.seconds`."""
    return {f"{step}.{name}": value for step in steps for name, value in steps[step].items()}


def loaded(
    bench: Bench,
    rows: int = 0,
    *,
    shape: str = "sensors",
    compressed: bool = True,
    keyed: bool = False,
) -> Store:
    """A generated table, shared by the whole run: `copy` it before writing."""
    rows = rows or bench.rows

    def build(path: Path) -> None:
        store = empty(bench, compressed=compressed, path=path)
        store.create(bench.data(shape, rows), rows, keyed=keyed)

    return Store(bench, bench.shared(f"cullet-{shape}-{rows}-{compressed}-{keyed}", build))


def aged(bench: Bench, *, keyed: bool = False) -> Store:
    """As `loaded`, after `LONG_HISTORY` one-row appends."""

    def build(path: Path) -> None:
        store = Store(bench, system.copy(loaded(bench, keyed=keyed).path, path))
        store.library("append", LONG_HISTORY)

    return Store(bench, bench.shared(f"cullet-aged-{keyed}", build))
