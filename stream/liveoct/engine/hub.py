"""The one thread that passes frames from the source to workers, and between them. It hands each job to its part."""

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
from liveoct.engine.intake import Intake
from liveoct.engine.monitor import Monitor
from liveoct.engine.notifier import Notifier
from liveoct.engine.schedule import Schedule
from liveoct.engine.status import Status
from liveoct.engine.supervisor import Peer, Supervisor
from liveoct.engine.wind_down import WindDown
from liveoct.engine.worker_pool import WorkerPool
from liveoct.ipc import messages, outbox, wire
from liveoct.ipc.messages import Message
from liveoct.model.description import Description
from liveoct.model.errors import RunError
from liveoct.pipeline.wiring import SOURCE
from liveoct.sources.isolated import CLOSE_TIMEOUT_S

log = logging.getLogger("liveoct")

TICK_NS = 100_000_000
SIGNAL_CHECK_S = 0.1  # on Windows, an endless wait can't be interrupted

Result = TypeVar("Result")


class Hub:
    """Other threads act on it through `call`. With `strict`, the first fault ends the run, as incomplete."""

    def __init__(self, acquisition: Acquisition, strict: bool, keys: Path | None) -> None:
        self.acquisition, self._strict = acquisition, strict
        self._pool = WorkerPool(TICK_NS // 1_000_000)
        self.schedule = Schedule(acquisition.lossless)
        self.monitor = Monitor(self.schedule)
        self.supervisor = Supervisor(self._pool, self.schedule, self.monitor, self._fault, keys, restarts=not strict)
        self.intake = Intake(acquisition, self.schedule, self.monitor)
        self.notifier = Notifier(self.schedule, self.supervisor, self.monitor, self.intake)
        self.wind_down = WindDown(acquisition, self.schedule, self.supervisor, self.monitor, strict)
        self.config = Config()
        self.described = acquisition.paced(acquisition.feed.description)
        """As the source gave it, without the configuration."""
        self.source_ready: Future[None] = Future()
        self.ended = threading.Event()
        self._calls: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self.thread = threading.Thread(target=self._serve, name="hub", daemon=True)

    def call(self, action: Callable[[], Result]) -> Result:
        """Run it in the hub's thread, between two frames."""
        future = Future[Result]()
        self._calls.append((action, future))
        self._pool.wake()
        return self.result_of(future)

    def result_of(self, future: Future[Result]) -> Result:
        while not wait([future], SIGNAL_CHECK_S).done:
            if self.ended.is_set() and not future.done():
                raise self.monitor.end_error("the run has ended")
        return future.result()

    def stop(self) -> None:
        self.wind_down.stop()
        self._pool.wake()

    def switch(self, config: Config, seconds_before: float) -> None:
        """From the next frame on. A new recorder also gets the frames of the last `seconds_before`."""
        if self.monitor.source_ended or self.wind_down.is_stopped:
            raise self.monitor.end_error("the source has ended, so nothing can be changed")
        new = [route for route in config.routes if route.link not in self.schedule.links]
        peers = [peer for route in new for peer in self.supervisor.peers[route.link]]
        if lost := next((peer for peer in peers if peer.state == "gone"), None):
            raise RunError(lost.fault)
        now_ns = time.perf_counter_ns()
        self.config = config
        self._describe_anew()
        self.schedule.switch(config.routes)
        self.monitor.configure(config, [name for route in new for name in route.link.names])
        for peer in peers:
            self.supervisor.admit(peer)
        self.intake.follow_switch(new, self.described, since_ns=now_ns - seconds_before * 1e9)
        self.acquisition.holds_at_end = not config.stores and self.wind_down.has_lingering_display
        if not self.monitor.started_ns:
            self.monitor.started_ns = now_ns
            self.acquisition.go.set()

    def status(self, now_ns: int) -> Status:
        playback = self.acquisition.playback
        return self.monitor.status(now_ns, playback.state() if playback else None)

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
            self.intake.close()
            self.acquisition.on_event = lambda _: None
            self.wind_down.mark_drained(time.perf_counter_ns())
            self.ended.set()

    def _loop(self) -> None:
        next_tick_ns = 0
        while not self.monitor.source_ended or self._source_is_closing() or self.wind_down.has_workers:
            self._receive()
            self._answer_calls()
            now_ns = time.perf_counter_ns()
            self._dispatch(now_ns)
            is_tick = now_ns >= next_tick_ns
            if is_tick:
                next_tick_ns = now_ns + TICK_NS
                self._look_after(now_ns)
            if is_tick or self.monitor.source_ended:
                self.wind_down.end_finished_workers(now_ns)
            self.supervisor.flush()
        self._dispatch(time.perf_counter_ns())  # counts the frames that waited for a worker which a stop gave up on

    def _source_is_closing(self) -> bool:
        """Releasing hardware may take longer than a stop otherwise allows."""
        since_s = self.acquisition.closing_since_s
        if since_s is None or self._source not in self._pool.threads:
            return False
        return time.perf_counter() - since_s < CLOSE_TIMEOUT_S + 1

    def _receive(self) -> None:
        for member, message, arrays in self._pool.receive():
            if member == self._source:
                self._from_source(message, arrays)
            elif peer := self.supervisor.receive(member, message, arrays, time.perf_counter_ns()):
                self._from_worker(peer, message)

    def _answer_calls(self) -> None:
        while self._calls:
            action, future = self._calls.popleft()
            try:
                future.set_result(action())
            except Exception as error:
                future.set_exception(error)

    def _from_source(self, message: Message, arrays: wire.Arrays) -> None:
        match message:
            case messages.Fault():
                self._fault(SOURCE, message.text, message.traceback)
            case _ if self.monitor.source_ended:
                pass
            case Acquired():
                self.intake.take(message, arrays, self.supervisor.description)
            case Lost():
                self.intake.lose(message)
            case Redescribed():
                self._follow_source(message.description)
            case Trouble():
                self.monitor.trouble = message.text
                log.error("%s", message.text)
                self.notifier.announce_source_alarm()
            case messages.Hello():
                self.source_ready.set_result(None)
            case messages.Gone():
                self.monitor.source_ended = True

    def _follow_source(self, description: Description) -> None:
        has_other_arrays = description.arrays.keys() != self.described.arrays.keys()
        self.described = description
        if has_other_arrays and not self.config.record:
            self.config = self.config.rewired(description, self.schedule.lossless)
            self.schedule.switch(self.config.routes)
        self._describe_anew()

    def _from_worker(self, peer: Peer, message: Message) -> None:
        if isinstance(message, messages.Informed):
            self.monitor.facts[peer.link] = message.facts
            for event in message.events:
                self.notifier.pass_on(event)
            if message.subscription and peer.link.display:
                peer.link.display.subscribe(message.subscription)
        elif isinstance(message, messages.Processed) and message.fits and peer.state == "running":
            peer.link.fits |= {name: fit for name, fit in message.fits.items() if name in peer.link.names}
            self._describe_anew()

    def _describe_anew(self) -> None:
        self.supervisor.description = self.config.describe(self.described)

    def _dispatch(self, now_ns: int) -> None:
        supervisor = self.supervisor
        for copy, entry, arrays in self.schedule.dispatch(now_ns):
            peer = supervisor.peers[entry.route.link][copy]
            supervisor.brief(peer, entry.route, entry.description)
            self.notifier.send_late_results(peer)
            supervisor.send(peer, messages.Process(entry.header, entry.returns), arrays)
        self.intake.let_more_in()

    def _look_after(self, now_ns: int) -> None:
        """Notice hangs, give up on what holds up a stop, and keep sinks informed."""
        self.supervisor.look_after(self.monitor.source_ended)
        self.wind_down.enforce_stop(now_ns)
        for step in self.monitor.recovered(now_ns):
            self.notifier.announce("recovery", step=step)
        self.notifier.announce_source_alarm()
        playback = self.acquisition.playback
        if self.notifier.has_new_display() and playback and not self.config.stores:
            playback.order(playback.redraw)  # a paused replay would give it no frame
        self.notifier.send_status(self.status(now_ns))

    def _fault(self, step: str, text: str, traceback: str, current: bool = True) -> None:
        fatal = self._strict or not self.monitor.started_ns
        if self.monitor.fault(step, text, traceback, logged=not fatal, current=current):
            self.notifier.announce("fault", step=step, text=text, traceback=traceback)
        if fatal:
            self.stop()
