"""Where a model belongs: the instrument, and the stages that have made its input."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from liveoct import Description

TOLERANCE = 0.02
"""Of a pixel size, an index or a wavelength. A new calibration of the same instrument moves them less."""
_MEASURED = ("depth_pitch_um", "line_pitch_um", "refractive_index", "centre wavelength in nm")

Setup = dict[str, Any]


def setup_of(description: Description, array: str) -> Setup:
    """Of the array with that name, which a stage has given."""
    system, spec = description.system, description.arrays[array]
    ends_nm, pitch_mm = system.end_wavelengths_nm, description.depth_pitch_mm
    stages = [description.pipeline[name] for name in spec.made_by]
    stages = [stage for stage in stages if stage["use"].lower() != "line_state"]  # it blanks values, and changes none
    uses = [PureWindowsPath(stage["use"]).name if ":" in stage["use"] else stage["use"].lower() for stage in stages]
    setup: Setup = {
        "kind of data": "simulated" if description.simulated else "real",
        "instrument": system.name or None,
        "depth_pitch_um": pitch_mm and round(1000 * pitch_mm, 4),
    }
    if "patch" in array:  # one line by itself says the same at any spacing
        setup["line_pitch_um"] = system.line_pitch_um
    setup |= {
        "content": f"db of {system.db_per_count:g} a count" if system.content == "db" else system.content,
        "refractive_index": system.refractive_index,
        "centre wavelength in nm": ends_nm and round(sum(ends_nm) / 2),
        "roll-off": "corrected" if system.has_rolloff else "not corrected",
        "focus": "corrected" if system.has_focus else "not corrected",
        "chain of stages": ", ".join(uses),
    }
    for use, stage in zip(uses, stages, strict=True):
        if stage["code"]:
            setup[f"code of {use}"] = stage["code"]
    for use, stage in zip(uses, stages, strict=True):
        setup |= {f"{use}.{key}": value for key, value in stage["settings"].items()}
    return setup


def first_difference(known: Mapping[str, Any], now: Setup) -> tuple[str, str, str] | None:
    """The key and its two values. What was not known, or did not exist, when `known` was made can't differ."""
    for key, value in known.items():
        other = now.get(key)
        if key in _MEASURED and np.asarray(value).dtype.kind in "if" and np.size(value) and other is not None:
            low, high = np.min(value), np.max(value)  # a model may have seen a range of line pitches
            if not low * (1 - TOLERANCE) <= np.min(other) <= high * (1 + TOLERANCE):
                seen = f"{low:.4g} to {high:.4g}" if high > low else f"{low:.4g}"
                return key, seen, f"{np.min(other):.4g}"
        elif value != other and not (value is None and key in (*_MEASURED, "instrument")):
            return key, _spelt(value), _spelt(other)
    return None


def _spelt(value: Any) -> str:
    return "not given" if value is None else f"{value!r:.120}"
