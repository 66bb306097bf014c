"""How a run is found: it keeps a card, with its socket and its secret, in a folder that only its user may enter."""

import json
import shutil
import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
import psutil


class _Registration(NamedTuple):
    id: str
    source: str
    endpoint: str
    token: str
    pid: int
    started_at_s: float


class Registration(_Registration):
    FILE = "run.json"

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
    cards = []
    for path in sorted(registry_folder().glob(f"*/{Registration.FILE}")):
        with suppress(OSError, ValueError, TypeError):
            if (card := Registration(**json.loads(path.read_bytes()))).is_alive:
                cards.append(card)
            else:
                shutil.rmtree(path.parent)
    return cards
