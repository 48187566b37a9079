"""DuckDB, with its default settings."""

import math
import statistics

import duckdb

from peers.timing import Figures, seconds_of


def load(database: str, source: str) -> Figures:
    reader = "read_json" if source.endswith(".jsonl") else "read_csv"
    return _count(database, f"CREATE TABLE t AS FROM {reader}(?)", source)


def export(database: str, target: str) -> Figures:
    return _count(database, "COPY t TO ? (FORMAT csv)", target)


def to_parquet(source: str, target: str) -> Figures:
    return _count(":memory:", "COPY (FROM read_csv($1)) TO $2 (FORMAT parquet)", source, target)


def query(file: str, table: str, sql: str, checked: str, repeat: str) -> Figures:
    """Times `sql`, in which `table` stands for `file`, on an open connection after one warm-up."""
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        # Named in the query, the file is read as a user's would be, with no view to bind first.
        sql = sql.replace(f"FROM {table}", "FROM '{}'".format(file.replace("'", "''")))
        values = connection.sql(sql).to_arrow_table()[checked].to_pylist()
        times = [
            seconds_of(lambda: connection.sql(sql).to_arrow_table()) for _ in range(int(repeat))
        ]
    return {"seconds": statistics.median(times), "rows": len(values), "sum": math.fsum(values)}


def _count(database: str, statement: str, *paths: str) -> Figures:
    with duckdb.connect(database) as connection:
        connection.execute("SET enable_progress_bar = false")
        return {"rows": connection.execute(statement, paths).fetchall()[0][0]}
