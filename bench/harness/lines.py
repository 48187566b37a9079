"""One line of the report: a figure, what it is compared with, and whether it meets its target."""

from dataclasses import dataclass, field
from typing import Literal

from harness.bench import Figures

Unit = Literal["s", "/s", "B", "B/s", ""]

MEMORY_LIMIT = 200e6


@dataclass(frozen=True)
class Figure:
    value: float
    unit: Unit

    def __str__(self) -> str:
        if self.unit == "/s":
            return f"{self.value:,.0f}/s"
        scales = {
            "s": [(1.0, "s"), (1e-3, "ms"), (1e-6, "us")],
            "B": [(1e6, "MB"), (1e3, "KB"), (1.0, "B")],
            "B/s": [(1e6, "MB/s")],
            "": [(1.0, "")],
        }[self.unit]
        scale, name = next((pair for pair in scales if self.value >= pair[0]), scales[-1])
        return f"{digits(self.value / scale)} {name}".strip()


@dataclass(frozen=True)
class Line:
    work: str
    ours: Figure
    against: str = ""
    theirs: Figure | None = None
    ratio: float | None = None
    ratio_of: str = ""
    target: str = ""
    holds: bool | None = None
    """None on a line that has no target."""
    series: dict[str, str] = field(default_factory=dict)
    """The same work in several settings, which then get a column each."""


def digits(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(figures: Figures) -> Figure:
    return Figure(figures["seconds"], "s")


def rate(figures: Figures) -> Figure:
    return Figure(figures["per_second"], "/s")


def memory(figures: Figures) -> Figure:
    return Figure(figures["memory"], "B")


def stored(figures: Figures) -> Figure:
    return Figure(figures["stored"], "B")


def faster(work: str, ours: Figure, against: str, theirs: Figure, times: float = 0) -> Line:
    """Our speed over theirs, from times or from rates. It must reach `times`, if that is given."""
    ratio = theirs.value / ours.value if ours.unit == "s" else ours.value / theirs.value
    target, holds = (f"at least {times:g}x", ratio >= times) if times else ("", None)
    return Line(work, ours, against, theirs, ratio, "speed", target, holds)


def at_most(work: str, ours: Figure, against: str, theirs: Figure, times: float = 0) -> Line:
    """Our time or size over theirs. It must not pass `times`, if that is given."""
    ratio = ours.value / theirs.value
    target, holds = (f"at most {times:g}x", ratio <= times) if times else ("", None)
    ratio_of = "time" if ours.unit == "s" else "size"
    return Line(work, ours, against, theirs, ratio, ratio_of, target, holds)


def under(
    work: str, ours: Figure, limit: float, against: str = "", theirs: Figure | None = None
) -> Line:
    """A size with a fixed limit. The peer's is there for scale."""
    ratio = ours.value / theirs.value if theirs and theirs.value else None
    target = f"under {Figure(limit, ours.unit)}"
    return Line(work, ours, against, theirs, ratio, "size", target, ours.value < limit)
