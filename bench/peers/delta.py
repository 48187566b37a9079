"""Delta Lake, through delta-rs with its default settings."""

import time

from deltalake import DeltaTable, write_deltalake

from peers.arrow import stream
from peers.timing import Figures


def load(table: str, source: str) -> Figures:
    write_deltalake(table, stream(source))
    return {"rows": DeltaTable(table).count()}


def append(table: str, source: str) -> Figures:
    """Commits each row of `source` on its own."""
    handle = DeltaTable(table)
    rows = stream(source).read_all()
    for number in range(len(rows)):
        write_deltalake(handle, rows.slice(number, 1), mode="append")
    return {"rows": handle.count()}


def compact(table: str) -> Figures:
    handle = DeltaTable(table)
    start = time.perf_counter()
    metrics = handle.optimize.compact()
    return {"seconds": time.perf_counter() - start, "files": metrics["numFilesRemoved"]}
