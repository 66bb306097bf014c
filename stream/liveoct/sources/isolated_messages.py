"""What a run and a source in a process of its own say to each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from liveoct.ipc.messages import Message
from liveoct.model.description import Description
from liveoct.model.frame import Event, Gap, Header
from liveoct.sdk.plugin import Kind


@dataclass
class SourceOrder:
    """From which another process loads the source."""

    __pydantic_config__ = Message.__pydantic_config__

    use: str
    kind: Kind
    where: str
    file: Path | None
    settings: dict[str, Any]
    text: np.ndarray
    """The bytes of the plugin's file."""


@dataclass
class Recognise(Message):
    source: SourceOrder
    head: bytes


@dataclass
class Open(Message):
    source: SourceOrder
    system: dict[str, Any]
    """Only the keys that the user has set."""


@dataclass
class WarmUp(Message):
    frame_period_s: float | None


@dataclass
class GetNotes(Message):
    pass


@dataclass
class BeginPass(Message):
    """It has no answer. Several may be under way at once, so each has a number."""

    number: int
    first: int | None
    """The frame to begin at, for a reader that can seek."""


@dataclass
class Next(Message):
    of_pass: int


@dataclass
class EndPass(Message):
    """It has no answer."""

    number: int


@dataclass
class Close(Message):
    pass


ORDERS = (Next, BeginPass, EndPass, GetNotes, WarmUp, Close, Open, Recognise)


@dataclass(kw_only=True)
class Answer(Message):
    number: int = 0
    """Counts the answers, so that one which is dropped as malformed can't shift the others."""


@dataclass
class Recognised(Answer):
    is_its_own: bool


@dataclass
class Opened(Answer):
    description: Description
    complete: bool
    can_seek: bool
    span: tuple[int, int] | None


@dataclass
class Notes(Answer):
    """What a reader knows of its file without reading the frames."""

    events: list[Event]
    gaps: list[Gap]
    identity: list[str]


@dataclass
class WarmedUp(Answer):
    pass


@dataclass
class GaveArrays(Answer):
    form: Literal["array", "mapping", "frame"]
    header: Header = Header()  # noqa: RUF009
    is_placed: bool = False
    """Whether the source set the header's place, which its value alone doesn't tell."""


@dataclass
class GaveOther(Answer):
    """With nothing in it, the source is waiting."""

    description: Description | None = None
    gap: Gap | None = None
    event: Event | None = None


@dataclass
class PassEnded(Answer):
    complete: bool


@dataclass
class Closing(Message):
    pass


@dataclass
class Closed(Message):
    pass


ANSWERS = (GaveArrays, GaveOther, PassEnded, Notes, WarmedUp, Closing, Closed, Opened, Recognised)
