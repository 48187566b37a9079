"""Asks Cullet and DuckDB each query of queries.sql, and prints how many answers agree.

Usage: answers.py URL FOLDER. DuckDB reads the publishers' files in FOLDER, and nothing of Cullet's.
"""

import math
import os
import sys
import urllib.error
import urllib.request
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa  # type: ignore[import-untyped]

Rows = list[list[Any]]

TABLES = """
CREATE TABLE oil AS FROM 'wti-daily/2025-11-06.csv';
CREATE TABLE "oil@1" AS FROM 'wti-daily/2025-10-17.csv';
CREATE TABLE co2 AS FROM 'co2-annmean-gl/2026-08-01.csv';
CREATE TABLE "co2@1" AS FROM 'co2-annmean-gl/2025-12-01.csv';
CREATE TABLE monthly AS FROM read_csv('co2-mm-mlo/2026-04-01.csv', header = false, skip = 1,
    names = ['Date', 'Decimal Date', 'Average', 'Deseasonalized', 'Days', 'Spread', 'Error']);
CREATE TABLE quakes AS
    SELECT f->>'id' AS id, f->'properties' AS properties, f->'geometry' AS geometry
    FROM (SELECT unnest(content::JSON->'$.features[*]') AS f FROM read_text('earthquakes.json'));
"""


def rows_of(table: pa.Table) -> Rows:
    return [list(row) for row in zip(*(it.to_pylist() for it in table.columns), strict=True)]


def ask_cullet(url: str, sql: str) -> Rows:
    accept = {"Accept": "application/vnd.apache.arrow.stream"}
    try:
        with urllib.request.urlopen(urllib.request.Request(url, sql.encode(), accept)) as response:
            return rows_of(pa.ipc.open_stream(response).read_all())
    except urllib.error.HTTPError as refusal:
        return [[refusal.read().decode()]]


def is_same(ours: object, theirs: object) -> bool:
    """Floats may differ by the order in which they were added. All else must be equal."""
    numbers = (int, float, Decimal)
    if isinstance(ours, numbers) and isinstance(theirs, numbers):
        is_rounded = isinstance(ours, float) or isinstance(theirs, float)
        return math.isclose(ours, theirs, rel_tol=1e-9) if is_rounded else ours == theirs
    return ours == theirs


def difference(ours: Rows, theirs: Rows) -> str | None:
    for one, other in zip(ours, theirs, strict=False):
        if len(one) != len(other) or not all(map(is_same, one, other)):
            return f"we give {one}, and DuckDB {other}"
    if len(ours) != len(theirs) or not ours:
        return f"we give {len(ours)} rows, and DuckDB {len(theirs)}"
    return None


def main(url: str, folder: str) -> None:
    queries = Path(__file__).with_name("queries.sql").read_text().split(";\n")[:-1]
    os.chdir(folder)
    # Nothing here needs an extension, so none may be fetched.
    duck = duckdb.connect(config={"autoinstall_known_extensions": False})
    duck.execute(TABLES)
    faults = []
    for sql in queries:
        theirs = rows_of(duck.sql(sql).to_arrow_table())
        if fault := difference(ask_cullet(f"{url}/v1/sql", sql), theirs):
            faults.append(f"{fault:.400} for {sql.strip():.70}")
    if faults:
        sys.exit("\n".join(faults))
    print(len(queries))


main(*sys.argv[1:])
