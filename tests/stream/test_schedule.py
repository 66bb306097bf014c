"""The links' policies, on a simulated clock."""

import heapq
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liveoct import Description, Gap, Header, Pipeline, Place, Wishes, sink, stage
from liveoct.engine.counters import Counters
from liveoct.engine.link import Link, routes_of
from liveoct.engine.plan import plan_workers
from liveoct.engine.schedule import Schedule
from liveoct.ipc.messages import Outcome
from liveoct.pipeline.wiring import wire

MS = 1_000_000
DESCRIPTION = Description(lines=1, samples=1000, dtype="uint8")
ARRAY = np.zeros(1000, np.uint8)


@stage(gives="out", memory="repeat")
def one(a): ...


@stage(gives="out")
def two(a, b): ...


@sink(takes="raw")
class Raw: ...


def chain(*stages):
    """Each is a name, what it reads, and its other keys."""
    pipeline = Pipeline()
    for name, reads, keys in stages:
        inputs = dict(zip("ab", reads, strict=False))
        pipeline = pipeline.with_stage((one, two)[len(reads) - 1], name, inputs=inputs, outputs={"out": name}, **keys)
    return pipeline


def configure(schedule, pipeline):
    """New workers for all stages. Sinks are kept, as in a run."""
    sinks = {link.worker.name: link for link in schedule.links if link.worker.is_sink}
    workers = plan_workers(wire(pipeline, ["spectra"]), 1)
    links = {worker: sinks.get(worker.name) or Link(worker, schedule.lossless) for worker in workers}
    schedule.switch(routes_of(links, schedule.lossless))
    for worker, link in links.items():
        for copy in range(worker.copies * (worker.name not in sinks)):
            schedule.admit(link, copy)


class Play:
    """Feeds a schedule with frames, and lets each worker take the time that `cost_ms(name, seq)` says."""

    def __init__(self, pipeline, frames, period_ms, cost_ms, repeats=1, lossless=False, swaps=(), wishes=None):
        self.schedule = schedule = Schedule(lossless)
        configure(schedule, pipeline)
        self.asides, display = [], schedule.links[-1].display
        if wishes:
            display.subscribe(wishes)
        self.arrays, self.versions = defaultdict(list), defaultdict(list)
        self.taken, self.ages_ms, self.copies = defaultdict(list), defaultdict(list), defaultdict(list)
        self.gaps, self.most_bytes, free_ns = defaultdict(list), 0, defaultdict(int)
        events = [(seq * period_ms * MS, seq, None) for seq in range(frames)]
        for order in range(frames, 10**9):
            if not events:
                break
            now, seq, done = heapq.heappop(events)
            if done is None:
                if seq in swaps:
                    configure(schedule, swaps[seq])
                header = Header(seq, now, place=Place(0, *divmod(seq, repeats)))
                schedule.acquire(header, {"source/spectra": ARRAY}, DESCRIPTION, now)
            else:
                link, copy, seq = done
                name = link.worker.name
                schedule.finish(link, copy, seq, [Outcome("processed", now)], {f"{name}/{name}": ARRAY}, now)
            for index, (copy, entry, arrays) in enumerate(schedule.dispatch(now)):
                link, header = entry.route.link, entry.header
                name = link.worker.name
                assert set(arrays) == entry.route.needs or link.is_display or link.worker.keeps_raw
                self.arrays[name].append({key.partition("/")[2] for key in arrays})
                self.versions[name].append(link)
                self.taken[name].append(header.seq)
                self.copies[name].append(copy)
                self.gaps[name] += header.gaps
                self.ages_ms[name].append((now - header.monotonic_ns) / MS)
                free_ns[link, copy] = max(now, free_ns[link, copy]) + cost_ms(name, header.seq) * MS
                heapq.heappush(events, (free_ns[link, copy], order + index / 1000, (link, copy, header.seq)))
            self.asides += display.take_due() if display else []
            self.most_bytes = max(self.most_bytes, *(link.nbytes for link in schedule.links))
        assert not any(link.backlog or link.nbytes or link.pinned for link in schedule.links)
        assert all(t.processed + t.skipped + t.failed == t.offered for t in schedule.counters.values())


def test_a_stage_a_tenth_too_slow_stays_current():
    play = Play(chain(("slow", ["spectra"], {})), 2000, 10, lambda *_: 11)
    assert max(play.ages_ms["slow"]) <= 50
    assert 0.9 <= len(play.taken["slow"]) / 2000 <= 0.92
    assert play.taken["slow"][-1] == 1999


def test_fresh_rides_out_jitter():
    play = Play(chain(("a", ["spectra"], {})), 100, 10, lambda _, seq: 40 if seq % 10 == 0 else 2)
    assert play.taken["a"] == list(range(100))


def test_two_viewers_are_current_and_the_recording_is_whole():
    pipeline = Pipeline().with_sink(Raw, "disk").with_sink(Raw, "slow", link="newest")
    costs_ms = {"slow": 200, "fast": 17}
    play = Play(
        pipeline.with_sink(Raw, "fast", link="newest"), 500, 10, lambda n, seq: costs_ms.get(n, 500 * (seq == 9))
    )
    assert play.taken["disk"] == list(range(500))
    assert max(play.ages_ms["slow"][:-1] + play.ages_ms["fast"][:-1]) <= 10
    assert len(play.taken["fast"]) > 280


