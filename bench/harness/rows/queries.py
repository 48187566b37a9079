"""SQL, with and without a column index, and what keeping every kind of index costs."""

import csv
import http.client
import io
import json
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import cullet, libraries
from harness.bench import Bench, Figures
from harness.cullet import DATASET, Store
from harness.libraries import APPENDS
from harness.lines import Figure, Line, at_most, faster, seconds
from harness.rows.scale import NON_ASCII, WIDE
from harness.system import Failure, expect, remove, run, settle

# As the driver's generator has them.
FIRST_READING = datetime(2025, 1, 1, tzinfo=UTC)
SECONDS_PER_ROW = 3.1536

TIMED_QUERIES = 5

INDEXES: dict[str, list[str]] = {
    "sorted": ["sensor,value"],
    "column": [],
    "text": ["note"],
    "view": ["id,ts,value", "--name", "high", "--where", "value > 900"],
}


@dataclass(frozen=True)
class Query:
    work: str
    sql: str
    checked: str
    """The column whose sum must be the same on both sides."""


GROUP_BY = Query(
    "SQL group-by",
    f"SELECT sensor, count(*) AS n, avg(value) AS mean FROM {DATASET} GROUP BY sensor",
    "mean",
)
SHAPED = {
    WIDE: Query(
        "SQL group-by, 500 columns",
        f"SELECT c0, count(*) AS n, avg(c499) AS mean FROM {DATASET} GROUP BY c0",
        "mean",
    ),
    NON_ASCII: Query(
        "SQL group-by, non-ASCII text",
        f"SELECT category, count(*) AS n, avg(length(note)) AS mean FROM {DATASET} GROUP BY 1",
        "mean",
    ),
}


def one_hour(bench: Bench) -> Query:
    middle = FIRST_READING + timedelta(seconds=bench.rows * SECONDS_PER_ROW / 2)
    start, end = (f"{middle + timedelta(hours=hours):%Y-%m-%dT%H}:00:00Z" for hours in (0, 1))
    sql = f"SELECT * FROM {DATASET} WHERE ts >= '{start}' AND ts < '{end}'"
    return Query("SQL for one hour of rows", sql, "value")


def on_rows(bench: Bench) -> Iterator[Line]:
    store, against = cullet.loaded(bench).copy(), "DuckDB on the CSV"
    first = _by_command(store, GROUP_BY)
    for query, times in [(GROUP_BY, 1), (one_hour(bench), 50)]:
        theirs, served, command = _compare(store, bench.data(), query)
        yield faster(f"{query.work}, server", served, against, theirs, times)
        yield faster(f"{query.work}, whole command", command, against, theirs)
        if query is GROUP_BY:
            work = f"{query.work}, first command, which infers the types (once)"
            yield faster(work, seconds(first), against, theirs)
    for shape, query in SHAPED.items():
        rows = shape.rows(bench)
        store = cullet.loaded(bench, rows, shape=shape.name).copy()
        theirs, served, _ = _compare(store, bench.data(shape.name, rows), query)
        yield faster(f"{query.work}, server", served, against, theirs, 1)


def on_columns(bench: Bench) -> Iterator[Line]:
    yield from _with_index(bench, "sensors", bench.rows, GROUP_BY, one_hour(bench))
    for shape, query in SHAPED.items():
        yield from _with_index(bench, shape.name, shape.rows(bench), query)


def _with_index(bench: Bench, shape: str, rows: int, *queries: Query) -> Iterator[Line]:
    store, against = cullet.loaded(bench, rows, shape=shape).copy(), "DuckDB on Parquet"
    store.report("index", "add", DATASET, "column")
    parquet = libraries.duckdb_parquet(bench, shape, rows)
    for query in queries:
        theirs, served, command = _compare(store, parquet, query)
        yield at_most(f"{query.work}, column index, server", served, against, theirs, 1.5)
        yield at_most(f"{query.work}, column index, whole command", command, against, theirs)


def indexes(bench: Bench) -> Iterator[Line]:
    def build_and_follow() -> Figures:
        store = cullet.loaded(bench).copy().stop_compacting()
        figures = {"statistics": _by_command(store, one_hour(bench))["seconds"]}
        for kind, words in INDEXES.items():
            figures[kind] = store.timed("index", "add", DATASET, kind, *words)[0]["seconds"]
        figures["all"] = sum(figures.values())
        store.library("append", APPENDS)
        forward, report = store.timed("compact", DATASET)
        expect((report["rows"], report["fragments"]), (bench.rows + APPENDS, 0), "(rows, pending)")
        _expect_none_behind(store)
        remove(store.path)
        return figures | {"forward": forward["seconds"]}

    [figures] = bench.side_by_side(build_and_follow)
    for kind in ["statistics", *INDEXES]:
        yield Line(f"Building the {kind} index", Figure(figures[kind], "s"))
    work = f"`compact` of {APPENDS:,} appends, which brings all five forward"
    forward, built = (Figure(figures[name], "s") for name in ("forward", "all"))
    yield at_most(work, forward, "building them", built, 1 / 20)


def _expect_none_behind(store: Store) -> None:
    listed = json.loads(run(store.command("index", "list", DATASET, "--json")))
    current = {index["kind"] for index in listed if index["condition"] == "current"}
    expect(sorted(current), sorted(["statistics", *INDEXES]), "the list of current indexes")


def _compare(store: Store, file: Path, query: Query) -> list[Figure]:
    """The times of DuckDB on `file`, of our server and of our command, whose answers must agree."""

    def duckdb() -> Figures:
        return libraries.query(store.bench, file, DATASET, query.sql, query.checked, TIMED_QUERIES)

    sides = store.bench.side_by_side(
        duckdb, lambda: _by_server(store, query), lambda: _by_command(store, query)
    )
    theirs, *ours = sides
    for answer in ours:
        expect(answer["rows"], theirs["rows"], "the number of rows in the answer")
        if not answer["rows"] or not math.isclose(answer["sum"], theirs["sum"]):
            raise Failure(f"the sum of {query.checked} is {answer['sum']}, not {theirs['sum']}")
    return [seconds(figures) for figures in sides]


def _by_server(store: Store, query: Query) -> Figures:
    settle(store.path)
    times = []
    with store.serve() as (address, token), closing(http.client.HTTPConnection(address)) as client:
        for _ in range(1 + TIMED_QUERIES):
            start = time.perf_counter()
            client.request("POST", "/v1/sql", query.sql.encode(), token | {"Accept": "text/csv"})
            response = client.getresponse()
            answer = response.read()
            times.append(time.perf_counter() - start)
            if response.status != 200:
                raise Failure(f"POST /v1/sql gave {response.status}: {answer.decode()}")
    return _digest(answer.decode(), query) | {"seconds": statistics.median(times[1:])}


def _by_command(store: Store, query: Query) -> Figures:
    settle(store.path)
    figures, answer = store.bench.timed(store.command("sql", query.sql, "--format", "csv"))
    return figures | _digest(answer, query)


def _digest(answer: str, query: Query) -> Figures:
    values = [float(row[query.checked]) for row in csv.DictReader(io.StringIO(answer))]
    return {"rows": len(values), "sum": math.fsum(values)}
