"""The report and the status of a run, as users and sinks get them. docs/ explains each key."""

from typing import Literal, TypedDict

from liveoct.sources.playback import PlaybackState


class Latency(TypedDict):
    """From acquisition, in ms. None until a frame has been processed."""

    p50: float | None
    p99: float | None
    max: float | None


class StepReport(TypedDict):
    processed: int
    skipped: int
    failed: int
    absent: int
    """Frames that were acquired while the step was not in the pipeline."""
    restarts: int
    cost_ms: float | None
    latency_ms: Latency


class Report(TypedDict):
    """The counts of the whole run so far."""

    acquired: int
    recorded: int
    lost: int
    seconds: float
    lines_per_s: float
    stages: dict[str, StepReport]
    sinks: dict[str, StepReport]
    faults: list[str]
    uncorrected: list[str]
    dropped_messages: int
    config_version: int


class Status(TypedDict):
    """How the run is doing now. Sinks may add keys of their own."""

    lines_per_s: float
    """Over the last second."""
    skipped: int
    lost: int
    recording: Literal["on", "failed"] | None
    run: str | None
    failing: list[str]
    ended: bool
    stuck: bool
    locked: bool
    alarms: list[str]
    replay: PlaybackState | None
