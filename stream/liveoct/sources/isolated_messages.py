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
class Rewind(Message):
    """Begin a pass. It has no answer."""


@dataclass
class Next(Message):
    pass


@dataclass
class Close(Message):
    pass


ORDERS = (Next, Rewind, WarmUp, Close, Open, Recognise)


@dataclass
class Recognised(Message):
    is_its_own: bool


@dataclass
class Opened(Message):
    description: Description
    complete: bool


@dataclass
class WarmedUp(Message):
    pass


@dataclass
class GaveArrays(Message):
    form: Literal["array", "mapping", "frame"]
    header: Header = Header()  # noqa: RUF009


@dataclass
class GaveOther(Message):
    """With nothing in it, the source is waiting."""

    description: Description | None = None
    gap: Gap | None = None
    event: Event | None = None


@dataclass
class PassEnded(Message):
    pass


@dataclass
class Closing(Message):
    pass


@dataclass
class Closed(Message):
    pass


ANSWERS = (GaveArrays, GaveOther, PassEnded, WarmedUp, Closing, Closed, Opened, Recognised)
