"""Files with two channels, in whatever order their axes are stored."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import liveoct
from liveoct import InputError

AXES = ("frame", "channel", "line", "sample")
SCAN = np.random.default_rng(0).integers(0, 40, (3, 2, 5, 32), np.uint16)
UNCHECKED = {"check_plausibility": False}


def both(source, raw_name="spectra", system=UNCHECKED, axes=AXES):
    with liveoct.open(source, system, {"source.axes": ",".join(axes)}) as feed:
        return np.array([(frame[raw_name], frame["channel_1"]) for frame in feed])


def test_any_order_of_axes():
    for order in permutations(range(4)):
        np.save("scan.npy", np.ascontiguousarray(SCAN.transpose(order)))
        assert_array_equal(both("scan.npy", axes=[AXES[axis] for axis in order]), SCAN, err_msg=str(order))


def test_the_second_channel_of_an_image_is_decoded_and_trimmed_as_the_first_is():
    keys = UNCHECKED | {"content": "db", "db_per_count": 0.5, "flip_depth": True, "scan": {"skip_lines": 1}}
    np.save("scan.npy", SCAN)
    assert_allclose(both("scan.npy", "intensity", keys), 10 ** (SCAN[:, :, 1:, ::-1] / 20), rtol=1e-5)


def test_a_folder_of_them_and_one_file_in_it_with_a_third():
    Path("scans").mkdir()
    for number, frame in enumerate(SCAN):
        np.save(f"scans/{number}.npy", frame)
    assert_array_equal(both("scans", axes=AXES[1:]), SCAN)
    np.save("scans/3.npy", SCAN[:, 0])
    with pytest.raises(InputError, match=r"3\.npy has other channels"):
        both("scans", axes=AXES[1:])


def test_of_very_many_one_must_be_chosen():
    with pytest.raises(InputError, match=r"9 channels.*source\.channel"):
        both(np.ones((1, 9, 5, 32)))
