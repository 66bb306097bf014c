"""The control API, which is the same for a run in this process and for one in another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from liveoct.errors import InputError
from liveoct.pipeline import Pipeline
from liveoct.runtime.ring import MAX_SECONDS
from liveoct.system import System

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
        """Without a path, into the case's next file. A running recording ends with the frame before the new one's."""
        return self._command("start_recording", path=path, seconds_before=seconds_before, force=force)

    def stop_recording(self) -> Reply:
        """Returns when the file is finished."""
        return self._command("stop_recording")

    def bookmark(self, text: str = "") -> Reply:
        """Mark the latest frame in the recording."""
        return self._command("bookmark", text=text)

    def lock(self) -> Reply:
        """Refuse changes of stages, settings and calibration until `unlock`."""
        return self._command("lock")

    def unlock(self) -> Reply:
        return self._command("unlock")

    @abstractmethod
    def _command(self, command: str, **arguments: Any) -> Reply:
        """Have the run's controller carry it out."""
