"""Each export, read back by a program that didn't write it."""

import csv
import json
import shutil
import subprocess
from pathlib import Path

import av
import h5py
import highdicom
import numpy as np
import ome_types
import pydicom
import pytest
import SimpleITK
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from PIL import Image, ImageSequence

import liveoct
from liveoct import InputError, Pipeline, RunError
from liveoct_plugins.models.model import DEMO_FOLDER
from support import COMMAND, need, scripted, source_settings, system, write

SUFFIXES = (".ome.tif", ".ome.zarr", ".nrrd", ".h5", ".dcm", ".csv", ".mp4", ".npz")
SYSTEM = {"content": "intensity", "noise_db": [0], "line_pitch_um": 20, "depth_pitch_um": 8, "frame_pitch_um": 125}
SYSTEM |= {"name": "bench ü"}


def cube():
    """Of 1.00 mm on each side, in 12 B-scans of 80 lines by 200 depths, with one line of no data."""
    volume = np.ones((12, 80, 200), np.float32)
    volume[2:10, 10:60, 30:155] = 1e4 * np.exp(-np.arange(125) / 60)
    volume[1, 70] = np.nan
    return volume


def exported(name, source=None, pipeline="attenuation", keys=(), **options):
    source = cube() if source is None else source
    calibration = system(**SYSTEM | {"scan": {"frames_per_volume": 12}} | dict(keys))
    liveoct.process(source, pipeline, system=calibration, out=name, **options)
    return liveoct.process(source, pipeline, system=calibration, ranges=options.get("ranges", ()))


def check(planes, steps_mm, record, results, name="intensity"):
    """`planes` is (slice, depth, line), and the steps are in that order."""
    in_order_of_scan = planes[np.argsort(record["bscan"])] if "bscan" in record else planes
    np.testing.assert_allclose(in_order_of_scan, results[name].swapaxes(1, 2), rtol=1e-3)
    sizes = [np.ptp(indices) + 1 for indices in np.nonzero(results["intensity"].swapaxes(1, 2) > 100)]
    assert np.multiply(sizes, steps_mm) == pytest.approx([1, 1, 1], abs=1e-4)
    assert record["liveoct"] and record["calibration"]["line_pitch_um"] == 20 and "posterior" in record["pipeline"]
    assert record["arrays"][name]["unit"] == results.description.arrays[name].unit


def test_ome_tiff():
    results = exported("out.ome.tif")
    with Image.open("out.ome.tif") as file:
        ome = ome_types.from_xml(file.tag_v2[270].encode("latin-1"), validate=True)
        pages = np.array([np.asarray(page) for page in ImageSequence.Iterator(file)])
    pixels, names = ome.images[0].pixels, [channel.name for channel in ome.images[0].pixels.channels]
    assert names == ["intensity", "attenuation", "attenuation_mean", "attenuation_std"]
    assert (pixels.dimension_order.value, pixels.size_z, pixels.physical_size_x_unit.value) == ("XYCZT", 12, "µm")
    steps_mm = np.array([pixels.physical_size_z, pixels.physical_size_y, pixels.physical_size_x]) / 1000
    record = json.loads(ome.structured_annotations.map_annotations[0].value["provenance"])
    for index, name in enumerate(names):
        check(pages[index :: len(names)], steps_mm, record, results, name)


def test_ome_zarr():
    exported("out.ome.zarr", pipeline="structure")
    results = exported("out.ome.zarr", force=True)
    (node,) = Reader(parse_url("out.ome.zarr"))()
    assert [axis.get("unit") for axis in node.metadata["axes"]] == [None, None, *["millimeter"] * 3]
    steps_mm, record = node.metadata["coordinateTransformations"][0][0]["scale"][2:], node.zarr.root_attrs["liveoct"]
    for index, name in enumerate(node.metadata["channel_names"]):
        check(np.asarray(node.data[0][0, index]), steps_mm, record, results, name)
    write("mine.zarr/notes.txt", "not a zarr")
    with pytest.raises(InputError, match="is a folder"):
        exported("mine.zarr", force=True)
    assert sorted(path.name for path in Path().iterdir()) == ["mine.zarr", "out.ome.zarr"]


def test_nrrd():
    results = exported("out.nrrd")
    for path, name in (("out.nrrd", "intensity"), ("out-attenuation_mean.nrrd", "attenuation_mean")):
        image = SimpleITK.ReadImage(path)
        record = json.loads(image.GetMetaData("liveoct"))
        check(SimpleITK.GetArrayFromImage(image), image.GetSpacing()[::-1], record, results, name)
        assert record["calibration"]["name"] == "bench ü"


