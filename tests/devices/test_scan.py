"""Lines that carry the true place of the beam, through the patterns."""

import numpy as np
import pytest

import liveoct
from liveoct import SYNC, Gap, Pattern, Scan
from support import scripted, source_settings, system

BOTH_WAYS = {"pattern": "bidirectional", "lines": 100, "flyback_lines": 20, "frames_per_volume": 4}


def assembled(places, scan, buffer_lines=37, sync=None, lose=None):
    """(column,) of each B-scan, by its place in the scan."""
    lines = np.rint(places).astype(np.uint16)[:, None] * np.ones(32, np.uint16)

    def script():
        for index, first in enumerate(range(0, len(lines) - buffer_lines + 1, buffer_lines)):
            own = slice(first, first + buffer_lines)
            arrays = {"spectra": lines[own]} | ({} if sync is None else {SYNC: sync[own]})
            yield Gap(1, "lost") if index == lose else arrays

    frames = liveoct.open(scripted(script, buffer_lines), system(scan=scan))
    return {tuple(frame.header.place): frame["spectra"][:, 0].astype(int) for frame in frames}


@pytest.mark.parametrize("buffer_lines", [1, 37, 120, 500])
def test_with_a_lag_of_15_lines_both_ways_coincide(buffer_lines):
    there = np.concatenate([np.arange(100), np.full(20, 999)])
    back = np.concatenate([np.arange(100)[::-1], np.full(20, 999)])
    places = np.roll(np.tile([*there, *back], 5), 15)
    bscans = assembled(places, BOTH_WAYS | {"lag_lines": 15}, buffer_lines)
    assert list(bscans)[:5] == [(0, 0, 0), (0, 1, 0), (0, 2, 0), (0, 3, 0), (1, 0, 0)]
    assert all(np.array_equal(columns, np.arange(100)) for columns in bscans.values())


@pytest.mark.parametrize("skew", [0, 0.15])
def test_a_resonant_scan_comes_out_evenly_spaced(skew):
    angle = np.pi * (np.arange(240 * 3) + 10.5) / 120
    places = 30_000 - 20_000 * (np.cos(angle) + skew * np.cos(angle) ** 2)
    scan = BOTH_WAYS | {"resonant": True} | ({"positions": places[:100].tolist()} if skew else {})
    for columns in assembled(places, scan).values():
        assert np.abs(columns - np.linspace(places[0], places[99], len(columns))).max() < 0.6 * np.diff(places).max()


def test_after_a_missed_trigger_the_next_b_scan_is_in_place():
    places = np.delete(np.tile(np.arange(120), 8), 2 * 120 + 50)
    scan = {"pattern": "raster", "lines": 100, "flyback_lines": 20, "frames_per_volume": 8, "sync": "line"}
    bscans = assembled(places, scan, sync=places < 5)
    assert [np.abs(columns - np.arange(100)).max() for columns in bscans.values()] == [0, 0, 1, 0, 0, 0, 0]


def test_a_lost_buffer_costs_only_its_b_scans():
    scan = {"pattern": "raster", "lines": 100, "flyback_lines": 20, "frames_per_volume": 2, "repeats": 2}
    bscans = assembled(np.tile(np.arange(120), 5), scan, lose=4)
    assert list(bscans) == [(0, 0, 0), (0, 1, 0), (0, 1, 1), (1, 0, 0)]
    assert all(np.array_equal(columns, np.arange(100)) for columns in bscans.values())


def test_buffers_that_a_frame_trigger_starts():
    scan = {"pattern": "line", "lines": 100, "flyback_lines": 20, "lag_lines": 4, "sync": "buffer"}
    bscans = assembled(np.tile(np.arange(104), 3), scan, buffer_lines=104)
    assert len(bscans) == 3 and all(np.array_equal(columns, np.arange(4, 104)) for columns in bscans.values())


def test_spokes_cross_the_middle_at_even_angles():
    pattern = Pattern(Scan(pattern="radial", lines=11, flyback_lines=5, frames_per_volume=4, width_mm=2))
    ends = pattern.waveform_mm().reshape(4, 16, 2)[:, [0, 5, 10]]
    assert np.allclose(ends[:, 2], [(1, 0), (0.5**0.5, 0.5**0.5), (0, 1), (-(0.5**0.5), 0.5**0.5)])
    assert np.allclose(ends[:, 0], -ends[:, 2]) and np.allclose(ends[:, 1], 0)


def test_the_simulator_scans_the_patterns_with_lag():
    def surface(pattern, lag_lines, corrected):
        scan = BOTH_WAYS | {"pattern": pattern, "width_mm": 4, "height_mm": 1, "lag_lines": corrected}
        settings = source_settings(lag_lines=lag_lines, truth=True, samples=256)
        return np.array([frame["true_surface"] for frame in liveoct.open("simulator", system(scan=scan), settings)])

    plain = surface("raster", 0, 0)
    assert np.allclose(surface("bidirectional", 15, 15), plain, atol=0.01)
    assert not np.allclose(surface("bidirectional", 15, 0), plain, atol=1)


@pytest.mark.parametrize("pattern", ["none", "line", "radial", "cross"])
def test_each_pattern_is_recorded_as_b_scans(pattern):
    scan = {"pattern": pattern, "lines": 64, "flyback_lines": 16, "width_mm": 1.26, "repeats": 2}
    own, settings = system(scan=scan), source_settings(bscans=3)
    live = liveoct.process("simulator", "attenuation", system=own, settings=settings)
    liveoct.process("simulator", system=own, settings=settings, out="scan.mcap")
    for again in (liveoct.process("scan.mcap", "attenuation"), liveoct.process("scan.mcap", "attenuation", system=own)):
        assert np.array_equal(again["intensity"], live["intensity"]) and again["intensity"].shape[1] == 64
    assert live.description.system.line_pitch_um == (None if pattern == "none" else pytest.approx(20))
