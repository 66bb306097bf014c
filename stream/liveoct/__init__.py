"""liveoct: a streaming plugin framework for optical coherence tomography.

Plugins and drivers use only the names exported here. Readers of files also have `liveoct.stored`, and commands
`liveoct.options`.
"""

from liveoct.archive.api import process_all
from liveoct.files.drafts import Draft, commit_all, whole_files
from liveoct.files.file_use import note_input, tracks_files
from liveoct.files.outputs import as_cell, check_output, disk_errors, put_in_place, remedy_for, unused_path
from liveoct.files.text import beside, read_text, read_toml
from liveoct.ipc.wire import decode as decode_message
from liveoct.model.buffers import empty
from liveoct.model.description import UNCORRECTED, ArraySpec, Axis, Description
from liveoct.model.errors import FrameError, InputError, LiveOCTError, RunError
from liveoct.model.frame import SEEK, Event, Frame, Gap, Header, LineFlag, Place, read_only
from liveoct.model.scan_pattern import Pattern
from liveoct.model.staleness import STALE_FRAME_PERIODS, STALE_MS, stale_after_ms
from liveoct.model.system import Scan, System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.recording.reader import Recording
from liveoct.recording.review import Mark, Review
from liveoct.recording.shown import Layer, shown_event
from liveoct.recording.writer import RecordingWriter
from liveoct.sdk.deferred import Deferred
from liveoct.sdk.drawing import DescribedFrame
from liveoct.sdk.extras import require_extra
from liveoct.sdk.hooks import (
    Closes,
    GivesEvents,
    HearsEvents,
    HearsGaps,
    HearsStatus,
    ImpliesFiles,
    Prepares,
    Serves,
    ShowsLateResults,
    Subscribes,
    WritesSideFiles,
)
from liveoct.sdk.packages import installed
from liveoct.sdk.plugin import Sink, reader, sink, source, stage
from liveoct.sdk.settings import parse_assignments, validate
from liveoct.sdk.sources import (
    SYNC,
    Closable,
    HasCompleteness,
    HasEvents,
    HasGaps,
    HasIdentity,
    HasSpan,
    Seekable,
    Source,
    SourceItem,
    WarmsUp,
)
from liveoct.sdk.subscription import Wishes
from liveoct.sdk.threads import thread_budget
from liveoct.session.api import process, run, stream
from liveoct.session.client import Remote, connect
from liveoct.session.info import info
from liveoct.session.results import Results
from liveoct.session.run import Run
from liveoct.session.stacking import Stacker
from liveoct.session.streaming import Stream
from liveoct.sources.describing import ASSUMED_RANGE_DB
from liveoct.sources.feed import Feed
from liveoct.sources.opening import frames_shape, split_settings
from liveoct.sources.opening import open_source as open
from liveoct.sources.system_file import load_system, make_system

__all__ = [
    "ASSUMED_RANGE_DB",
    "SEEK",
    "STALE_FRAME_PERIODS",
    "STALE_MS",
    "SYNC",
    "UNCORRECTED",
    "ArraySpec",
    "Axis",
    "Closable",
    "Closes",
    "Deferred",
    "DescribedFrame",
    "Description",
    "Draft",
    "Event",
    "Feed",
    "Frame",
    "FrameError",
    "Gap",
    "GivesEvents",
    "HasCompleteness",
    "HasEvents",
    "HasGaps",
    "HasIdentity",
    "HasSpan",
    "Header",
    "HearsEvents",
    "HearsGaps",
    "HearsStatus",
    "ImpliesFiles",
    "InputError",
    "Layer",
    "LineFlag",
    "LiveOCTError",
    "Mark",
    "Pattern",
    "Pipeline",
    "Place",
    "Prepares",
    "Recording",
    "RecordingWriter",
    "Remote",
    "Results",
    "Review",
    "Run",
    "RunError",
    "Scan",
    "Seekable",
    "Serves",
    "ShowsLateResults",
    "Sink",
    "Source",
    "SourceItem",
    "Stacker",
    "Stream",
    "Subscribes",
    "System",
    "WarmsUp",
    "Wishes",
    "WritesSideFiles",
    "as_cell",
    "beside",
    "check_output",
    "commit_all",
    "connect",
    "decode_message",
    "disk_errors",
    "empty",
    "frames_shape",
    "info",
    "installed",
    "load_system",
    "make_system",
    "note_input",
    "open",
    "parse_assignments",
    "process",
    "process_all",
    "put_in_place",
    "read_only",
    "read_text",
    "read_toml",
    "reader",
    "remedy_for",
    "require_extra",
    "run",
    "shown_event",
    "sink",
    "source",
    "split_settings",
    "stage",
    "stale_after_ms",
    "stream",
    "thread_budget",
    "tracks_files",
    "unused_path",
    "validate",
    "whole_files",
]
