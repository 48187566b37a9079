"""The results of a run, as Markdown and as JSON."""

import json
from dataclasses import asdict, dataclass, field

from harness.lines import Line, digits

COLUMNS = ["Row", "Work", "Cullet", "Against", "Its figure", "Ratio", "Target", "Result"]
VERDICTS = {True: "holds", False: "**falls short**", None: ""}


@dataclass(frozen=True)
class Setting:
    rows: int
    repeat: int
    cores: int


@dataclass
class Result:
    row: str
    lines: list[Line] = field(default_factory=list)
    error: str | None = None


def markdown(setting: Setting, results: list[Result]) -> str:
    """The numbered rows share a table; each named one has its own."""
    tables: dict[str, list[list[str]]] = {}
    settings = {result.row: [*line.series] for result in results for line in result.lines}
    for result in results:
        table = tables.setdefault("targets" if result.row.startswith("P") else result.row, [])
        table += [[result.row, *_cells(line)] for line in result.lines]
        if result.error:
            table.append([result.row, result.error, "", "", "", "", "", "**failed**"])
    verdicts = [line.holds for result in results for line in result.lines]
    text = [
        f"{setting.rows:,} rows; median of {setting.repeat}; {setting.cores} cores. "
        f"Targets that hold: {verdicts.count(True)}. That fall short: {verdicts.count(False)}. "
        f"Rows that failed: {sum(bool(result.error) for result in results)}."
    ]
    for title, table in tables.items():
        text += ["", f"## {title.capitalize()}", ""]
        columns = COLUMNS + settings.get(title, [])
        for cells in [columns, ["---"] * len(columns), *table]:
            text.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(text)


def json_text(setting: Setting, results: list[Result]) -> str:
    return json.dumps(asdict(setting) | {"results": list(map(asdict, results))}, indent=2) + "\n"


def _cells(line: Line) -> list[str]:
    return [
        line.work,
        str(line.ours),
        line.against,
        str(line.theirs or ""),
        "" if line.ratio is None else f"{digits(line.ratio)}x {line.ratio_of}",
        line.target,
        VERDICTS[line.holds],
        *line.series.values(),
    ]
