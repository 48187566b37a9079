"""The HTTP server under load from wrk, on loopback."""

import json
import random
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from harness import cullet, kubo, libraries, load
from harness.bench import Bench, Figures
from harness.cullet import DATASET
from harness.lines import Line, faster, rate
from harness.load import CLIENTS, MARKER, Post
from harness.system import Failure

BLOCKS = 1000
KIB = 1024


def append(bench: Bench) -> Iterator[Line]:
    table = libraries.writable(bench, libraries.loaded(bench, "dolt"))
    store = cullet.loaded(bench).copy()
    header, row = bench.new_rows(1).read_bytes().split(b"\n", 1)
    body = header + b"\n" + MARKER + row[row.index(b",") :]

    def our_appends() -> Figures:
        before = store.rows()
        with store.serve() as (address, token):
            headers = token | {"Content-Type": "text/csv"}
            post = Post(address, f"/v1/datasets/{DATASET}/rows", headers, body)
            figures = load.post_load(bench, post)
        added = store.rows() - before
        # Each client may have had one more request under way when wrk stopped counting.
        if not 0 <= added - figures["requests"] <= CLIENTS:
            raise Failure(f"{figures['requests']} appends were acknowledged, but {added} stored")
        return figures

    dolt, ours = bench.side_by_side(lambda: libraries.append(bench, "dolt", table), our_appends)
    work = f"Durable one-row append over HTTP, {CLIENTS} clients"
    yield faster(work, rate(ours), "DoltLite, library", rate(dolt), 10)


def get_blocks(bench: Bench) -> Iterator[Line]:
    for size, times in [(4 * KIB, 4), (256 * KIB, 2)]:
        with (
            kubo.empty(bench).serve() as (rpc, gateway),
            cullet.empty(bench).serve() as (address, token),
        ):
            their_paths = _fill(gateway, partial(_kubo_put, rpc), "Key", size)
            our_paths = _fill(address, partial(_our_put, address, token), "cid", size)
            ipfs, ours = bench.side_by_side(
                partial(load.get_load, bench, gateway, their_paths, size),
                partial(load.get_load, bench, address, our_paths, size),
            )
        work = f"Block GET, {size // KIB} KiB, {CLIENTS} clients"
        yield faster(work, rate(ours), "Kubo gateway", rate(ipfs), times)


def put_blocks(bench: Bench) -> Iterator[Line]:
    block = MARKER + random.Random(1).randbytes(4 * KIB - len(MARKER))

    def kubo_puts() -> Figures:
        with kubo.empty(bench, synced=True).serve() as (rpc, _):
            return load.post_load(bench, _kubo_put(rpc, block))

    def our_puts() -> Figures:
        with cullet.empty(bench).serve() as (address, token):
            return load.post_load(bench, _our_put(address, token, block))

    ipfs, ours = bench.side_by_side(kubo_puts, our_puts)
    work = f"Durable block put, 4 KiB, {CLIENTS} clients"
    yield faster(work, rate(ours), "Kubo `block/put`, synced", rate(ipfs), 5)


def _fill(gateway: str, put: Callable[[bytes], Post], cid_field: str, size: int) -> list[str]:
    """Stores random blocks and gives their paths. Reading each back checks it and warms caches."""
    noise, paths = random.Random(size), []
    for _ in range(BLOCKS):
        block = noise.randbytes(size)
        path = f"/ipfs/{json.loads(put(block).send())[cid_field]}?format=raw"
        if load.get(gateway, path) != block:
            raise Failure(f"GET {path} gave other bytes than were stored")
        paths.append(path)
    return paths


def _our_put(address: str, token: Mapping[str, str], block: bytes) -> Post:
    return Post(address, "/v1/blocks?codec=raw&hash=blake3", token, block)


def _kubo_put(rpc: str, block: bytes) -> Post:
    boundary = b"benchmark-boundary"
    part = b'Content-Disposition: form-data; name="file"; filename="block"\r\n\r\n' + block
    headers = {"Content-Type": f"multipart/form-data; boundary={boundary.decode()}"}
    body = b"--%b\r\n%b\r\n--%b--\r\n" % (boundary, part, boundary)
    return Post(rpc, "/api/v0/block/put", headers, body)
