"""Drives Flight SQL with the ADBC driver, on a server that has `air` and needs the token.

Usage: adbc.py URL, in the folder that holds cert.pem, with CULLET_TOKEN set.
"""

import os
import sys
from collections.abc import Callable
from datetime import date
from pathlib import Path

from adbc_driver_flightsql import dbapi


def connect(token: str) -> dbapi.Connection:
    options = {
        "adbc.flight.sql.authorization_header": f"Bearer {token}",
        "adbc.flight.sql.client_option.tls_root_certs": Path("cert.pem").read_text(),
    }
    return dbapi.connect(sys.argv[1], db_kwargs=options, autocommit=True)


def refused(words: str, work: Callable[[], object]) -> None:
    try:
        work()
    except dbapi.Error as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"no refusal that says {words!r}")


def check_catalog(connection: dbapi.Connection) -> None:
    assert connection.adbc_get_info()["vendor_name"] == "Cullet"
    assert connection.adbc_get_table_types() == ["TABLE"]
    [catalog] = connection.adbc_get_objects().read_all().to_pylist()
    [schema] = catalog["catalog_db_schemas"]
    [table] = schema["db_schema_tables"]
    names = [column["column_name"] for column in table["table_columns"]]
    assert names == ["date", "station", "pm25", "no2", "note"], names
    with connection.cursor() as cursor:
        path = [catalog["catalog_name"], schema["db_schema_name"], table["table_name"]]
        cursor.execute("SELECT * FROM " + ".".join(f'"{name}"' for name in path))
        assert cursor.fetch_arrow_table().schema == connection.adbc_get_table_schema("air")


def check_statements(cursor: dbapi.Cursor) -> None:
    def rows(sql: str, *values: object) -> list[tuple[object, ...]]:
        cursor.execute(sql, values or None)
        return cursor.fetchall()

    reading = "SELECT no2 FROM air WHERE date = {} AND station = {}"
    for marks in [("$1", "$2"), ("?", "?")]:
        assert rows(reading.format(*marks), date(2026, 1, 1), "007") == [(29,)]
        assert rows(reading.format(*marks), "2026-01-01", "002") == [(22,)]
        assert rows(reading.format(*marks), "2026-01-01", "002' OR '1' = '1") == []
    assert rows("SELECT $1, $2, '?'", 1.5, None) == [(1.5, None, "?")]
    assert len(rows("SELECT * FROM air LIMIT $1", 3)) == 3
    [(count,)] = rows("SELECT count(*) FROM air")
    # Many times the size of one gRPC message.
    cursor.execute("SELECT a.*, repeat(b.station, 30) AS filler FROM air a, air b")
    assert isinstance(count, int) and cursor.fetch_arrow_table().num_rows == count**2

    refused("$2", lambda: rows(reading.format("$1", "$2"), "2026-01-01"))
    refused("nowhere", lambda: rows("SELECT * FROM nowhere"))
    refused("only reads", lambda: rows("DELETE FROM air"))
    refused("read-only", lambda: cursor.executemany("SELECT $1", [(1,), (2,)]))
    refused("zero", lambda: rows("SELECT 1 / (no2 - 29) FROM air"))
    assert rows("SELECT count(*) FROM air") == [(count,)]


with connect(os.environ["CULLET_TOKEN"]) as connection, connection.cursor() as cursor:
    check_catalog(connection)
    check_statements(cursor)
with connect("not-the-token-at-all") as connection, connection.cursor() as cursor:
    refused("UNAUTHENTICATED", lambda: cursor.execute("SELECT 1"))
