"""The side of the peers that are libraries: runs the operations of the `peers` package."""

import json
from pathlib import Path

from harness.bench import Bench, Figures
from harness.system import Argument, Command, copy, disk_bytes, expect, remove, run, settle

APPENDS = 1000


def call(bench: Bench, peer: str, operation: str, folder: Path, *arguments: Argument) -> Figures:
    """The figures that an operation takes of its own calls."""
    settle(folder)
    figures: Figures = json.loads(run(_command(bench, peer, operation, folder, *arguments)))
    return figures


def timed(bench: Bench, peer: str, operation: str, folder: Path, file: Path, rows: int) -> Figures:
    """Times the whole process of an operation that moves `rows` rows to or from `file`."""
    settle(folder, file)
    figures, printed = bench.timed(_command(bench, peer, operation, folder, file))
    expect(json.loads(printed)["rows"], rows, f"the number of rows in {peer}'s {operation}")
    return figures


def load(bench: Bench, peer: str, source: Path, rows: int) -> Figures:
    """Times an import into a table that is then removed."""
    folder = bench.path(peer)
    folder.mkdir()
    figures = timed(bench, peer, "load", folder, source, rows) | {"stored": disk_bytes(folder)}
    remove(folder)
    return figures


def loaded(bench: Bench, peer: str, *options: str, shape: str = "sensors", rows: int = 0) -> Path:
    """A folder with the peer's table, kept between runs: use `writable` for writing."""
    source = bench.data(shape, rows)

    def build(folder: Path) -> None:
        folder.mkdir()
        figures = call(bench, peer, "load", folder, source, *options)
        expect(figures["rows"], rows or bench.rows, f"the number of rows that {peer} loaded")

    return bench.cached(f"{peer}-{bench.tools.peer_versions}-{source.stem}", build)


def writable(bench: Bench, folder: Path) -> Path:
    return copy(folder, bench.path(folder.name))


def append(bench: Bench, peer: str, folder: Path) -> Figures:
    """Makes `APPENDS` one-row commits; `stored` is the growth for each."""
    before = disk_bytes(folder)
    figures = call(bench, peer, "append", folder, bench.new_rows(APPENDS))
    return figures | {"stored": (disk_bytes(folder) - before) / APPENDS}


def fragmented_delta(bench: Bench) -> Path:
    """As `loaded`, after `APPENDS` one-row commits."""
    base = loaded(bench, "delta")

    def build(folder: Path) -> None:
        figures = append(bench, "delta", copy(base, folder))
        expect(figures["rows"], bench.rows + APPENDS, "the number of rows in Delta")

    return bench.cached(f"{base.name}-appended", build)


def duckdb_parquet(bench: Bench, shape: str = "sensors", rows: int = 0) -> Path:
    """A generated table as DuckDB writes it, kept between runs."""
    source = bench.data(shape, rows)

    def build(target: Path) -> None:
        figures = json.loads(run(_peer(bench, "duck", "to_parquet", source, target)))
        expect(figures["rows"], rows or bench.rows, "the number of rows that DuckDB wrote")

    return bench.cached(f"duck-{bench.tools.peer_versions}-{source.stem}.parquet", build)


def query(bench: Bench, file: Path, *arguments: Argument) -> Figures:
    """DuckDB's own timing of a query on a CSV or Parquet file."""
    settle(file)
    figures: Figures = json.loads(run(_peer(bench, "duck", "query", file, *arguments)))
    return figures


def _command(bench: Bench, peer: str, operation: str, folder: Path, *rest: Argument) -> Command:
    return _peer(bench, peer, operation, folder / "table", *rest)


def _peer(bench: Bench, *arguments: Argument) -> Command:
    return [bench.tools.python, "-m", "peers", *arguments]
