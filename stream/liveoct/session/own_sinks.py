"""The sinks that a run adds to its pipeline by itself: their names there, and the one that writes `--out`."""

from contextlib import suppress
from pathlib import Path

from liveoct.discovery import finding
from liveoct.model.errors import InputError, suggest
from liveoct.sdk import packages

CONSOLE = "console"
RECORDER = "recorder"
OUTPUT = "output"
ALSO = "summary"
STREAM = "stream"


def navigation_name() -> str:
    """This sink has its plugin's name."""
    return packages.name_for("navigation")


def outlasts_pipelines(sink_name: str) -> bool:
    """Whether it stays when another pipeline is loaded."""
    return sink_name in (CONSOLE, navigation_name(), OUTPUT, ALSO, STREAM)


def recording_suffix() -> str:
    """Like any sink that writes a file, the recorder is named after it."""
    return f".{packages.name_for('recorder')}"


def writer_for(out: str | Path) -> str:
    """The installed sink that is named after the suffix, and has the settings `path` and `overwrite`."""
    name, installed = Path(out).suffix.lower().lstrip("."), packages.installed("sinks")
    if name in installed and _writes_a_file(name):
        return name
    suffixes = []
    for other in installed:
        with suppress(InputError):  # one that can't be loaded is no remedy
            if _writes_a_file(other):
                suffixes.append(f".{other}")
    raise InputError(f"{out}: liveoct can't write this kind of file; {suggest(f'.{name}', suffixes)}")


def _writes_a_file(sink_name: str) -> bool:
    settings = finding.find(sink_name, "sink").schema["properties"]
    return "path" in settings and "overwrite" in settings
