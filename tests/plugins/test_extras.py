"""Formats whose library is not part of a bare install."""

import sys
from pathlib import Path

import pytest

import liveoct


@pytest.mark.parametrize(("name", "module", "extra"), [("case.mp4", "av", "video"), ("case.ome.zarr", "zarr", "zarr")])
def test_a_missing_library_names_its_extra_before_any_file_is_begun(monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(liveoct.InputError, match=rf"needs {module}.*liveoct\[{extra}\]"):
        liveoct.process("simulator", frames=1, out=name)
    assert not list(Path().iterdir())
