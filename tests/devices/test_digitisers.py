import signal
from itertools import islice

import numpy as np
import pytest

import liveoct
from liveoct import Event, Frame, Gap
from liveoct.testing import check_source
from support import Witness, cli, events_until, start, system


@pytest.fixture
def card(card):
    """Its fringe tells the line's number."""
    card.signals = lambda line: (7 * line.number, 0)
    return card


def counts(first_line, lines=64):
    return (7 * np.arange(first_line, first_line + lines)[:, None] + 3 * np.arange(256)) % 4096


def test_it_conforms(card):
    assert "opens again after close" in check_source(card.name, card.values).checks


@pytest.mark.parametrize("channel", [0, 1])
def test_counts_arrive_as_the_converter_made_them(card, channel):
    card["fringe_channel"] = channel
    with liveoct.open(card.name, settings=card.settings(channel=channel, buffers=3)) as feed:
        spectra = np.concatenate([frame["spectra"] for frame in islice(feed, 10)])
    assert np.array_equal(spectra, counts(0, 640)) and feed.description.system.bits == 12


def test_the_clock_is_the_lasers_or_its_own(card):
    with_k = {
        "alazar": {"clock_level_percent": 55, "good_and_bad_clock_s": (4e-6, 5e-6)},
        "spectrum": {"k_clock": True},
    }
    for values, expected in ((with_k[card.name], 1), ({"rate_ms_per_s": 500}, 0)):
        liveoct.process(card.name, settings=card.settings(**values), frames=1)
        assert card["k_clock"] == expected


@pytest.mark.parametrize("card", ["alazar"], indirect=True)
def test_alazars_edges_and_a_board_with_no_memory(card):
    liveoct.process("alazar", settings=card.settings(), frames=1)
    assert (card["clock_falls"], card["trigger_falls"]) == (0, 0)
    card["has_no_memory"] = 1
    with pytest.raises(liveoct.RunError, match="fifo_only"):
        liveoct.process("alazar", settings=card.settings(), frames=1)
    for key, variable in (("clock_edge", "clock_falls"), ("trigger_slope", "trigger_falls")):
        liveoct.process("alazar", settings=card.settings(fifo_only=True, **{key: "falling"}), frames=1)
        assert card[variable] == card["clock_falls"] + card["trigger_falls"] == 1


@pytest.mark.parametrize("card", ["spectrum"], indirect=True)
def test_spectrums_inputs_are_set_only_as_asked(card):
    asked = {"input_50_ohm": True, "trigger_50_ohm": False, "trigger_coupling": "dc", "trigger_delay": 64}
    asked |= {"k_clock": True, "clock_50_ohm": True, "clock_level_mv": 250}
    registers = {"SPC_50OHM0": 1, "SPC_TRIG_TERM": 0, "SPC_TRIG_EXT0_ACDC": 0, "SPC_TRIG_DELAY": 64}
    registers |= {"SPC_CLOCK50OHM": 1, "SPC_CLOCK_THRESHOLD": 250}
    with liveoct.open("spectrum", settings=card.settings(**asked)):
        assert {name: card.register(name) for name in registers} == registers
    with liveoct.open("spectrum", settings=card.settings()):
        assert {card.register(name) for name in registers} == {-1}


@pytest.mark.parametrize("card", ["spectrum"], indirect=True)
def test_a_rate_that_the_card_rounds_is_named(card, caplog):
    liveoct.open("spectrum", settings=card.settings()).close()
    assert "MS/s" not in caplog.text
    liveoct.open("spectrum", settings=card.settings(rate_ms_per_s=480)).close()
    assert "500 MS/s, and not 480" in caplog.text


def test_an_overflow_costs_no_good_buffer_and_leaves_a_gap(card):
    card["overflow_at"] = 4
    with liveoct.open(card.name, settings=card.settings()) as feed:
        frames = list(islice(feed, 6))
    assert np.array_equal(np.concatenate([frame["spectra"] for frame in frames[:4]]), counts(0, 256))
    (gap,) = frames[4].header.gaps
    assert "overflowed" in gap.cause and frames[4].header.seq == 4 + gap.frames


def test_an_unplugged_card_is_reported_and_comes_back(card):
    card["unplug_at"], witness = 3, Witness(takes="raw")
    pipeline = liveoct.Pipeline.load("structure").with_sink(witness.sink)
    with liveoct.run(card.name, pipeline, settings=card.settings(), headless=True):
        witness.until(lambda: any(event.kind == "recovery" for event in witness.events) and len(witness.frames) > 3)
    assert "trying again" in witness.faults()[0]["text"]
    assert witness.gaps[0].first_seq == 3 and witness.gaps[0].frames > 50 and "estimate" in witness.gaps[0].cause


def test_no_trigger_is_named(card, bench):
    bench.has_trigger = False
    with pytest.raises(liveoct.RunError, match=r"no trigger arrived.*cable"):
        liveoct.process(card.name, settings=card.settings(timeout_s=0.2), frames=1)


def test_a_trigger_that_stops_is_reported_and_waited_for(card, bench):
    with liveoct.open(card.name, settings=card.settings(timeout_s=0.2)) as feed:
        events = feed.events()
        events_until(events, Frame)
        bench.has_trigger = False
        assert "no trigger arrived" in events_until(events, Event)[-1].data["text"]
        bench.has_trigger = True
        assert np.array_equal(events_until(events, Frame)[-1]["spectra"], counts(64))


def test_the_sync_channel_finds_the_sweeps(card):
    card.signals = lambda line: (7 * line.number, 0.38 if 5 <= line.number % 50 < 8 else 0.15)
    scan = system(scan={"pattern": "line", "lines": 40, "flyback_lines": 10, "lag_lines": 2, "sync": "line"})
    with liveoct.open(card.name, scan, card.settings()) as feed:
        items = [item for item in islice(feed.events(), 30) if isinstance(item, Frame | Gap)]
    assert len(items) > 10
    assert all(np.array_equal(frame["spectra"], counts(7 + 50 * n, 40)) for n, frame in enumerate(items))


def test_a_failing_pipeline_lets_go_of_the_card(card):
    @liveoct.stage(gives="nothing")
    def failing(spectra):
        raise ValueError("on purpose")

    with pytest.raises(liveoct.LiveOCTError, match="on purpose"):
        liveoct.process(
            card.name, liveoct.Pipeline.load("structure").with_stage(failing), settings=card.settings(), frames=3
        )


@pytest.mark.parametrize("card", ["alazar"], indirect=True)
def test_ctrl_c_ends_a_run_that_waits_for_a_trigger(card):
    options = [word for key, value in card.settings(timeout_s=1000).items() for word in ("--set", f"{key}={value}")]
    process = start("run", card.name, *options)
    assert "http://" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]


def test_what_is_missing_is_named(card):
    with pytest.raises(liveoct.InputError, match=r"install .* driver"):
        liveoct.open(card.name, settings=card.settings(library="nowhere.so"))
    card["absent_for"] = 1
    with pytest.raises(liveoct.InputError, match="liveoct devices"):
        liveoct.open(card.name, settings=card.settings())
    found = cli("devices", card.name, f"library={card.values['library']}").stdout
    assert found.strip() in ("system_id = 1, board_id = 1", 'device = "/dev/spcm0"')
