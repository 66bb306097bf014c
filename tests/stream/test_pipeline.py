import os
from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import ArraySpec, InputError, Pipeline, RunError, stage
from liveoct.engine.plan import plan_workers
from liveoct.pipeline.wiring import wire
from support import numbered, source_settings, write

SHADOW = """
import os
import numpy as np
from liveoct import stage

@stage(gives="shadow")
def shadow(intensity: np.ndarray, *, floor_db: float = 20.0) -> np.ndarray:
    return intensity.max(axis=1) < 10 ** (floor_db / 10)

@stage(gives="pid")
def pid(spectra):
    return os.getpid()
"""


@stage(gives="level")
def level(spectra):
    return spectra[:, 0].astype(float)


@stage(gives="level")
def plus(level, *, amount=1.0):
    return level + amount


@stage(gives="level")
def doubled(level):
    return 2 * level


@stage(gives="copy")
def copy(level):
    return level


def test_a_stage_from_a_file_runs_with_its_settings_in_its_own_process():
    write("lab/shadow.py", SHADOW)
    text = 'extends = "attenuation"\n[stages.shadow]\nuse = "shadow.py:shadow"\nsettings = { floor_db = 31 }\n'
    path = write("lab/chain.toml", text + '[stages.pid]\nuse = "shadow.py:pid"\ncopies = 2')
    results = liveoct.process("simulator", path, settings=source_settings(bscans=8, lines=64))
    expected = results["intensity"].max(axis=2) < 10**3.1
    assert 0 < expected.mean() < 1
    assert (results["shadow"] == expected).all()
    assert os.getpid() not in results["pid"]


def test_filters_apply_in_file_order_before_other_readers():
    pipeline = Pipeline().with_stage(copy).with_stage(plus).with_stage(level).with_stage(doubled)
    results = liveoct.process(numbered(3), pipeline, settings={"plus.amount": 10})
    assert results["copy"][:, 0].tolist() == results["level"][:, 0].tolist() == [20, 22, 24]


def test_inputs_and_outputs_rename_arrays():
    pipeline = Pipeline().with_stage(level, outputs={"level": "raw"})
    pipeline = pipeline.with_stage(doubled, inputs={"level": "raw"}, outputs={"level": "twice"})
    results = liveoct.process(numbered(3), pipeline)
    assert (results["raw"][2, 0], results["twice"][2, 0]) == (2, 4)


def test_a_file_can_change_replace_and_remove_stages():
    write("flat.py", "import liveoct\n@liveoct.stage(gives='surface')\ndef flat(intensity): return intensity[:, 0] * 0")
    text = "extends = 'attenuation'\n[stages.posterior]\nsettings = {Prior = 'Layer'}\n"
    path = write("chain.toml", text + "[stages.surface]\nuse = 'flat.py:flat'\n[stages.en_face]\nenabled = false")
    record = Pipeline.load(path).record()
    assert list(record) == ["reconstruct", "surface", "line_state", "attenuation", "posterior", "brightness"]
    assert record["posterior"]["settings"]["prior"] == "layer"
    assert record["surface"]["use"].endswith("flat.py:flat")


def test_a_path_setting_is_relative_to_its_file():
    write("lab/s.py", "import liveoct, pathlib\n@liveoct.stage(gives='x')\ndef s(spectra, *, model: pathlib.Path): ...")
    pipeline = Pipeline.load(write("lab/chain.toml", "[stages.s]\nuse = 's.py:s'\nsettings = {model = 'm.onnx'}"))
    assert pipeline.steps["s"].settings["model"] == Path("lab/m.onnx")


