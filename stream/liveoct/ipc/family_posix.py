"""A `Family` as a process group."""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

# Leads the group, and kills it when our end of its pipe closes, however we died. A thread in the child could not do
# that while a plugin holds the GIL, nor for the plugin's own children.
_WATCHDOG = 'read _; rm -rf "$0"; kill -KILL 0'


class Family:
    def __init__(self, scratch: Path) -> None:
        self._watchdog = subprocess.Popen(["/bin/sh", "-c", _WATCHDOG, scratch], stdin=subprocess.PIPE, process_group=0)

    def start_python(self, arguments: Sequence[str], env: Mapping[str, str], **streams: Any) -> subprocess.Popen[bytes]:
        """Ctrl-C doesn't reach it. That is for the parent, which closes things in order."""
        self._head = subprocess.Popen(
            [sys.executable, *arguments], env=env, process_group=self._watchdog.pid, **streams
        )
        return self._head

    def abort(self) -> None:
        """Make that process write where it is, and end."""
        self._head.send_signal(signal.SIGABRT)

    def close(self) -> None:
        with self._watchdog:
            os.killpg(self._watchdog.pid, signal.SIGKILL)

    @staticmethod
    def how_it_ended(code: int) -> str:
        return f"with code {code}" if code >= 0 else f"by signal {-code} ({signal.strsignal(-code)})"


def settle_in(scratch: Path, trace_descriptor: int) -> None:
    """In the child."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core would take long, and hold a patient's scans
    with suppress(OSError):  # when memory runs out, Linux takes this process before the recorder's
        Path("/proc/self/oom_score_adj").write_text("1000")
