"""The command line of `bench/run`."""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from harness import install, report
from harness.bench import Bench
from harness.rows import ONLY_BY_NAME, ROWS, TOOLS
from harness.system import Failure, notice

# A tenth of the rows must still hold the 1,000 that the largest update touches.
FEWEST_ROWS = 10_000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures Cullet beside its peers. Data and peers are kept for the next run in "
        "CULLET_BENCH_DIR (default: target/bench).",
    )
    add = parser.add_argument
    add("ids", nargs="*", metavar="ROW", help=f"what to measure (default: most): {' '.join(ROWS)}")
    add("--rows", type=int, default=10_000_000, metavar="N", help="rows in the reference table")
    add("--repeat", type=int, default=3, metavar="N", help="timings to take each median from")
    add("--cullet", type=Path, metavar="PATH", help="use this cullet binary; do not build one")
    add("--driver", type=Path, metavar="PATH", help="the same for cullet-bench")
    add("--json", type=Path, metavar="PATH", help="default: results.json in CULLET_BENCH_DIR")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.ids if name not in ROWS]:
        parser.error(f"no row is called {unknown[0]}; choose from {' '.join(ROWS)}")
    if arguments.rows < FEWEST_ROWS or arguments.repeat < 1:
        parser.error(f"--rows must be at least {FEWEST_ROWS}, and --repeat at least 1")
    return arguments


def measure(bench: Bench, name: str) -> report.Result:
    """Runs one row. A failure ends that row alone, and keeps the lines measured before it."""
    result = report.Result(name)
    start = time.monotonic()
    try:
        with bench.scratch():
            for line in ROWS[name](bench):
                result.lines.append(line)
    except (Failure, OSError) as error:
        result.error = str(error)
    notice(f"{name}: {result.error or 'measured'} ({time.monotonic() - start:.0f} s)")
    return result


def main() -> int:
    arguments = parse_arguments()
    wanted = arguments.ids or ROWS.keys() - ONLY_BY_NAME
    names = [name for name in ROWS if name in wanted]
    home = Path(os.environ.get("CULLET_BENCH_DIR") or install.PROJECT / "target/bench").resolve()
    home.mkdir(parents=True, exist_ok=True)
    tools = install.prepare(
        home,
        {tool for tool, users in TOOLS.items() if set(users) & set(names)},
        arguments.cullet,
        arguments.driver,
    )
    with tempfile.TemporaryDirectory(prefix="run-", dir=home) as folder:
        bench = Bench(tools, home, Path(folder), arguments.rows, arguments.repeat)
        results = [measure(bench, name) for name in names]
    setting = report.Setting(arguments.rows, arguments.repeat, len(os.sched_getaffinity(0)))
    print(report.markdown(setting, results))
    target = arguments.json or home / "results.json"
    target.write_text(report.json_text(setting, results))
    notice(f"wrote {target}")
    return int(any(result.error for result in results))


if __name__ == "__main__":
    # Unwinding stops the servers and removes the stores.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench/run: {failure}")
    except KeyboardInterrupt:
        sys.exit("bench/run: interrupted")
