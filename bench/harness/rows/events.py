"""Signed Ceramic events through the seven tables."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import cullet
from harness.bench import Bench, Figures
from harness.lines import Figure, Line, at_most, faster, memory, rate, under
from harness.system import Command, disk_bytes, expect, remove, run, settle

ROWS_PER_EVENT = 10
MEMORY_LIMIT = 500e6


def generated(bench: Bench, count: int, streams: int, *, lines: bool) -> Path:
    command: Command = [bench.tools.driver, "events", "--count", count, "--streams", streams]
    name = f"events-{count}-{streams}.{'jsonl' if lines else 'bin'}"
    return bench.cached(name, lambda path: run([*command, *(["--json"] if lines else [])], path))


def library(bench: Bench, events: Path) -> Figures:
    store = cullet.empty(bench)
    settle(events)
    figures, printed = bench.timed([bench.tools.driver, "import-events", store.path, events])
    figures |= json.loads(printed) | {"stored": disk_bytes(store.path)}
    remove(store.path)
    return figures


def command(bench: Bench, events: Path, count: int) -> Figures:
    store = cullet.empty(bench)
    figures, _ = store.timed("events", "import", events)
    expect(store.report("show", "stream_states")["rows"], count, "the number of stream states")
    remove(store.path)
    return figures | {"per_second": count / figures["seconds"]}


def pipeline(bench: Bench) -> Iterator[Line]:
    count = max(bench.rows // ROWS_PER_EVENT, 4)
    for shape, streams in [("short streams", count // 4), ("4 long streams", 4)]:
        events, lines = (generated(bench, count, streams, lines=it) for it in (False, True))
        bare, direct, whole = bench.side_by_side(
            partial(bench.driver, "signatures"),
            partial(library, bench, events),
            partial(command, bench, lines, count),
        )
        for way, figures in [("library", direct), ("`events import`", whole)]:
            work = f"{count:,} events, {shape}, {way}"
            yield faster(work, rate(figures), "Ed25519 checks", rate(bare), 0.333)
            yield under(f"{work}: memory", memory(figures), MEMORY_LIMIT)
        stored, given = Figure(direct["stored"], "B"), Figure(events.stat().st_size, "B")
        yield at_most(f"{count:,} events, {shape}: stored, before `gc`", stored, "the CARs", given)
