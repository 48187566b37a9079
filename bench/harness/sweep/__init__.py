"""Times everything on stores of three sizes and two ages, and ranks the work by how it scales."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from harness import cullet
from harness.bench import Bench
from harness.cullet import LONG_HISTORY
from harness.lines import Figure, Line, at_most
from harness.sweep import ceramic, commands, routes
from harness.sweep.site import EXPORT, Site
from harness.system import Failure, notice, remove

FEWEST_ROWS = 100
SCRIPTS = [
    commands.bulk_reads,
    commands.queries,
    commands.small,
    commands.remotes,
    routes.everything,
    ceramic.everything,
    commands.library,
    commands.bulk_writes,
    commands.upkeep,
]
"""In an order in which none changes much of what a later one finds."""


def sweep(bench: Bench) -> Iterator[Line]:
    fresh = [_create(bench, rows) for rows in (FEWEST_ROWS, bench.rows // 10, bench.rows)]
    commits = min(LONG_HISTORY, bench.rows // 100)
    with ThreadPoolExecutor() as pool:
        aged = list(pool.map(_age, [site.store.copy() for site in fresh], fresh, [commits] * 3))
    sites = [site for pair in zip(fresh, aged, strict=True) for site in pair]
    faults = []
    for site in sites:
        notice(f"sweep: {site.title}")
        for script in SCRIPTS:
            try:
                script(site)
            except (Failure, OSError) as error:
                faults.append(f"{site.title}, {script.__name__}: {error}")
        remove(site.store.path, site.folder)
    works = dict.fromkeys(work for site in sites for work in [*site.small, *site.bulk])
    yield from sorted((_line(work, sites) for work in works), key=lambda line: -(line.ratio or 0))
    if faults:
        raise Failure("; ".join(faults))


def _create(bench: Bench, rows: int) -> Site:
    site = Site(cullet.empty(bench), rows, 0, bench.path("files"))
    site.bulk["`create --key`"] = site.store.create(bench.data(rows=rows), rows, keyed=True)[
        "seconds"
    ]
    return site


def _age(store: cullet.Store, fresh: Site, commits: int) -> Site:
    store.bench.driver("append", store.path, cullet.DATASET, commits)
    return Site(store, fresh.rows, commits, store.path.with_suffix(".files"))


def _line(work: str, sites: list[Site]) -> Line:
    """Small work is at its worst where it is slowest, and bulk work where it is furthest from
    `export` of the same store. On the smallest table, bulk work only shows a process's start."""
    timed = [(site, seconds) for site in sites if (seconds := site.seconds(work)) is not None]
    if work in timed[0][0].small:
        base, against = timed[0][1], f"itself on {timed[0][0].title}"
        worst, seconds = max(timed, key=lambda pair: pair[1])
    else:
        large = [pair for pair in timed if pair[0].rows > FEWEST_ROWS] or timed
        worst, seconds = max(large, key=lambda it: it[1] / it[0].bulk.get(EXPORT, it[1]))
        base = worst.bulk.get(EXPORT, seconds)
        against = f"{EXPORT} on {worst.title} (this: {Figure(worst.all_rows / seconds, '/s')} rows)"
    series = dict.fromkeys((site.title for site in sites), "")
    series |= {site.title: str(Figure(seconds, "s")) for site, seconds in timed}
    return replace(at_most(work, Figure(seconds, "s"), against, Figure(base, "s")), series=series)
