"""An exception as a message."""

import traceback
from types import TracebackType

from liveoct.ipc.messages import Fault
from liveoct.model.errors import LiveOCTError, one_line
from liveoct.sdk.packages import is_trusted

_MAX_TEXT_CHARACTERS, _MAX_TRACEBACK_CHARACTERS = 1000, 20_000


def fault_of(step: str, error: BaseException) -> Fault:
    """A fault that explains itself goes as one line. A bug goes with its traceback, from the plugin's first call on."""
    calls = error.__traceback__
    while calls and calls.tb_next and _is_framework(calls):
        calls = calls.tb_next
    text = one_line(error)[:_MAX_TEXT_CHARACTERS]
    is_from_trusted_code = calls is not None and (_is_framework(calls) or is_trusted(_module_of(calls)))
    if isinstance(error, LiveOCTError) or (is_from_trusted_code and isinstance(error, OSError)):
        return Fault(step, text)
    trace = "".join(traceback.format_exception(type(error), error, calls))
    return Fault(step, text, trace[-_MAX_TRACEBACK_CHARACTERS:])


def _is_framework(calls: TracebackType) -> bool:
    return _module_of(calls).partition(".")[0] == "liveoct"


def _module_of(calls: TracebackType) -> str:
    return str(calls.tb_frame.f_globals.get("__name__"))
