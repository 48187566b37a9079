"""Kubo's side: throwaway repositories that are offline and listen on loopback alone."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import system
from harness.bench import Bench, Figures
from harness.system import Argument, Command, expect, remove, run, settle

OFFLINE = {
    "Addresses": {"Swarm": []},
    "AutoConf": {"Enabled": False},
    "Gateway": {"NoFetch": True, "NoDNSLink": True},
    "HTTPRetrieval": {"Enabled": False},
    "Plugins": {"Plugins": {"telemetry": {"Config": {"Mode": "off"}}}},
    "Provide": {"Enabled": False},
    "Routing": {"Type": "none"},
}


@dataclass(frozen=True)
class Kubo:
    bench: Bench
    path: Path

    def command(self, *arguments: Argument) -> Command:
        return [self.bench.tools.ipfs, "--repo-dir", self.path, "--offline", *arguments]

    def timed(self, *arguments: Argument, output: Path | None = None) -> Figures:
        """Times a command, with the repository and any files that it names in the page cache."""
        settle(self.path, *(word for word in arguments if isinstance(word, Path)))
        return self.bench.timed(self.command(*arguments), output)[0]

    def root(self) -> str:
        """The CID of the file that `loaded` added."""
        return (self.path / "added").read_text().strip()

    def cat(self, expected: Path) -> Figures:
        target = self.bench.path("cat.csv")
        figures = self.timed("cat", self.root(), output=target)
        system.expect_same_bytes(target, expected)
        remove(target)
        return figures

    @contextmanager
    def serve(self) -> Iterator[tuple[str, str]]:
        """Gives the addresses of the RPC and of the gateway."""
        with system.server(self.command("daemon"), self.bench.path("log"), "Daemon is ready"):
            rpc_port = (self.path / "api").read_text().split("/")[-1]
            gateway_port = (self.path / "gateway").read_text().split(":")[-1]
            yield f"127.0.0.1:{rpc_port}", f"127.0.0.1:{gateway_port}"


def empty(bench: Bench, *, synced: bool = False, path: Path | None = None) -> Kubo:
    """By default Kubo does not sync its blocks."""
    kubo = Kubo(bench, path or bench.path("kubo"))
    run([bench.tools.ipfs, "--repo-dir", kubo.path, "init", "--profile=test"])
    config = json.loads((kubo.path / "config").read_text())
    for section, settings in OFFLINE.items():
        config[section] = config.get(section, {}) | settings
    blocks = config["Datastore"]["Spec"]["mounts"][0]
    expect(blocks["type"], "flatfs", "Kubo's block store")
    blocks["sync"] = synced
    (kubo.path / "config").write_text(json.dumps(config))
    return kubo


def loaded(bench: Bench) -> Kubo:
    """The reference file, shared by the whole run."""

    def build(path: Path) -> None:
        run(empty(bench, path=path).command("add", "--quieter", bench.data()), path / "added")

    return Kubo(bench, bench.shared("kubo", build))


def add_synced(bench: Bench) -> Figures:
    kubo = empty(bench, synced=True)
    figures = kubo.timed("add", "--quieter", bench.data())
    remove(kubo.path)
    return figures


def import_and_sync(bench: Bench, archive: Path) -> Figures:
    kubo = empty(bench)
    seconds = kubo.timed("dag", "import", archive)["seconds"]
    start = time.perf_counter()
    os.sync()
    seconds += time.perf_counter() - start
    run(kubo.command("pin", "ls", "--type=recursive", loaded(bench).root()))
    remove(kubo.path)
    return {"seconds": seconds}
