"""SQLite in WAL mode with every commit synced, and the SQL that DoltLite shares with it."""

import sqlite3
from collections.abc import Callable
from contextlib import closing

from peers.timing import Figures, csv_rows, expect, seconds_of

INSERT = "INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


def load(database: str, source: str, id_type: str = "INTEGER") -> Figures:
    with _connect(database) as connection:
        return fill(connection, source, id_type)


def append(database: str, source: str) -> Figures:
    with _connect(database) as connection:
        return append_each(connection, source, lambda: None)


def build_index(database: str) -> Figures:
    with _connect(database) as connection:
        seconds = seconds_of(lambda: connection.execute("CREATE UNIQUE INDEX by_id ON t (id)"))
        connection.execute("DROP INDEX by_id")
    return {"seconds": seconds}


def fill(connection: sqlite3.Connection, source: str, id_type: str) -> Figures:
    connection.execute(
        f"CREATE TABLE t (id {id_type}, ts TEXT, sensor TEXT, value REAL, temperature REAL,"
        " count INTEGER, category TEXT, note TEXT)"
    )
    connection.execute("BEGIN")
    rows = connection.executemany(INSERT, csv_rows(source)).rowcount
    connection.execute("COMMIT")
    return {"rows": rows}


def append_each(
    connection: sqlite3.Connection, source: str, make_version: Callable[[], object]
) -> Figures:
    """Commits each row of `source` on its own."""
    rows = list(csv_rows(source))

    def work() -> None:
        for row in rows:
            expect(connection.execute(INSERT, row).rowcount, 1, "the number of rows inserted")
            make_version()

    return {"per_second": len(rows) / seconds_of(work)}


def _connect(database: str) -> closing[sqlite3.Connection]:
    connection = sqlite3.connect(database, isolation_level=None)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    return closing(connection)
