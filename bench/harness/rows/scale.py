"""Bulk work on tables of other shapes and sizes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from harness import cullet, libraries
from harness.bench import Bench, Figures
from harness.lines import MEMORY_LIMIT, Figure, Line, at_most, faster, seconds, under

STEPS = ["create", "export", "verify"]
SAME_MEMORY = 1.25
"""How much more peak memory still counts as the same."""


@dataclass(frozen=True)
class Shape:
    title: str
    name: str
    share: float
    """Its rows for each reference row, chosen to give about a fifth of the bytes."""
    respelled: bool = False
    """Whether it holds the reference rows, so that its export is the reference file."""

    def rows(self, bench: Bench) -> int:
        return max(1, round(bench.rows * self.share))


CANONICAL = Shape("Canonical CSV", "sensors", 0.2)
JSON_LINES = Shape("JSON Lines", "json-lines", 0.11)
WIDE = Shape("500 columns", "wide", 0.0068)
NON_ASCII = Shape("Non-ASCII text", "non-ascii", 0.2)
SHAPES = [
    Shape("CRLF", "crlf", 0.2, respelled=True),
    Shape("Semicolons", "semicolons", 0.2, respelled=True),
    Shape("Every cell quoted", "quoted", 0.2, respelled=True),
    WIDE,
    Shape("8-byte rows", "short-rows", 2.5),
    Shape("1 MB rows", "long-rows", 0.00002),
    NON_ASCII,
    Shape("Random text ids", "text-keys", 0.2),
    JSON_LINES,
]


def shapes(bench: Bench) -> Iterator[Line]:
    json_rows = JSON_LINES.rows(bench)
    duck, tiny, canonical, *others = bench.side_by_side(
        lambda: libraries.load(bench, "duck", bench.data(JSON_LINES.name, json_rows), json_rows),
        partial(_reference_trip, bench, 100),
        *(partial(_shape_trip, bench, shape) for shape in [CANONICAL, *SHAPES]),
    )
    yield _peak_memory(CANONICAL.title, canonical)
    for shape, figures in zip(SHAPES, others, strict=True):
        for step in STEPS:
            ours, theirs = _throughput(figures, step), _throughput(canonical, step)
            times = 0.5 if shape.respelled and step == "create" else 0
            yield faster(f"{shape.title}: `{step}`", ours, "canonical CSV", theirs, times)
        yield _peak_memory(shape.title, figures)
        if shape is JSON_LINES:
            ours = Figure(figures["create.seconds"], "s")
            yield faster(f"{shape.title}: `create`", ours, "DuckDB `read_json`", seconds(duck), 2)
    for step in STEPS:
        yield Line(f"100 rows: `{step}`", Figure(tiny[f"{step}.seconds"], "s"))
    yield _peak_memory("100 rows", tiny)


def growth(bench: Bench) -> Iterator[Line]:
    small, large = bench.side_by_side(
        partial(_reference_trip, bench, bench.rows // 10),
        partial(_reference_trip, bench, bench.rows),
    )
    for step in STEPS:
        yield from against_a_tenth(f"`{step}`", step, large, small, 12)


def against_a_tenth(
    work: str, step: str, large: Figures, small: Figures, times: float
) -> Iterator[Line]:
    """With ten times the rows, `step` may take `times` as long, in the same memory."""
    against, time, peak = "a tenth of the rows", f"{step}.seconds", f"{step}.memory"
    yield at_most(work, Figure(large[time], "s"), against, Figure(small[time], "s"), times)
    ours, theirs = Figure(large[peak], "B"), Figure(small[peak], "B")
    yield at_most(f"{work}: peak memory", ours, against, theirs, SAME_MEMORY)


def _reference_trip(bench: Bench, rows: int) -> Figures:
    source = bench.data(rows=rows)
    return cullet.round_trip(bench, source, rows, source)


def _shape_trip(bench: Bench, shape: Shape) -> Figures:
    rows = shape.rows(bench)
    source = bench.data(shape.name, rows)
    canonical = bench.data(rows=rows) if shape.respelled else source
    sizes = {"source": source.stat().st_size, "canonical": canonical.stat().st_size}
    return cullet.round_trip(bench, source, rows, canonical) | sizes


def _throughput(figures: Figures, step: str) -> Figure:
    size = figures["source" if step == "create" else "canonical"]
    return Figure(size / figures[f"{step}.seconds"], "B/s")


def _peak_memory(title: str, figures: Figures) -> Line:
    peaks = {step: Figure(figures[f"{step}.memory"], "B") for step in STEPS}
    each = ", ".join(f"{step} {peak}" for step, peak in peaks.items())
    highest = max(peaks.values(), key=lambda peak: peak.value)
    return under(f"{title}: peak memory ({each})", highest, MEMORY_LIMIT)
