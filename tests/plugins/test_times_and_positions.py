"""Each frame's time and line positions, read back from every export by a library that didn't write it."""

import csv
import json
from pathlib import Path

import av
import h5py
import numpy as np
import ome_types
import pydicom
import pytest
import SimpleITK
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import liveoct
from liveoct import Description, Frame, Gap, Header, Pipeline, RunError

LINES = 8
KEYS = {"content": "intensity", "line_pitch_um": 20, "depth_pitch_um": 8, "check_plausibility": False}
SEQ = [0, 1, 3]
UTC_NS = [1_700_000_000_123_456_789 + 10_000_001 * seq for seq in SEQ]
STRAIGHT = np.linspace((-1, 0.5), (1, -0.25), LINES)
CURVED = np.column_stack([np.cos(np.arange(LINES)), np.sin(np.arange(LINES))])
POSITIONS_MM = [STRAIGHT, CURVED, 2 * STRAIGHT]


def probe(positions_mm=POSITIONS_MM):
    @liveoct.source()
    class Probe:
        def open(self, system):
            own = liveoct.make_system(KEYS | {"scan": {"frames_per_volume": 4}})
            specs = {"force": liveoct.ArraySpec(axes=("line",), dtype="float32")}
            return Description(frames=3, lines=LINES, samples=32, dtype="float32", system=own, arrays=specs)

        def frames(self):
            for seq, utc_ns, own in zip(SEQ, UTC_NS, positions_mm, strict=True):
                arrays = {"intensity": np.full((LINES, 32), 1.0 + seq, np.float32)}
                if seq == 1:
                    arrays["force"] = np.ones(LINES, np.float32)
                if seq == 3:
                    yield Gap(1, "lost")
                yield Frame(Header(utc_ns=utc_ns, line_positions_mm=own), arrays)

    return Probe()


def exported(name, source=None):
    liveoct.process(source or probe(), Pipeline(), out=name)
    return name


def of_each_line(points):
    return np.linspace(*points, LINES) if len(points) == 2 else np.array(points)


@pytest.mark.parametrize(("name", "opened"), [("out.npz", np.load), ("out.h5", h5py.File)])
def test_arrays_hold_them_and_liveoct_reads_them_back(name, opened):
    with opened(exported(name)) as file:
        assert file["utc_ns"][()].tolist() == UTC_NS
        assert_array_equal(file["line_positions_mm"], POSITIONS_MM)
        assert_array_equal(file["force"][:, 0], [np.nan, 1, np.nan])
    with liveoct.open(name, {"check_plausibility": False}) as feed:
        headers = [frame.header for frame in feed]
    assert [header.utc_ns for header in headers] == UTC_NS
    assert_array_equal([header.line_positions_mm for header in headers], POSITIONS_MM)


def test_results_and_their_dataset_hold_them_with_nan_where_a_frame_has_no_positions():
    results = liveoct.process(probe([None, CURVED, None]), Pipeline())
    scan = results.to_xarray()
    assert scan["utc_ns"].values.tolist() == UTC_NS and scan["line_positions_mm"].dims == ("frame", "line", "xy")
    assert_array_equal(scan["line_positions_mm"], [CURVED * np.nan, CURVED, CURVED * np.nan])
    assert results.frame(1).header.utc_ns == UTC_NS[1]


def test_a_file_with_no_times_gets_none_made_up():
    results = liveoct.process(np.ones((2, LINES, 32), np.float32), Pipeline(), system=KEYS)
    assert results["utc_ns"].tolist() == [0, 0] and "line_positions_mm" not in results


def test_csv():
    with Path(exported("out.csv")).open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [int(row["utc_ns"]) for row in rows] == np.repeat(UTC_NS, LINES).tolist()
    positions_mm = [(float(row["position_x_mm"]), float(row["position_y_mm"])) for row in rows]
    assert_allclose(positions_mm, np.concatenate(POSITIONS_MM), atol=1e-6)
    assert [row["force"] for row in rows[::LINES]] == ["", "1.0", ""]
    with pytest.raises(RunError, match="positions begin at frame 1"):
        exported("late.csv", probe([None, CURVED, None]))


def of_tiff(name):
    with Image.open(name) as file:
        ome = ome_types.from_xml(file.tag_v2[270].encode("latin-1"))
    return json.loads(ome.structured_annotations.map_annotations[0].value["provenance"])


VOLUMES = {
    "out.ome.tif": of_tiff,
    "out.ome.zarr": lambda name: json.loads(Path(name, ".zattrs").read_text())["liveoct"],
    "out.nrrd": lambda name: json.loads(SimpleITK.ReadImage(name).GetMetaData("liveoct")),
    "out.dcm": lambda name: json.loads(pydicom.dcmread(name)[0x0011, 0x1001].value),
}


@pytest.mark.parametrize("name", VOLUMES)
def test_a_volume_has_them_for_each_plane(name):
    record = VOLUMES[name](exported(name))
    assert record["seq"] == [[3, -1, 1, 0]] and record["utc_ns"] == [[UTC_NS[2], 0, UTC_NS[1], UTC_NS[0]]]
    ((last, missing, second, first),) = record["line_positions_mm"]
    assert missing is None and len(first) == 2
    assert_allclose([of_each_line(points) for points in (first, second, last)], POSITIONS_MM, atol=1e-6)


def test_a_video_has_them_for_each_picture():
    with av.open(exported("out.mp4")) as file:
        record = json.loads(file.metadata["comment"])
        assert len(list(file.decode(video=0))) == 3
    assert (record["seq"], record["utc_ns"]) == (SEQ, UTC_NS)
    assert_allclose([of_each_line(points) for points in record["line_positions_mm"]], POSITIONS_MM, atol=1e-6)


def test_a_picture_has_those_of_its_frame():
    with Image.open(exported("out.png")) as file:
        record = json.loads(file.text["liveoct"])
    assert (record["seq"], record["utc_ns"]) == (1, UTC_NS[1])
    assert_allclose(record["line_positions_mm"], CURVED, atol=1e-6)
