"""Bookmarks and labels for a recording, kept in a file beside it. The recording itself is only read."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_validator

from liveoct.files.drafts import Draft
from liveoct.model.errors import InputError
from liveoct.recording.timeline import Timeline, TimelineEvent

MAX_MARKS = 2000
MAX_FILE_BYTES = 20_000_000
_OTHER_WRITER_S = 5.0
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
        """Such as "A · Frames 3 to 9, lines 10 to 80"."""
        first, last = self.first_frame, self.last_frame
        frames = f"Frame {first}" if first == last else f"Frames {first} to {last}"
        lines = "" if self.first_line is None else f", lines {self.first_line} to {self.last_line}"
        site = f"{self.site} · " if self.site else ""
        return site + frames + lines

    def overlaps(self, other: "Mark") -> bool:
        """Whether the two share a line of some frame."""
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
    """The marks and the subject of a replayed file, which are kept in a file beside it.

    A bookmark of the recording is a mark too. Once it is edited, the file's version of it holds.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self.source = timeline, Path(timeline["path"])
        self._path = review_path_of(self.source)
        self._file = self._read()

    @property
    def subject(self) -> str:
        """By default the name of the case."""
        source = self.source
        name = source.parent.name if source.stem.isdecimal() and source.suffix == ".mcap" else source.stem
        return self._file.subject or (name if name[:1].isalnum() and name.isprintable() else "subject")

    @property
    def marks(self) -> list[Mark]:
        """All marks and bookmarks, in the order of their frames."""
        bookmarks = [event for event in self._timeline["events"] if event["kind"] == "bookmark"]
        edited = {mark.id for mark in self._file.marks}
        unedited = [mark for mark in map(_recorded, bookmarks) if mark.id not in edited]
        return sorted([*unedited, *self._file.marks], key=lambda mark: (mark.first_frame, mark.first_line or 0))

    def facts(self) -> dict[str, Any]:
        """The timeline with its marks and subject, as plain data for a page."""
        marks = [m.model_dump() | {"title": m.title, "recorded": m.id.startswith(_RECORDED)} for m in self.marks]
        events = [event for event in self._timeline["events"] if event["kind"] != "bookmark"]
        return {**self._timeline, "events": events, "subject": self.subject, "marks": marks}

    def save(self, changes: Mapping[str, Any]) -> None:
        """Of the mark with their `id`, only the fields given change, so another page's edits stay."""
        with self._editing() as file:
            old = next((dict(mark) for mark in self.marks if mark.id == changes.get("id")), {})
            mark, first, last = Mark(**old | dict(changes)), self._timeline["first"], self._timeline["last"]
            if mark.label and not first <= mark.first_frame <= mark.last_frame <= last:
                raise InputError(f"{mark.title} is outside the file, which has frames {first} to {last}")
            file.marks = [*(other for other in file.marks if other.id != mark.id), mark]

    def delete(self, mark_id: str) -> None:
        """Remove a mark from the review's file."""
        with self._editing() as file:
            file.marks = [mark for mark in file.marks if mark.id != mark_id]

    def set_subject(self, subject: str) -> None:
        """Say whose tissue this is, for the labels."""
        with self._editing() as file:
            file.subject = subject

    @staticmethod
    def explained(error: ValidationError) -> str:
        """What is wrong with a mark, or with any other request of a page, in one line."""
        fault = error.errors()[0]
        key = next((part for part in reversed(fault["loc"]) if isinstance(part, str) and part != "mark"), "")
        text = fault["msg"].removeprefix("Value error, ")
        return f"{key.replace('_', ' ')}: {text}" if key else text

    def _read(self) -> _File:
        if not self._path.is_file():
            return _File()
        if self._path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{self._path} is over {MAX_FILE_BYTES // 10**6} MB; move it away")
        try:
            file = _File.model_validate_json(self._path.read_text("utf-8-sig", errors="replace"))
        except ValidationError as error:
            raise InputError(f"{self._path}: {self.explained(error)}; mend it, or move it away") from None
        if not set(file.identity) <= set(self._timeline["identity"]):
            raise InputError(f"{self._path} is of other frames than {self.source.name} has now; move it away")
        return file

    @contextmanager
    def _editing(self) -> Iterator[_File]:
        """It is read anew once it is ours, so that an edit from another run is kept."""
        with Draft(self._path, overwrite=True, wait_s=_OTHER_WRITER_S) as draft:
            self._file = self._read()
            yield self._file
            self._file.identity = self._timeline["identity"]
            draft.write_text(self._file.model_dump_json(indent=2) + "\n")
            draft.commit()


def review_path_of(source: Path) -> Path:
    return source.with_name(f"{source.name}.review.json")


def _recorded(event: TimelineEvent) -> Mark:
    texts = {key: str(event.get(key, ""))[:2000] for key in ("text", "site")}
    known: dict[str, Any] = {
        "id": f"{_RECORDED}{event['utc_ns']}",
        **dict.fromkeys(_RANGE[:2], max(event["seq"], 0)),
        **texts,
    }
    try:
        lines = dict(zip(_RANGE[2:], event.get("lines", ()), strict=False))
        return Mark.model_validate(known | lines)
    except (ValidationError, TypeError):  # a recording is data, and its lines may be anything
        return Mark(**known)
