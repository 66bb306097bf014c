import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import liveoct
from liveoct import Frame, InputError, RunError
from liveoct_plugins.export import png
from support import numbered, source_settings, system, write

SMALL = source_settings(bscans=3, lines=128)


def test_npz_holds_what_the_pipeline_gives(tmp_path):
    expected = liveoct.process("simulator", "attenuation", settings=SMALL, frames=5)
    liveoct.process("simulator", "attenuation", settings=SMALL, frames=5, out="out.npz")
    with np.load("out.npz") as saved:
        assert set(saved) == {*expected, "metadata"} and "spectra" not in saved
        for name, array in expected.items():
            np.testing.assert_array_equal(saved[name], array, strict=True)
        assert saved["attenuation"].shape == (5, 128, 512) and saved["en_face"].shape == (2, 3, 128)
        assert saved["depth_mm"][100] == pytest.approx(100 * 1255 * 1365 / 220e6 * 1023 / 1024)
        metadata = json.loads(str(saved["metadata"]))
    assert metadata["simulated"] and metadata["arrays"]["attenuation"]["unit"] == "1/mm"
    assert [path.name for path in tmp_path.iterdir()] == ["out.npz"]


def test_mcap_from_process_holds_raw_and_derived_arrays():
    liveoct.process("simulator", settings=SMALL, out="out.mcap")
    frames = [item for item in liveoct.Recording("out.mcap") if isinstance(item, Frame)]
    assert np.array_equal([frame["intensity"] for frame in frames], liveoct.process("out.mcap")["intensity"])


def test_the_png_has_true_proportions_axes_in_mm_and_a_colour_bar():
    results = liveoct.process("simulator", "attenuation", settings=SMALL)
    frame = Frame(liveoct.Header(), {name: results[name][0] for name in ("intensity", "surface", "attenuation_mean")})
    figure = png._figure(results.description, frame, frame)
    figure.draw_without_rendering()
    pane = figure.axes[1]
    origin, across, down = pane.transData.transform([(0, 0), (1, 0), (0, 1)])
    assert across[0] - origin[0] == pytest.approx(origin[1] - down[1], rel=0.01)
    assert np.ptp(pane.get_xlim()) == pytest.approx(128 * 0.008)
    assert (pane.get_xlabel(), figure.axes[-1].get_ylabel()) == ("position (mm)", "1/mm")
    assert figure.get_suptitle().startswith("SIMULATED")


def test_a_png_is_written_with_or_without_calibration():
    liveoct.process("simulator", "attenuation", settings=SMALL, out="a.png")
    liveoct.process(numbered(3), out="b.PNG", system=system(scan={"frames_per_volume": 3}))
    for name, coloured in (("a.png", True), ("b.PNG", False)):
        with Image.open(name) as image:
            assert (np.ptp(np.asarray(image.convert("RGB")), axis=2) > 80).any() == coloured
    with pytest.raises(RunError, match="no frame 7"):
        liveoct.process(numbered(3), out="c.png", settings={"output.frame": 7})


@pytest.mark.parametrize("name", ["out.npz", "out.png", "out.mcap"])
def test_an_existing_output_is_kept_unless_forced(name):
    write(name, "precious")
    with pytest.raises(InputError, match="--force"):
        liveoct.process(numbered(1), out=name)
    assert Path(name).read_text() == "precious"
    liveoct.process(numbered(1), out=name, force=True)
    assert Path(name).stat().st_size > 1000


def test_the_source_is_never_overwritten():
    liveoct.process(numbered(2), out="case.mcap")
    with pytest.raises(InputError, match="also the source"):
        liveoct.process("case.mcap", out="./case.mcap", force=True)
