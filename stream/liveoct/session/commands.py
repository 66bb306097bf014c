"""The control API, which is the same for a run in this process and for one in another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from liveoct.engine.recent_frames import MAX_SECONDS
from liveoct.model.errors import InputError
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline

Use = str | Callable[..., Any]
Reply = dict[str, Any]


class Controls(ABC):
    """A change returns once it has taken over, with its `config_version` and a `text`.

    Before that, it is loaded, checked and tried on a frame beside the running version. If any of that fails, the
    run goes on as it was, and `InputError` gives the reason.
    """

    def status(self) -> Reply:
        """The report so far, each step's state and settings, the recording and the alarms."""
        return self._command("status")

    def set(self, values: Mapping[str, Any]) -> Reply:
        """Change settings, named `STAGE.KEY` or `system.KEY`, all between the same two frames."""
        if not isinstance(values, Mapping):
            raise InputError("give the settings as a mapping, as in {'reconstruct.window': 'hann'}")
        return self._command("set", values=dict(values))

    def add(self, use: Use, name: str | None = None, **table: Any) -> Reply:
        """Add a stage. `table` has the keys of `[stages.NAME]`."""
        return self._command("add", use=use, name=name, table=table)

    def replace(self, name: str, use: Use, **table: Any) -> Reply:
        return self._command("replace", name=name, use=use, table=table)

    def remove(self, name: str) -> Reply:
        return self._command("remove", name=name)

    def restart(self, name: str) -> Reply:
        """Start a stage afresh with the same code, as after it was given up on."""
        return self._command("restart", name=name)

    def refit(self) -> Reply:
        """Have each stage that has fitted something, such as the colours of a stain, fit it anew on the next frames."""
        return self._command("refit")

    def reload(self) -> Reply:
        """Swap in each stage whose files have changed."""
        return self._command("reload")

    def load_pipeline(self, pipeline: str | Path | Pipeline) -> Reply:
        """Replace all stages and sinks, but for the console and the recorder."""
        return self._command("load_pipeline", pipeline=pipeline)

    def load_system(self, system: str | Path | System) -> Reply:
        """Take another calibration, in place of the system file that the run has now."""
        return self._command("load_system", system=system)

    def start_recording(
        self, path: str | Path | None = None, *, seconds_before: float = MAX_SECONDS, force: bool = False
    ) -> Reply:
        """Without a path, into the case's next file, or else one named by the time.

        A running recording ends with the frame before the new one's.
        """
        return self._command("start_recording", path=path, seconds_before=seconds_before, force=force)

    def stop_recording(self) -> Reply:
        """Returns when the file is finished."""
        return self._command("stop_recording")

    def bookmark(
        self, text: str = "", *, site: str = "", seq: int | None = None, lines: tuple[int, int] | None = None
    ) -> Reply:
        """Mark a frame in the recording, by default the latest. `site` names a biopsy; `lines` are first and last."""
        return self._command("bookmark", text=text, site=site, seq=seq, lines=lines)

    def take_background(self) -> Reply:
        """Set `system.background` to the mean of the next lines. Block the sample arm, or hold the probe in air."""
        return self._command("take_background")

    def describe(self, use: str) -> Reply:
        """A stage's summary, the arrays that it needs and gives, and its settings as a JSON schema."""
        return self._command("describe", use=use)

    def pause(self) -> Reply:
        """Of a file, like the next three. Each returns the replay's `position`, `paused`, `at_end` and `speed`."""
        return self._command("pause")

    def play(self, speed: float | None = None) -> Reply:
        """`speed` multiplies the run's pace. At the end, it starts again."""
        return self._command("play", speed=speed)

    def seek(self, frame: int) -> Reply:
        """To that frame of the file, or the next that it has."""
        return self._command("seek", frame=frame)

    def step(self, frames: int = 1) -> Reply:
        """Pause so many frames on, or back."""
        return self._command("step", frames=frames)

    def timeline(self) -> Reply:
        """The numbers of the file's `first` and `last` frame, and its `events`: bookmarks, gaps, changes and faults."""
        return self._command("timeline")

    def lock(self) -> Reply:
        """Refuse changes of stages, settings and calibration until `unlock`."""
        return self._command("lock")

    def unlock(self) -> Reply:
        return self._command("unlock")

    @abstractmethod
    def _command(self, command: str, **arguments: Any) -> Reply:
        """Have the run's controller carry it out."""
