"""Corrections to rows scattered through a keyed table."""

from collections.abc import Iterator

from harness import cullet, libraries
from harness.bench import Bench, Figures, Side
from harness.cullet import DATASET
from harness.lines import Line, faster, seconds, stored, under
from harness.rows.scale import against_a_tenth
from harness.system import disk_bytes, expect

FEW = 100
MANY = 1000


def scattered_updates(bench: Bench) -> Iterator[Line]:
    table = libraries.writable(bench, libraries.loaded(bench, "dolt"))
    store = cullet.loaded(bench, keyed=True).copy()

    def dolt_update() -> Figures:
        before = disk_bytes(table)
        figures = libraries.call(bench, "dolt", "update", table, bench.corrections(FEW, bench.rows))
        return figures | {"stored": disk_bytes(table) - before}

    def our_update() -> Figures:
        before = disk_bytes(store.path)
        figures = store.library("update", bench.corrections(FEW, bench.rows))
        expect(figures["updated"], FEW, "the number of rows updated")
        expect(store.report("show", DATASET)["fragments"], 0, "the number of fragments left")
        return figures | {"stored": disk_bytes(store.path) - before}

    dolt, ours = bench.side_by_side(dolt_update, our_update)
    work = f"{FEW} scattered updates, then a clean version"
    yield faster(work, seconds(ours), "DoltLite", seconds(dolt), 2)
    yield under(f"{work}: bytes stored", stored(ours), 3e6, "DoltLite", stored(dolt))


def upsert_and_diff(bench: Bench) -> Iterator[Line]:
    small, large = bench.side_by_side(
        _upserting(bench, bench.rows // 10), _upserting(bench, bench.rows)
    )
    for step in ["upsert", "diff"]:
        yield from against_a_tenth(f"`{step}` of {MANY:,} scattered rows", step, large, small, 2)


def _upserting(bench: Bench, rows: int) -> Side:
    def upsert() -> Figures:
        store = cullet.loaded(bench, rows, keyed=True).copy()
        before = store.report("show", DATASET)["head"]
        upserted, report = store.timed("upsert", DATASET, bench.corrections(MANY, rows))
        expect((report["updated"], report["rows"]), (MANY, rows), "(rows updated, rows)")
        diffed, diff = store.timed("diff", f"{DATASET}@{before}", DATASET)
        expect((diff["updated"], len(diff["rows"])), (MANY, MANY), "(rows differing, rows listed)")
        return cullet.by_step(upsert=upserted, diff=diffed)

    return upsert
