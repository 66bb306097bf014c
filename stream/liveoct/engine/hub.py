"""The sender of every link: one thread that passes frames from the source to workers, and between them."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, TypeVar

from liveoct.engine.acquisition import Acquired, Acquisition, Lost, Redescribed, Trouble
from liveoct.engine.config import Config
from liveoct.engine.link import Link
from liveoct.engine.monitor import Monitor
from liveoct.engine.recent_frames import RecentFrames
from liveoct.engine.schedule import Schedule
from liveoct.engine.status import Status
from liveoct.engine.supervisor import Peer, Supervisor
from liveoct.engine.worker_pool import WorkerPool
from liveoct.ipc import messages, outbox, wire
from liveoct.ipc.messages import Message
from liveoct.model.errors import RunError
from liveoct.model.frame import SEEK, Event, Header
from liveoct.pipeline.wiring import SOURCE
from liveoct.sdk import hooks
from liveoct.sources.isolated import CLOSE_TIMEOUT_S

log = logging.getLogger("liveoct")

TICK_NS = 100_000_000
STOP_GRACE_NS = 700_000_000
WINDOW_SAMPLES_PER_COPY = 8_000_000
DEVICE_WINDOW_SAMPLES, DEVICE_WINDOW_FRAMES = 64_000_000, 10_000
MAX_UNWRITTEN_PICTURES = 100
SIGNAL_CHECK_S = 0.1  # on Windows, an endless wait can't be interrupted

Result = TypeVar("Result")


class Hub:
    """Other threads act on it through `call`. With `strict`, the first fault ends the run, as incomplete."""

    def __init__(self, acquisition: Acquisition, strict: bool, keys: Path | None) -> None:
        self.acquisition, self._strict = acquisition, strict
        self._pool, self.schedule = WorkerPool(TICK_NS // 1_000_000), Schedule(acquisition.lossless)
        self.monitor = Monitor(self.schedule)
        self.supervisor = Supervisor(self._pool, self.schedule, self.monitor, self._fault, keys)
        self.supervisor.restarts = not strict
        self.config = Config()
        self.described = acquisition.paced(acquisition.feed.description)
        """As the source gave it, without the configuration."""
        self.latest: tuple[Header, wire.Arrays] | None = None
        self.source_ready: Future[None] = Future()
        self.drained, self.ended = threading.Event(), threading.Event()
        """Only displays are still open; and nothing is."""
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._recent: RecentFrames | None = None
        self._window = self._permits = self._stopped_ns = 0
        self._running_up, self._source_alarm = False, ""
        self._display_restarts = 0
        self.first_recorded = 0
        """The frame with which the present recording begins."""
        self.thread = threading.Thread(target=self._serve, name="hub", daemon=True)

    def call(self, action: Callable[[], Result]) -> Result:
        """Run it in the hub's thread, between two frames."""
        self._calls.append((action, future := Future[Result]()))
        self._pool.wake()
        return self.result_of(future)

    def result_of(self, future: Future[Result]) -> Result:
        while not wait([future], SIGNAL_CHECK_S).done:
            if self.ended.is_set() and not future.done():
                raise self.monitor.end_error("the run has ended")
        return future.result()

    def stop(self) -> None:
        self._stopped_ns = self._stopped_ns or time.monotonic_ns()
        self.acquisition.stop()
        self._pool.wake()

    def switch(self, config: Config, seconds_before: float) -> None:
        """From the next frame on. A new recorder also gets the frames of the last `seconds_before`."""
        if self.monitor.source_ended or self._stopped_ns:
            raise self.monitor.end_error("the source has ended, so nothing can be changed")
        new = [route for route in config.routes if route.link not in self.schedule.links]
        peers, now_ns = [peer for route in new for peer in self.supervisor.peers[route.link]], time.monotonic_ns()
        if lost := next((peer for peer in peers if peer.state == "gone"), None):
            raise RunError(lost.fault)
        self.config, self.supervisor.description = config, config.describe(self.described)
        self.schedule.switch(config.routes)
        self.monitor.configure(config, [name for route in new for name in route.link.names])
        for peer in peers:
            self.supervisor.admit(peer)
        recorder = next((route for route in config.routes if route.worker.records), None)
        if recorder in new:
            self.first_recorded = self.latest[0].seq + 1 if self.latest else 0
        if recorder and self._recent:
            for kept in self._recent.since(now_ns - seconds_before * 1e9):
                self.first_recorded = min(self.first_recorded, kept.header.seq)
                recorder.link.gaps += kept.gaps
                self.schedule.acquire(kept.header, kept.arrays, kept.description, now_ns, only=[recorder])
            recorder.link.gaps += self._recent.gaps if recorder.link.queue else []
        self._recent = None if recorder or self.schedule.lossless else self._recent or RecentFrames()
        self.acquisition.holds_at_end = not config.stores and any(self._lingers(route.link) for route in config.routes)
        # Enough frames on their way to keep each copy busy with a whole group of repeats, or the next batch.
        at_once = max((route.worker.copies * route.worker.batch for route in config.routes), default=1)
        frame_samples = self.described.lines * self.described.samples
        affordable = at_once * WINDOW_SAMPLES_PER_COPY // frame_samples
        self._window = max(min(at_once * (self.described.system.scan.repeats + 1) + 2, affordable), 2)
        if self.acquisition.feed.plugin.self_paced:  # a device that has to wait overflows
            self._window += min(DEVICE_WINDOW_SAMPLES // frame_samples, DEVICE_WINDOW_FRAMES)
        if not self.monitor.started_ns:
            self.monitor.started_ns = now_ns
            self.acquisition.go.set()

    def announce(self, kind: str, seq: int | None = None, **data: Any) -> Event:
        """Tell the sinks, and so the recording, of something that has happened, by default after the latest frame."""
        latest = self.latest[0].seq if self.latest else 0
        event = Event(kind, data, latest if seq is None else seq, time.time_ns())
        self.pass_on(event)
        return event

    def status(self, now_ns: int) -> Status:
        playback = self.acquisition.playback
        return self.monitor.status(now_ns, playback.state() if playback else None)

    def pass_on(self, event: Event) -> None:
        for peer in self._listening(hooks.HearsEvents):
            if event.kind != "shown" or peer.owed < MAX_UNWRITTEN_PICTURES:
                self.supervisor.send(peer, messages.Notify(event))

    def _listening(self, hook: type) -> list[Peer]:
        links = [route.link for route in self.schedule.routes if route.worker.steps[0].step.plugin.can(hook)]
        return [peer for link in links for peer in self.supervisor.peers[link] if peer.state == "running"]

    def _serve(self) -> None:
        outbox.never_wait()
        try:
            self._source = self._pool.start(SOURCE, self.acquisition.serve, can_hang=True)
            self._loop()
        except Exception as error:
            self.monitor.fault(SOURCE, f"the runtime failed: {error!r}")
            raise
        finally:
            self.stop()
            self._pool.close()
            self.supervisor.close()
            self._recent, self.acquisition.on_event = None, lambda _: None
            self.monitor.ended_ns = self.monitor.ended_ns or time.monotonic_ns()
            self.drained.set()
            self.ended.set()

    def _loop(self) -> None:
        next_tick_ns, supervisor = 0, self.supervisor
        while not self.monitor.source_ended or self._source_is_closing() or any(map(self._is_alive, supervisor.peers)):
            for member, message, arrays in self._pool.receive():
                if member == self._source:
                    self._from_source(message, arrays)
                elif peer := supervisor.receive(member, message, arrays, time.monotonic_ns()):
                    self._from_worker(peer, message)
            while self._calls:
                action, future = self._calls.popleft()
                try:
                    future.set_result(action())
                except Exception as error:
                    future.set_exception(error)
            now_ns = time.monotonic_ns()
            self._dispatch(now_ns)
            if tick := now_ns >= next_tick_ns:
                next_tick_ns = now_ns + TICK_NS
                self._look_after(now_ns)
            if tick or self.monitor.source_ended:
                self._wind_down(now_ns)
            supervisor.flush()

    def _source_is_closing(self) -> bool:
        """Releasing hardware may take longer than a stop otherwise allows."""
        since_s = self.acquisition.closing_since_s
        return (
            self._source in self._pool.threads
            and since_s is not None
            and time.monotonic() - since_s < CLOSE_TIMEOUT_S + 1
        )

    def _from_worker(self, peer: Peer, message: Message) -> None:
        if isinstance(message, messages.Informed):
            self.monitor.facts[peer.link] = message.facts
            for event in message.events:
                self.pass_on(event)
            if message.subscription and peer.link.display:
                peer.link.display.subscribe(message.subscription)
        elif isinstance(message, messages.Processed) and message.fits and peer.state == "running":
            peer.link.fits |= {name: fit for name, fit in message.fits.items() if name in peer.link.names}
            self.supervisor.description = self.config.describe(self.described)

    def _from_source(self, message: Message, arrays: wire.Arrays) -> None:
        monitor = self.monitor
        match message:
            case messages.Fault():
                self._fault(SOURCE, message.text, message.traceback)
            case _ if monitor.source_ended:
                pass
            case Acquired():
                header, description = message.header, self.supervisor.description
                if header.config_version != description.config_version:
                    header = header._replace(config_version=description.config_version)
                monitor.acquired += 1
                monitor.lines += message.lines
                monitor.stuck, monitor.trouble = message.stuck, ""
                self._permits -= 1
                self.latest = (header, arrays)
                self._running_up = not message.shown
                stages = (
                    [route for route in self.config.routes if not route.worker.is_sink] if self._running_up else None
                )
                self.schedule.acquire(header, arrays, description, time.monotonic_ns(), only=stages)
                if self._recent and not self._running_up:
                    self._recent.add(header, arrays, description)
            case Lost():
                monitor.lost_at_source += message.gap.frames * message.counts  # not again at each seek
                self.schedule.lose(message.gap)
                if self._recent and message.gap.cause == SEEK:
                    self._recent = RecentFrames()
                elif self._recent:
                    self._recent.gaps.append(message.gap)
            case Redescribed():
                before, self.described = self.described, message.description
                if before.arrays.keys() != self.described.arrays.keys() and not self.config.record:
                    self.config = self.config.rewired(self.described, self.schedule.lossless)
                    self.schedule.switch(self.config.routes)
                self.supervisor.description = self.config.describe(self.described)
            case Trouble():
                monitor.trouble = message.text
                log.error("%s", monitor.trouble)
                self._tell_of_the_source()
            case messages.Hello():
                self.source_ready.set_result(None)
            case messages.Gone():
                monitor.source_ended = True

    def _dispatch(self, now_ns: int) -> None:
        supervisor = self.supervisor
        for copy, entry, arrays in self.schedule.dispatch(now_ns):
            link = entry.route.link
            peer = supervisor.peers[link][copy]
            supervisor.brief(peer, entry.route, entry.description)
            self._send_late_results(peer)
            supervisor.send(peer, messages.Process(entry.header, entry.returns), arrays)
        if self.schedule.lossless and (room := self._window - self.schedule.backlog - self._permits) > 0:
            self._permits += room
            self.acquisition.room.release(room)
        if self._running_up and not any(link.backlog for link in self.schedule.links if not link.is_behind):
            self._running_up = False
            self.acquisition.through.release()

    def _send_late_results(self, peer: Peer) -> None:
        for late in peer.link.display.take_due() if peer.link.display else ():
            if late.description is peer.checked:
                self.supervisor.send(peer, messages.ShowLate(late.header), late.arrays)

    def _look_after(self, now_ns: int) -> None:
        """Notice hangs, give up on what holds up a stop, and keep sinks informed."""
        self.supervisor.look_after(self.monitor.source_ended)
        if self._stopped_ns and now_ns - self._stopped_ns > STOP_GRACE_NS:
            self.monitor.source_ended = True
            for link, peers in self.supervisor.peers.items():
                # A sink that stores data gets its time, and is a fault if it hangs.
                for peer in peers if link.is_display or not link.worker.is_sink else ():
                    if peer.state != "gone":
                        self.supervisor.abandon(peer)
        for step in self.monitor.recovered(now_ns):
            self.announce("recovery", step=step)
        self._tell_of_the_source()
        self._redraw_for_new_displays()
        status = self.status(now_ns)
        for peer in self._listening(hooks.HearsStatus):
            if peer.owed <= peer.link.credits:
                self._send_late_results(peer)
                self.supervisor.send(peer, messages.Inform(status))

    def _tell_of_the_source(self) -> None:
        """Its alarms cost no exit status: it may come back, and its gaps are counted."""
        if (alarm := self.monitor.source_alarm) != self._source_alarm:
            self._source_alarm = alarm
            self.announce("fault", step=SOURCE, text=alarm) if alarm else self.announce("recovery", step=SOURCE)

    def _redraw_for_new_displays(self) -> None:
        """One that has been restarted gets no frame from a paused replay otherwise."""
        restarts = sum(
            self.schedule.counters[peer.link.worker.name].restarts for peer in self._listening(hooks.ShowsLateResults)
        )
        if restarts > self._display_restarts:
            self._display_restarts, playback = restarts, self.acquisition.playback
            if playback and not self.config.stores:
                playback.order(playback.redraw)

    def _wind_down(self, now_ns: int) -> None:
        """End each worker that has had its last frame: after a change, or at the source's end."""
        supervisor, ended = self.supervisor, self.monitor.source_ended
        busy = any(link.backlog for link in self.schedule.links)
        complete = not (self._strict and self._stopped_ns)
        for link in list(supervisor.peers):
            stays = (
                (self._lingers(link) and not self._stopped_ns) or (self._strict and busy) if ended else not link.retired
            )
            if not (stays or link.backlog):
                supervisor.dismiss(link, complete and link in self.schedule.links)
            if link.retired and not (self._is_alive(link) or link.backlog):
                supervisor.forget(link)
                self.monitor.facts.pop(link, None)
                self.schedule.links = [other for other in self.schedule.links if other is not link]
        if ended and not busy and all(self._lingers(link) or not self._is_alive(link) for link in supervisor.peers):
            self.monitor.ended_ns = self.monitor.ended_ns or now_ns
            self.drained.set()
        elif not ended:
            self.notice_hold(now_ns)

    def notice_hold(self, now_ns: int) -> None:
        """A replay that is held at its end counts as drained, until it goes on."""
        if not ((playback := self.acquisition.playback) and playback.at_end):
            self.monitor.ended_ns = 0
            self.drained.clear()
        elif not any(link.backlog for link in self.schedule.links):
            self.monitor.ended_ns = self.monitor.ended_ns or now_ns
            self.drained.set()

    def _lingers(self, link: Link) -> bool:
        return link.worker.steps[0].step.plugin.lingers and link in self.schedule.links and not link.retired

    def _is_alive(self, link: Link) -> bool:
        return any(peer.state != "gone" for peer in self.supervisor.peers[link])

    def _fault(self, step: str, text: str, traceback: str, current: bool = True) -> None:
        fatal = self._strict or not self.monitor.started_ns
        if self.monitor.fault(step, text, traceback, logged=not fatal, current=current):
            self.announce("fault", step=step, text=text, traceback=traceback)
        if fatal:
            self.stop()
