"""Every route and page, on one open connection."""

import http.client
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass

from harness.cullet import DATASET
from harness.sweep.commands import GROUP_BY
from harness.sweep.site import HEADER, Site
from harness.system import Failure

KEPT_BYTES = 1 << 20
DATASETS = "/v1/datasets"


@dataclass
class Client:
    site: Site
    connection: http.client.HTTPConnection
    headers: Mapping[str, str]

    def call(self, line: str, body: str | bytes, media_type: str) -> tuple[float, bytes]:
        """The time until the answer's end, and its start."""
        method, path = line.split()
        headers = {**self.headers, "Content-Type": media_type}
        started = time.perf_counter()
        self.connection.request(method, path, body or None, headers)
        reply = self.connection.getresponse()
        start = reply.read(KEPT_BYTES)
        while reply.read(KEPT_BYTES):
            pass
        if reply.status >= 400:
            raise Failure(f"{line} gave {reply.status}: {start[-300:]!r}")
        return time.perf_counter() - started, start

    def time(
        self, route: str, body: str | bytes = "", media_type: str = "text/plain", **values: object
    ) -> bytes:
        """`route` is a request's line, with a `{field}` for each of `values`."""
        seconds, reply = self.call(route.format(name=DATASET, **values), body, media_type)
        self.site.small[f"`{route}`"].append(seconds)
        return reply

    def time_bulk(self, route: str, body: str | bytes = "", **values: object) -> None:
        line = route.format(name=DATASET, **values)
        self.site.bulk[f"`{route}`"] = self.call(line, body, "text/csv")[0]

    def upload(self, route: str, content: str | bytes) -> bytes:
        """As Kubo's clients send a file."""
        head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
        body = content if isinstance(content, bytes) else content.encode()
        form = "multipart/form-data; boundary=cut"
        return self.time(route, head + body + b"\r\n--cut--\r\n", form)


@contextmanager
def serving(site: Site) -> Iterator[Client]:
    started = time.perf_counter()
    with site.store.serve() as (address, headers):
        site.small["`token`, and `serve` until it is ready"].append(time.perf_counter() - started)
        with closing(http.client.HTTPConnection(address)) as connection:
            yield Client(site, connection, headers)


def everything(site: Site) -> None:
    with serving(site) as client:
        for row in site.rounds():
            _datasets(client, row)
            _pages(client, row)
            _blocks(client)
        _bulk(client)


def _datasets(client: Client, row: int) -> None:
    for path in ["/healthz", "/metrics", "/openapi.json", DATASETS]:
        client.time(f"GET {path}")
    one = f"{DATASETS}/{{name}}"
    head = json.loads(client.time(f"GET {one}"))["head"]
    new = HEADER + client.site.row()
    client.time(f"POST {one}/rows", new)
    client.time(f"POST {one}/redact", new)
    client.time(f"POST {one}/upsert", HEADER + client.site.row(row))
    client.time(f"POST {one}/apply", client.site.record())
    for path in [
        "rows/{n}",
        "rows?offset={n}&limit=20",
        "rows?key={n}",
        "log?limit=20",
        "history?key={n}",
        "proof?key={n}",
        "diff?from={recent}",
        "verify?since={recent}",
        "indexes",
        "private",
    ]:
        client.time(f"GET {one}/{path}", n=row, recent=head)
    client.time(f"POST {one}/compact")
    client.time("POST /v1/sql", f"SELECT * FROM {DATASET} WHERE id = {row}")
    tiny = f"tiny{next(client.site.serial)}"
    client.time(f"PUT {DATASETS}/{{tiny}}", new, "text/csv", tiny=tiny)
    client.time(f"POST {DATASETS}/{{tiny}}/snapshot", new + client.site.row(), tiny=tiny)
    client.time(f"POST {DATASETS}/{{tiny}}/indexes", '{"kind":"text","name":"i"}', tiny=tiny)
    client.time(f"GET {DATASETS}/{{tiny}}/search?q=sweep", tiny=tiny)
    client.time(f"DELETE {DATASETS}/{{tiny}}/indexes/i", tiny=tiny)
    _first_event(client, head)


def _first_event(client: Client, head: str) -> None:
    with closing(
        http.client.HTTPConnection(client.connection.host, client.connection.port)
    ) as feed:
        started = time.perf_counter()
        feed.request("GET", f"{DATASETS}/{DATASET}@{head}/events")
        if not any(line.startswith(b"data:") for line in feed.getresponse()):
            raise Failure("the feed ended with no event")
        work = f"`GET {DATASETS}/{{recent}}/events`, the first"
        client.site.small[work].append(time.perf_counter() - started)


def _pages(client: Client, row: int) -> None:
    client.time("GET /")
    for page in ["", "/rows?offset={n}", "/row?key={n}", "/log", "/diff"]:
        client.time(f"GET /ui/datasets/{{name}}{page}", n=row)
    client.time("POST /ui/sql", f"query=SELECT+*+FROM+{DATASET}")


def _blocks(client: Client) -> None:
    content = client.site.row()
    cid = json.loads(client.time("POST /v1/blocks", content))["cid"]
    client.time("PUT /v1/blocks/{cid}", content, cid=cid)
    for route in ["GET /v1/blocks", "HEAD /v1/blocks", "GET /ipfs", "GET /routing/v1/providers"]:
        client.time(f"{route}/{{cid}}", cid=cid)
    archive = client.time("GET /ipfs/{cid}?format=car", cid=cid)
    client.time("POST /v1/car", archive)
    client.upload("POST /api/v0/dag/import", archive)
    for command in ["add", "block/put", "dag/put"]:
        client.upload(f"POST /api/v0/{command}", json.dumps(client.site.row()))
    for command in ["version", "id", "pin/ls"]:
        client.time(f"POST /api/v0/{command}")
    for command in ["block/get", "block/stat", "dag/get", "dag/export", "cat", "pin/add", "pin/rm"]:
        client.time(f"POST /api/v0/{command}?arg={{cid}}", cid=cid)
    client.time("PUT /v1/blocks/{cid}", content, cid=cid)
    client.time("DELETE /v1/blocks/{cid}", cid=cid)


def _bulk(client: Client) -> None:
    if client.site.is_largest and client.site.commits:
        return
    version = client.site.store.report("show", DATASET)["version"]
    client.time_bulk(f"GET {DATASETS}/{{name}}/rows")
    client.time_bulk("GET /ipfs/{version}/body", version=version)
    client.time_bulk("GET /ipfs/{version}?format=car", version=version)
    client.time_bulk("POST /v1/sql?format=csv", GROUP_BY)
    if not client.site.is_largest:
        client.time_bulk(f"GET {DATASETS}/{{name}}/verify")
