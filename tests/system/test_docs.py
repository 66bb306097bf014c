"""The examples in the manual run as they stand."""

import re
import runpy
from pathlib import Path

import pytest

import liveoct
from support import write

ROOT = Path(__file__).resolve().parents[2]


def blocks(language, *pages):
    text = "".join((ROOT / page).read_text(encoding="utf-8") for page in pages)
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("code", blocks("python", "README.md", "docs/plugins.md"), ids=lambda code: code.split()[-1])
def test_python_examples(code):
    assert "liveoct" in runpy.run_path(str(write("example.py", code)))


def test_the_pipeline_file_example():
    write("shadow.py", blocks("python", "README.md")[0].partition("pipeline =")[0])
    results = liveoct.process("simulator", write("chain.toml", blocks("toml", "docs/files.md")[0]), frames=1)
    assert {"shadow", "brightness", "en_face"} <= set(results)


def test_every_setting_and_key_is_documented():
    text = "".join((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("files.md", "commands.md"))
    plugins = [step.plugin for step in liveoct.Pipeline.load("attenuation").steps.values()]
    models = [plugin.settings for plugin in (*plugins, liveoct.open("simulator").plugin)] + [liveoct.System]
    keys = {key for model in models for key, field in model.model_fields.items() if not field.exclude}
    assert {key for key in keys if not re.search(rf"[`.\[]{key}\b", text)} == set()
