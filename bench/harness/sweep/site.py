"""One store of the sweep, with the times that were taken on it."""

import itertools
import json
import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.cullet import DATASET, Store
from harness.system import Argument, run

EXPORT = "`export`"
HEADER = "id,ts,sensor,value,temperature,count,category,note\n"
FIRST_NEW_ID = 10**9


@dataclass
class Site:
    store: Store
    rows: int
    """When it was created."""
    commits: int
    """One-row appends since."""
    folder: Path
    small: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """Work that should take the same time on every store."""
    bulk: dict[str, float] = field(default_factory=dict)
    """Work that must touch every row or every commit."""
    serial: Iterator[int] = field(default_factory=itertools.count)

    @property
    def title(self) -> str:
        return f"{self.rows:,} rows" + (f" + {self.commits:,} commits" if self.commits else "")

    @property
    def all_rows(self) -> int:
        return self.rows + self.commits

    @property
    def is_largest(self) -> bool:
        """Work that is slow and only grows with the rows is left out there."""
        return self.rows == self.store.bench.rows

    def rounds(self) -> Iterator[int]:
        """For each timing of small work, the number and key of a row that is not cached."""
        repeat = self.store.bench.repeat
        return (self.rows * (turn + 1) // (repeat + 1) for turn in range(repeat))

    def seconds(self, work: str) -> float | None:
        return statistics.median(self.small[work]) if work in self.small else self.bulk.get(work)

    def path(self, name: str, text: str | None = None) -> Path:
        self.folder.mkdir(exist_ok=True)
        if text is not None:
            (self.folder / name).write_text(text)
        return self.folder / name

    def row(self, key: int | None = None) -> str:
        """A row that no table has, under this key or a new one."""
        serial = next(self.serial)
        key = FIRST_NEW_ID + serial if key is None else key
        return f"{key},2026-01-01T00:00:00Z,sensor-0,1.50,20.000,1,noise,sweep {serial}\n"

    def record(self) -> str:
        """A Bloklinx record that asserts a new row."""
        cells = zip(HEADER.strip().split(","), self.row().strip().split(","), strict=True)
        return json.dumps({"row": dict(cells), "bloklinx": {"op": "Assert"}}) + "\n"

    def words(self, line: str, *rest: Argument) -> list[Argument]:
        """`line` split at spaces, with `NAME` for the dataset."""
        return [*line.replace("NAME", DATASET).split(), *rest]

    def run(self, line: str, *rest: Argument) -> str:
        """Runs a command off the clock."""
        return run(self.store.command(*self.words(line, *rest))).strip()

    def time(self, work: str, line: str, *rest: Argument, store: Store | None = None) -> str:
        """Times one round of small work."""
        figures, printed = self.store.bench.timed(
            (store or self.store).command(*self.words(line, *rest))
        )
        self.small[work].append(figures["seconds"])
        return printed.strip()

    def time_bulk(self, work: str, line: str, *rest: Argument, store: Store | None = None) -> None:
        """Times bulk work, once. What it prints is thrown away."""
        command = (store or self.store).command(*self.words(line, *rest))
        self.bulk[work] = self.store.bench.timed(command, Path("/dev/null"))[0]["seconds"]
