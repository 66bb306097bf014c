"""Each digitiser with the galvos on the bench: the target must come out square, in place and the right way round."""

from itertools import islice

import pytest

import liveoct
from devices import bench as wiring
from devices.bench import TRIGGER, check_picture, scanner
from liveoct import Event

WIRINGS = [("alazar", "none"), ("alazar", "line"), ("alazar", "buffer"), ("spectrum", "none"), ("spectrum", "line")]
each_wiring = pytest.mark.parametrize(("card", "sync"), WIRINGS, indirect=["card"])
alazar = pytest.mark.parametrize("card", ["alazar"], indirect=True)


def opened(card, bench, sync, **galvo):
    if sync == "line":
        bench.sync_load_ohms = 50
    return liveoct.open(card.name, scanner(sync, **galvo), card.settings(lines=24 if sync == "buffer" else 64))


@each_wiring
def test_from_a_cold_start(card, bench, sync):
    for seed in range(5):
        bench.start_at_random(seed)
        with opened(card, bench, sync) as feed:
            check_picture(feed)
    assert feed.description.system.line_pitch_um == feed.description.system.frame_pitch_um == 250


@each_wiring
@pytest.mark.parametrize(("fault", "cause"), [("overflow_at", "overflowed"), ("unplug_at", "fails")])
def test_after_a_fault(card, bench, sync, fault, cause):
    card[fault] = 6
    with opened(card, bench, sync) as feed:
        (gap,) = check_picture(feed, after_gaps=1)
    assert cause in gap.cause


@each_wiring
def test_after_the_galvos_have_stalled(card, bench, sync):
    bench.daq.underrun_at = 300
    with opened(card, bench, sync) as feed:
        (gap,) = check_picture(feed, after_gaps=1)
    assert "underflow" in gap.cause


@alazar
def test_an_unplugged_galvo_card_is_tried_once_a_second(card, bench):
    with opened(card, bench, "none") as feed:
        events = feed.events()
        next(events)
        bench.daq.underrun_at, bench.daq.is_unplugged = 300, True
        times_s = [bench.now_s for event in islice(events, 40) if isinstance(event, Event)]
        assert times_s[2] - times_s[1] >= 1


@alazar
def test_a_stall_that_shows_only_at_the_end_is_reported(card, bench):
    with pytest.raises(liveoct.RunError, match="underflow"), opened(card, bench, "none") as feed:
        frames = iter(feed)
        next(frames)
        bench.daq.tasks[-1].has_underrun = True


@alazar
def test_buffers_that_gather_while_it_is_armed_are_no_fast_trigger(card, bench, monkeypatch):
    monkeypatch.setattr(wiring, "LONGEST_CALL_S", 0.1)
    with opened(card, bench, "line") as feed:
        check_picture(feed)


@alazar
def test_the_sync_asks_no_more_current_than_the_output_has(card, bench):
    with opened(card, bench, "line") as feed:
        check_picture(feed)
    assert 0 < bench.most_sync_a <= wiring.MOST_OUTPUT_A


def test_a_line_sync_that_never_comes_is_named(card, bench):
    with opened(card, bench, "line") as feed, pytest.raises(liveoct.RunError, match="no sync did"):
        bench.sync_load_ohms = 0.1  # a short circuit
        next(iter(feed))


def test_galvos_on_a_running_trigger_need_a_sync(card, bench):
    with pytest.raises(liveoct.RunError, match="out of step"), opened(card, bench, "none", clock=TRIGGER) as feed:
        next(iter(feed))
    assert bench.volts[wiring.X] == bench.volts[wiring.Y] == 0


def test_a_frame_trigger_that_the_card_cannot_follow_is_refused(card):
    message = {"alazar": "from 18 to 31", "spectrum": "no frame trigger"}[card.name]
    with pytest.raises(liveoct.InputError, match=message):
        liveoct.open(card.name, scanner("buffer"), card.settings(lines=32))
