"""The examples in the manual run as they stand."""

import re
import runpy

import numpy as np
import pytest

import liveoct
from support import ROOT, blocks, cli, pictures, start, write


@pytest.mark.parametrize(
    "code",
    blocks(
        "python", "README.md", "docs/reference/api.md", "docs/reference/plugins.md", "docs/methods/surgical-field.md"
    ),
    ids=lambda code: code.split()[-1],
)
def test_python_examples(code):
    assert "liveoct" in runpy.run_path(str(write("example.py", code)))


def test_the_notebook_example(monkeypatch):
    (code,) = blocks("python", "docs/reference/reading.md")
    monkeypatch.setenv("MPLBACKEND", "agg")
    liveoct.process("simulator", liveoct.Pipeline(), settings={"source.lines": 128}, frames=20, out="case.mcap")
    names = runpy.run_path(str(write("example.py", code)))
    assert len(code.splitlines()) < 15 and names["spectra"].shape == (10, 1024)
    assert np.nanmedian(names["right"].images[1].get_array().filled(np.nan)) == pytest.approx(5, abs=2)
    names["plt"].close()


def test_the_pipeline_file_example():
    write("shadow.py", blocks("python", "README.md")[0].partition("pipeline =")[0])
    results = liveoct.process(
        "simulator", write("chain.toml", blocks("toml", "docs/reference/pipelines.md")[0]), frames=1
    )
    assert {"shadow", "deep_map", "en_face"} <= set(results)


def test_every_setting_and_key_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*/*.md"))
    plugins = [
        step.plugin
        for name in ("brain", "breast", "onnx", "spectroscopy")
        for step in liveoct.Pipeline.load(name).steps.values()
    ]
    models = [plugin.settings for plugin in (*plugins, liveoct.open("simulator").plugin)] + [
        liveoct.System,
        liveoct.Scan,
    ]
    keys = {key for model in models for key, field in model.model_fields.items() if not field.exclude}
    assert {key for key in keys if not re.search(rf"[`.\[]{key}\b", text)} == set()


def test_the_tutorial():
    (code,), (starting, adding, removing) = (
        blocks("python", "docs/guides/write-a-stage.md"),
        blocks("sh", "docs/guides/write-a-stage.md"),
    )

    def type_in(commands):
        for command in commands.splitlines():
            ran = cli(*command.split()[1:])
            assert ran.returncode == 0, ran.stderr

    def roughness():
        """Of a picture on the page from now on: across lines, and along depth."""
        version = liveoct.connect().status()["config_version"]
        picture, pixels = next(p for p in pictures(address) if p[0]["config_version"] == version)
        rows, columns = (picture["layers"]["image"][key] for key in ("rows", "columns"))
        image = np.frombuffer(pixels, np.uint8, rows * columns).reshape(rows, columns).astype(int)
        return np.array([np.abs(np.diff(image, axis=axis)).mean() for axis in (1, 0)])

    # At a pace that a busy test machine can meet, or the view would rightly do without the filter.
    process = start(*starting.split()[1:], "--line-rate", 1024)
    try:
        address = process.stdout.readline().split()[-1]
        before = roughness()
        write("calm.py", code)
        type_in(adding)
        assert (roughness() / before)[0] < 0.4
        write("calm.py", code.replace("axis=0", "axis=1"))
        assert "reload calm" in process.stderr.readline()
        across, along = roughness() / before
        assert along < 0.5 and along < across
        type_in(removing)
        assert roughness() == pytest.approx(before, rel=0.25)
    finally:
        process.terminate()
        process.communicate()
