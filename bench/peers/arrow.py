"""The CSV reader that feeds Delta and Lance."""

import pyarrow
import pyarrow.csv


def stream(source: str) -> pyarrow.RecordBatchReader:
    options = pyarrow.csv.ParseOptions(newlines_in_values=True)
    return pyarrow.csv.open_csv(source, parse_options=options)
