"""The table of an archive: a row for each recording."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, TypedDict

from liveoct.engine.status import Report
from liveoct.files.drafts import Draft
from liveoct.files.outputs import as_cell, disk_errors

_OTHER_WRITER_S = 60.0
_FIRST_COLUMNS = ("source", "output", "status", "error")


class Row(TypedDict, total=False):
    """What became of one source. Each class of tissue has a further key, `share:NAME`."""

    source: str
    output: str
    status: Literal["done", "done earlier", "failed", "not done"]
    error: str
    frames: int
    seconds: float
    complete: bool
    lines: int
    samples: int
    simulated: bool
    missing_frames: int
    tissue_share: float
    attenuation_per_mm: float
    uncorrected: str
    report: Report
    """It is not in the file."""


_Cells = dict[str, object]
"""A row as the file has it, by column."""


def write_table(rows: Sequence[Row], path: Path) -> None:
    """An earlier table's rows for other outputs stay, so that an archive may be done in parts, even at once."""
    lines = [_cells_of(row) for row in rows]
    with Draft(path, overwrite=True, wait_s=_OTHER_WRITER_S) as draft, disk_errors(path):
        if is_table(path):
            lines = _merged(_read(path), lines)
        columns = list(_FIRST_COLUMNS)
        for cells in lines:
            columns += [column for column in cells if column not in columns]
        with draft.path.open("w", encoding="utf-8", errors="replace", newline="") as file:
            table = csv.writer(file)
            table.writerow(map(as_cell, columns))
            for cells in lines:
                table.writerow(cells.get(column, "") for column in columns)
        draft.commit()


def is_table(path: Path) -> bool:
    """Whether it is one of these, which the next run may replace."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(100).startswith(",".join(_FIRST_COLUMNS).encode())


def _cells_of(row: Row) -> _Cells:
    return {key: as_cell(value) if isinstance(value, str) else value for key, value in row.items() if key != "report"}


def _read(path: Path) -> list[_Cells]:
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        lines = list(csv.DictReader(file, restval=""))
    # Under None are the cells beyond the last heading.
    return [{column: cell for column, cell in cells.items() if column is not None} for cells in lines]


def _merged(earlier: list[_Cells], later: list[_Cells]) -> list[_Cells]:
    """A source that has no new output keeps the figures of its old one."""
    outputs = {new["output"] for new in later if new.get("output")}
    kept = {old["source"]: old for old in earlier if old["output"] and old["output"] not in outputs}
    merged = []
    for new in later:
        old = kept.pop(new["source"], None)
        if old is None or new.get("output"):
            merged.append(new)
        elif new["status"] == "not done":
            merged.append(old)
        else:
            merged.append(old | {"status": new["status"], "error": new.get("error", "")})
    return [*kept.values(), *merged]
