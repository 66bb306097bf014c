"""A running pipeline."""

import gc
import sys
import threading
import time
from contextlib import ExitStack
from types import TracebackType
from typing import Any

from threadpoolctl import threadpool_limits

from liveoct.description import Description
from liveoct.errors import InputError, RunError
from liveoct.feed import Feed
from liveoct.pipeline import Pipeline
from liveoct.runtime.acquisition import Acquisition, Pace
from liveoct.runtime.hub import Hub
from liveoct.runtime.plan import plan_workers
from liveoct.threads import thread_budget
from liveoct.wiring import wire

_SIGNAL_CHECK_S = 0.1  # on Windows, an endless wait can't be interrupted
_SWITCH_INTERVAL_S = 0.0002  # kernels need the GIL briefly but often, and by default wait 5 ms for it


class Run:
    """Acquiring from the moment that it is made. As a context manager, it closes on the way out."""

    def __init__(self, feed: Feed, pipeline: Pipeline, pace: Pace, *, strict: bool = False) -> None:
        self._strict = strict
        with ExitStack() as undo:
            undo.enter_context(feed)
            steps = wire(pipeline, feed.description.arrays)
            workers = plan_workers(steps, thread_budget(), feed.description.lines * feed.description.samples)
            for step in pipeline.steps.values():
                step.checked_settings()
            self._hub = Hub(Acquisition(feed, pace), workers, pipeline.record(), strict)
            undo.pop_all()  # from here on, the source's thread closes it
        self.description: Description = feed.description
        self._tuning = ExitStack()
        self._thread = threading.Thread(target=self._hub.serve, name="hub", daemon=True)
        self._thread.start()
        try:
            self._tuning.enter_context(threadpool_limits(1))
            _wait_for(self._hub.started, None)
            if not self._hub.monitor.started_ns:
                raise InputError(next(iter(self._hub.monitor.faults.values())))
        except BaseException:
            self._stop()
            raise
        self._tuning.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        self._tuning.callback(gc.unfreeze)
        gc.freeze()  # a full collection over everything imported would stall all threads for 0.1 s

    @property
    def address(self) -> str | None:
        """Of the console, if there is one."""
        return self._hub.addresses.get("console")

    def wait(self, timeout_s: float | None = None) -> bool:
        """Until the source has ended, all its frames are through, and files are closed. False on time-out."""
        return _wait_for(self._hub.drained, timeout_s)

    def report(self) -> dict[str, Any]:
        """The counts and latencies so far, as `--report` writes them."""
        return self._hub.monitor.report()

    def close(self) -> None:
        """Stop acquiring, and finish all files. Raises `RunError` if the source failed or data were lost."""
        self._stop()
        monitor = self._hub.monitor
        if problems := list(monitor.faults.values()) if self._strict else monitor.losses():
            raise RunError(problems[0])

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            self._stop()

    def _stop(self) -> None:
        self._hub.stop()
        with self._tuning:
            while self._thread.is_alive():
                self._thread.join(_SIGNAL_CHECK_S)


def _wait_for(event: threading.Event, timeout_s: float | None) -> bool:
    deadline_s = float("inf") if timeout_s is None else time.monotonic() + timeout_s
    while not event.wait(max(min(_SIGNAL_CHECK_S, deadline_s - time.monotonic()), 0)):
        if time.monotonic() >= deadline_s:
            return False
    return True
