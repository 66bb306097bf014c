"""The examples in the manual run as they stand."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest

import liveoct
from guides import Output, follow
from support import ROOT, blocks, cli, pictures, start, write

PAGES_WITH_PYTHON = [
    "docs/index.md",
    "docs/methods/surgical-field.md",
    "docs/reference/arrays.md",
    "docs/reference/plugins.md",
    "docs/reference/testing.md",
]
API_EXAMPLE, SLICING_EXAMPLE = blocks("python", "docs/reference/python.md")


@pytest.mark.parametrize(
    "code", [*blocks("python", *PAGES_WITH_PYTHON), API_EXAMPLE], ids=lambda code: code.split()[-1]
)
def test_python_examples(code):
    assert "liveoct" in runpy.run_path(str(write("example.py", code)))


def test_the_notebook_example(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    liveoct.process("simulator", liveoct.Pipeline(), settings={"source.lines": 128}, frames=20, out="case.mcap")
    names = runpy.run_path(str(write("example.py", SLICING_EXAMPLE)))
    assert len(SLICING_EXAMPLE.splitlines()) < 15 and names["spectra"].shape == (10, 1024)
    assert np.nanmedian(names["right"].images[1].get_array().filled(np.nan)) == pytest.approx(5, abs=2)
    names["plt"].close()


def test_the_pipeline_file_example():
    write("shadow.py", blocks("python", "docs/index.md")[0].partition("pipeline =")[0])
    results = liveoct.process(
        "simulator", write("chain.toml", blocks("toml", "docs/reference/pipelines.md")[0]), frames=1
    )
    assert {"shadow", "deep_map", "en_face"} <= set(results)


def test_every_setting_and_key_is_explained():
    """By a row of its own table, or by its description in the code. A word elsewhere in the manual doesn't count."""
    hook = SimpleNamespace(**runpy.run_path(str(ROOT / "tools" / "reference_pages.py")))
    pages = {subject: path.read_text(encoding="utf-8") for subject, path in hook.page_by_subject().items()}
    assert {"stage posterior", "source basler", "sink dcm", "file system", "file card"} <= set(hook.schemas())
    unexplained = []
    for subject in hook.schemas().keys() - hook.OTHER_NAMES.keys():
        rows = hook.other_rows(subject, pages.get(subject, ""))
        unexplained += [f"{subject}: {row.keys[0]}" for row in rows if not row.meaning]
    assert unexplained == []
    for page in set(pages.values()):
        assert "<!-- settings" not in hook.with_settings(page)  # which raises for a row that names no setting


@pytest.mark.parametrize("guide", ["change-a-run", "lazy-results", "onnx-network", "open-your-files"])
def test_a_guide_prints_what_it_shows(guide):
    """The slower guides are followed by tools/guide_pictures.py."""
    outputs = [step for step in follow(guide) if isinstance(step, Output)]
    assert outputs
    for output in outputs:
        assert output.shown and output.missing_lines() == [], output.printed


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
