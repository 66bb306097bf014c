"""Reloading a plugin when its file is saved."""

import logging
import threading
from contextlib import suppress
from typing import Self

from liveoct.ipc import outbox
from liveoct.model.errors import LiveOCTError
from liveoct.session.controller import Controller
from liveoct.session.controls import LocalControls

log = logging.getLogger("liveoct")

PERIOD_S = 0.15


class Watcher:
    """It compares contents, so it sees every editor's way of saving, and files on a share too."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._stop = controller, threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watch", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def _watch(self) -> None:
        outbox.never_wait()
        monitor, complaint = self._controller.monitor, ""
        last: dict[str, str] = {}
        tried: object = None
        while not self._stop.wait(PERIOD_S) and not monitor.source_ended:
            with suppress(OSError):  # caught in the middle of a save
                # Only what has stood still for a period: a half-written file would fail for nothing.
                edited = self._controller.changes.edited()
                settled, last = edited == last, edited
                if settled and (edited, monitor.locked) != tried:
                    tried = (edited, monitor.locked)
                    if monitor.notice == complaint:
                        monitor.notice = ""
                    try:
                        if edited:
                            log.info("%s", LocalControls(self._controller).reload()["text"])
                    except LiveOCTError as error:
                        log.error("not reloaded, and the old version goes on: %s", error)
                        monitor.notice = complaint = f"Not reloaded: {str(error).splitlines()[0]}"
