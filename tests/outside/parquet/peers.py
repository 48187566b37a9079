"""Writes Parquet with pyarrow and DuckDB, and checks what they read of Cullet's.

Usage: peers.py FUNCTION, in the folder that holds the files.
"""

import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

# Nothing here needs an extension, so none may be fetched.
DUCK = duckdb.connect(config={"autoinstall_known_extensions": False})


def write_pyarrow() -> None:
    noon = datetime(2026, 3, 1, 12, 0, 0, 250_000)
    columns: dict[str, tuple[pa.DataType, list[object]]] = {
        "i8": (pa.int8(), [-128, 127]),
        "u64": (pa.uint64(), [2**64 - 1, 0]),
        "f32": (pa.float32(), [0.1, float("-inf")]),
        "f64": (pa.float64(), [1e21, 5.0]),
        "price": (pa.decimal128(9, 2), [Decimal("1.10"), Decimal("-0.05")]),
        "flag": (pa.bool_(), [True, False]),
        "day": (pa.date32(), [date(1, 1, 1), date(9999, 12, 31)]),
        "clock": (pa.time64("us"), [time(8, 30), time(23, 59, 59, 999_999)]),
        "local": (pa.timestamp("ns"), [-1, noon]),
        "oslo": (pa.timestamp("ms", "Europe/Oslo"), [0, noon.replace(tzinfo=UTC)]),
        "lag": (pa.duration("ms"), [timedelta(seconds=-1), timedelta(0)]),
        "text": (pa.string(), ['007, "é"', ""]),
        "blob": (pa.binary(), [b"\x00\xff", b""]),
    }
    table = pa.table({name: pa.array([*it, None], kind) for name, (kind, it) in columns.items()})
    for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]:
        pq.write_table(table, f"{codec}.parquet", compression=codec, row_group_size=2)
    pq.write_table(
        table,
        "v2.parquet",
        data_page_version="2.0",
        use_dictionary=False,
        write_page_checksum=True,
        store_decimal_as_integer=True,
        column_encoding={
            "text": "DELTA_BYTE_ARRAY",
            "blob": "DELTA_LENGTH_BYTE_ARRAY",
            "u64": "DELTA_BINARY_PACKED",
            "f64": "BYTE_STREAM_SPLIT",
        },
    )
    ends = pa.array([datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59)], pa.timestamp("us"))
    spark = pa.table({"at": ends, "kind": pa.array(["a", "a"]).dictionary_encode()})
    pq.write_table(spark, "spark.parquet", use_deprecated_int96_timestamps=True)
    pq.write_table(table.slice(0, 0), "empty.parquet")


def write_duckdb() -> None:
    DUCK.execute(
        """create table t as select
        i::integer as n, (i / 4)::decimal(30, 3) as part, 'row ' || i as text,
        case when i % 2 = 1 then i / 8 end as half,
        timestamptz '2026-03-01 12:00:00+02' as stamp,
        'f81d4fae-7dec-11d0-a765-00a0c91e6bf6'::uuid as id
        from range(5000) r(i)"""
    )
    DUCK.execute("copy t to 'duck.parquet' (row_group_size 2048)")
    DUCK.execute("copy t to 'duck2.parquet' (parquet_version v2, compression zstd)")
    DUCK.execute("copy (select 1 as n, {'x': 1} as place) to 'nested.parquet'")


def compare() -> None:
    """Both peers find the same types and values in ours.parquet as in theirs.parquet."""
    theirs, ours = pq.read_table("theirs.parquet"), pq.read_table("ours.parquet")
    assert ours.schema.types == theirs.schema.types, (ours.schema, theirs.schema)
    assert ours.column_names == theirs.column_names
    assert ours.columns == theirs.columns, (ours, theirs)
    for query in ["describe from '{}.parquet'", "select columns(*)::varchar from '{}.parquet'"]:
        mine, other = (DUCK.sql(query.format(name)).fetchall() for name in ["ours", "theirs"])
        assert mine == other, (mine[:20], other[:20])
    assert pq.read_metadata("ours.parquet").row_group(0).column(0).compression == "ZSTD"


def read_declared() -> None:
    rows = [
        (1, "007", Decimal("1.10"), 26.0, True, date(2024, 2, 29), datetime(2026, 3, 1, 8, 30), ""),
        (None, "8", Decimal("2.25"), 25.56, False, None, None, None),
    ]
    table, relation = pq.read_table("ours.parquet"), DUCK.sql("from 'ours.parquet'")
    assert [tuple(row.values()) for row in table.to_pylist()] == rows, table
    assert relation.fetchall() == rows, relation
    types = "BIGINT VARCHAR DECIMAL(18,2) DOUBLE BOOLEAN DATE TIMESTAMP VARCHAR"
    assert " ".join(map(str, relation.types)) == types, relation.types


if __name__ == "__main__":
    steps = [write_pyarrow, write_duckdb, compare, read_declared]
    {step.__name__: step for step in steps}[sys.argv[1]]()
