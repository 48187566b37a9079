"""Lance, with its default settings."""

import lance
import pyarrow

from peers.arrow import stream
from peers.timing import Figures, median_read


def load(table: str, source: str) -> Figures:
    dataset = lance.write_dataset(stream(source), table)
    dataset.create_scalar_index("id", "BTREE")
    return {"rows": dataset.count_rows()}


def read_by_number(table: str) -> Figures:
    dataset = lance.dataset(table)
    return median_read(dataset.count_rows(), lambda number: dataset.take([number]), _id)


def read_by_key(table: str) -> Figures:
    dataset = lance.dataset(table)
    return median_read(
        dataset.count_rows(), lambda key: dataset.to_table(filter=f"id = {key}"), _id
    )


def _id(rows: pyarrow.Table) -> int:
    return int(rows["id"][0].as_py())
