"""The labels file, as a spreadsheet in any locale saves it."""

import csv
import io
import logging
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from pathlib import Path, PureWindowsPath

from liveoct import InputError, beside, note_input, read_text

log = logging.getLogger(__name__)

MAX_BYTES = 20_000_000
END = 2**62
"""The last frame, line or depth, where none is given."""
_REQUIRED = ("file", "subject", "label")
_SYNONYMS = {"start": "first", "from": "first", "begin": "first", "end": "last", "to": "last", "stop": "last"}
_SYNONYMS |= {"frames": "frame", "lines": "line", "depths": "depth", "top": "first", "bottom": "last"}
_AXES = ("frame", "line", "depth")
_RANGES = tuple(f"{end}_{axis}" for axis in _AXES for end in ("first", "last"))
_RANGE_WORDS = {*_AXES, "first", "last", "min", "max", "no", "nr", "number", "index", "range", "a", "scan", "mm", "um"}


@dataclass(frozen=True, eq=False)
class Row:
    """Ranges include both ends. Depths are pixels from zero delay."""

    where: str
    file: Path
    subject: str
    label: str
    first_frame: int
    last_frame: int
    first_line: int
    last_line: int
    first_depth: int = 0
    last_depth: int = END


def read_labels(path: Path) -> list[Row]:
    """Subjects and labels that differ only in letter case are one, with their first spelling."""
    table = _table(path)
    columns = _columns(*next(table), path)
    rows = []
    subjects: dict[str, str] = {}
    labels: dict[str, str] = {}
    for number, cells in table:
        where = f"{path}, row {number}"
        if _is_heading(cells):  # another, where two tables were joined
            columns = _columns(number, cells, path)
            continue
        if len(cells) > len(columns) and any(cells[len(columns) :]):
            raise InputError(f"{where} has more cells than the heading; put quotes around text with a separator in it")
        given = dict.fromkeys((*_REQUIRED, *_RANGES), "") | dict(zip(columns, cells, strict=False))
        if empty := next((key for key in _REQUIRED if not given[key]), None):
            raise InputError(f"{where}: {empty} is empty; fill it in, or delete the row")
        subject, label = _tidied(given["subject"]), _tidied(given["label"])
        subject = subjects.setdefault(subject.casefold(), subject)
        label = labels.setdefault(label.casefold(), label)
        if label.casefold() == "unknown":
            raise InputError(
                f"{where}: label is '{label}', which is what a model says of no class; rename it, or delete the row"
            )
        ends = [_whole(given[key], f"{where}: {key}", END if key.startswith("last") else 0) for key in _RANGES]
        for first, last, kind in zip(ends[::2], ends[1::2], _AXES, strict=True):
            if first > last:
                raise InputError(f"{where}: first_{kind} is {first} and last_{kind} is {last}; swap them")
        rows.append(Row(where, Path(given["file"]), subject, label, *ends))
    if not rows:
        raise InputError(f"{path} has no row below its heading; label some scans")
    rows = _located(rows, path)
    note_input(*{row.file for row in rows})
    _check_apart(rows)
    return rows


def _located(rows: list[Row], labels: Path) -> list[Row]:
    """With the real paths of their files."""
    old_home = _old_home({str(row.file) for row in rows})
    located = []
    for row in rows:
        file, written = beside(labels.parent, row.file), PureWindowsPath(row.file)
        if old_home and written.root:
            moved = labels.parent.resolve().joinpath(*written.parts[len(old_home) :])
            if moved.parent.name == written.parent.name:  # every case has a 0001.mcap, so only this says whose it is
                file = moved
        if not _exists(file):
            raise InputError(f"{row.where}: there is no file {file}; give its path from the folder of {labels.name}")
        located.append(replace(row, file=file.resolve()))
    if old_home:
        log.warning("%s: its scans are no longer in the folder '%s', so those beside it are read", labels, old_home[-1])
    return located


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path's own raises for a name that is too long)


