"""A calibration as a system file."""

import json
from typing import Any

import numpy as np
import tomli_w

from liveoct import System


def as_toml(system: System) -> str:
    """One file that needs no other. Each table of numbers is one long line, after the keys that people read."""
    values: dict[str, Any] = {"version": system.version} | system.model_dump(exclude_defaults=False, exclude_none=True)
    tables = {key: values.pop(key) for key in list(values) if isinstance(values[key], np.ndarray)}
    defaults = System().model_dump()
    values["scan"] = system.scan.model_dump(exclude_unset=True, exclude_none=True)
    values = {key: value for key, value in values.items() if key == "version" or value not in (defaults[key], {})}
    sections = {key: values.pop(key) for key in list(values) if isinstance(values[key], dict)}
    rounded = {key: np.vectorize(lambda value: float(f"{value:.8g}"))(table).tolist() for key, table in tables.items()}
    lines = "".join(f"{key} = {json.dumps(table)}\n" for key, table in rounded.items())
    return "\n".join(filter(None, (tomli_w.dumps(values), lines, tomli_w.dumps(sections))))