def test_every_is_bounded_in_bytes_and_reports_what_it_had_to_drop(monkeypatch):
    monkeypatch.setattr("liveoct.engine.schedule.MAX_LINK_BYTES", 60_000)
    play = Play(Pipeline().with_sink(Raw, "disk"), 200, 10, lambda _, seq: 1000 * (seq == 0))
    assert play.most_bytes <= 60_000
    missing = sorted(set(range(200)) - set(play.taken["disk"]))
    assert play.gaps["disk"] == [Gap(len(missing), "disk could not keep up", missing[0])]


def test_branches_that_rejoin_skip_the_same_frames():
    pipeline = chain(("a", ["spectra"], {}), ("b", ["spectra"], {}), ("c", ["b"], {}), ("join", ["a", "c"], {}))
    play = Play(pipeline, 1000, 5, lambda name, _: {"a": 70, "b": 43, "c": 9, "join": 1}[name])
    assert play.taken["a"] == play.taken["b"] == play.taken["join"]
    assert len(play.taken["join"]) >= 5000 // 70


def test_a_slow_side_branch_costs_the_others_nothing():
    pipeline = chain(("a", ["spectra"], {}), ("slow", ["a"], {}), ("b", ["a"], {}))
    assert Play(pipeline, 200, 10, lambda name, _: 300 if name == "slow" else 3).taken["b"] == list(range(200))


@pytest.mark.parametrize("cost_ms", [300, 5000])
def test_a_slow_or_hung_stage_does_not_hold_up_the_picture(cost_ms):
    pipeline = chain(("image", ["spectra"], {}), ("slow", ["image"], {}), ("after", ["slow"], {}))
    pipeline = pipeline.with_sink(Raw, "view", takes="results", link="newest")
    play = Play(pipeline, 400, 10, lambda name, seq: cost_ms if name == "slow" and seq >= 100 else 2)
    assert play.arrays["view"][:100] == [{"image", "slow", "after"}] * 100
    assert play.arrays["view"][-200:] == [{"image"}] * 200
    assert max(np.diff(play.taken["view"])) * 10 < 200 and play.taken["view"][-1] == 399


def test_a_hung_branch_does_not_hold_up_the_one_that_it_rejoins():
    pipeline = chain(("a", ["spectra"], {}), ("hung", ["spectra"], {}), ("join", ["a", "hung"], {}))
    play = Play(pipeline, 400, 10, lambda name, seq: 5000 if (name, seq) == ("hung", 100) else 2)
    assert len(play.taken["a"]) > 380


def test_a_recorder_of_results_keeps_the_frames_that_a_stage_skips():
    pipeline = chain(("slow", ["spectra"], {})).with_sink(Raw, "disk", takes="all")
    play = Play(pipeline, 100, 10, lambda name, _: 70 if name == "slow" else 1)
    assert play.taken["disk"] == list(range(100)) and len(play.taken["slow"]) < 20


@given(st.lists(st.integers(0, 150), min_size=7, max_size=23), st.sets(st.integers(1, 59)), st.booleans())
def test_swaps_fall_between_two_frames_whatever_the_timing(costs_ms, swap_at, lossless):
    def version(seq):
        stages = [("a", ["spectra"], {"copies": 1 + seq % 3}), ("b", ["a"], {})][: 1 + seq % 2]
        return chain(*stages).with_sink(Raw, "disk").with_sink(Raw, "results", takes="results")

    def cost_ms(name, seq):
        return costs_ms[(seq * 4 + len(name)) % len(costs_ms)]

    play = Play(version(0), 60, 10, cost_ms, lossless=lossless, swaps={seq: version(seq) for seq in swap_at})
    assert play.taken["disk"] == list(range(60))
    assert len(set(play.taken["a"])) == len(play.taken["a"]) == play.schedule.counters["a"].processed
    assert play.schedule.counters["a"].offered == 60
    assert play.taken["results"] == sorted(set(play.taken["results"]))
    assert not lossless or len(play.taken["results"]) == 60
    eras = defaultdict(set)
    for seq, link in zip(play.taken["a"], play.versions["a"], strict=True):
        eras[link].add(sum(seq >= at for at in swap_at))
    assert all(len(era) == 1 for era in eras.values())