def _old_home(names: set[str]) -> tuple[str, ...]:
    """The parts of the folder that all whole paths share, if none of them is left: it has moved, with the labels."""
    whole = [name for name in names if PureWindowsPath(name).root]
    if not whole or any(_exists(beside(Path(), name)) for name in whole):
        return ()
    levels = zip(*(PureWindowsPath(name).parent.parts for name in whole), strict=False)
    return tuple(level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels))


def _table(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, from the heading on, with their numbers. The heading shows the separator."""
    text = read_text(path, MAX_BYTES)
    for line in text.splitlines()[:100]:
        for separator in ",;\t|":
            if not _is_heading(line.split(separator)):
                continue
            rows = _numbered_rows(text, separator, path)
            from_the_heading = list(dropwhile(lambda row: not _is_heading(row[1]), rows))
            if from_the_heading:
                return ((number, cells) for number, cells in from_the_heading if any(cells) and not _is_comment(cells))
    raise InputError(f"{path} has no heading with the columns file, subject and label; add the ones that are missing")


def _numbered_rows(text: str, separator: str, path: Path) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [(number, [cell.strip() for cell in cells]) for number, cells in enumerate(reader, 1)]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; check its quotes") from None


def _is_heading(cells: list[str]) -> bool:
    return set(_REQUIRED) <= {_name(cell) for cell in cells}


def _tidied(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(cells[2:])


def _name(heading: str) -> str:
    """ "First Frame", "frameStart" and "from-frame" are all first_frame."""
    words = re.findall(
        r"first|last|start|begin|(?:frame|line|depth)s?|[a-z]+?(?=frame|line|depth|$|[^a-z])", heading.lower()
    )
    words = [_SYNONYMS.get(word, word) for word in words if word not in ("px", "pixel", "pixels")]
    return "_".join(sorted(words, key=lambda word: word in _AXES))


def _columns(number: int, headings: list[str], path: Path) -> list[str]:
    columns = [_name(heading) for heading in headings]
    for heading, column in zip(headings, columns, strict=True):
        if column in (*_REQUIRED, *_RANGES) and columns.count(column) > 1:
            raise InputError(f"{path}, row {number}: the column {column} stands twice; keep one")
        # Left out, it would label far more than was meant.
        words = set(column.split("_"))
        if column not in _RANGES and words & {*_AXES, "first", "last"} and words <= _RANGE_WORDS:
            raise InputError(f"{path}, row {number}: the column '{heading}' is unknown; use {', '.join(_RANGES)}")
    return columns


def _whole(text: str, where: str, default: int) -> int:
    if not text:
        return default
    plain = re.sub(r"[\s'\N{RIGHT SINGLE QUOTATION MARK}]", "", unicodedata.normalize("NFKC", text)).removeprefix("+")
    if re.fullmatch(r"[1-9]\d{0,2}[.,]000", plain):
        raise InputError(
            f"{where} is '{text}', which may be {plain[:-4]} or {plain[:-4]}000; write it with digits only"
        )
    if match := re.fullmatch(r"(\d{1,15})([.,]0+)?|([1-9]\d{0,2}([.,])\d{3}(\4\d{3}){0,3})((?!\4)[.,]0+)?", plain):
        return int(match[1] or re.sub(r"\D", "", match[3]))
    raise InputError(f"{where} is '{text:.40}'; give a whole number, counting from 0")


def _check_apart(rows: list[Row]) -> None:
    open_rows: dict[Path, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.first_frame):
        others = open_rows[row.file] = [other for other in open_rows[row.file] if other.last_frame >= row.first_frame]
        for other in others:
            shares_depths = other.first_depth <= row.last_depth and row.first_depth <= other.last_depth
            if other.first_line <= row.last_line and row.first_line <= other.last_line and shares_depths:
                raise InputError(
                    f"{row.where} overlaps {other.where.rpartition(', ')[2]} in {row.file.name}; "
                    "change a range, which includes both its ends"
                )
        others.append(row)
