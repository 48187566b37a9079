"""Places to publish to, on loopback: nginx as a static host, and MinIO as a bucket."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import load, system
from harness.bench import Bench
from harness.install import PROJECT
from harness.system import Command, Failure

KEY, SECRET = "benchkey", "benchsecret"


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Nginx:
    address: str
    home: Path

    @property
    def site(self) -> Path:
        return self.home / "site"

    def served(self) -> tuple[int, int]:
        """The requests and bytes that it has served since this was last asked."""
        # It logs each request before it takes the next, so this one settles the log.
        with suppress(Failure):
            load.get(self.address, "/the-end")
        log = self.home / "access.log"
        lines = [line for line in log.read_text().splitlines() if "the-end" not in line]
        log.write_text("")
        return len(lines), sum(int(line.split()[0]) for line in lines)


@contextmanager
def nginx(bench: Bench) -> Iterator[Nginx]:
    home, port = bench.path("nginx"), _free_port()
    home.mkdir()
    settings = (PROJECT / "tests/outside/nginx.conf").read_text()
    (home / "nginx.conf").write_text(settings.replace("PORT", str(port)))
    command: Command = [bench.tools.nginx, "-e", "stderr", "-c", "nginx.conf", "-p", home]
    with system.server(command, home / "log", "getrlimit"):
        yield Nginx(f"127.0.0.1:{port}", home)


@contextmanager
def minio(bench: Bench) -> Iterator[Command]:
    """Serves the bucket `bench`. Gives the words that lead Cullet, or rclone's `s3:`, to it."""
    home, address = bench.path("minio"), f"127.0.0.1:{_free_port()}"
    (home / "data/bench").mkdir(parents=True)
    quiet = [f"MINIO_{name}=off" for name in ["UPDATE", "CALLHOME_ENABLE", "BROWSER"]]
    own = [f"HOME={home}", f"MINIO_ROOT_USER={KEY}", f"MINIO_ROOT_PASSWORD={SECRET}", *quiet]
    command: Command = ["env", *own, bench.tools.minio, "server", "--address", address]
    shared = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "ENDPOINT": f"http://{address}"}
    prefixes = ["AWS", "RCLONE_CONFIG_S3"]
    with system.server([*command, home / "data"], home / "log", "API: "):
        yield [
            *["env", "-i", "RCLONE_CONFIG_S3_TYPE=s3", "RCLONE_CONFIG_S3_PROVIDER=Minio"],
            *(f"{prefix}_{name}={value}" for prefix in prefixes for name, value in shared.items()),
        ]
