"""How a run is found: its socket and its secret are registered in a folder that only its user may enter."""

import json
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
import psutil

_REGISTRATION_FILE = "run.json"
# Linux tells a process's start by the wall clock, which may have been set since. Windows keeps it, and soon uses the
# number of an ended process again.
_CLOCK_SLACK_S = 0.1 if sys.platform == "win32" else 600


class Registration(NamedTuple):
    id: str
    source: str
    endpoint: str
    token: str
    pid: int
    started_at_s: float

    @property
    def is_alive(self) -> bool:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            is_the_same = abs(process.create_time() - self.started_at_s) < _CLOCK_SLACK_S  # numbers are used again
            return is_the_same and process.status() != psutil.STATUS_ZOMBIE
        return False

    def save_in(self, folder: Path) -> None:
        """No reader sees a part of it."""
        draft = folder / "new"
        draft.write_text(json.dumps(self._asdict()), encoding="utf-8")
        draft.replace(folder / _REGISTRATION_FILE)


def registry_folder() -> Path:
    """One for each host, since a home folder may be shared."""
    folder = platformdirs.user_state_path("liveoct") / socket.gethostname()[:20]
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def registered_runs() -> list[Registration]:
    """Those that killed runs have left are cleared away."""
    alive = []
    for path in sorted(registry_folder().glob(f"*/{_REGISTRATION_FILE}")):
        with suppress(OSError, ValueError, TypeError):
            registration = Registration(**json.loads(path.read_bytes()))
            if registration.is_alive:
                alive.append(registration)
            else:
                shutil.rmtree(path.parent)
    return alive
