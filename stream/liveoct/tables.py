"""Tables of numbers that a system file names: `.npy`, MAT, bare float32, or text as people save it."""

import re
import unicodedata
from pathlib import Path

import numpy as np

from liveoct.errors import InputError
from liveoct.file_use import note_input
from liveoct.settings import read_text
from liveoct.variables import is_container, read_variable

MAX_TABLE_BYTES = 64_000_000


def read_table(path: Path, *, pairs: bool = False) -> np.ndarray:
    """The numbers in a file, or in `FILE:VARIABLE`. A column of row numbers is left out, unless rows are `pairs`."""
    name, colon, variable = str(path).rpartition(":")
    path, variable = (Path(name), variable) if colon and not path.exists() and Path(name).is_file() else (path, "")
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    note_input(path)
    with path.open("rb") as file:
        head = file.read(4096)
    if head.startswith(np.lib.format.MAGIC_PREFIX) or path.suffix.lower() == ".npy":
        return _read_npy(path)
    if is_container(head):
        return read_variable(path, variable, MAX_TABLE_BYTES)
    if min(head, default=9) < 9 and path.stat().st_size <= MAX_TABLE_BYTES and not path.stat().st_size % 4:
        values = np.fromfile(path, "<f4")
        if (((abs(values) > 1e-12) & (abs(values) < 1e12)) | (values == 0)).all():
            return values
    return _read_text_table(path, pairs)


def _read_text_table(path: Path, pairs: bool) -> np.ndarray:
    text = unicodedata.normalize("NFKC", read_text(path, MAX_TABLE_BYTES))
    lines = text.replace('"', "").replace("\N{MINUS SIGN}", "-").splitlines()
    # A spreadsheet's #DIV/0! is no comment.
    rows = [
        (n, row)
        for n, line in enumerate(lines, 1)
        if (row := re.split(r"#(?![A-Z/0]+[!?]|N/A)", line)[0].strip(" \t,;"))
    ]
    # What comes before the first row of numbers is a title or a heading.
    first = next((i for i, (_, row) in enumerate(rows) if re.fullmatch(r"[-+\d.,;eE\s]*\d\.?", row)), None)
    if first is None:
        raise InputError(f"{path} holds no numbers, or none in a row by themselves; leave out any column of text")
    while first and _is_damaged_row(rows[first - 1][1], rows[first][1]):
        first -= 1
    rows = rows[first:]
    decimal_comma = _has_decimal_comma([row for _, row in rows], pairs)
    table: list[list[float]] = []
    for number, row in rows:
        cells = re.split(r"[,;\s]+", row.replace(",", ".") if decimal_comma else row)
        try:
            table.append([float(cell) for cell in cells])
        except ValueError:
            raise InputError(f"{path}, line {number}: '{row:.40}' is not a number; correct it") from None
        if len(cells) != len(table[0]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} values, but earlier lines have {len(table[0])}; "
                "give each line the same number"
            )
    values = np.array(table)
    counting = [_counts_rows(column) for column in values.T[:3]]
    return values[:, int(counting[0])] if not pairs and len(counting) == 2 and any(counting) else values


def _is_damaged_row(row: str, numbers: str) -> bool:
    """As many cells as a row of numbers, and a number among them: no heading looks like that."""
    separator = next((mark for mark in ";\t," if mark in numbers), None)
    cells = [cell.strip() for cell in row.split(separator)]
    has_number = any(re.fullmatch(r"[-+]?(\d[\d.,e-]*|nan|inf)", cell.lower()) for cell in cells)
    return has_number and len(cells) == len(numbers.split(separator))


def _has_decimal_comma(rows: list[str], pairs: bool) -> bool:
    text = "\n".join(rows)
    if "." in text or re.search(r",\s", text):
        return False
    if re.search(r"[;\t ]", text):
        return True
    # "835,25" is one number, unless pairs are wanted or the part before the comma counts the rows.
    cells = [row.split(",") for row in rows]
    if pairs or any(len(row) > 2 for row in cells):
        return False
    return not all(row[0].isdigit() for row in cells) or not _counts_rows(np.array([int(r[0]) for r in cells]))


def _counts_rows(column: np.ndarray) -> bool:
    return bool(len(column) > 2 and column[0] in (0, 1) and (np.diff(column) == 1).all())


def _read_npy(path: Path) -> np.ndarray:
    try:
        mapped = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        raise InputError(f"{path} is cut, or is not a NumPy array of numbers ({error}); save it again") from None
    if mapped.nbytes > MAX_TABLE_BYTES or mapped.dtype.kind not in "iuf":
        raise InputError(f"{path} must hold real numbers, {MAX_TABLE_BYTES // 10**6} MB at most; save it again")
    return np.array(mapped)
