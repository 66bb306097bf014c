"""A target comes out as itself, and never as its mirror image, whichever way the scanner goes over it."""

from pathlib import Path

import highdicom
import numpy as np
import ome_types
import pydicom
import pytest
import SimpleITK
import tifffile
from matplotlib.figure import Figure
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from PIL import Image

import liveoct
from handedness import is_the_target, scanned, shows_the_letter
from liveoct import Pipeline

both_ways = pytest.mark.parametrize("slow_axis", ["down", "up"])


def by_itk(name):
    image = SimpleITK.ReadImage(name)
    values = SimpleITK.GetArrayFromImage(image)
    power = 10 ** (values / 10) if name.endswith(".dcm") else values
    return power, lambda index: image.TransformIndexToPhysicalPoint(index[::-1].tolist())


def by_highdicom(name):
    """It goes by each frame's own position, where ITK goes by the first."""
    volume = highdicom.imread(name).get_volume()
    return 10 ** (volume.array / 10), lambda index: (volume.affine @ [*index, 1])[:3]


def by_ome_types(name):
    pixels = ome_types.from_tiff(name).images[0].pixels
    steps_mm = np.array([pixels.physical_size_x, pixels.physical_size_y, pixels.physical_size_z]) / 1000
    return tifffile.imread(name), lambda index: index[::-1] * steps_mm


def by_ome_zarr(name):
    (node,) = Reader(parse_url(name))()
    scale = node.metadata["coordinateTransformations"][0][0]["scale"]
    assert [axis["name"] for axis in node.metadata["axes"][2:]] == ["z", "y", "x"]
    return np.asarray(node.data[0][0, 0]), lambda index: (index * scale[2:])[::-1]


@both_ways
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.nrrd", by_itk),
        ("out.dcm", by_itk),
        ("out.dcm", by_highdicom),
        ("out.ome.tif", by_ome_types),
        ("out.ome.zarr", by_ome_zarr),
    ],
)
def test_volumes(slow_axis, name, read):
    volume, system = scanned(slow_axis)
    liveoct.process(volume, Pipeline(), system=system, out=name)
    assert is_the_target(*read(name))


@both_ways
def test_the_map_of_a_png(slow_axis, monkeypatch):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: figures.append(self) or save(self, *a, **k))
    volume, system = scanned(slow_axis)
    liveoct.process(volume, system=system, out="out.png")
    (pane,) = [pane for pane in figures[0].axes if pane.get_title("left").startswith("En face")]
    left, bottom, right, top = pane.get_position().extents
    with Image.open("out.png") as image:
        box = (left * image.width, (1 - top) * image.height, right * image.width, (1 - bottom) * image.height)
        assert shows_the_letter(np.asarray(image.crop(box)))


@both_ways
@pytest.mark.parametrize("name", ["out.ome.tif", "out.dcm", "out.h5", "out.mcap"])
def test_an_export_reads_back_in_the_order_of_its_scan_and_knows_its_way(slow_axis, name):
    volume, system = scanned(slow_axis)
    two_volumes = np.concatenate([volume, 2 * volume])
    liveoct.process(two_volumes, Pipeline(), system=system, out=name)
    with liveoct.open(name, {"check_plausibility": False}) as feed:
        np.testing.assert_allclose([frame["intensity"] for frame in feed], two_volumes, rtol=1e-3)
        assert feed.description.system.scan.slow_axis == slow_axis


@pytest.mark.parametrize("name", ["rising.ome.tif", "rising.dcm"])
def test_an_export_from_before_the_key_reads_back_as_it_did(name):
    """Each is of three B-scans, whose powers are 10, 100 and 1000."""
    with liveoct.open(Path(__file__).with_name(name), {"check_plausibility": False}) as feed:
        assert [frame["intensity"].mean() for frame in feed] == pytest.approx([10, 100, 1000], rel=1e-3)
        assert feed.description.system.scan.slow_axis == "down"


@pytest.mark.parametrize("step", [1, -1])
def test_anothers_dicom_keeps_its_handedness_as_one_file_or_as_slices(step):
    volume, system = scanned("down")
    liveoct.process(volume, Pipeline(), system=system, out="ours.dcm")
    theirs = pydicom.dcmread("ours.dcm")
    theirs.remove_private_tags()
    planes, groups = theirs.pixel_array[::step], theirs.PerFrameFunctionalGroupsSequence[::step]
    theirs.PixelData, theirs.PerFrameFunctionalGroupsSequence = planes.tobytes(), groups
    theirs.save_as("whole.dcm")
    Path("slices").mkdir()
    for number, (plane, group) in enumerate(zip(planes, groups, strict=True)):
        theirs.PixelData, theirs.PerFrameFunctionalGroupsSequence = plane.tobytes(), [group]
        theirs.NumberOfFrames, theirs.InstanceNumber = 1, number
        theirs.save_as(f"slices/{number}.dcm")
    for name in ("whole.dcm", "slices"):
        liveoct.process(name, Pipeline(), system={"content": "db", "check_plausibility": False}, out=f"{name}.nrrd")
        assert is_the_target(*by_itk(f"{name}.nrrd"))
