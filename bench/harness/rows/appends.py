"""One-row commits: their speed, their size, and folding them into a version."""

from collections.abc import Iterator

from harness import cullet, libraries
from harness.bench import Bench, Figures, Side
from harness.cullet import DATASET, LONG_HISTORY, Store
from harness.libraries import APPENDS
from harness.lines import Figure, Line, at_most, faster, rate, seconds, stored, under
from harness.system import disk_bytes, expect, remove, run, settle

SIZE_APPENDS = 10_000
# With the timed appends, this stays just short of the 256 at which compaction falls due.
PENDING_APPENDS = 200
# Compactions and checkpoints sync too, and are spread over the appends between them.
MOST_SYNCS = 1.05

APPEND = "Durable one-row append"
LATER = f"after {LONG_HISTORY:,} appends"
SIZE = f"Bytes stored per append, over {SIZE_APPENDS:,}"
COMPACTION = f"Compaction of {APPENDS:,} appends"


def speed(bench: Bench) -> Iterator[Line]:
    sqlite_table = libraries.writable(bench, libraries.loaded(bench, "sqlite"))
    dolt_table = libraries.writable(bench, libraries.loaded(bench, "dolt"))
    sqlite, dolt, ours, later = bench.side_by_side(
        lambda: libraries.append(bench, "sqlite", sqlite_table),
        lambda: libraries.append(bench, "dolt", dolt_table),
        _appending(cullet.loaded(bench)),
        _appending(cullet.aged(bench)),
    )
    yield faster(f"{APPEND}, library", rate(ours), "SQLite", rate(sqlite), 2)
    yield faster(f"{APPEND}, library", rate(ours), "DoltLite", rate(dolt), 4)
    yield faster(f"{APPEND}, {LATER}", rate(later), "the first appends", rate(ours), 0.8)
    syncs = _syncs_per_append(cullet.loaded(bench).copy())
    target, holds = f"1 to {MOST_SYNCS}", 1 <= syncs <= MOST_SYNCS
    yield Line("Syncs per append", Figure(syncs, ""), target=target, holds=holds)


def size(bench: Bench) -> Iterator[Line]:
    base, appended = libraries.loaded(bench, "delta"), libraries.fragmented_delta(bench)
    delta = Figure((disk_bytes(appended) - disk_bytes(base)) / APPENDS, "B")
    dolt_table = libraries.writable(bench, libraries.loaded(bench, "dolt"))
    dolt = libraries.append(bench, "dolt", dolt_table)
    ours = _bytes_per_append(cullet.loaded(bench))
    yield under(SIZE, ours, 1000, "Delta", delta)
    yield at_most(SIZE, ours, "DoltLite", stored(dolt))


def compaction(bench: Bench) -> Iterator[Line]:
    def optimize() -> Figures:
        table = libraries.writable(bench, libraries.fragmented_delta(bench))
        figures = libraries.call(bench, "delta", "compact", table)
        expect(figures["files"] >= APPENDS, True, "whether Delta compacted every append")
        remove(table)
        return figures

    delta, ours, small = bench.side_by_side(
        optimize,
        _compacting(cullet.loaded(bench)),
        _compacting(cullet.loaded(bench, bench.rows // 10)),
    )
    yield faster(COMPACTION, seconds(ours), "Delta `optimize`", seconds(delta), 10)
    yield at_most(COMPACTION, seconds(ours), "a tenth of the rows", seconds(small), 2)


def with_a_key(bench: Bench) -> Iterator[Line]:
    plain, keyed = cullet.loaded(bench), cullet.loaded(bench, keyed=True)
    unkeyed, ours, later = bench.side_by_side(
        _appending(plain), _appending(keyed), _appending(cullet.aged(bench, keyed=True))
    )
    yield faster(f"{APPEND}, keyed", rate(ours), "no key", rate(unkeyed), 0.5)
    yield faster(f"{APPEND}, keyed, {LATER}", rate(later), "no key, at first", rate(unkeyed), 0.4)
    yield at_most(f"{SIZE}, keyed", _bytes_per_append(keyed), "no key", _bytes_per_append(plain), 2)
    unkeyed, ours, small = bench.side_by_side(
        _compacting(plain),
        _compacting(keyed),
        _compacting(cullet.loaded(bench, bench.rows // 10, keyed=True)),
    )
    yield at_most(f"{COMPACTION}, keyed", seconds(ours), "no key", seconds(unkeyed), 2)
    yield at_most(f"{COMPACTION}, keyed", seconds(ours), "a tenth of the rows", seconds(small), 2)


def small_commands(bench: Bench) -> Iterator[Line]:
    for when, base in [("", cullet.loaded(bench)), (f", {LATER}", cullet.aged(bench))]:
        store = base.copy()
        store.library("compact")
        store.library("append", PENDING_APPENDS)
        pending = store.report("show", DATASET)["fragments"]
        settle(store.path, bench.tools.cullet)
        figures = bench.driver("commands", store.path, DATASET, bench.tools.cullet)
        floor = Figure(figures["version"], "s")
        for name, command in [("get", "`get --row`"), ("append", "One-row `append`")]:
            work = f"{command}, {pending} fragments pending{when}"
            yield at_most(work, Figure(figures[name], "s"), "`cullet --version`", floor, 5)


def _appending(base: Store) -> Side:
    store = base.copy()
    return lambda: store.library("append", APPENDS)


def _compacting(base: Store) -> Side:
    store = base.copy().stop_compacting()

    def compact() -> Figures:
        store.library("append", APPENDS)
        expect(store.report("show", DATASET)["fragments"], APPENDS, "the number of fragments")
        figures = store.library("compact")
        expect(store.report("show", DATASET)["fragments"], 0, "the number of fragments left")
        return figures

    return compact


def _bytes_per_append(base: Store) -> Figure:
    store = base.copy()
    before = disk_bytes(store.path)
    store.library("append", SIZE_APPENDS)
    return Figure((disk_bytes(store.path) - before) / SIZE_APPENDS, "B")


def _syncs_per_append(store: Store) -> float:
    trace, driver = store.bench.path("syncs"), store.bench.tools.driver
    options = ["-f", "--summary-only", "--summary-columns=calls", "--trace=fsync,fdatasync"]
    run(["strace", *options, "-o", trace, driver, "append", store.path, DATASET, 2 * APPENDS])
    totals = [line.split()[0] for line in trace.read_text().splitlines() if line.endswith("total")]
    return sum(map(int, totals)) / (2 * APPENDS)
