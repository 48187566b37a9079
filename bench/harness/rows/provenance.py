"""Proofs of one row, and verifying a long history."""

from collections.abc import Iterator

from harness import cullet
from harness.bench import Bench
from harness.lines import Figure, Line, at_most, seconds, under
from harness.system import expect, run

PROOF_BYTES = 200e3
VERSIONS = 1000


def proofs(bench: Bench) -> Iterator[Line]:
    store = cullet.loaded(bench, keyed=True)
    by_number, by_key = bench.side_by_side(
        lambda: store.library("proofs", bench.tools.cullet, "row"),
        lambda: store.library("proofs", bench.tools.cullet, "key"),
    )
    for flag, figures in [("--row", by_number), ("--key", by_key)]:
        yield under(f"`prove {flag}`: largest proof", Figure(figures["bytes"], "B"), PROOF_BYTES)
        version = Figure(figures["version"], "s")
        for work, step in [(f"`prove {flag}`", "prove"), ("`verify --file` of it", "check")]:
            yield at_most(work, Figure(figures[step], "s"), "`cullet --version`", version, 5)


def long_history(bench: Bench) -> Iterator[Line]:
    for keyed in (False, True):
        one = cullet.loaded(bench, keyed=keyed)
        many = one.copy()
        run(many.command("config", cullet.DATASET, "compact-after-fragments", 1))
        many.library("append", VERSIONS - 1)
        expect(many.report("verify", cullet.DATASET)["versions"], VERSIONS, "the versions checked")
        first, whole = bench.side_by_side(one.verify, many.verify)
        work = f"`verify` of {VERSIONS:,} versions{', with a key' if keyed else ''}"
        yield at_most(work, seconds(whole), "one version", seconds(first), 3)
