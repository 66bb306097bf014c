"""The cross: a B-scan along x, then one along y."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK

import liveoct
from liveoct import InputError, Pattern, Scan
from liveoct_drivers.simulator.scenes import uneven_mm
from support import source_settings

CROSS = {"pattern": "cross", "lines": 41, "flyback_lines": 20, "width_mm": 2}
ALONG_MM = np.linspace(-1, 1, 41)
ARMS_MM = np.array([np.outer(ALONG_MM, (1, 0)), np.outer(ALONG_MM, (0, 1))])
SMALL = source_settings(samples=256, truth=True)


def test_the_beam_goes_along_each_arm_with_its_repeats_and_never_jumps():
    waveform_mm = Pattern(Scan(**CROSS, repeats=2)).waveform_mm()
    np.testing.assert_allclose(waveform_mm.reshape(4, 61, 2)[:, :41], np.repeat(ARMS_MM, 2, axis=0), atol=1e-9)
    assert np.abs(waveform_mm - np.roll(waveform_mm, 1, axis=0)).max() < 0.2


def test_each_line_shows_the_place_that_it_names_and_the_map_has_a_row_for_each_arm():
    scan = CROSS | {"lag_lines": 3}
    results = liveoct.process("simulator", system={"scan": scan}, settings=SMALL | {"source.lag_lines": 3})
    np.testing.assert_allclose(results["line_positions_mm"], ARMS_MM, atol=1e-6)
    surface_mm = results["true_surface"] * results.description.depth_pitch_mm
    np.testing.assert_allclose(surface_mm, uneven_mm(ARMS_MM[..., 0], ARMS_MM[..., 1]), atol=1e-5)
    assert results["en_face"].shape == (1, 2, 41) and results.description.axis("bscan").unit == "px"


def test_a_volume_has_the_arms_in_their_order_with_no_distance_between_them():
    results = liveoct.process("simulator", system={"scan": CROSS}, settings=SMALL)
    liveoct.process("simulator", system={"scan": CROSS}, settings=SMALL, out="cross.nrrd")
    planes = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage("cross.nrrd"))
    np.testing.assert_array_equal(planes.swapaxes(1, 2), results["intensity"])
    assert b'units: "mm" "mm" ""' in Path("cross.nrrd").read_bytes()[:500]
    with pytest.raises(InputError, match="radial or a cross"):
        liveoct.run("simulator", system={"scan": CROSS}, settings=SMALL, headless=True, igtl=0)


def test_it_replaces_a_raster_by_one_key_and_has_two_bscans_only():
    raster = {"scan": CROSS | {"pattern": "raster", "frames_per_volume": 100, "height_mm": 1}}
    with liveoct.open("simulator", raster, SMALL | {"system.scan.pattern": "cross"}) as feed:
        assert feed.description.system.scan.frames_per_volume == 2
    with pytest.raises(InputError, match="a cross has 2 B-scans"):
        liveoct.open("simulator", {"scan": CROSS | {"frames_per_volume": 3}}, SMALL)
