"""The table of commands. The control socket, `Run`, `Remote`, `liveoct ctl` and the console all get theirs from it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, InstanceOf

from liveoct.discovery.catalogue import PluginFacts
from liveoct.engine.recent_frames import MAX_SECONDS
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.recording.timeline import Timeline
from liveoct.session.command_signature import CommandTable, Help
from liveoct.session.controller import Controller
from liveoct.session.replies import Bookmark, Change, Position, RecordingChange, RunStatus

COMMANDS = CommandTable()
command = COMMANDS.declare

Use = Annotated[str | Callable[..., Any], Help("An installed plugin, or FILE.py:NAME.")]
Settings = Annotated[Mapping[str, Any], Help(metavar="STAGE.KEY=VALUE")]


class Controls(ABC):
    """The commands of a run, which are the same in its own process and from another.

    A change returns once it has taken over, with its `config_version` and a `text`. Before that, it is loaded,
    checked and tried on a frame beside the running version. If any of that fails, the run goes on as it was, and
    `InputError` gives the reason.
    """

    commands: ClassVar[CommandTable] = COMMANDS
    _controller: Controller
    """For the bodies of the commands, which run only in the run's own process."""

    @abstractmethod
    def execute(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Carry out the command that has this method's name, as for a request that has come as data."""

    @property
    def _folder(self) -> Path:
        """Where the caller's relative paths start."""
        return Path.cwd()

    @command(for_pages=True)
    def status(self) -> RunStatus:
        """Each stage's state, settings and counts, the recording, and the alarms."""
        return self._controller.status()

    @command(for_pages=True)
    def set(self, values: Settings) -> Change:
        """Change settings, named STAGE.KEY or system.KEY, all between the same two frames."""
        return self._controller.changes.set(values, self._folder)

    @command()
    def add(
        self,
        use: Use,
        name: Annotated[str | None, Help("Default: the plugin's own.", option="--name")] = None,
        **table: Any,
    ) -> Change:
        """Add a stage or a sink.

        `table` has the keys of `[stages.NAME]` or `[sinks.NAME]`. A sink gets the frames from the next one on.
        """
        return self._controller.changes.add(use, name, table, self._folder)

    @command()
    def replace(self, name: str, use: Use, **table: Any) -> Change:
        """Put another stage in the place of NAME."""
        return self._controller.changes.replace(name, use, table, self._folder)

    @command(for_pages=True)
    def remove(self, name: str) -> Change:
        """Remove a stage or a sink. A sink's file is finished when this returns."""
        return self._controller.changes.remove(name)

    @command(for_pages=True)
    def restart(self, name: str) -> Change:
        """Start a stage afresh with the same code, as after it was given up on."""
        return self._controller.changes.restart(name)

    @command(for_pages=True)
    def refit(self) -> Change:
        """Fit anew, on the next frames, what stages have fitted, such as a stain's colours and clusters."""
        return self._controller.changes.refit()

    @command(for_pages=True)
    def reload(self) -> Change:
        """Swap in each stage whose files have changed."""
        return self._controller.changes.reload()

    @command(ctl="pipeline")
    def load_pipeline(
        self, pipeline: Annotated[str | Path | InstanceOf[Pipeline], Help(metavar="PRESET|FILE")]
    ) -> Change:
        """Load another pipeline. The console, the recorder and unchanged sinks stay."""
        return self._controller.changes.load_pipeline(pipeline, self._folder)

    @command(ctl="system")
    def load_system(self, system: Annotated[str | Path | InstanceOf[System], Help(metavar="FILE")]) -> Change:
        """Load another calibration, in place of the system file that the run has now."""
        return self._controller.changes.load_system(system, self._folder)

    @command(ctl="record start")
    def start_recording(
        self,
        path: Annotated[str | Path | None, Help("Default: the case's next, or named by the time.", "FILE")] = None,
        *,
        seconds_before: Annotated[
            float, Field(ge=0), Help("Take in so many past seconds, as far as kept.", "S", option="--before")
        ] = MAX_SECONDS,
        force: Annotated[bool, Help("Overwrite an existing file.")] = False,
    ) -> RecordingChange:
        """Start recording, or go on in another file with the very next frame."""
        return self._controller.recording.start(path, seconds_before, force, self._folder)

    @command(ctl="record stop")
    def stop_recording(self) -> RecordingChange:
        """Stop recording. The file is finished when this returns."""
        return self._controller.recording.stop()

    @command()
    def bookmark(
        self,
        text: Annotated[str, Help(takes_words=True)] = "",
        *,
        site: Annotated[str, Help("Of a biopsy that is taken here.", "NAME")] = "",
        seq: Annotated[int | None, Help("The frame. Default: the latest.", "N")] = None,
        lines: Annotated[tuple[int, int] | None, Help("The lines that are meant.", "FIRST LAST")] = None,
    ) -> Bookmark:
        """Mark a frame in the recording, by default the latest."""
        return self._controller.recording.bookmark(text, site, seq, lines)

    @command(ctl="background", for_pages=True)
    def take_background(self) -> Change:
        """Set system.background to the mean of the next lines. Block the sample arm, or hold the probe in air."""
        return self._controller.changes.take_background(self._controller.replay.is_paused)

    @command()
    def describe(self, use: Annotated[str, Help("An installed plugin, or FILE.py:NAME.")]) -> PluginFacts:
        """A stage's summary, the arrays that it needs and gives, and its settings as a JSON schema."""
        return self._controller.describe(use, self._folder)

    @command(for_pages=True)
    def pause(self) -> Position:
        """Pause a replay."""
        return self._controller.replay.pause()

    @command(for_pages=True)
    def play(self, speed: Annotated[float | None, Help("Times the run's pace.")] = None) -> Position:
        """Go on with a replay. At its end, it starts again."""
        return self._controller.replay.play(speed)

    @command(for_pages=True)
    def seek(self, frame: int) -> Position:
        """Go to a frame of a replay, or to the next that its file has."""
        return self._controller.replay.seek(frame)

    @command(for_pages=True)
    def step(self, frames: Annotated[int, Help("Below zero, back.")] = 1) -> Position:
        """Pause a replay so many frames on."""
        return self._controller.replay.step(frames)

    @command(for_pages=True)
    def timeline(self) -> Timeline:
        """The numbers of a replay's first and last frame, and its events: bookmarks, gaps, changes and faults."""
        return self._controller.replay.timeline()

    @command(for_pages=True)
    def lock(self) -> Change:
        """Refuse changes of stages, settings and calibration."""
        return self._controller.changes.set_locked(True)

    @command(for_pages=True)
    def unlock(self) -> Change:
        """Allow changes again."""
        return self._controller.changes.set_locked(False)


class LocalControls(Controls):
    """In the run's own process. `folder` is the working folder of a caller in another."""

    def __init__(self, controller: Controller, folder: Path | None = None) -> None:
        self._controller, self._callers_folder = controller, folder

    def execute(self, name: str, arguments: Mapping[str, Any]) -> Any:
        return self._controller.carry_out(partial(self.commands[name].call, self, arguments))

    @property
    def _folder(self) -> Path:
        return self._callers_folder or Path.cwd()
