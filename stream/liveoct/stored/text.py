"""Rows of numbers as people and spreadsheets save them."""

import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from liveoct.files.text import read_text
from liveoct.model.errors import InputError

MAX_TEXT_BYTES = 64_000_000
MAX_ROWS = 1_000_000

_COMMENT = re.compile(r"#(?![A-Z/0]{1,9}[!?]|N/A)")  # a spreadsheet's #DIV/0! is none
_NO_VALUE = re.compile(r"nan|inf(?:inity)?", re.IGNORECASE)
_NUMBERS = re.compile(r"[-+\d.,;|eE\s]*\d\.?")
_QUOTED_COMMA = r'"[-+]?[\d.]{0,30},\d[\d.,eE+-]{0,30}"'
_PADDING = " \t,;|"


class _Row(NamedTuple):
    line: int
    text: str


def read_numbers(path: Path, *, pairs: bool = False) -> np.ndarray:
    """(row, column) float64, from text with any usual separator, decimal commas, a title, comments and empty rows.

    With `pairs`, "1,5" is two numbers.
    """
    return read_numbered_rows(path, pairs=pairs)[0]


def read_numbered_rows(path: Path, *, pairs: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """As `read_numbers`, and for each row its line in the file."""
    rows = _rows_of_numbers(path)
    separator, has_decimal_comma = _notation([row.text for row in rows], pairs)
    if has_decimal_comma:
        _refuse_thousands(path, rows, ",")
    elif separator == ";" and any("." in row.text for row in rows):
        _refuse_thousands(path, rows, ".")
    texts = [row.text.replace(",", ".") if has_decimal_comma else row.text for row in rows]
    if _is_heading_without_corner(texts, separator):
        rows, texts = rows[1:], texts[1:]
    values = _parsed(texts, separator)
    if values is None:
        raise _first_fault(path, rows, texts, separator)
    return values, np.array([row.line for row in rows])


def widest_row(head: bytes) -> int:
    """About how many numbers a row has, at most, in the start of a file. Zero if that is no text."""
    # Samples of 8 bits may happen to be letters and digits, but not with the separators of text.
    if re.search(rb"[\0-\x08\x0b\x0e-\x1f]", head) or not re.search(rb'\d"?[\s,;|]', head):
        return 0
    rows = _cleaned_rows(head.decode("utf-8-sig", "replace"))
    # The last row may be cut within a number.
    texts = (row.text.rstrip("+-eE") for row in rows)
    return max((len(re.split(r"[,;|\s]+", text)) for text in texts if _holds_numbers(text)), default=0)


def _holds_numbers(text: str) -> bool:
    """Whether a row has nothing but numbers."""
    return bool(_NUMBERS.fullmatch(_NO_VALUE.sub("0", text)))


def _cleaned_rows(text: str) -> list[_Row]:
    """Those that hold anything, without quotes, comments and empty cells at their ends."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    lines = text.splitlines()
    if re.search(f"{_QUOTED_COMMA},|, ?{_QUOTED_COMMA}", text):
        lines = [_with_semicolons(line) for line in lines]
    stripped = (_COMMENT.split(line.replace('"', ""), maxsplit=1)[0].strip(_PADDING) for line in lines)
    return [_Row(number, line) for number, line in enumerate(stripped, 1) if line]


def _with_semicolons(line: str) -> str:
    """Where quotes hold commas, only the commas outside them separate cells."""
    parts = line.split('"')
    parts[::2] = (part.replace(",", ";") for part in parts[::2])
    return '"'.join(parts)


def _rows_of_numbers(path: Path) -> list[_Row]:
    text = read_text(path, MAX_TEXT_BYTES)
    if sum(map(text.count, "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029")) > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows; save it as .npy")
    rows = _cleaned_rows(text)
    # What comes before the first row of numbers is a title or a heading.
    first = next((index for index, row in enumerate(rows) if _holds_numbers(row.text)), None)
    if first is None:
        raise InputError(f"{path} holds no numbers, or none in a row by themselves; leave out any column of text")
    numbers = rows[first].text
    while first and _is_damaged_row(rows[first - 1].text, numbers):
        first -= 1
    return rows[first:]


def _is_damaged_row(row: str, numbers: str) -> bool:
    """As many cells as a row of numbers, and a number among them: no heading looks like that."""
    separator = next((mark for mark in ";|\t," if mark in numbers), None)
    cells = [cell.strip() for cell in row.split(separator)]
    if _is_axis(cells[1:]):  # after a corner such as "depth"
        return False
    has_number = any(re.fullmatch(r"[-+]?(\d[\d.,e-]*|nan|inf)", cell.lower()) for cell in cells)
    return has_number and len(cells) == len(numbers.split(separator))


def _is_heading_without_corner(rows: list[str], separator: str | None) -> bool:
    """As pandas writes it: the columns' rising numbers, and nothing above those of the rows."""
    if len(rows) < 3 or len(rows[0].split(separator)) + 1 != len(rows[1].split(separator)):
        return False
    return _is_axis(rows[0].split(separator))


def _is_axis(cells: list[str]) -> bool:
    """Many numbers that only rise."""
    values = _parsed([";".join(cells)], ";") if len(cells) >= 16 else None
    return values is not None and bool((values[0, 1:] > values[0, :-1]).all())


def _notation(rows: list[str], pairs: bool) -> tuple[str | None, bool]:
    """The separator, or None for any blank space. And whether commas are decimal."""
    text = "\n".join(rows)
    for mark in ";|":
        if mark in text:
            return mark, "," in text
    if any(marks in text for marks in (", ", ",\t", " ,", "\t,")):
        return ",", False
    if "\t" in text and re.search(r"(?<![\d.,])\d{1,3} \d{3}(?!\d)", text):
        return "\t", "," in text  # so that 1 234 is not taken for two numbers
    if "," not in text or " " in text or "\t" in text:
        return None, "," in text
    # "835,25" is one number, unless pairs are wanted or the part before the comma counts the rows.
    if pairs or "." in text or any(row.count(",") > 1 for row in rows):
        return ",", False
    first_cells = _parsed([row.partition(",")[0] or "0" for row in rows], None)
    if first_cells is not None and counts_rows(first_cells[:, 0]):
        return ",", False
    return None, True


def _refuse_thousands(path: Path, rows: list[_Row], mark: str) -> None:
    """Among whole numbers, 1,234 may be one of them, unless another cell shows the mark to be decimal."""
    grouped = re.compile(rf"[-+]?[1-9]\d{{0,2}}\{mark}\d{{3}}")
    example, has_whole_numbers = None, False
    for row in rows:
        cells = re.split(r"[;|\s]+", row.text)
        for cell in cells[1:] or cells:  # a first column may number the rows
            if mark not in cell:
                has_whole_numbers = True
            elif grouped.fullmatch(cell):
                example = example or _Row(row.line, cell)
            else:
                return
    if example and has_whole_numbers:
        whole = int(example.text.replace(mark, ""))
        raise InputError(
            f"{path}, line {example.line}: '{example.text}' may be {whole} or {whole / 1000}; "
            "save it with no separator of thousands, or with another number of decimals"
        )


def counts_rows(column: np.ndarray) -> bool:
    return bool(len(column) > 2 and column[0] in (0, 1) and (column[1:] == column[:-1] + 1).all())


def _parsed(rows: list[str], separator: str | None) -> np.ndarray | None:
    try:
        return np.loadtxt(rows, delimiter=separator, comments=None, ndmin=2)
    except ValueError:
        return None


def _first_fault(path: Path, rows: list[_Row], texts: list[str], separator: str | None) -> InputError:
    columns = len(texts[0].split(separator))
    for row, text in zip(rows, texts, strict=True):
        cells = text.split(separator)
        for cell, as_written in zip(cells, row.text.split(separator), strict=False):
            try:
                float(cell.encode("ascii").replace(b"_", b"?"))  # NumPy takes fewer forms than Python does
            except ValueError:
                return InputError(f"{path}, line {row.line}: '{as_written.strip():.40}' is not a number; correct it")
        if len(cells) != columns:
            return InputError(
                f"{path}, line {row.line}: {len(cells)} values, but earlier lines have {columns}; "
                "give each line the same number"
            )
    return InputError(f"{path} holds something that is not a number; correct it")
