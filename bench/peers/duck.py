"""DuckDB, with its default settings."""

import duckdb

from peers.timing import Figures


def load(database: str, source: str) -> Figures:
    reader = "read_json" if source.endswith(".jsonl") else "read_csv"
    return _count(database, f"CREATE TABLE t AS FROM {reader}(?)", source)


def export(database: str, target: str) -> Figures:
    return _count(database, "COPY t TO ? (FORMAT csv)", target)


def _count(database: str, statement: str, path: str) -> Figures:
    with duckdb.connect(database) as connection:
        connection.execute("SET enable_progress_bar = false")
        return {"rows": connection.execute(statement, [path]).fetchall()[0][0]}
