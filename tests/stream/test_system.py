from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import InputError, System, load_system, make_system
from liveoct.sources.tables import read_table
from support import system, write

VALUES = [835.25, 836.5, 837.75, 839.0]


@pytest.mark.parametrize(
    "text",
    [
        "835.25\n836.5\n837.75\n839\n",
        "\ufeffWavelengths of 12 May\r\nnm\r\n\r\n835.25\r\n836.5\r\n\r\n837.75\r\n839.0\r\n\r\n",
        "835,25\n836,5\n837,75\n839\n",
        "835.25, 836.5, 837.75, 839",
        "pixel,nm\n0,835.25\n1,836.5\n2,837.75\n3,839\n",
        "pixel;nm\n1;835,25\n2;836,5\n3;837,75\n4;839\n;\n",
        '"835,25"\n"836,5"\n"837,75"\n"839"\n',
        "# from the maker\n8.3525E+02\t\n8.365e2\n837.75 # checked\n839\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert read_table(write("table.csv", text)).ravel().tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no numbers"), ("1.5\n2.5\nn/a\n4.5", "line 3"), ("1.5\n2.5 3.5", "line 2: 2 values")],
)
def test_a_bad_table_names_its_line(text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write("table.txt", text))


def test_a_pickled_table_is_refused():
    np.save("table.npy", np.array([{}], object))
    with pytest.raises(InputError, match=r"table\.npy"):
        read_table(Path("table.npy"))


def test_keys_take_any_case_and_tables_are_relative_to_the_file():
    write("lab/tables/k.txt", "\n".join(map(str, VALUES)))
    text = "\ufeffWavelengths_NM = 'tables\\k.txt'\nBACKGROUND = 'Frame-Mean'\ncalibrated_at = 2026-01-02\n"
    loaded = load_system(write("lab/system.toml", text + "[Scan]\nRepeats = 3"))
    assert loaded.wavelengths_nm.tolist() == VALUES
    assert (loaded.background, loaded.scan.repeats, loaded.calibrated_at) == ("frame-mean", 3, "2026-01-02")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"rolof_w": 1}, "did you mean 'rolloff_w'"),
        ({"scan": {"repeat": 2}}, "did you mean 'repeats'"),
        ({"k_positions": [0, 2, 1, 3]}, "k_positions is not monotonic: value 2 is 2"),
        ({"k_positions": [0, 0, 0, 0]}, "k_positions is not monotonic"),
        ({"k_positions": [0, 1], "raw_positions": [0, 1]}, "keep one"),
        ({"dispersion_rad": [float("nan")]}, "NaN"),
        ({"refractive_index": 0}, "refractive_index is 0"),
        ({"version": 2}, "version is 2"),
    ],
)
def test_bad_values_are_refused_by_name(values, message):
    with pytest.raises(InputError, match=message):
        make_system(values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"samples": 64}, "samples is 64, but the array has 32"),
        ({"background": np.ones(31)}, "background has 31 values"),
        ({"wavelengths_nm": np.linspace(0.8, 0.9, 32)}, "give nanometres"),
        ({"raw_positions": np.linspace(0, 1, 32)}, "give places from 0 to 31"),
        ({"noise_db": np.ones(32)}, "give a table of 16"),
    ],
)
def test_a_calibration_must_fit_the_scan(values, message):
    with pytest.raises(InputError, match=message):
        liveoct.open(np.ones((4, 32)), system(**values))


def test_overriding_replaces_alternatives_and_keeps_the_rest():
    carried = system(k_positions=[0, 1, 2], simulated=True, bits=12, scan={"frames_per_volume": 5})
    merged = carried.overridden_by(system(raw_positions=[0, 1, 2], simulated=False, scan={"repeats": 2}))
    assert merged.k_positions is None and merged.raw_positions is not None
    assert (merged.bits, merged.simulated, merged.scan.frames_per_volume, merged.scan.repeats) == (12, True, 5, 2)


def test_the_pixel_size_follows_from_the_band():
    expected_mm = 800 * 900 / (2 * 100) * 1023 / 1024 / 1e6
    assert system(band_nm=(800, 900)).depth_pitch_mm(1024) == pytest.approx(expected_mm)
    assert system(wavelengths_nm=np.linspace(900, 800, 1024)).depth_pitch_mm(1024) == pytest.approx(expected_mm)
    assert system(band_nm=(800, 900), depth_pitch_um=2).depth_pitch_mm(1024) == 0.002
    assert System().depth_pitch_mm(1024) is None


@pytest.mark.parametrize("first_row", ["0,n/a", "#DIV/0!,0", "about 0,0", "nan,0"])
def test_a_damaged_first_row_is_not_taken_for_a_heading(first_row):
    write("rolloff.csv", f"depth,dB\n{first_row}\n0.5,-1.5\n1.0,-3.5\n")
    with pytest.raises(InputError, match=r"line 2|NaN"):
        liveoct.make_system({"rolloff_db": "rolloff.csv"})


def test_columns_in_the_other_order():
    write("table.csv", "nm,pixel\n835.5,0\n840.5,1\n845.5,2\n")
    assert liveoct.make_system({"wavelengths_nm": "table.csv"}).wavelengths_nm.tolist() == [835.5, 840.5, 845.5]
    with pytest.raises(InputError, match="mm in the first column"):
        liveoct.make_system({"rolloff_db": [[0, 0], [-3, 1]]})
