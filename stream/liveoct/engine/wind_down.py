"""Ending workers that have had their last frame: after a change, at the source's end, or on a stop."""

import threading
import time

from liveoct.engine.acquisition import Acquisition
from liveoct.engine.link import Link
from liveoct.engine.monitor import Monitor
from liveoct.engine.schedule import Schedule
from liveoct.engine.supervisor import Supervisor

STOP_GRACE_NS = 700_000_000


class WindDown:
    """For the hub's thread, but for `stop` and `drained`. A `strict` run that is stopped is incomplete."""

    def __init__(
        self, acquisition: Acquisition, schedule: Schedule, supervisor: Supervisor, monitor: Monitor, strict: bool
    ) -> None:
        self._acquisition, self._schedule, self._supervisor, self._monitor = acquisition, schedule, supervisor, monitor
        self._strict = strict
        self._stopped_ns = 0
        self.drained = threading.Event()
        """Set while every frame is through, and only displays are open."""

    @property
    def is_stopped(self) -> bool:
        return bool(self._stopped_ns)

    @property
    def has_workers(self) -> bool:
        return any(self._is_alive(link) for link in self._supervisor.peers)

    @property
    def has_lingering_display(self) -> bool:
        return any(self._lingers(route.link) for route in self._schedule.routes)

    def stop(self) -> None:
        self._stopped_ns = self._stopped_ns or time.perf_counter_ns()
        self._acquisition.stop()

    def enforce_stop(self, now_ns: int) -> None:
        """Give up on what holds it up. A sink that stores data gets its time, and is a fault if it hangs."""
        if not self._stopped_ns or now_ns - self._stopped_ns <= STOP_GRACE_NS:
            return
        self._monitor.source_ended = True
        for link, peers in self._supervisor.peers.items():
            if link.worker.is_sink and not link.is_display:
                continue
            for peer in peers:
                if peer.state != "gone":
                    self._supervisor.abandon(peer)

    def end_finished_workers(self, now_ns: int) -> None:
        supervisor, is_busy = self._supervisor, self._is_busy
        complete = not (self._strict and self.is_stopped)
        for link in list(supervisor.peers):
            if not (link.backlog or self._is_needed(link, is_busy)):
                supervisor.dismiss(link, complete and link in self._schedule.links)
            if link.retired and not (self._is_alive(link) or link.backlog):
                self._forget(link)
        if not self._monitor.source_ended:
            self.notice_hold(now_ns)
        elif not is_busy and all(self._lingers(link) or not self._is_alive(link) for link in supervisor.peers):
            self.mark_drained(now_ns)

    def notice_hold(self, now_ns: int) -> None:
        """A replay that is held at its end counts as drained, until it goes on."""
        playback = self._acquisition.playback
        if not (playback and playback.at_end):
            self._monitor.ended_ns = 0
            self.drained.clear()
        elif not self._is_busy:
            self.mark_drained(now_ns)

    def mark_drained(self, now_ns: int) -> None:
        self._monitor.ended_ns = self._monitor.ended_ns or now_ns
        self.drained.set()

    @property
    def _is_busy(self) -> bool:
        return any(link.backlog for link in self._schedule.links)

    def _is_needed(self, link: Link, is_busy: bool) -> bool:
        """Although it has no frame in hand or waiting."""
        if not self._monitor.source_ended:
            return not link.retired
        if self._strict and is_busy:  # another may yet fail, and then no file is whole
            return True
        return self._lingers(link) and not self.is_stopped

    def _forget(self, link: Link) -> None:
        self._supervisor.forget(link)
        self._monitor.facts.pop(link, None)
        self._schedule.links = [other for other in self._schedule.links if other is not link]

    def _lingers(self, link: Link) -> bool:
        return link.worker.steps[0].step.plugin.lingers and link in self._schedule.links and not link.retired

    def _is_alive(self, link: Link) -> bool:
        return any(peer.state != "gone" for peer in self._supervisor.peers[link])