def test_hdf5():
    results = exported("out.h5")
    with h5py.File("out.h5") as file:
        assert set(file) == set(results) and list(file["attenuation"].attrs["axes"]) == ["frame", "line", "depth"]
        for name in results:
            np.testing.assert_array_equal(file[name][()].astype(results[name].dtype), results[name])
        record = json.loads(file.attrs["metadata"])
        steps_mm = [file["en_face"].attrs["steps"][1], *file["intensity"].attrs["steps"][:0:-1]]
        check(file["intensity"][()].swapaxes(1, 2), steps_mm, record, results)


def errors_of(path):
    ran = subprocess.run([need("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    return [line for line in ran.stderr.splitlines() if line.startswith("Error")] + [ran.returncode] * bool(
        ran.returncode
    )


def test_dicom():
    results = exported("out.dcm", settings={"output.patient_name": "Müller^Anna", "output.body_part": "BRAIN"})
    assert errors_of("out.dcm") == errors_of("out-attenuation_mean.dcm") == []
    image, counts = SimpleITK.ReadImage("out.dcm"), pydicom.dcmread("out.dcm")
    power = np.where(counts.pixel_array, 10 ** (SimpleITK.GetArrayFromImage(image) / 10), np.nan)
    check(power, image.GetSpacing()[::-1], json.loads(counts[0x0011, 0x1001].value), results)
    parametric = highdicom.imread("out-attenuation_mean.dcm")
    volume = parametric.get_volume(apply_real_world_transform=True)
    planes = volume.array[:: int(np.sign(volume.affine[2, 0]))]
    check(planes, volume.spacing, json.loads(parametric[0x0011, 0x1001].value), results, "attenuation_mean")
    unit = parametric.SharedFunctionalGroupsSequence[0].RealWorldValueMappingSequence[0].MeasurementUnitsCodeSequence[0]
    assert (unit.CodeValue, parametric.PatientName, parametric.PatientID) == ("/mm", "Müller^Anna", "")


@pytest.mark.parametrize(
    ("frames", "keys", "pipeline"),
    [
        (1, {"frame_pitch_um": None}, "attenuation"),
        (3, {"scan": {"frames_per_volume": 1}, "frame_pitch_um": None}, "attenuation"),
        (12, {"scan": {"frames_per_volume": 3, "repeats": 2}}, "attenuation"),
        (3, dict.fromkeys(("line_pitch_um", "depth_pitch_um", "frame_pitch_um")), "structure"),
    ],
)
def test_one_frame_a_series_in_time_several_volumes_and_no_calibration(frames, keys, pipeline):
    for suffix in SUFFIXES:
        exported(f"out{suffix}", cube()[:frames], pipeline, keys)
    assert not [error for path in Path().glob("*.dcm") for error in errors_of(path)]
    image, pixels = SimpleITK.ReadImage("out.nrrd"), ome_types.from_tiff("out.ome.tif", validate=True).images[0].pixels
    assert SimpleITK.GetArrayFromImage(image).size == frames * 80 * 200 and pixels.size_t * pixels.size_z == frames
    assert (pixels.physical_size_z is None) == ("frame_pitch_um" in keys)
    assert image.GetSpacing()[:2] == pytest.approx((1, 1) if pipeline == "structure" else (0.02, 0.008))


def test_chosen_frames_keep_their_places_and_depths_may_be_in_tissue():
    settings = {"output.depths_in": "tissue", "output.arrays": ["attenuation"]}
    results = exported("out.nrrd", ranges=[(3, 4), (7, 7)], settings=settings)
    image = SimpleITK.ReadImage("out.nrrd")
    assert (image.GetOrigin()[2], image.GetSpacing()[1]) == pytest.approx((-0.875, 0.008 / 1.36))
    planes = SimpleITK.GetArrayFromImage(image).swapaxes(1, 2)
    np.testing.assert_array_equal(planes[[4, 3, 0]], results["attenuation"])
    assert np.isnan(planes[1:3]).all() and json.loads(image.GetMetaData("liveoct"))["seq"] == [[7, -1, -1, 4, 3]]


def test_a_change_of_scale_within_a_recording_is_refused():
    def script():
        yield from np.ones((2, 4, 32), np.uint16)
        yield liveoct.Description(lines=4, samples=32, dtype="uint16", system=system(line_pitch_um=20))
        yield np.ones((4, 32), np.uint16)

    for name in ("out.nrrd", "out.h5"):
        with pytest.raises(RunError, match="changes"):
            liveoct.process(scripted(script), out=name)


def test_csv_by_line_and_by_patch_with_text_that_stays_text():
    @liveoct.stage(gives={"kind": {"axes": ("line",), "class_names": ("=1+1", "a,b")}})
    def kind(surface):
        return np.where(np.isnan(surface), -1, np.arange(80) % 2)

    results = exported("out.csv", pipeline=Pipeline.load("attenuation").with_stage(kind))
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["kind"] for row in rows} == {"'=1+1", "a,b", "unknown"}
    for name in ("surface", "en_face"):
        np.testing.assert_array_equal(np.array([row[name] for row in rows], np.float32), results[name].ravel())
    inside = [float(row["x_mm"]) for row in rows if row["surface"] != "NaN"]
    assert np.ptp(inside) + 0.02 == pytest.approx(1) and float(rows[4 * 80 + 30]["surface_mm"]) == pytest.approx(0.24)
    assert json.loads(Path("out.csv.json").read_text())["arrays"]["en_face"]["unit"] == "1/mm"

    pipeline = Pipeline.load("attenuation").with_stage("patches")
    results = exported("patches.csv", pipeline=pipeline, settings={"output.per": "patch"})
    table = np.genfromtxt("patches.csv", delimiter=",", names=True, dtype=np.float32)
    np.testing.assert_array_equal(table["patch_attenuation"], results["patch_attenuation"].ravel())


def test_mp4_has_true_proportions_and_a_true_scale_bar():
    exported("out.mp4", settings={"output.overlay": ""})
    with av.open("out.mp4") as file:
        frames = [frame.to_ndarray(format="gray") for frame in file.decode(video=0)]
        assert len(frames) == 12 and "posterior" in json.loads(file.metadata["comment"])["pipeline"]
    rows, columns = np.nonzero(frames[5][64:656, 260:840] > 100)
    bar = np.count_nonzero(frames[5][671, 250:440] > 128)
    assert (np.ptp(columns) / bar * 0.5, np.ptp(rows) / bar * 0.5) == pytest.approx((1, 1), abs=0.02)


def test_no_file_names_the_patient_and_each_has_the_models_digest():
    folder = Path("Smith John")
    folder.mkdir()
    liveoct.process("simulator", Pipeline(), settings=source_settings(bscans=2, lines=64), out=folder / "Smith.mcap")
    model = shutil.copy(DEMO_FOLDER / "breast-swept-1310.model", folder)
    pipeline = Pipeline.load("breast").with_model(Path(model).absolute())
    digest = pipeline.steps["classifier"].digests["model"].encode()
    for suffix in SUFFIXES:
        Path(suffix[1:]).mkdir()
        liveoct.process(folder.absolute() / "Smith.mcap", pipeline, out=f"{suffix[1:]}/out{suffix}")
        content = b"".join(path.read_bytes() for path in Path(suffix[1:]).rglob("*") if path.is_file())
        content = content.replace(b"\0", b"") if suffix == ".npz" else content
        assert (
            b"Smith" not in content and digest in content and b'"simulated": true' in content.replace(b"&quot;", b'"')
        ), suffix


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_run_leaves_no_file(suffix):
    @liveoct.stage(gives="more")
    def fails(surface, header: liveoct.Header):
        return surface + 1 // (5 - header.seq)

    with pytest.raises(RunError, match="division"):
        exported(f"out{suffix}", pipeline=Pipeline.load("attenuation").with_stage(fails))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("suffix", [".h5", ".mp4", ".ome.tif"])
def test_a_full_disk_is_an_error_and_leaves_no_file(suffix):
    liveoct.process("simulator", settings=source_settings(bscans=1, lines=64))  # so that nothing is left to compile
    command = [*COMMAND, "process", "simulator", "--set", "source.lines=64", "--out", f"out{suffix}"]
    resource = pytest.importorskip("resource")
    limit = (resource.RLIMIT_FSIZE, (20_000, 20_000))
    ran = subprocess.run(command, capture_output=True, text=True, preexec_fn=lambda: resource.setrlimit(*limit))
    assert ran.returncode == 1 and "File too large" in ran.stderr and "Traceback" not in ran.stderr, ran.stderr
    assert not list(Path().iterdir())
