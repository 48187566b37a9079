"""Single rows at random, and the key index that finds them."""

from collections.abc import Iterator

from harness import cullet, libraries
from harness.bench import Bench, Figures
from harness.lines import Line, faster, seconds

# Noise can make a keyed import finish before a plain one.
SHORTEST_BUILD_SECONDS = 0.001


def by_number(bench: Bench) -> Iterator[Line]:
    lance_table = libraries.loaded(bench, "lance")
    dolt_table = libraries.writable(bench, libraries.loaded(bench, "dolt"))
    lance, dolt, ours, plain = bench.side_by_side(
        lambda: libraries.call(bench, "lance", "read_by_number", lance_table),
        lambda: libraries.call(bench, "dolt", "read_by_key", dolt_table, bench.rows),
        lambda: cullet.loaded(bench).library("read-by-number"),
        lambda: cullet.loaded(bench, compressed=False).library("read-by-number"),
    )
    work = "Random row by number, library"
    yield faster(work, seconds(ours), "Lance `take`", seconds(lance), 8)
    yield faster(f"{work}, compression off", seconds(plain), "DoltLite", seconds(dolt), 2)


def by_key(bench: Bench) -> Iterator[Line]:
    table = libraries.loaded(bench, "lance")
    lance, ours = bench.side_by_side(
        lambda: libraries.call(bench, "lance", "read_by_key", table),
        lambda: cullet.loaded(bench, keyed=True).library("read-by-key"),
    )
    yield faster("Random row by key, library", seconds(ours), "Lance, BTREE", seconds(lance), 10)
    yield _index_build(bench, "rising", "sensors", "INTEGER", bench.rows, 2)
    yield _index_build(bench, "random text", "text-keys", "TEXT", bench.rows // 5, 1)


def _index_build(bench: Bench, keys: str, shape: str, type_: str, rows: int, times: float) -> Line:
    source = bench.data(shape, rows)
    loaded = libraries.loaded(bench, "sqlite", type_, shape=shape, rows=rows)
    table = libraries.writable(bench, loaded)

    def extra_time() -> Figures:
        plain = cullet.create(bench, source, rows)["seconds"]
        keyed = cullet.create(bench, source, rows, keyed=True)["seconds"]
        return {"seconds": max(keyed - plain, SHORTEST_BUILD_SECONDS)}

    sqlite, ours = bench.side_by_side(
        lambda: libraries.call(bench, "sqlite", "build_index", table), extra_time
    )
    work = f"Time that `--key` adds to `create`, {rows:,} {keys} keys"
    return faster(work, seconds(ours), "SQLite `CREATE INDEX`", seconds(sqlite), times)
