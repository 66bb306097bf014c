"""How long an alarm stays."""

import time

from liveoct import Pipeline
from liveoct.engine.monitor import ALARM_NS, Monitor
from liveoct.engine.schedule import Schedule


def test_a_display_that_is_slow_to_come_back_still_shows_why_it_was_gone():
    schedule = Schedule(lossless=False)
    monitor = Monitor(schedule)
    monitor._steps = dict(Pipeline().with_sink("console").steps)
    monitor.fault("console", "console: its process ended")
    back_ns = time.perf_counter_ns() + 10 * ALARM_NS
    assert monitor.recovered(back_ns) == []
    schedule.counters["console"].processed += 1
    assert monitor.recovered(back_ns + ALARM_NS // 2) == []
    assert monitor.recovered(back_ns + 2 * ALARM_NS) == ["console"]
