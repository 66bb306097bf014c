"""Every way of asking a command to end acts as Ctrl-C does, so that files are closed and galvos parked."""

import _thread
import signal
import sys
import threading


def end_as_on_ctrl_c() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if sys.platform == "win32":
        import win32api

        signal.signal(signal.SIGBREAK, signal.default_int_handler)
        win32api.SetConsoleCtrlHandler(on_console_event, True)
    elif signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def on_console_event(event: int) -> bool:
    """Windows calls this in a thread of its own, and after a closed window ends the process as soon as it returns."""
    ctrl_c, ctrl_break = 0, 1
    if event in (ctrl_c, ctrl_break):
        return False
    _thread.interrupt_main()
    threading.main_thread().join()
    return True
