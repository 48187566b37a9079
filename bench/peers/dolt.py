"""DoltLite: SQLite's API over Dolt's versioned storage, with `id` as the primary key."""

# It takes the place of SQLite's library, so it must be loaded first.
import doltlite  # noqa: F401

# isort: split
import sqlite3
from contextlib import closing

from peers import sqlite
from peers.timing import Figures, csv_rows, expect, median_read, seconds_of


def load(database: str, source: str) -> Figures:
    with _connect(database) as connection:
        figures = sqlite.fill(connection, source, "INTEGER PRIMARY KEY")
        _make_version(connection)
    return figures


def append(database: str, source: str) -> Figures:
    with _connect(database) as connection:
        return sqlite.append_each(connection, source, lambda: _make_version(connection))


def update(database: str, source: str) -> Figures:
    """Gives the rows of `source` their new notes, in one version."""
    notes = [(row[-1], int(row[0])) for row in csv_rows(source)]
    with _connect(database) as connection:

        def work() -> None:
            connection.execute("BEGIN")
            updated = connection.executemany("UPDATE t SET note = ? WHERE id = ?", notes).rowcount
            connection.execute("COMMIT")
            _make_version(connection)
            expect(updated, len(notes), "the number of rows updated")

        return {"seconds": seconds_of(work)}


def read_by_key(database: str, rows: str) -> Figures:
    with _connect(database) as connection:
        return median_read(
            int(rows),
            lambda key: connection.execute("SELECT * FROM t WHERE id = ?", (key,)).fetchone(),
            lambda row: int(row[0]),
        )


def _make_version(connection: sqlite3.Connection) -> None:
    connection.execute("SELECT dolt_commit('-A', '-m', 'rows')").fetchall()


def _connect(database: str) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(database, isolation_level=None))
