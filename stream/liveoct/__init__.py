"""liveoct: a streaming plugin framework for optical coherence tomography.

Plugins and drivers use only the names exported here. Readers of files also have `liveoct.stored`.
"""

from liveoct.api import info, process, run
from liveoct.archive.api import process_all
from liveoct.assembly import SYNC
from liveoct.buffers import empty
from liveoct.control.client import Remote, connect
from liveoct.decoding import ASSUMED_RANGE_DB
from liveoct.deferred import Deferred
from liveoct.description import UNCORRECTED, ArraySpec, Axis, Description
from liveoct.drafts import Draft, commit_all, whole_files
from liveoct.errors import FrameError, InputError, LiveOCTError, RunError
from liveoct.feed import Feed
from liveoct.file_use import note_input, tracks_files
from liveoct.frame import SEEK, Event, Frame, Gap, Header, LineFlag, Place, read_only
from liveoct.loading import installed
from liveoct.outputs import as_cell, check_output, disk_errors, put_in_place, remedy_for, unused_path
from liveoct.pattern import Pattern
from liveoct.pipeline import Pipeline
from liveoct.plugin import Sink, Source, SourceItem, Wishes, reader, sink, source, stage
from liveoct.recording.reader import Recording
from liveoct.recording.shown import Layer, shown_event
from liveoct.recording.writer import RecordingWriter
from liveoct.results import Results, Stacker
from liveoct.review import Mark, Review
from liveoct.runtime.run import Run
from liveoct.settings import beside, parse_assignments, read_text, read_toml, validate
from liveoct.sources import frames_shape, split_settings
from liveoct.sources import open_source as open
from liveoct.system import Scan, System
from liveoct.threads import thread_budget
from liveoct.wire import decode as decode_message

__all__ = [
    "ASSUMED_RANGE_DB", "SEEK", "SYNC", "UNCORRECTED",
    "ArraySpec", "Axis", "Deferred", "Description", "Draft", "Event", "Feed", "Frame",
    "FrameError", "Gap", "Header", "InputError", "Layer", "LineFlag", "LiveOCTError", "Mark", "Pattern", "Pipeline",
    "Place", "Recording", "RecordingWriter", "Remote", "Results", "Review", "Run", "RunError", "Scan", "Sink", "Source",
    "SourceItem", "Stacker", "System", "Wishes", "as_cell", "beside", "check_output", "commit_all", "connect",
    "decode_message", "disk_errors", "empty", "frames_shape", "info", "installed", "note_input", "open",
    "parse_assignments", "process", "process_all", "put_in_place", "read_only", "read_text", "read_toml", "reader",
    "remedy_for", "run", "shown_event", "sink", "source", "split_settings", "stage", "thread_budget", "tracks_files",
    "unused_path", "validate", "whole_files",
]  # fmt: skip
