"""Bulk work on ten times the reference table, once, for its time and its peak memory."""

import shutil
from collections.abc import Iterator

from harness import cullet
from harness.bench import Bench, Figures
from harness.cullet import DATASET
from harness.lines import MEMORY_LIMIT, Figure, Line, memory, seconds, under
from harness.system import Command, Failure, expect, run

DISK_BYTES_PER_ROW = 260
"""The file, its export, and the store."""


def huge(bench: Bench) -> Iterator[Line]:
    rows = bench.rows * 10
    if shutil.disk_usage(bench.folder).free < rows * DISK_BYTES_PER_ROW:
        raise Failure(f"this needs {Figure(rows * DISK_BYTES_PER_ROW, 'B')} of free disk space")
    source, store = bench.path("huge.csv"), cullet.empty(bench)
    generate: Command = [bench.tools.driver, "generate", "sensors"]
    run([*generate, "--rows", rows], source)
    yield from _lines("`create --key`", rows, store.create(source, rows, keyed=True))
    yield from _lines("`export -o`", rows, store.export(source))
    yield from _lines("`verify`", rows, store.verify())
    with source.open("a") as file:
        file.write(run([*generate, "--first", rows, "--rows", 1000]).split("\n", 1)[1])
    figures, report = store.timed("snapshot", DATASET, source)
    expect([report["added"], report["removed"]], [1000, 0], "what the snapshot added and removed")
    yield from _lines("`snapshot` with 1,000 rows more", rows, figures)


def _lines(work: str, rows: int, figures: Figures) -> Iterator[Line]:
    rate = Figure(rows / figures["seconds"], "/s")
    yield Line(f"{work}, {rows:,} rows ({rate})", seconds(figures))
    yield under(f"{work}: peak memory", memory(figures), MEMORY_LIMIT)
