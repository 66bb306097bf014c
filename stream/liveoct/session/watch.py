"""Reloading a plugin when its file is saved."""

import logging
import threading
from contextlib import suppress
from typing import Self

from liveoct.ipc import outbox
from liveoct.model.errors import LiveOCTError
from liveoct.session.commands import LocalControls
from liveoct.session.controller import Controller

log = logging.getLogger("liveoct")

PERIOD_S = 0.15


class Watcher:
    """It compares contents, so it sees every editor's way of saving, and files on a share too."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._stop = controller, threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watch", daemon=True)
        self._complaint = ""
        """What the page was last told of a failed reload."""

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def _watch(self) -> None:
        outbox.never_wait()
        monitor = self._controller.monitor
        edited_before: dict[str, str] = {}
        tried = None
        while not self._stop.wait(PERIOD_S) and not monitor.source_ended:
            with suppress(OSError):  # caught in the middle of a save
                edited = self._controller.changes.edited()
                has_settled = edited == edited_before  # a half-written file would fail for nothing
                edited_before = edited
                attempt = (edited, monitor.locked)  # what a lock has refused is tried again without it
                if has_settled and attempt != tried:
                    tried = attempt
                    self._withdraw_complaint()
                    if edited:
                        self._reload()

    def _reload(self) -> None:
        try:
            log.info("%s", LocalControls(self._controller).reload()["text"])
        except LiveOCTError as error:
            log.error("not reloaded, and the old version goes on: %s", error)
            self._complaint = f"Not reloaded: {str(error).splitlines()[0]}"
            self._controller.monitor.notice = self._complaint

    def _withdraw_complaint(self) -> None:
        if self._controller.monitor.notice == self._complaint:
            self._controller.monitor.notice = ""
