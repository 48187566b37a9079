"""HTTP requests: single ones to set up and check, and wrk's load to measure."""

import http.client
import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass

from harness.bench import Bench, Figures
from harness.install import BENCH
from harness.system import Argument, Failure, expect, run, settle

CLIENTS = 32
SECONDS = 2
MARKER = b"#" * 12
"""Where the load script writes a number that makes each posted body differ."""

_first_numbers = itertools.count(10**11, 10**8)


@dataclass(frozen=True)
class Post:
    address: str
    path: str
    headers: Mapping[str, str]
    body: bytes

    def send(self) -> bytes:
        return _request(self.address, "POST", self.path, self.headers, self.body)


def get(address: str, path: str) -> bytes:
    return _request(address, "GET", path, {}, None)


def get_load(bench: Bench, address: str, paths: list[str], size: int) -> Figures:
    """GETs `paths` at random; each must answer with `size` bytes."""
    listing = bench.path("paths")
    listing.write_text("\n".join(paths))
    figures = _wrk(f"http://{address}", {}, "get", listing)
    if figures["bytes"] < figures["requests"] * size:
        raise Failure(f"some answers held fewer than {size} bytes")
    return figures


def post_load(bench: Bench, post: Post) -> Figures:
    """Repeats `post`, whose body holds `MARKER`."""
    template = bench.path("body")
    template.write_bytes(post.body)
    url = f"http://{post.address}{post.path}"
    return _wrk(url, post.headers, "post", template, next(_first_numbers))


def _wrk(url: str, headers: Mapping[str, str], *load: Argument) -> Figures:
    command: list[Argument] = ["wrk", "-t1", f"-c{CLIENTS}", f"-d{SECONDS}s"]
    for name, value in headers.items():
        command += ["-H", f"{name}: {value}"]
    settle()
    printed = run([*command, "-s", BENCH / "wrk/load.lua", url, "--", *load], name=["wrk", url])
    figures: Figures = json.loads(printed.splitlines()[-1])
    expect(figures["refused"], 0, f"the number of error statuses from {url}")
    expect(figures["broken"], 0, f"the number of broken requests to {url}")
    if not figures["requests"]:
        raise Failure(f"{url} answered no request in {SECONDS} s")
    return figures | {"per_second": figures["requests"] / figures["seconds"]}


def _request(
    address: str, method: str, path: str, headers: Mapping[str, str], body: bytes | None
) -> bytes:
    connection = http.client.HTTPConnection(address, timeout=30)
    try:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        answer = response.read()
    except http.client.HTTPException as error:
        raise Failure(f"{method} {path} broke off: {error!r}") from error
    finally:
        connection.close()
    if response.status // 100 != 2:
        raise Failure(f"{method} {path} gave status {response.status}: {answer[:200]!r}")
    return answer
