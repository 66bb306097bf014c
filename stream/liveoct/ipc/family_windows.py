"""A `Family` as a job object, which Windows ends when its last handle closes."""

import faulthandler
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import win32api
import win32con
import win32event
import win32job

assert sys.platform == "win32"

# Without the second, a crash would wait for someone to close its dialog.
_LIMITS = win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
_FIRST_EXCEPTION_CODE = 0xC0000000


class Family:
    def __init__(self, scratch: Path) -> None:
        self._job = win32job.CreateJobObject(None, "")
        limits = win32job.QueryInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation)
        limits["BasicLimitInformation"]["LimitFlags"] |= _LIMITS
        win32job.SetInformationJobObject(self._job, win32job.JobObjectExtendedLimitInformation, limits)
        self._aborted = _abort_event(scratch)

    def start_python(self, arguments: Sequence[str], env: Mapping[str, str], **streams: Any) -> subprocess.Popen[bytes]:
        """Ctrl-C doesn't reach it. It must start nothing before it is told to, as it joins the job only now."""
        # A virtual environment's python.exe only starts the real one. This is how `multiprocessing` goes round it.
        python, env = sys._base_executable, {**env, "__PYVENV_LAUNCHER__": sys.executable}
        group = subprocess.CREATE_NEW_PROCESS_GROUP
        process = subprocess.Popen([python, *arguments], env=env, creationflags=group, **streams)
        handle = win32api.OpenProcess(win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE, False, process.pid)
        win32job.AssignProcessToJobObject(self._job, handle)
        return process

    def abort(self) -> None:
        """Make that process write where it is, and end. While a plugin holds the GIL, it can do neither."""
        win32event.SetEvent(self._aborted)

    def close(self) -> None:
        self._job.Close()

    @staticmethod
    def how_it_ended(code: int) -> str:
        return f"by the exception 0x{code:08X}" if code >= _FIRST_EXCEPTION_CODE else f"with code {code}"


def settle_in(scratch: Path, trace_descriptor: int) -> None:
    """In the child. No thread may wait in a read of standard input: loading a library such as SciPy's then hangs."""
    aborted = _abort_event(scratch)

    def obey() -> None:
        win32event.WaitForSingleObject(aborted, win32event.INFINITE)
        faulthandler.dump_traceback(trace_descriptor)
        os._exit(1)

    threading.Thread(target=obey, name="abort", daemon=True).start()


def _abort_event(scratch: Path) -> Any:
    """Both processes get the same one, by its name."""
    return win32event.CreateEvent(None, True, False, f"Local\\{scratch.name}")