def test_repeats_stay_with_one_copy_and_copies_still_share_the_work():
    play = Play(chain(("a", ["spectra"], {"copies": 2})), 48, 1, lambda *_: 10, repeats=4, lossless=True)
    groups = defaultdict(set)
    for seq, copy in zip(play.taken["a"], play.copies["a"], strict=True):
        groups[seq // 4].add(copy)
    assert all(len(copies) == 1 for copies in groups.values())
    assert max(play.ages_ms["a"]) < 48 * 10 / 2


@given(
    st.lists(st.integers(0, 150), min_size=7, max_size=23),
    st.lists(st.sampled_from(["every", "fresh", "newest"]), min_size=4, max_size=4),
    st.integers(1, 3),
    st.booleans(),
)
def test_order_and_counts_hold_whatever_the_timing(costs_ms, links, copies, lossless):
    keys = [{"link": link, "copies": count} for link, count in zip(links, (copies, 2, 1, 1), strict=True)]
    reads = (["spectra"], ["a"], ["a"], ["b", "c"])
    pipeline = chain(*zip("abcd", reads, keys, strict=True))
    play = Play(pipeline, 60, 10, lambda n, seq: costs_ms[(seq * 4 + ord(n)) % len(costs_ms)], lossless=lossless)
    assert play.taken["d"] == sorted(set(play.taken["d"]))
    assert play.taken["d"][-1] == 59
    assert not lossless or len(play.taken["d"]) == 60


def test_latency_percentiles_are_within_a_percent():
    counters = Counters()
    for latency_ms in range(1, 1001):
        counters.count("processed", latency_ms)
    latency = counters.report()["latency_ms"]
    np.testing.assert_allclose([latency["p50"], latency["p99"], latency["max"]], [500, 990, 1000], rtol=0.01)


@sink(takes="results", link="newest")
class Choosy:
    def write_aside(self, frame): ...


def choosy(cost_ms, wishes, frames=400):
    """A display of an image and of a stage that takes `cost_ms`."""
    pipeline = chain(("image", ["spectra"], {}), ("slow", ["image"], {})).with_sink(Choosy, "view")
    return Play(pipeline, frames, 10, lambda name, _: cost_ms if name == "slow" else 2, wishes=wishes)


def test_a_display_does_not_wait_for_what_it_has_not_wished_for():
    play = choosy(40, Wishes(("image",)))
    assert play.taken["view"] == list(range(400)) and play.arrays["view"] == [{"image"}] * 400
    assert not play.asides


@pytest.mark.parametrize("cost_ms", [80, 400])
def test_a_slow_result_comes_aside_with_its_own_image_and_does_not_slow_the_picture(cost_ms):
    play = choosy(cost_ms, Wishes(("image", "slow")))
    assert play.taken["view"][-300:] == list(range(100, 400)) and max(play.ages_ms["view"][-300:]) <= 2
    late = [aside for aside in play.asides if aside.header.seq >= 100]
    assert [aside.header.seq for aside in late] == [seq for seq in play.taken["slow"] if seq >= 100]
    assert all(aside.arrays.keys() == {"image/image", "slow/slow"} for aside in late)
    assert not any(link.bypassed_ns for link in play.schedule.links)


def test_the_volume_that_is_kept_for_a_display_is_bounded(monkeypatch):
    monkeypatch.setattr("liveoct.engine.display.MAX_SHELF_BYTES", 10 * ARRAY.nbytes)
    display = choosy(1, Wishes(("image",), keeps_volume=True), frames=30).schedule.links[-1].display
    display.subscribe(Wishes(("image",), keeps_volume=True, bscans=tuple(range(30))))
    assert [aside.header.seq for aside in display.take_due()] == list(range(20, 30))


def play_lazily(make_ms):
    """A live source of 500 frames a second, a stage with a lazy result, and a console that takes 25."""
    schedule, live = Schedule(lossless=False), DESCRIPTION.changed(live=True)
    pipeline = chain(("intensity", ["spectra"], {}), ("costly", ["intensity"], {})).with_sink(Choosy, "console")
    configure(schedule, pipeline)
    _, lazy, console = schedule.links
    lazy.lazy = ["costly/costly"]
    console.display.subscribe(Wishes(None))
    made, shown, late, events = [], [], [], [(2 * seq * MS, seq, None) for seq in range(1000)]
    while events:
        now, seq, done = heapq.heappop(events)
        if done:
            link, returns = done
            schedule.finish(link, 0, seq, [Outcome("processed", now)], dict.fromkeys(returns, ARRAY), now)
        else:
            schedule.acquire(Header(seq, now), {"source/spectra": ARRAY}, live, now)
        for _, entry, arrays in schedule.dispatch(now):
            link, seq, cost_ms = entry.route.link, entry.header.seq, 0.3
            if link is console:
                shown.append(("costly/costly" in arrays, (now - entry.header.monotonic_ns) / MS))
                cost_ms = 40
            elif link is lazy and "costly/costly" in entry.returns:
                made.append(seq)
                cost_ms = make_ms
            heapq.heappush(events, (now + round(cost_ms * MS) + seq, seq, (link, entry.returns)))
        late += console.display.take_due()
    return made, shown, late


def test_a_lazy_result_is_made_only_for_the_frames_that_the_console_shows():
    made, shown, late = play_lazily(make_ms=5)
    assert len(made) == len(shown) > 40 and not late
    assert all(has_result and age_ms < 7 for has_result, age_ms in shown)


def test_a_lazy_result_that_is_slow_comes_beside_a_current_picture():
    _, shown, late = play_lazily(make_ms=100)
    assert late and all(age_ms < 3 for _, age_ms in shown[-20:-1])  # the last waits, as no newer comes
