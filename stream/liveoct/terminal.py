"""What the command line does with its terminal."""

import logging
from collections import deque

_REPEAT_S = 1.0


def attach() -> None:
    """Each message once, although each copy of a stage sends it."""
    recent: deque[tuple[str, float]] = deque(maxlen=64)

    def is_new(record: logging.LogRecord) -> bool:
        repeated = any(text == record.getMessage() and record.created - at_s < _REPEAT_S for text, at_s in recent)
        recent.append((record.getMessage(), record.created))
        record.levelname = record.levelname.lower()
        return not repeated

    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger().handlers[0].addFilter(is_new)
    logging.getLogger("liveoct").setLevel(logging.INFO)
