"""What was typed is what a setting gets."""

from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import liveoct
from liveoct import InputError, Pipeline, parse_assignments
from liveoct.sources.opening import system_overrides
from support import cli, numbered, write

TEXTS = ["24E0123", "12#3", "007", "1_000", "0x1F", "1.50", "+12", "true", "inf", "2024-01-02", "[1, 2]", "a = 'b'"]


@liveoct.stage(gives="same")
def kinds(
    spectra,
    *,
    text: str = "",
    maybe_text: str | None = None,
    file: Path | None = None,
    number: float = 0.0,
    count: Literal[1, 2] = 1,
    rate: float | Literal["max"] = 1.0,
    names: str | tuple[str, ...] = "",
    on: bool = False,
    anything=None,
):
    return spectra


def setting(key, text):
    pipeline = Pipeline().with_stage(kinds).with_settings(parse_assignments([f"kinds.{key}={text}"]))
    return pipeline.steps["kinds"].settings[key]


@pytest.mark.parametrize("text", TEXTS)
def test_text_stays_as_it_was_typed(text):
    assert (setting("text", text), setting("maybe_text", text), setting("file", text)) == (text, text, Path(text))
    assert system_overrides(parse_assignments([f"system.name={text}"])).name == text


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("text", '"a b"', "a b"),
        ("number", "24E3", 24_000.0),
        ("count", "2", 2),
        ("rate", "1e3", 1000.0),
        ("rate", "max", "max"),
        ("names", "['a', 'b']", ("a", "b")),
        ("names", "1e3", "1e3"),
        ("on", "true", True),
        ("anything", "1e-3", 0.001),
        ("anything", "[1, 2]", [1, 2]),
        ("anything", "12#3", "12#3"),
    ],
)
def test_other_values_are_read_by_their_type(key, text, value):
    assert (setting(key, text), type(setting(key, text))) == (value, type(value))


@pytest.mark.parametrize("text", ["12#3", "1,5", "1 } #", "9" * 5000, "[" * 3000])
def test_no_part_of_a_number_is_dropped(text):
    with pytest.raises(InputError, match="number is"):
        setting("number", text)


def test_a_file_keeps_the_spelling_of_a_number_that_is_text():
    write("s.toml", "name = 24E0123\nline_pitch_um = 2.50")
    system = liveoct.load_system("s.toml")
    assert (system.name, system.line_pitch_um, type(system.line_pitch_um)) == ("24E0123", 2.5, float)


@pytest.mark.parametrize(
    "line",
    ["bits = " + "9" * 5000, "bits = 0x" + "f" * 5000, "bits = " + "[" * 3000 + "]" * 3000, "a." * 900_000 + "a = 1"],
    ids=["decimal", "hexadecimal", "brackets", "dots"],
)
def test_toml_beyond_its_limits_is_refused(line):
    with pytest.raises(InputError, match="not valid TOML"):
        liveoct.load_system(write("s.toml", line))


def test_values_reach_another_persons_stage_through_ctl_as_typed():
    code = """import liveoct, numpy as np
@liveoct.stage(gives="told")
def tell(spectra, *, label: str = "", gain=None):
    return np.zeros(1)
"""
    write("tell.py", code)
    pipeline = Pipeline().with_stage("tell.py:tell")
    with liveoct.run(numbered(2), pipeline, headless=True, loop=True) as running:
        liveoct.connect(running.id).set(parse_assignments(["tell.label=1e3", "tell.gain=1e3"]))
        assert running.status()["stages"]["tell"]["settings"] == {"label": "1e3", "gain": 1000.0}


def test_a_patient_id_is_stored_in_dicom_as_typed():
    pydicom = pytest.importorskip("pydicom")
    np.save("a.npy", np.ones((1, 8, 32), np.float32))
    write("s.toml", "content = 'intensity'\ndepth_pitch_um = 5\nline_pitch_um = 5")
    done = cli("process", "a.npy", "--system", "s.toml", "--out", "a.dcm", "--set", "output.patient_id=24E0123")
    assert done.returncode == 0, done.stderr
    assert pydicom.dcmread("a.dcm").PatientID == "24E0123"


@pytest.mark.parametrize(
    ("table", "told"), [({"takes": "raw"}, "takes is for sinks"), ({"max_memory_mb": 9}, "can't be held in a thread")]
)
def test_a_stages_key_that_would_do_nothing_is_refused(table, told):
    with pytest.raises(InputError, match=told):
        liveoct.process(numbered(1), Pipeline().with_stage(kinds, **table))
