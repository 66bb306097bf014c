"""The state of a run as others see it: the report, the status for displays, and the faults."""

import logging
import time
from collections import deque
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

from liveoct.engine.config import Config
from liveoct.engine.counters import Counters
from liveoct.engine.link import Link
from liveoct.engine.schedule import Schedule
from liveoct.engine.status import Report, Status, StepReport
from liveoct.model.description import ArraySpec, uncorrected_in
from liveoct.model.errors import RunError
from liveoct.pipeline.step import Step
from liveoct.pipeline.wiring import SOURCE
from liveoct.sources.playback import PlaybackState

log = logging.getLogger("liveoct")

ALARM_NS = 3_000_000_000
"""An alarm stays at least this long, so that it is seen."""
LOW_DISK_MINUTES = 10
_SECOND_NS = 1_000_000_000


@dataclass
class _Alarm:
    text: str
    at_ns: int
    processed: int
    """The step's count at its last fault. The alarm ends only when that has risen."""


class _Loss(NamedTuple):
    """A recorder's counts when it was last seen to have missed a frame."""

    missed: int
    processed: int
    at_ns: int


class Monitor:
    """Written by the hub's thread. Any may read the report."""

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._counters = schedule, schedule.counters
        self._config = Config()
        self._steps: dict[str, Step] = {}
        """All that the run has had."""
        self.acquired = self.lost_at_source = self.lines = self.dropped_messages = self.dropped_requests = 0
        self.started_ns = self.ended_ns = 0
        self.source_ended = self.stuck = self.locked = False
        self.faults: dict[str, str] = {}
        """The first fault of each step."""
        self.facts: dict[Link, dict[str, Any]] = {}
        """What sinks add to the status."""
        self.run_id: str | None = None
        self.trouble = ""
        """What the source has said of itself since its last frame."""
        self.notice = ""
        """An alarm that is no step's fault."""
        self._alarms: dict[str, _Alarm] = {}
        self._losses: dict[Link, _Loss] = {}
        self._history: deque[tuple[int, int]] = deque(maxlen=64)

    @property
    def source_alarm(self) -> str:
        return self.trouble or ("The scanner repeats one frame" if self.stuck else "")

    def configure(self, config: Config, new_steps: list[str]) -> None:
        steps = {wired.step.name: wired.step for route in config.routes for wired in route.worker.steps}
        self._counters.update({name: self._counters[name] for name in steps})
        self._config, self._steps = config, self._steps | steps
        self._alarms = {n: a for n, a in self._alarms.items() if n == SOURCE or (n in steps and n not in new_steps)}

    def fault(self, step: str, text: str, traceback: str = "", logged: bool = False, current: bool = True) -> bool:
        """Whether it is news. A stage that fails on frame after frame is reported once."""
        self.faults.setdefault(step, text)
        if not current and logged:  # of a version that has been replaced, so no alarm
            return False
        known = self._alarms.get(step)
        self._alarms[step] = _Alarm(
            known.text if known else text, time.perf_counter_ns(), self._counters[step].processed
        )
        if not known and (logged or traceback):
            log.error("%s", f"{text}\n{traceback}".rstrip())
        return not known

    def forget_alarm(self, step: str, unless: str) -> None:
        """So that the next fault is news, unless it says the same."""
        if step in self._alarms and self._alarms[step].text != unless:
            del self._alarms[step]

    def is_failing(self, step: str) -> bool:
        return step in self._alarms

    def recovered(self, now_ns: int) -> list[str]:
        """End the alarms of the steps that work again."""
        for step, alarm in self._alarms.items():
            is_display = step in self._steps and self._steps[step].is_display
            if is_display and self._counters[step].processed <= alarm.processed:
                alarm.at_ns = now_ns  # nobody sees an alarm until the display is back, however long that takes
        quiet = [step for step, alarm in self._alarms.items() if now_ns - alarm.at_ns > ALARM_NS]
        steps = [step for step in quiet if self._counters[step].processed > self._alarms[step].processed]
        for step in steps:
            del self._alarms[step]
            log.warning("%s works again", step)
        return steps

    def restarted(self, steps: list[str]) -> None:
        for step in steps:
            self._counters[step].restarts += 1

    def losses(self) -> list[str]:
        """Why the run must not end as a success. A stage or a display that failed has lost no data."""
        losses = [self.faults[SOURCE]] if SOURCE in self.faults else []
        for name, step in self._steps.items():
            if step.plugin.kind == "sink" and name in self.faults and not step.is_display:
                losses.append(self.faults[name])
            elif step.records and self._counters[name].skipped:
                losses.append(self._missing(name))
        return losses

    def end_error(self, text: str) -> RunError:
        """For a request that comes too late. It names the loss that ended the run, if there was one."""
        return RunError(next(iter(self.losses()), text))

    def report(self) -> Report:
        seconds = ((self.ended_ns or time.perf_counter_ns()) - self.started_ns) / 1e9 if self.started_ns else 0.0
        return {
            "acquired": self.acquired,
            "recorded": sum(counters.processed for counters in self._recorders()),
            "lost": self.lost_at_source + self._missed(),
            "seconds": round(seconds, 6),
            "lines_per_s": round(self.lines / seconds) if seconds else 0,
            "stages": self._step_reports("stage"),
            "sinks": self._step_reports("sink"),
            "faults": list(self.faults.values()),
            "uncorrected": uncorrected_in(self._latest_specs()),
            "dropped_messages": self.dropped_messages + self.dropped_requests,
            "config_version": self._config.version,
        }

    def _step_reports(self, kind: str) -> dict[str, StepReport]:
        names = [name for name, step in self._steps.items() if step.plugin.kind == kind]
        return {name: self._counters[name].report(self.acquired) for name in names}

    def status(self, now_ns: int, replay: PlaybackState | None) -> Status:
        history = self._history
        history.append((now_ns, self.lines))
        while len(history) > 2 and now_ns - history[1][0] >= _SECOND_NS:
            history.popleft()
        then_ns, then_lines = history[0]
        routes = self._config.routes
        stages = [self._counters[name] for route in routes if not route.worker.is_sink for name in route.link.names]
        facts = {key: value for route in routes for key, value in self.facts.get(route.link, {}).items()}
        recorders = [route.link for route in routes if route.worker.records]
        self._losses = {link: self._latest_loss(link, now_ns) for link in recorders if link.missed}
        recording: Literal["on", "failed"] | None
        recording = "on" if recorders and not (self.source_ended and self.ended_ns) else None
        if any(self._is_losing(link, now_ns) for link in self._losses):
            recording = "failed"
        status: Status = {
            "lines_per_s": (self.lines - then_lines) * 1e9 / max(now_ns - then_ns, 1),
            "skipped": max((counters.skipped for counters in stages), default=0),
            "lost": self.lost_at_source + self._missed(),
            "recording": recording,
            "run": self.run_id,
            "failing": [name for name in self._alarms if name in self._config.record],
            "ended": self.source_ended,
            "stuck": self.stuck,
            "locked": self.locked,
            "alarms": self._alarm_texts(facts.get("disk_minutes_left"), now_ns),
            "replay": replay,
        }
        return cast(Status, facts | status)

    def _latest_loss(self, recorder: Link, now_ns: int) -> _Loss:
        known = self._losses.get(recorder)
        if known and known.missed == recorder.missed:
            return known
        return _Loss(recorder.missed, self._counters[recorder.worker.name].processed, now_ns)

    def _is_losing(self, recorder: Link, now_ns: int) -> bool:
        """Until it has written again, and has missed nothing for as long as an alarm stays."""
        loss, counters = self._losses[recorder], self._counters[recorder.worker.name]
        return counters.processed == loss.processed or now_ns - loss.at_ns <= ALARM_NS

    def _alarm_texts(self, disk_minutes_left: object, now_ns: int) -> list[str]:
        texts = [alarm.text for alarm in self._alarms.values()]
        texts += filter(None, (self.notice, self.source_alarm))
        for route in self._config.routes:
            link, name = route.link, route.worker.name
            if link.bypassed_ns and now_ns - link.bypassed_ns < ALARM_NS and name not in self._alarms:
                texts.append(f"{name}: too slow for the live view, which is shown without it")
            if route.worker.records and link.missed:
                texts.append(self._missing(name))
            if route.worker.records and link.queue and not self._schedule.lossless:
                behind_s = (now_ns - next(iter(link.queue.values())).ready_ns) // _SECOND_NS
                if behind_s > 0:
                    texts.append(f"{name}: the disk is {behind_s} s behind")
        if isinstance(disk_minutes_left, float) and disk_minutes_left < LOW_DISK_MINUTES:
            texts.append(f"The disk has room for {disk_minutes_left:.0f} more minutes")
        return texts

    def _latest_specs(self) -> list[ArraySpec]:
        by_version = (dict(route.link.specs) for route in self._config.routes)
        return [spec for versions in by_version if versions for spec in versions[max(versions)].values()]

    def _recorders(self) -> list[Counters]:
        return [self._counters[name] for name, step in self._steps.items() if step.records]

    def _missed(self) -> int:
        return sum(counters.skipped + counters.failed for counters in self._recorders())

    def _missing(self, name: str) -> str:
        """Frames that the disk has refused have an alarm of their own, with their remedy."""
        text = f"{name}: {self._missed()} frames are missing from the recording"
        return f"{text}; use a faster disk" if self._counters[name].skipped else text
