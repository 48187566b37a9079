"""One run's setting: its tools, data, folders and way of timing."""

import hashlib
import itertools
import json
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from harness.install import Tools
from harness.system import Argument, Command, notice, remove, run

Figures = dict[str, float]
"""What one timing gave: `seconds`, `per_second`, `memory` (peak resident bytes), `stored`, ..."""

Side = Callable[[], Figures]


@dataclass
class Bench:
    tools: Tools
    home: Path
    """Outlives the run."""
    folder: Path
    """Removed when the run ends."""
    rows: int
    repeat: int
    _serial: Iterator[int] = field(default_factory=itertools.count)
    _rows_handed_out: int = 0

    def side_by_side(self, *sides: Side) -> list[Figures]:
        """The median of each figure of each side. Sides take turns, so drift touches all alike."""
        rounds = [[side() for side in sides] for _ in range(self.repeat)]
        return [
            {name: statistics.median(timing[name] for timing in timings) for name in timings[0]}
            for timings in zip(*rounds, strict=True)
        ]

    def timed(self, command: Command, output: Path | None = None) -> tuple[Figures, str]:
        """A whole process's `seconds` and `memory`, and what it printed."""
        # A child inherits its parent's peak memory, so the small driver starts it and not Python.
        figures = self.path("timing.json")
        printed = run([self.tools.driver, "time", figures, "--", *command], output, name=command)
        return json.loads(figures.read_text()), printed

    def driver(self, *arguments: Argument) -> Figures:
        figures: Figures = json.loads(run([self.tools.driver, *arguments]))
        return figures

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """The lifetime of every `path`."""
        (self.folder / "scratch").mkdir()
        try:
            yield
        finally:
            remove(self.folder / "scratch")

    def path(self, name: str) -> Path:
        """An unused path that is removed when the present row ends."""
        return self.folder / "scratch" / f"{next(self._serial)}-{name}"

    def shared(self, name: str, build: Callable[[Path], object]) -> Path:
        """What `build` makes at the path that it is given, made once per run."""
        return self._once(self.folder / name, build)

    def cached(self, name: str, build: Callable[[Path], object]) -> Path:
        """As `shared`, but kept for later runs. `name` must change whenever the content would."""
        target = self.home / "cache" / name
        if not target.exists():
            notice(f"preparing {name}")
        return self._once(target, build)

    def data(self, shape: str = "sensors", rows: int = 0) -> Path:
        """A generated table, by default the reference one."""
        rows = rows or self.rows
        generate: Command = [self.tools.driver, "generate"]
        sample = run([*generate, "sensors", "--rows", 1000]) + run([*generate, shape, "--rows", 3])
        digest = hashlib.sha256(sample.encode()).hexdigest()[:8]
        name = f"{shape}-{rows}-{digest}.{'jsonl' if shape == 'json-lines' else 'csv'}"
        return self.cached(name, lambda path: run([*generate, shape, "--rows", rows], path))

    def new_rows(self, count: int) -> Path:
        """Reference rows with ids that no table has yet."""
        first, path = self.rows + self._rows_handed_out, self.path("new.csv")
        self._rows_handed_out += count
        run([self.tools.driver, "generate", "sensors", "--first", first, "--rows", count], path)
        return path

    def corrections(self, count: int, among: int) -> Path:
        """Scattered rows of the first `among`, each with a note that it has not had before."""
        path, seed = self.path("corrections.csv"), next(self._serial)
        run([self.tools.driver, "correct", "--rows", count, "--among", among, "--seed", seed], path)
        return path

    def _once(self, target: Path, build: Callable[[Path], object]) -> Path:
        if not target.exists():
            # Built elsewhere, so that an interrupted build is never taken for a finished one.
            partial = self.path(target.name)
            build(partial)
            target.parent.mkdir(exist_ok=True)
            partial.rename(target)
        return target
