"""A running pipeline."""

import threading
import time
from contextlib import ExitStack
from types import TracebackType

from liveoct.engine.acquisition import Acquisition, Pace
from liveoct.engine.hub import SIGNAL_CHECK_S, Hub
from liveoct.engine.status import Report
from liveoct.ipc import outbox
from liveoct.model.description import Description
from liveoct.model.errors import RunError
from liveoct.pipeline.pipeline import Pipeline
from liveoct.session import tuning
from liveoct.session.commands import LocalControls
from liveoct.session.configurator import Options
from liveoct.session.controller import Controller
from liveoct.session.server import ControlServer
from liveoct.session.watch import Watcher
from liveoct.sources.feed import Feed

_LAST_WORDS_S = 0.5


class Run(LocalControls):
    """A run in this process, as `liveoct.run` returns it.

    It acquires from the moment that it is made. As a context manager, it closes on the way out.
    """

    def __init__(self, feed: Feed, pipeline: Pipeline, pace: Pace, options: Options) -> None:
        self._strict = options.strict
        self.description: Description = feed.description
        self.id: str | None = None
        """Its name for `liveoct ctl --run` and `liveoct.connect`."""
        acquisition = Acquisition(feed, pace, options.strict)
        self._hub = Hub(acquisition, options.strict, options.keys)
        super().__init__(Controller(self._hub, feed, options))
        acquisition.on_event = self._controller.follow
        self._resources = ExitStack()
        self._resources.callback(outbox.drain, _LAST_WORDS_S)
        self._resources.enter_context(outbox.diverted(is_live=not options.strict))
        self._hub.thread.start()  # from here on, the source's thread closes the feed
        try:
            self._resources.enter_context(tuning.single_threaded_libraries())
            self._resources.enter_context(tuning.frozen_collector.held())
            self._controller.start(pipeline)
            self._resources.enter_context(tuning.short_switch_interval.held())
            if not options.strict:
                tuning.frozen_collector.freeze_more()  # what the stages have imported
                self.id = self._resources.enter_context(ControlServer(self._controller, feed.name)).id
                self._hub.monitor.run_id = self.id
            if options.watch:
                self._resources.enter_context(Watcher(self._controller))
        except BaseException:
            self.abandon()
            raise

    @property
    def address(self) -> str | None:
        """Of the console, if there is one."""
        return self._controller.address

    def wait(self, timeout_s: float | None = None) -> bool:
        """Until the source has ended, all its frames are through, and files are closed. False on time-out.

        A replay that the console holds at its end has ended too, until it is told to go on.
        """
        return _wait_for(self._hub.wind_down.drained, timeout_s)

    def report(self) -> Report:
        """The counts and latencies so far, as `--report` writes them."""
        return self._hub.monitor.report()

    def close(self) -> None:
        """Stop acquiring, and finish all files. Raises `RunError` if the source failed or data were lost."""
        self.abandon()
        monitor = self._hub.monitor
        problems = list(monitor.faults.values()) if self._strict else monitor.losses()
        if problems:
            raise RunError(problems[0])

    def abandon(self) -> None:
        """As `close`, but it raises nothing."""
        self._hub.stop()
        with self._resources:
            _wait_for(self._hub.ended, None)

    @property
    def has_faults(self) -> bool:
        """Whether the source, a stage or a sink has failed at any time."""
        return bool(self._hub.monitor.faults)

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            self.abandon()


def _wait_for(event: threading.Event, timeout_s: float | None) -> bool:
    deadline_s = float("inf") if timeout_s is None else time.perf_counter() + timeout_s
    while True:
        left_s = max(deadline_s - time.perf_counter(), 0)
        if event.wait(min(left_s, SIGNAL_CHECK_S)):
            return True
        if left_s <= SIGNAL_CHECK_S:
            return False
