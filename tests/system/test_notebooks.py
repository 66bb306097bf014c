"""Results with named axes, pictures in a notebook, and the examples of a notebook and a sink."""

import base64
import csv
import io
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
import xarray
from PIL import Image

import liveoct
from guides import Output, executed
from liveoct import ArraySpec, Axis, InputError, Pipeline
from support import ROOT, blocks, numbered, source_settings

SYSTEM = {"depth_pitch_um": 4, "line_pitch_um": 10, "frame_pitch_um": 50, "scan": {"frames_per_volume": 3}}
COARSE = Axis(name="line", size=2, origin=0.005, step=0.02, unit="mm")


@liveoct.stage(
    gives={
        "level": ArraySpec(axes=("line",), unit="counts", label="mean level", notes=("a limit",)),
        "pairs": ArraySpec(axes=(COARSE,)),
        "kind": ArraySpec(axes=(COARSE,), class_names=("grey matter", "tumour")),
        "odds": ArraySpec(axes=(COARSE, "class"), class_names=("grey matter", "tumour")),
        "plain": ArraySpec(),
        "latest": ArraySpec(axes=("bscan", "line"), per="volume"),
    }
)
def various(spectra):
    level = spectra.mean(axis=1)
    return level, level[::2], np.array([0, 1]), np.eye(2), np.zeros(5), np.tile(level, (3, 1))


def various_results():
    return liveoct.process(numbered(9), Pipeline().with_stage(various), system=SYSTEM, ranges=[(2, 7)])


def pixels_of(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)


def has_colour(png):
    return np.mean(np.ptp(pixels_of(png), axis=2) > 60) > 0.02


def test_a_dataset_has_axes_coordinates_and_units_and_shares_the_arrays():
    results = various_results()
    scan = results.to_xarray()
    assert {name: array.dims for name, array in scan.items()} == {
        "level": ("frame", "line"),
        "pairs": ("frame", "pairs_line"),
        "kind": ("frame", "pairs_line"),
        "odds": ("frame", "pairs_line", "class"),
        "plain": ("frame", "plain_axis_0"),
        "latest": ("volume", "bscan", "line"),
    }
    assert list(scan["frame"]) == [2, 3, 4, 5, 6, 7] and list(scan["frame_bscan"]) == [2, 0, 1, 2, 0, 1]
    assert list(scan["volume"]) == [0, 1, 2] and list(scan["frame_volume"]) == [0, 1, 1, 1, 2, 2]
    for name, places_mm in {
        "line": [0, 0.01, 0.02, 0.03],
        "pairs_line": [0.005, 0.025],
        "bscan": [0, 0.05, 0.1],
    }.items():
        assert scan[name].values == pytest.approx(places_mm) and scan[name].units == "mm"
    assert scan["level"].attrs == {"units": "counts", "long_name": "mean level", "comment": "a limit"}
    assert scan["kind"].flag_meanings == "grey_matter tumour"
    assert list(scan["odds"].sel({"frame": 4, "class": "tumour"})) == [0, 1]
    assert scan["level"].sel(frame=6, line=0.02) == 6 and (scan["latest"].sel(volume=1) == 5).all()
    assert np.shares_memory(scan["level"].values, results["level"])


def test_a_frame_of_the_results_has_its_volumes_arrays():
    results = various_results()
    frames = [results.frame(index) for index in (0, 1, -1)]
    assert [(frame.header.seq, frame["level"][0], frame["latest"][0, 0]) for frame in frames] == [
        (2, 2, 2),
        (3, 3, 5),
        (7, 7, 7),
    ]


def test_results_by_group_have_their_own_axis():
    @liveoct.stage(gives={"last": ArraySpec(axes=("line",), per="group")})
    def last(spectra):
        return spectra[:, 0]

    system = {"scan": {"frames_per_volume": 2, "repeats": 2}}
    results = liveoct.process(numbered(8), Pipeline().with_stage(last), system=system, ranges=[(1, 6)])
    assert [results.frame(index)["last"][0] for index in range(6)] == [1, 3, 3, 5, 5, 6]
    groups = results.to_xarray()["last"]
    assert groups.dims == ("group", "line") and list(groups["group"]) == [1, 2, 4, 6]
    assert list(groups["group_volume"]) == [0, 0, 1, 1] and list(groups[:, 0]) == [1, 3, 5, 6]


def test_a_preset_with_repeats_is_drawn_with_its_overlay_and_can_be_saved_as_netcdf():
    results = liveoct.process("simulator", "attenuation", settings=source_settings(bscans=2, repeats=2, lines=128))
    png = results._repr_png_()
    assert png == results.frame(3)._repr_png_() != results.frame(2)._repr_png_()
    height, width, _ = pixels_of(png).shape
    assert has_colour(png) and width < 4 * height  # although its map is a thin strip
    scan = results.to_xarray()
    assert scan["depth"].values == pytest.approx(results["depth_mm"]) and scan.simulated
    scan[["attenuation_mean", "line_state"]].to_netcdf("a.nc", engine="scipy")
    assert xarray.load_dataset("a.nc")["attenuation_mean"].equals(scan["attenuation_mean"])


def test_frames_with_no_image_are_drawn_too():
    spectra = np.zeros((1, 4, 32), np.uint16)
    spectra[0, :2] = 1000
    with liveoct.open(spectra) as scan:
        (frame,) = scan
    pixels = pixels_of(frame._repr_png_())
    height, width, _ = pixels.shape
    assert (pixels[height // 2, width // 4] == 255).all() and (pixels[height // 2, 2 * width // 3] == 0).all()
    assert various_results()._repr_png_().startswith(b"\x89PNG")


def test_what_is_missing_is_named(monkeypatch):
    in_a_file = liveoct.process(numbered(1), Pipeline().with_stage(various), system=SYSTEM, out="a.npz")
    assert in_a_file._repr_png_() is None
    with pytest.raises(InputError, match="went to a file"):
        in_a_file.to_xarray()
    monkeypatch.setitem(sys.modules, "xarray", None)
    with pytest.raises(InputError, match=r"needs xarray.*liveoct\[xarray\]"):
        various_results().to_xarray()


def test_the_example_notebook_is_the_guides_and_prints_and_draws_what_that_says():
    path, guide = ROOT / "examples/explore.ipynb", "docs/guides/notebooks.md"
    stored = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.source + "\n" for cell in stored] == blocks("python", guide)
    assert not any(cell.outputs for cell in stored)
    outputs = executed(path)
    printed = "".join(output.text for output in outputs if output.output_type == "stream")
    shown = "".join(blocks("text", guide))
    assert Output("", shown, printed).missing_lines() == [] and printed.count("\n") == shown.count("\n")
    pictures = [
        base64.b64decode(output.data["image/png"]) for output in outputs if "image/png" in output.get("data", ())
    ]
    assert len(pictures) == 3 and all(map(has_colour, pictures))


def test_the_example_sink_is_the_guides_and_logs_the_true_distance():
    path = ROOT / "examples/surface_log.py"
    assert blocks("python", "docs/guides/write-a-sink.md")[0] == "# surface_log.py\n" + path.read_text("utf-8")
    pipeline = Pipeline.load("structure").with_sink(f"{path}:SurfaceLog", settings={"path": "log.csv"})
    results = liveoct.process("simulator", pipeline, settings=source_settings(bscans=3, lines=64, truth=True))
    with Path("log.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    true_mm = np.median(results["true_surface"], axis=1) * results.description.depth_pitch_mm
    assert [int(row["frame"]) for row in rows] == [0, 1, 2]
    assert [float(row["distance_mm"]) for row in rows] == pytest.approx(true_mm, abs=0.02)
