"""What the threads, processes and computers of a run say to each other. Arrays travel beside a message, by key."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar, cast

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from liveoct.ipc import wire
from liveoct.model.description import ArraySpec, Description
from liveoct.model.frame import Event, Gap, Header
from liveoct.sdk.plugin import Compute, Kind
from liveoct.sdk.subscription import Wishes

Fit = Mapping[str, Any]
"""What a stage has learnt from the frames, as plain data of its own choosing."""
Specs = dict[str, ArraySpec]


class Message:
    """The base of all messages, which are dataclasses. On the wire, the name of the class is the `type`."""

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)


Expected = TypeVar("Expected", bound=Message)
Letter = tuple[Message, dict[str, Any]]
"""A message and its arrays, which between threads may be `Deferred`."""


def pack(message: Message) -> wire.Message:
    return {"type": type(message).__name__, **vars(message)}


def unpack(fields: wire.Message, expected: Sequence[type[Expected]]) -> Expected:
    """Raises `MessageError` unless the fields make up one of the `expected` messages."""
    for kind in expected:
        if kind.__name__ == fields.get("type"):
            try:
                return cast(Expected, _checker(cast(type, kind)).validate_python(fields))
            except ValidationError as error:
                raise wire.MessageError(str(error)) from None
    raise wire.MessageError(f"a message of the type {fields.get('type')!r:.40} is not expected here")


def as_array(text: bytes | None) -> np.ndarray:
    """A file's bytes for a message, whose head has little room."""
    return np.frombuffer(text or b"", np.uint8)


@cache
def _checker(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


# From the hub to a worker. It answers each but `Abort`.


@dataclass
class StepOrder:
    """A wired step as plain data, from which another process loads it."""

    __pydantic_config__ = Message.__pydantic_config__

    name: str
    use: str
    kind: Kind
    where: str
    compute: Compute
    settings: dict[str, Any]
    reads: dict[str, str]
    writes: dict[str, str]
    code: str
    """The digest that the plugin's files must have there, if it is not a trusted package's."""
    text: np.ndarray
    """The bytes of its file."""
    texts: dict[str, np.ndarray]
    """Likewise, of the modules that it is made of, by path."""


@dataclass
class Load(Message):
    steps: Sequence[StepOrder]
    batch: int
    fits: dict[str, Fit]
    address: str | None
    """Of the copy that this one replaces, where its viewers are still looking."""


@dataclass
class Describe(Message):
    description: Description
    specs: Specs
    """Of the worker's inputs."""
    reads: dict[str, str]
    spares: dict[str, str]
    """These two are a sink's wiring, which changes with the stages before it."""


@dataclass
class Process(Message):
    """One frame."""

    header: Header
    returns: Sequence[str]
    """The keys of the arrays that someone takes."""


@dataclass
class Forget(Message):
    """The last frame was a trial."""


@dataclass
class ShowLate(Message):
    """For a display: a frame beside its newest, for the sake of a result that it has missed."""

    header: Header


@dataclass
class Inform(Message):
    status: Mapping[str, Any]


@dataclass
class Notify(Message):
    event: Event


@dataclass
class End(Message):
    gaps: Sequence[Gap]
    complete: bool


@dataclass
class Abort(Message):
    """For whoever holds the worker's process."""

    reason: str


ORDERS = (Process, Inform, ShowLate, Notify, Describe, Load, Forget, End)

# From a worker to the hub.


FrameState = Literal["processed", "skipped", "failed"]


class Outcome(NamedTuple):
    """What became of one frame at one step."""

    state: FrameState
    at_ns: int = 0
    """On the monotonic clock."""
    cost_ns: int = 0


@dataclass
class Loaded(Message):
    pass


@dataclass
class Described(Message):
    version: int
    specs: Specs
    """Of the worker's outputs."""
    address: str | None


@dataclass
class Processed(Message):
    seq: int
    outcomes: Sequence[Outcome]
    """One for each of the worker's steps."""
    fits: dict[str, Fit] = field(default_factory=dict)
    """Only those that are new."""
    lazy: Sequence[str] = ()
    """The keys of results that the worker computes only for the frames in which they are asked for."""


@dataclass
class Informed(Message):
    facts: dict[str, Any] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    subscription: Wishes | None = None


@dataclass
class Noted(Message):
    """The answer to an order that has no result."""


@dataclass
class Ended(Message):
    pass


@dataclass
class Fault(Message):
    """It comes before the answer to the order that caused it."""

    step: str
    text: str
    traceback: str = ""


ANSWERS = (Processed, Informed, Noted, Fault, Described, Loaded, Ended)

# From the thread that stands in for a worker.


@dataclass
class Died(Message):
    text: str
    traceback: str = ""
    cut: bool = False
    """Only the link to its host is lost, which may heal."""


@dataclass
class Dropped(Message):
    """So many of the worker's messages were malformed."""

    count: int


@dataclass
class Gone(Message):
    """The last message of every thread."""


# Between a scanner's computer and a host.


@dataclass
class Start(Message):
    release: str
    max_memory_mb: float | None


@dataclass
class Ping(Message):
    pass


# From anything that has been started.


@dataclass
class Hello(Message):
    """The first message of a child process, and of a source's thread once its source is ready."""
