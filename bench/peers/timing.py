"""Timing loops and input shared by the peers."""

import csv
import random
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

Figures = dict[str, float]

WARM_UP_READS = 200
TIMED_READS = 1000


def csv_rows(path: str) -> Iterator[list[str]]:
    """The rows after the header."""
    with Path(path).open(newline="", encoding="utf-8") as file:
        reader = csv.reader(file)
        next(reader)
        yield from reader


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_read(rows: int, read: Callable[[int], object], id_of: Callable[..., int]) -> Figures:
    """Times `read` on random row numbers; `id_of` finds the id in what it returned."""
    numbers = random.Random(1)
    times = []
    for _ in range(WARM_UP_READS + TIMED_READS):
        number = numbers.randrange(rows)
        start = time.perf_counter()
        row = read(number)
        times.append(time.perf_counter() - start)
        expect(id_of(row), number, "the id of the row read")
    return {"seconds": statistics.median(times[WARM_UP_READS:])}


def expect(actual: int, expected: int, what: str) -> None:
    if actual != expected:
        raise SystemExit(f"{what} is {actual}, not {expected}")
