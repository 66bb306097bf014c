"""What the command line does with its terminal."""

import logging
import math
import os
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from liveoct.ipc import outbox

PATIENCE_S = 3.0
"""How long a live run's last words wait for a reader."""
_REPEAT_S = 1.0
_LAST_WORDS_S = 0.2
_until_exit = ExitStack()


@contextmanager
def attached() -> Iterator[None]:
    """Around a whole command. A name that the terminal can't show is escaped."""
    try:
        with ExitStack() as undo:
            for name in ("stdout", "stderr"):
                if getattr(sys, name):
                    undo.enter_context(_with_descriptor_piped(name))
            _log_each_message_once()
            undo.enter_context(outbox.diverted(is_live=False))
            yield
    except SystemExit as end:
        if not outbox.drain(PATIENCE_S if outbox.never_waits() else math.inf):
            if outbox.never_waits():
                logging.warning("the end of the output is left out, since nobody reads it")
                outbox.drain(_LAST_WORDS_S)
            os._exit(int(end.code or 0))  # all files are closed, and Python would wait for the reader
        raise


def never_wait() -> None:
    """For the rest of a live command, which then ends whether its output is read or not."""
    outbox.never_wait()
    _until_exit.enter_context(outbox.diverted(is_live=True))


@contextmanager
def _with_descriptor_piped(name: outbox.StreamName) -> Iterator[None]:
    """Python's stream keeps the terminal. What native code prints, such as a vendor's library, gets a pipe."""
    stream = getattr(sys, name)
    descriptor, line_by_line = stream.fileno(), 1
    own = os.fdopen(os.dup(descriptor), "w", line_by_line, stream.encoding, "backslashreplace", closefd=False)
    setattr(sys, name, own)
    with outbox.pipe_to(name) as (pipe, forwarding):
        os.dup2(pipe, descriptor)
    try:
        yield
    finally:
        os.dup2(own.fileno(), descriptor)
        forwarding.join(_LAST_WORDS_S)


def _log_each_message_once() -> None:
    """Although each copy of a stage sends it."""
    recent: deque[tuple[str, float]] = deque(maxlen=64)

    def is_new(record: logging.LogRecord) -> bool:
        repeated = any(text == record.getMessage() and record.created - at_s < _REPEAT_S for text, at_s in recent)
        recent.append((record.getMessage(), record.created))
        record.levelname = record.levelname.lower()
        return not repeated

    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger().handlers[0].addFilter(is_new)
    logging.getLogger("liveoct").setLevel(logging.INFO)
