"""The whole table in, out and checked."""

from collections.abc import Iterator

from harness import cullet, kubo, libraries
from harness.bench import Bench, Figures
from harness.cullet import DATASET
from harness.lines import MEMORY_LIMIT, Line, at_most, faster, memory, seconds, stored, under
from harness.system import expect, remove, settle


def create(bench: Bench) -> Iterator[Line]:
    source = bench.data()
    delta, ipfs, ours = bench.side_by_side(
        lambda: libraries.load(bench, "delta", source, bench.rows),
        lambda: kubo.add_synced(bench),
        lambda: cullet.create(bench, source, bench.rows),
    )
    yield faster("`create` from CSV", seconds(ours), "Delta", seconds(delta), 2)
    yield faster("`create` from CSV", seconds(ours), "`ipfs add`, synced", seconds(ipfs), 2)
    yield at_most("`create`: bytes stored", stored(ours), "Delta", stored(delta), 1.15)
    yield under("`create`: peak memory", memory(ours), MEMORY_LIMIT, "Delta", memory(delta))


def create_uncompressed(bench: Bench) -> Iterator[Line]:
    source, target = bench.data(), bench.path("copy.csv")

    def copy() -> Figures:
        settle(source)
        script = 'cp --reflink=never "$0" "$1" && sync "$1"'
        figures, _ = bench.timed(["sh", "-c", script, source, target])
        remove(target)
        return figures

    floor, ours = bench.side_by_side(
        copy, lambda: cullet.create(bench, source, bench.rows, compressed=False)
    )
    yield at_most("`create`, compression off", seconds(ours), "`cp`, `sync`", seconds(floor), 1.5)


def export(bench: Bench) -> Iterator[Line]:
    source, target = bench.data(), bench.path("duck.csv")
    table = libraries.loaded(bench, "duck")

    def copy_to() -> Figures:
        figures = libraries.timed(bench, "duck", "export", table, target, bench.rows)
        remove(target)
        return figures

    duck, ipfs, ours, redirected = bench.side_by_side(
        copy_to,
        lambda: kubo.loaded(bench).cat(source),
        lambda: cullet.loaded(bench).export(source),
        lambda: cullet.loaded(bench).export(source, redirected=True),
    )
    yield faster("`export -o` to CSV", seconds(ours), "`ipfs cat`", seconds(ipfs), 1.3)
    yield faster("`export -o` to CSV", seconds(ours), "DuckDB `COPY`", seconds(duck), 5)
    yield faster("`export > FILE`", seconds(redirected), "`ipfs cat`", seconds(ipfs))


def verify(bench: Bench) -> Iterator[Line]:
    ipfs, ours, plain = bench.side_by_side(
        lambda: kubo.loaded(bench).timed("repo", "verify"),
        lambda: cullet.loaded(bench).verify(),
        lambda: cullet.loaded(bench, compressed=False).verify(),
    )
    peer = "`ipfs repo verify`"
    yield faster("`verify`: hashes, rows and index", seconds(ours), peer, seconds(ipfs), 0.7)
    yield faster("`verify`, compression off", seconds(plain), peer, seconds(ipfs), 1.5)


def archives(bench: Bench) -> Iterator[Line]:
    their_car, our_car = bench.path("kubo.car"), bench.path("cullet.car")

    def kubo_export() -> Figures:
        remove(their_car)
        repository = kubo.loaded(bench)
        return repository.timed("dag", "export", repository.root(), output=their_car)

    def our_export() -> Figures:
        remove(our_car)
        return cullet.loaded(bench).timed("export", DATASET, "--format", "car", "-o", our_car)[0]

    def our_import(*options: str) -> Figures:
        store = cullet.empty(bench)
        figures, _ = store.timed("import", our_car, *options)
        if options:
            expect(store.rows(), bench.rows, "the number of rows imported")
        remove(store.path)
        return figures

    ipfs, ours = bench.side_by_side(kubo_export, our_export)
    yield faster("CAR export", seconds(ours), "`ipfs dag export`", seconds(ipfs), 3)
    ipfs, ours = bench.side_by_side(lambda: kubo.import_and_sync(bench, their_car), our_import)
    peer = "`ipfs dag import`, `sync`"
    yield faster("CAR import", seconds(ours), peer, seconds(ipfs), 1.3)
    named = our_import("--name", DATASET)
    yield faster("CAR import, verified as a dataset (once)", seconds(named), peer, seconds(ipfs))