def test_a_class_gets_the_description_and_the_header_and_declares_its_arrays():
    spec = ArraySpec(axes=("line", "class"), class_names=("fat", "tumour"))

    @stage(gives={"odds": spec, "index": {}}, memory="run")
    class Classify:
        def __init__(self, offset: int = 0):
            self.offset = offset

        def prepare(self, description):
            self.lines = description.lines

        def __call__(self, header: liveoct.Header, description: liveoct.Description):
            return {"odds": np.ones((self.lines, 2)), "index": header.seq + self.offset + description.samples}

    results = liveoct.process(numbered(3), Pipeline().with_stage(Classify, settings={"offset": 100}))
    assert results["index"].tolist() == [132, 133, 134]
    assert results["class_names"].tolist() == ["fat", "tumour"]
    assert results.description.arrays["odds"].shape == (4, 2)


def test_built_in_stages_share_a_worker_up_to_the_one_that_remembers_the_volume():
    pipeline = Pipeline.load("attenuation").with_stage(level)
    workers = plan_workers(wire(pipeline, ["spectra"]), cores=3)
    assert {tuple(w.step.name for w in worker.steps): worker.copies for worker in workers} == {
        ("reconstruct", "surface", "line_state", "attenuation", "posterior"): 3,
        ("brightness", "en_face"): 1,
        ("level",): 1,
    }
    of_lines = {"surface/surface", "line_state/line_state", "line_state/repeat_shift"}
    assert workers[0].returns == {"reconstruct/intensity", "posterior/attenuation_mean", *of_lines}


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        (Pipeline().with_stage(copy), "needs 'level', which nobody gives"),
        (Pipeline().with_stage(plus), "needs 'level', which nobody gives"),
        (Pipeline().with_stage(level).with_stage(level, "again"), "gives 'level', and so does 'level'"),
        (Pipeline().with_stage(copy).with_stage(level, inputs={"spectra": "copy"}), "in a cycle"),
        (Pipeline().with_stage(level, run_in="process"), "Python object runs in a thread"),
        (Pipeline.load("structure").with_stage("en_face", inputs={"values": "intensity"}, copies=2), "can't have"),
    ],
)
def test_wrong_wiring_fails_before_acquisition(pipeline, message):
    with pytest.raises(InputError, match=message):
        liveoct.process(numbered(1), pipeline)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extend = 'structure'", "did you mean 'extends'"),
        ("extends = 'atenuation'", "did you mean 'attenuation'"),
        ("extends = 'chain.toml'", "cycle"),
        ("[stages.surfce]", "did you mean 'surface'"),
        ("[stages.surface]\nsettings = {min_snr = 3}", "did you mean 'min_snr_db'"),
        ("[stages.surface]\nsettings = {min_snr_db = -3}", "min_snr_db is -3"),
        ("[stages.surface]\ninputs = {intensty = 'x'}", "did you mean 'intensity'"),
        ("[stages.x]\nuse = 'none.py:x'", "no such file"),
        ("[stages.x]\nuse = 'broken.py:x'", "broken.py, line 2.*ZeroDivisionError"),
        ("[stages.x]\nuse = 'math:sin'", "is not a stage"),
        ("[stages.x", "not valid TOML"),
        ("", "is empty"),
    ],
)
def test_a_bad_pipeline_file_is_named_with_its_fault(text, message):
    write("broken.py", "x = 1\n1 / 0")
    with pytest.raises(InputError, match=f"chain.toml.*{message}"):
        Pipeline.load(write("chain.toml", text))


@pytest.mark.parametrize(
    ("result", "message"), [(np.ones(3), r"the shape \(3,\), but the shape must be \(4,\)"), (None, "NoneType")]
)
def test_a_result_is_held_to_its_declaration(result, message):
    @stage(gives="surface")
    def wrong(spectra):
        return result

    with pytest.raises(RunError, match=f"wrong: .*{message}"):
        liveoct.process(numbered(2), Pipeline().with_stage(wrong))


def test_a_stage_cannot_write_to_its_input():
    @stage(gives="x")
    def scribble(spectra):
        spectra[0] = 0

    with pytest.raises(RunError, match="read-only"):
        liveoct.process(numbered(2), Pipeline().with_stage(scribble))
