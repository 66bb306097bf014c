"""Bookmarks and labels for a recording, kept in a file beside it. The recording itself is only read."""

import csv
import io
import secrets
from collections.abc import Mapping
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from liveoct import InputError
from liveoct_plugins.export.partial import whole_file

MAX_MARKS = 2000
MAX_FILE_BYTES = 20_000_000
_RECORDED = "recorded-"
_RANGE = ("first_frame", "last_frame", "first_line", "last_line")


def _no_formula(name: str) -> str:
    if (name and not name[0].isalnum()) or not name.isprintable():
        raise ValueError("must be one line that begins with a letter or a digit, or a spreadsheet may run it")
    return name


Name = Annotated[str, Field(max_length=200), AfterValidator(_no_formula)]
Text = Annotated[str, Field(max_length=2000)]


class Mark(BaseModel):
    """A bookmark, a biopsy site or a labelled range. Ranges include both ends, and no lines means all."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    id: str = Field(default_factory=lambda: secrets.token_hex(8), max_length=64)
    first_frame: NonNegativeInt
    last_frame: NonNegativeInt
    first_line: NonNegativeInt | None = None
    last_line: NonNegativeInt | None = None
    text: Text = ""
    site: Text = ""
    label: Name = ""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if (self.first_line is None) != (self.last_line is None):
            raise ValueError("give both a first and a last line, or neither")
        if self.first_frame > self.last_frame or (self.first_line or 0) > (self.last_line or 0):
            raise ValueError("a range ends before it begins; swap its first and last")
        return self

    @property
    def title(self) -> str:
        first, last = self.first_frame, self.last_frame
        frames = f"Frame {first}" if first == last else f"Frames {first} to {last}"
        lines = "" if self.first_line is None else f", lines {self.first_line} to {self.last_line}"
        return f"{self.site} · " * bool(self.site) + frames + lines

    def overlaps(self, other: "Mark") -> bool:
        lines = [(m.first_line or 0, float("inf") if m.last_line is None else m.last_line) for m in (self, other)]
        frames = [(mark.first_frame, mark.last_frame) for mark in (self, other)]
        return all(one[0] <= two[1] and two[0] <= one[1] for one, two in (frames, lines))


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, validate_assignment=True)

    format: Literal[1] = 1
    identity: list[str] = []
    subject: Name = ""
    marks: list[Mark] = Field(default=[], max_length=MAX_MARKS)


class Review:
    """A bookmark of the recording is a mark too. Once it is edited, the file's version of it holds."""

    def __init__(self, timeline: Mapping[str, Any]) -> None:
        self._timeline, self.source = timeline, Path(timeline["path"])
        self._path = self.source.with_name(f"{self.source.name}.review.json")
        self._file = _File()
        if self._path.exists():
            if self._path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"{self._path} is over {MAX_FILE_BYTES // 10**6} MB; move it away")
            try:
                self._file = _File.model_validate_json(self._path.read_text("utf-8-sig", errors="replace"))
            except ValidationError as error:
                raise InputError(f"{self._path}: {explained(error)}; mend it, or move it away") from None
            if not set(self._file.identity) <= set(timeline["identity"]):
                raise InputError(f"{self._path} is of other frames than {self.source.name} has now; move it away")

    @property
    def subject(self) -> str:
        """By default the name of the case."""
        source = self.source
        name = source.parent.name if source.stem.isdecimal() and source.suffix == ".mcap" else source.stem
        return self._file.subject or (name if name[:1].isalnum() and name.isprintable() else "subject")

    @property
    def marks(self) -> list[Mark]:
        bookmarks = [event for event in self._timeline["events"] if event["kind"] == "bookmark"]
        marks = {mark.id: mark for mark in (*map(_recorded, bookmarks), *self._file.marks)}
        return sorted(marks.values(), key=lambda mark: (mark.first_frame, mark.first_line or 0))

    def facts(self) -> dict[str, Any]:
        marks = [m.model_dump() | {"title": m.title, "recorded": m.id.startswith(_RECORDED)} for m in self.marks]
        events = [event for event in self._timeline["events"] if event["kind"] != "bookmark"]
        return {**self._timeline, "events": events, "subject": self.subject, "marks": marks}

    def save(self, changes: Mapping[str, Any]) -> None:
        """Of the mark with their `id`, only the fields given change, so another page's edits stay."""
        old = next((dict(mark) for mark in self.marks if mark.id == changes.get("id")), {})
        mark, first, last = Mark(**old | dict(changes)), self._timeline["first"], self._timeline["last"]
        if mark.label and not first <= mark.first_frame <= mark.last_frame <= last:
            raise InputError(f"{mark.title} is outside the file, which has frames {first} to {last}")
        self._write(marks=[*(other for other in self._file.marks if other.id != mark.id), mark])

    def delete(self, mark_id: str) -> None:
        self._write(marks=[mark for mark in self._file.marks if mark.id != mark_id])

    def set_subject(self, subject: str) -> None:
        self._write(subject=subject)

    def labels_csv(self) -> bytes:
        """With a byte order mark, for Excel."""
        if not (labelled := [mark for mark in self.marks if mark.label]):
            raise InputError("no mark has a class yet; give one to a site or a range")
        for one, other in combinations(labelled, 2):
            if one.overlaps(other):
                raise InputError(f"'{one.title}' and '{other.title}' overlap; change a range, or clear a class")
        name, text = self.source.name, io.StringIO()
        table = csv.writer(text)
        table.writerow(("file", "subject", "label", *_RANGE))
        for mark in labelled:
            file = name if name[0].isalnum() else f"./{name}"
            table.writerow((file, self.subject, mark.label, *(getattr(mark, key) for key in _RANGE)))
        return text.getvalue().encode("utf-8-sig", errors="replace")

    def _write(self, **changes: Any) -> None:
        self._file = _File(**dict(self._file) | changes | {"identity": self._timeline["identity"]})
        with whole_file(self._path, overwrite=True) as partial:
            partial.write_text(self._file.model_dump_json(indent=2) + "\n", encoding="utf-8")


def explained(error: ValidationError) -> str:
    fault = error.errors()[0]
    key = next((part for part in reversed(fault["loc"]) if isinstance(part, str) and part != "mark"), "")
    return f"{key.replace('_', ' ')}: " * bool(key) + fault["msg"].removeprefix("Value error, ")


def _recorded(event: Mapping[str, Any]) -> Mark:
    texts = {key: str(event.get(key, ""))[:2000] for key in ("text", "site")}
    known = {"id": f"{_RECORDED}{event['utc_ns']}", **dict.fromkeys(_RANGE[:2], max(event["seq"], 0)), **texts}
    try:
        return Mark(**known, **dict(zip(_RANGE[2:], event.get("lines", ()), strict=False)))
    except (ValidationError, TypeError):  # a recording is data, and its lines may be anything
        return Mark(**known)
