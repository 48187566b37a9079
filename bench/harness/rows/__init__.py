"""Every row of the report. A row is a function that yields its lines as it measures them."""

from collections.abc import Callable, Iterator

from harness.bench import Bench
from harness.lines import Line
from harness.rows import (
    appends,
    bucket,
    bulk,
    changes,
    events,
    huge,
    provenance,
    publishing,
    queries,
    reads,
    scale,
    server,
)
from harness.sweep import sweep

ROWS: dict[str, Callable[[Bench], Iterator[Line]]] = {
    "P1": bulk.create,
    "P2": bulk.create_uncompressed,
    "P3": appends.speed,
    "P4": server.append,
    "P5": appends.size,
    "P6": appends.compaction,
    "P7": changes.scattered_updates,
    "P8": reads.by_number,
    "P9": reads.by_key,
    "P10": bulk.export,
    "P11": bulk.verify,
    "P12": bulk.archives,
    "P13": server.get_blocks,
    "P14": server.put_blocks,
    "P15": queries.on_rows,
    "P16": queries.on_columns,
    "P17": events.pipeline,
    "P18": appends.small_commands,
    "keyed": appends.with_a_key,
    "upsert": changes.upsert_and_diff,
    "proofs": provenance.proofs,
    "history": provenance.long_history,
    "remote": publishing.small,
    "transfer": publishing.whole,
    "bucket": bucket.bucket,
    "indexes": queries.indexes,
    "shapes": scale.shapes,
    "growth": scale.growth,
    "sweep": sweep,
    "huge": huge.huge,
}

ONLY_BY_NAME = ["sweep", "huge"]
"""Rows that a run of everything leaves out, for their time and disk space."""

TOOLS = {
    "python": ["P1", "P3", "P4", "P5", "P6", "P7", "P8", "P9", "P10", "P15", "P16", "shapes"],
    "kubo": ["P1", "P10", "P11", "P12", "P13", "P14"],
    "nginx": ["remote", "transfer"],
    "minio-server": ["transfer", "bucket"],
    "rclone": ["transfer"],
    "wrk": ["P4", "P13", "P14"],
    "strace": ["P3"],
}
"""The rows that need each tool, so that a run of other rows works without it."""
