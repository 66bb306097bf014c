"""Frames on their way in: from the source into the schedule, at a pace that the stages can hold."""

import time

from liveoct.engine.acquisition import Acquired, Acquisition, Lost
from liveoct.engine.link import Route
from liveoct.engine.monitor import Monitor
from liveoct.engine.recent_frames import RecentFrames
from liveoct.engine.schedule import Schedule
from liveoct.ipc.wire import Arrays
from liveoct.model.description import Description
from liveoct.model.frame import SEEK, Header

WINDOW_SAMPLES_PER_COPY = 8_000_000
DEVICE_WINDOW_SAMPLES, DEVICE_WINDOW_FRAMES = 64_000_000, 10_000


class Intake:
    """For the hub's thread. Any may read `latest` and `first_recorded`."""

    def __init__(self, acquisition: Acquisition, schedule: Schedule, monitor: Monitor) -> None:
        self._acquisition, self._schedule, self._monitor = acquisition, schedule, monitor
        self.latest: tuple[Header, Arrays] | None = None
        self.first_recorded = 0
        """The frame with which the present recording begins."""
        self._recent: RecentFrames | None = None
        """Kept only while nothing records."""
        self._window_frames = 0
        """In a lossless run, so many may be on their way at once."""
        self._unused_permits = 0
        self._is_running_up = False
        """After a seek: the stages have a frame that only leads up to the one that was sought."""

    @property
    def latest_seq(self) -> int:
        return self.latest[0].seq if self.latest else 0

    def take(self, message: Acquired, arrays: Arrays, description: Description) -> None:
        monitor, header = self._monitor, message.header
        if header.config_version != description.config_version:
            header = header._replace(config_version=description.config_version)
        monitor.acquired += 1
        monitor.lines += message.lines
        monitor.stuck, monitor.trouble = message.stuck, ""
        self._unused_permits -= 1
        self.latest = (header, arrays)
        self._is_running_up = not message.shown
        if self._is_running_up:
            stages = [route for route in self._schedule.routes if not route.worker.is_sink]
            self._schedule.acquire(header, arrays, description, time.perf_counter_ns(), only=stages)
            return
        self._schedule.acquire(header, arrays, description, time.perf_counter_ns())
        if self._recent:
            self._recent.add(header, arrays, description)

    def lose(self, message: Lost) -> None:
        gap = message.gap
        if message.counts:
            self._monitor.lost_at_source += gap.frames
        self._schedule.lose(gap)
        if self._recent and gap.cause == SEEK:
            self._recent = RecentFrames()
        elif self._recent:
            self._recent.gaps.append(gap)

    def let_more_in(self) -> None:
        """Release a source that waits for the stages."""
        schedule = self._schedule
        room = self._window_frames - schedule.backlog - self._unused_permits if schedule.lossless else 0
        if room > 0:
            self._unused_permits += room
            self._acquisition.room.release(room)
        if self._is_running_up and not any(link.backlog for link in schedule.links if not link.is_behind):
            self._is_running_up = False
            self._acquisition.through.release()

    def follow_switch(self, new: list[Route], source: Description, since_ns: float) -> None:
        """A recorder among the `new` routes also gets the frames that were acquired after `since_ns`."""
        routes = self._schedule.routes
        recorder = next((route for route in routes if route.worker.records), None)
        if recorder and recorder in new:
            self.first_recorded = self.latest[0].seq + 1 if self.latest else 0
            self._record_recent(recorder, since_ns)
        if recorder or self._schedule.lossless:
            self._recent = None
        elif not self._recent:
            self._recent = RecentFrames()
        self._window_frames = _window_frames(routes, source, self._acquisition.feed.plugin.self_paced)

    def close(self) -> None:
        self._recent = None

    def _record_recent(self, recorder: Route, since_ns: float) -> None:
        if not self._recent:
            return
        now_ns = time.perf_counter_ns()
        for kept in self._recent.since(since_ns):
            self.first_recorded = min(self.first_recorded, kept.header.seq)
            recorder.link.gaps += kept.gaps
            self._schedule.acquire(kept.header, kept.arrays, kept.description, now_ns, only=[recorder])
        if recorder.link.queue:
            recorder.link.gaps += self._recent.gaps


def _window_frames(routes: list[Route], source: Description, is_device: bool) -> int:
    """Enough to keep each copy busy with a whole group of repeats, or with its next batch."""
    at_once = max((route.worker.copies * route.worker.batch for route in routes), default=1)
    frame_samples = source.lines * source.samples
    wanted = at_once * (source.system.scan.repeats + 1) + 2
    affordable = at_once * WINDOW_SAMPLES_PER_COPY // frame_samples
    frames = max(min(wanted, affordable), 2)
    if is_device:  # one that has to wait overflows
        frames += min(DEVICE_WINDOW_SAMPLES // frame_samples, DEVICE_WINDOW_FRAMES)
    return frames
