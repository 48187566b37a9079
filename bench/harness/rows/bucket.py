"""A store on MinIO: the requests and bytes of each operation, and times when requests are slow."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import cullet, hosts
from harness.bench import Bench
from harness.cullet import DATASET
from harness.lines import Figure, Line
from harness.load import CLIENTS, Post
from harness.meter import Meter, meter
from harness.system import Argument, Command, expect, expect_same_bytes, remove, run

LATENCY = 0.05
ENDPOINT = "AWS_ENDPOINT=http://"


@dataclass(frozen=True)
class Node(cullet.Store):
    """Its `path` holds its keys, and its cache."""

    settings: Command
    meter: Meter

    def command(self, *arguments: Argument) -> Command:
        own = [f"CULLET_NODE={self.path}", f"CULLET_CACHE={self.path / 'cache'}"]
        store: Command = [self.bench.tools.cullet, "--store", "s3://bench/store"]
        return [*self.settings, ENDPOINT + self.meter.address, *own, *store, *arguments]

    def forget(self) -> None:
        remove(self.path / "cache")

    def line(self, work: str, operations: int = 1) -> Line:
        """What each of `operations` has cost since the last line."""
        counts = {name: count / operations for name, count in self.meter.take().items()}
        series = {
            "Reads": Figure(counts["reads"], ""),
            "Writes": Figure(counts["writes"], ""),
            "Down": Figure(counts["down"], "B"),
            "Up": Figure(counts["up"], "B"),
        }
        requests = Figure(counts["reads"] + counts["writes"], "")
        return Line(f"Requests: {work}", requests, series={n: str(f) for n, f in series.items()})

    def cost(self, work: str, *arguments: Argument, output: Path | None = None) -> Line:
        self.meter.take()
        run(self.command(*arguments), output)
        return self.line(work)


def _timing(work: str, figure: Figure) -> Line:
    blanks = dict.fromkeys(["Reads", "Writes", "Down", "Up"], "")
    return Line(f"At {LATENCY * 1000:g} ms: {work}", figure, series=blanks)


@contextmanager
def _servers(node: Node, count: int) -> Iterator[list[Post]]:
    body, path = node.bench.new_rows(1).read_bytes(), f"/v1/datasets/{DATASET}/rows?format=csv"
    with ExitStack() as stack:
        servers = [stack.enter_context(node.serve()) for _ in range(count)]
        yield [Post(address, path, headers, body) for address, headers in servers]


def _append(node: Node, posts: list[Post], clients: int, appends: int) -> float:
    """Returns the seconds that it took. The meter counts from their start."""
    node.meter.take()
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda number: posts[number % len(posts)].send(), range(appends)))
    return time.perf_counter() - started


def _counts(node: Node) -> Iterator[Line]:
    bench, source, middle = node.bench, node.bench.data(), node.bench.rows // 2
    yield node.cost("`init`", "init")
    yield node.cost("`create`", "create", DATASET, source)
    exported = bench.path("export.csv")
    node.forget()
    yield node.cost("`export`, cold", "export", DATASET, output=exported)
    expect_same_bytes(exported, source)
    remove(exported)
    node.forget()
    yield node.cost("`verify`, cold", "verify", DATASET)
    node.forget()
    yield node.cost("`get --row`, cold", "get", DATASET, "--row", middle)
    yield node.cost("`get --row` again", "get", DATASET, "--row", middle)
    yield node.cost("`append` of one row", "append", DATASET, bench.new_rows(1))
    for clients, appends in [(1, 512), (CLIENTS, 1024)]:
        with _servers(node, 1) as posts:
            _append(node, posts, clients, appends)
            yield node.line(f"a server's append, {clients} at a time", appends)
    expect(node.rows(), bench.rows + 1 + 512 + 1024, "the number of rows")
    node.forget()
    yield node.cost("`list` after those appends, cold", "list")
    run(node.command("append", DATASET, bench.new_rows(1)))
    yield node.cost("`compact`", "compact", DATASET)
    node.forget()
    yield node.cost("`gc`, cold", "gc")
    yield node.cost("`fsck`", "fsck")


def _times(node: Node) -> Iterator[Line]:
    node.meter.delay = LATENCY
    for work, arguments in [
        ("get --row", ["get", DATASET, "--row", "7"]),
        ("verify", ["verify", DATASET]),
    ]:
        node.forget()
        figures, _ = node.bench.timed(node.command(*arguments))
        yield _timing(f"`{work}`, cold", Figure(figures["seconds"], "s"))
    with _servers(node, 1) as posts:
        yield _timing("a server's append", Figure(_append(node, posts, 1, 32) / 32, "s"))
    for count in (1, 3):
        with _servers(node, count) as posts:
            rate = 512 / _append(node, posts, CLIENTS, 512)
            yield _timing(f"appends of {CLIENTS} clients to {count} server(s)", Figure(rate, "/s"))
    expect(node.rows(), node.bench.rows + 2 + 3 * 512 + 1024 + 32, "the number of rows")


def bucket(bench: Bench) -> Iterator[Line]:
    with hosts.minio(bench) as settings:
        endpoint = next(str(word) for word in settings if str(word).startswith(ENDPOINT))
        with meter(endpoint.removeprefix(ENDPOINT)) as counting:
            node = Node(bench, bench.path("node"), settings, counting)
            yield from _counts(node)
            yield from _times(node)
