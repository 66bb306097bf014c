"""A complex result is never cut down to its real part."""

import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import SimpleITK
import tifffile
import zarr
from PIL import Image

import liveoct
from liveoct import ArraySpec, Frame, InputError, Pipeline, RunError, stage
from support import system

IMAGES = {"content": "intensity", "line_pitch_um": 10, "depth_pitch_um": 10}
MAGNITUDE = np.arange(1, 129, dtype=np.float32).reshape(1, 4, 32)
PHASE_RAD = 2.0
FIELD = (MAGNITUDE * np.exp(1j * PHASE_RAD)).astype(np.complex64)


def exported(out=None, name="field", axes=("line", "depth"), factor=FIELD[0, 0, 0], **spec):
    @stage(gives={name: ArraySpec(axes=axes, **spec)})
    def turned(intensity):
        return factor * (intensity if len(axes) == 2 else intensity[:, 0])

    return liveoct.process(MAGNITUDE, Pipeline().with_stage(turned), system=system(**IMAGES), out=out)


def check_parts(magnitude, phase_rad):
    np.testing.assert_allclose(np.squeeze(magnitude), MAGNITUDE[0].T, rtol=1e-6)
    np.testing.assert_allclose(phase_rad, PHASE_RAD, rtol=1e-6)


def test_it_stays_complex_where_the_format_can():
    for out in ("a.npz", "a.h5", "a.mcap"):
        exported(out)
    (frame,) = (item for item in liveoct.Recording("a.mcap") if isinstance(item, Frame))
    with np.load("a.npz") as npz, h5py.File("a.h5") as hdf5:
        for values in (exported()["field"], npz["field"], hdf5["field"][:], frame["field"][None]):
            np.testing.assert_allclose(values, FIELD, rtol=1e-6)


@pytest.mark.parametrize("dtype", [None, "complex64"])
def test_volumes_have_its_magnitude_and_phase(dtype):
    for out in ("a.ome.tif", "a.ome.zarr", "a.nrrd"):
        exported(out, dtype=dtype)
    check_parts(*tifffile.imread("a.ome.tif")[1:])
    group = zarr.open_group("a.ome.zarr", mode="r")
    check_parts(*group["0"][0, 1:])
    assert [channel["label"] for channel in group.attrs["omero"]["channels"]][1:] == ["field_magnitude", "field_phase"]
    assert group.attrs["liveoct"]["arrays"]["field_phase"]["unit"] == "rad"
    files = (SimpleITK.ReadImage(f"a-field_{part}.nrrd") for part in ("magnitude", "phase"))
    check_parts(*map(SimpleITK.GetArrayFromImage, files))


def test_a_table_has_two_columns_of_numbers():
    exported("a.csv", axes=("line",))
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert [float(row["field_magnitude"]) for row in rows] == pytest.approx(MAGNITUDE[0, :, 0])
    assert [float(row["field_phase"]) for row in rows] == pytest.approx([PHASE_RAD] * 4)
    assert json.loads(Path("a.csv.json").read_text())["arrays"]["field_phase"]["unit"] == "rad"


@pytest.mark.parametrize("dtype", [None, "complex64"])
def test_dicom_refuses_it(dtype):
    with pytest.raises((InputError, RunError), match="'attenuation' is complex, which DICOM can't hold"):
        exported("a.dcm", "attenuation", dtype=dtype)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["intensity", "attenuation"])
def test_pictures_show_its_magnitude(name):
    exported("complex.png", name, factor=np.complex64(1j), dtype="complex64")
    exported("real.png", name, factor=1)
    with Image.open("complex.png") as one, Image.open("real.png") as other:
        assert np.array_equal(one, other)
    exported("complex.mp4", name, factor=np.complex64(1j), dtype="complex64")
    exported("real.mp4", name, factor=1)
    assert Path("complex.mp4").read_bytes() == Path("real.mp4").read_bytes()


def test_a_map_is_of_its_magnitude():
    @stage(gives={"field": {"axes": ("line",)}, "surface": {}})
    def turned(intensity):
        return 1j * intensity[:, 0], np.zeros(4)

    pipeline = Pipeline().with_stage(turned).with_stage("en_face", inputs={"values": "field"})
    results = liveoct.process(MAGNITUDE, pipeline, system=system(**IMAGES))
    assert results["en_face"][0, 0].tolist() == MAGNITUDE[0, :, 0].tolist()
