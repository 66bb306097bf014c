"""What the commands of a run return. At run time each is a plain dict."""

from typing import Any, Literal, TypedDict

from liveoct.engine.status import Status, StepReport
from liveoct.sources.playback import PlaybackState


class Change(TypedDict):
    text: str
    """What was done, for a person."""
    config_version: int


class RecordingChange(Change):
    path: str


class Bookmark(TypedDict):
    text: str
    seq: int
    """The frame that was marked."""


class Position(PlaybackState):
    """Of a replay."""

    text: str


StepState = Literal["running", "restarting", "given up", "ended"]


class StepStatus(StepReport):
    state: StepState
    run_in: str
    """A thread, a process, or the host's address."""
    after: list[str]
    """The steps whose arrays it takes."""
    fitted: bool


class StageStatus(StepStatus):
    """With the other keys of its record in a description's `pipeline` too."""

    use: str
    code: str
    settings: dict[str, Any]


class RunStatus(Status):
    """The status that sinks get, with the report so far, and the state of each step that the run has now."""

    source: str
    console: str | None
    """Its address."""
    case: str | None
    recording_path: str | None
    stages: dict[str, StageStatus]
    sinks: dict[str, StepStatus]
    acquired: int
    recorded: int
    seconds: float
    faults: list[str]
    uncorrected: list[str]
    dropped_messages: int
    config_version: int
