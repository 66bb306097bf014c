"""A new plugin package, from the files in `template`."""

import keyword
import re
import sys
from importlib import metadata, util
from pathlib import Path
from string import Template

from liveoct.model.errors import InputError
from liveoct.sdk import packages

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "stage.py": "src/$module/__init__.py",
    "test.py": "tests/test_$module.py",
}


def new_package(folder: Path) -> str:
    """The name of its stage."""
    module = folder.name.lower().replace("-", "_")
    if not re.fullmatch(r"[a-z]([a-z0-9_]*[a-z0-9])?", module) or keyword.iskeyword(module):
        raise InputError(f"'{folder.name}' can't name a package; use letters, digits and hyphens, as in my-filter")
    if folder.exists():
        raise InputError(f"{folder} exists; choose another name")
    if module in sys.stdlib_module_names or util.find_spec(module) or module in packages.installed("stages"):
        raise InputError(f"'{module}' is taken by a module or a stage; choose another name")
    names = {"module": module, "package": module.replace("_", "-"), "release": metadata.version("liveoct")}
    for source, target in _FILES.items():
        path = folder / Template(target).substitute(names)
        path.parent.mkdir(parents=True, exist_ok=True)
        text = (Path(__file__).with_name("template") / f"{source}.txt").read_text(encoding="utf-8")
        path.write_text(Template(text).substitute(names), encoding="utf-8")
    return module
