"""How a run is found: its socket and its secret are registered in a folder that only its user may enter."""

import json
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs
import psutil
from pydantic import BaseModel

REGISTRATION_FILE = "run.json"


class Request(BaseModel):
    """What is sent to a run's socket."""

    token: str
    command: str
    arguments: dict[str, Any]
    folder: str
    """The caller's working folder."""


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
            return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - self.started_at_s) < 600
        return False


def registry_folder() -> Path:
    """One for each host, since a home folder may be shared."""
    folder = platformdirs.user_state_path("liveoct") / socket.gethostname()[:20]
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    return folder


def registered_runs() -> list[Registration]:
    """Those that killed runs have left are cleared away."""
    alive = []
    for path in sorted(registry_folder().glob(f"*/{REGISTRATION_FILE}")):
        with suppress(OSError, ValueError, TypeError):
            registration = Registration(**json.loads(path.read_bytes()))
            if registration.is_alive:
                alive.append(registration)
            else:
                shutil.rmtree(path.parent)
    return alive
