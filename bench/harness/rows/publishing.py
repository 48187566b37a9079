"""Push, pull and reads from a remote."""

import json
import random
from collections.abc import Iterator

from harness import cullet, hosts
from harness.bench import Bench, Figures, Side
from harness.cullet import DATASET, Store
from harness.lines import Figure, Line, at_most, seconds, under
from harness.system import Argument, Command, expect, remove, run, settle

APPENDS = 1000
COLD_READS = 20


def _requests(work: str, count: int, most: int) -> Line:
    return Line(
        f"{work}: requests", Figure(count, ""), target=f"at most {most}", holds=count <= most
    )


def _cold_rows(work: str, store: Store, nginx: hosts.Nginx) -> Iterator[Line]:
    costs = []
    nginx.served()
    for row in random.Random(1).sample(range(store.bench.rows), COLD_READS):
        get = store.command("get", DATASET, "--row", row)
        expect(run([*get, "--from", f"http://{nginx.address}"]), run(get), f"row {row} from nginx")
        costs.append(nginx.served())
    work = f"One row from nginx, cold, {work}, worst of {COLD_READS}"
    yield _requests(work, max(requests for requests, _ in costs), 12)
    yield under(f"{work}: bytes", Figure(max(size for _, size in costs), "B"), 1e6)


def small(bench: Bench) -> Iterator[Line]:
    store = cullet.loaded(bench).copy()
    with hosts.nginx(bench) as nginx:
        store.report("push", DATASET, nginx.site)
        yield from _cold_rows("after one push", store, nginx)
        store.library("append", APPENDS)
        figures, pushed = store.timed("push", DATASET, str(nginx.site))
        work = f"`push` after {APPENDS:,} one-row appends"
        yield _requests(work, pushed["requests"], 9)
        yield under(f"{work}: bytes", Figure(pushed["sent"] + pushed["received"], "B"), 2e6)
        yield Line(work, seconds(figures))
        for _ in range(8):
            store.library("append", APPENDS)
            store.report("compact", DATASET)
            store.report("push", DATASET, nginx.site)
        yield from _cold_rows("after ten", store, nginx)


def whole(bench: Bench) -> Iterator[Line]:
    store = cullet.loaded(bench).copy()

    def rclone(*words: Argument, before: Command = ()) -> Figures:
        return bench.timed([*before, bench.tools.rclone, "--config", "", "copy", *words])[0]

    def compare(work: str, ours: Side, theirs: Side) -> Line:
        we, copy, verify = bench.side_by_side(ours, theirs, store.verify)
        allowed = Figure(2 * copy["seconds"] + verify["seconds"], "s")
        against = f"twice `rclone copy` ({seconds(copy)}), and `verify` ({seconds(verify)})"
        return at_most(work, seconds(we), against, allowed, 1)

    with hosts.nginx(bench) as nginx, hosts.minio(bench) as to_minio:
        store.report("push", DATASET, nginx.site)
        url, target = f"http://{nginx.address}", bench.path("target")

        def afresh(side: Side) -> Side:
            def timed() -> Figures:
                remove(target)
                settle(store.path, nginx.site)
                return side()

            return timed

        def push(remote: Argument, before: Command = ()) -> Figures:
            push = store.command("push", DATASET, remote, "--json")
            figures, printed = bench.timed([*before, *push])
            expect(json.loads(printed)["committed"], True, "whether the push sent anything")
            return figures

        def pull() -> Figures:
            figures, printed = bench.timed(
                Store(bench, target).command("pull", url, DATASET, "--json")
            )
            expect(json.loads(printed)["rows"], bench.rows, "the number of rows pulled")
            return figures

        def prefix() -> str:
            return f"bench/{bench.path('prefix').name}"

        yield compare(
            "Full `push` to a folder",
            afresh(lambda: push(target)),
            afresh(lambda: rclone(nginx.site, target)),
        )
        yield compare(
            "Full `pull` from nginx",
            afresh(pull),
            afresh(lambda: rclone("--http-url", url, ":http:", target)),
        )
        yield compare(
            "Full `push` to MinIO",
            afresh(lambda: push(f"s3://{prefix()}", to_minio)),
            afresh(lambda: rclone(nginx.site, f"s3:{prefix()}", before=to_minio)),
        )
