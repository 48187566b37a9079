"""A loopback proxy that counts the requests to an S3 service, and can make each one late."""

import http.client
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Meter(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target: str) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.address = target, f"127.0.0.1:{self.server_port}"
        self.delay = 0.0
        self._lock = threading.Lock()
        self._counts: Counter[str] = Counter()

    def add(self, **counts: int) -> None:
        with self._lock:
            self._counts.update(counts)

    def take(self) -> Counter[str]:
        """The `reads`, `writes` (with listings and deletions) and bytes `down` and `up` so far."""
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return counts


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Meter

    def handle(self) -> None:
        # A command that ends leaves its connections without a word.
        with suppress(ConnectionError):
            super().handle()

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        time.sleep(self.server.delay)
        service = http.client.HTTPConnection(self.server.target, timeout=60)
        service.request(self.command, self.path, body, dict(self.headers))
        reply = service.getresponse()
        answer = reply.read()
        service.close()
        is_read = self.command == "GET" and "list-type=" not in self.path
        self.server.add(reads=is_read, writes=not is_read, down=len(answer), up=len(body))
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_PUT = do_POST = do_DELETE = relay


@contextmanager
def meter(target: str) -> Iterator[Meter]:
    with Meter(target) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
