"""What every export says about how it was made. No path is in it, since folders are often named after patients."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from liveoct import Stacker
from liveoct_plugins.export.complex_parts import Part

FORMAT_VERSION = 1
MAX_TABLE_VALUES = 65_536


def provenance(stacker: Stacker, parts: Iterable[Part] | None = None, **more: Any) -> str:
    """JSON, in ASCII. `parts` are what the file holds, by default all arrays as they are."""
    description = stacker.description
    calibration = description.system.model_dump(exclude={"version", "source", "galvo"}, exclude_none=True)
    parts = map(Part, description.arrays) if parts is None else parts
    specs = {part.name: part.spec(description.arrays[part.array]) for part in parts}
    return json.dumps(
        {
            "format": FORMAT_VERSION,
            "liveoct": metadata.version("liveoct"),
            "simulated": description.simulated,
            "has_scale": description.has_scale,
            "uncorrected": description.uncorrected,
            "refractive_index": description.system.refractive_index,
            "calibration": calibration,
            "pipeline": _without_folders(description.pipeline),
            "pipeline_by_config_version": {n: _without_folders(own) for n, own in stacker.pipelines.items()},
            "arrays": {name: spec.model_dump(exclude={"attrs"}) for name, spec in specs.items()},
            **more,
        },
        default=_table,
    )


def _without_folders(pipeline: Mapping[str, Any]) -> dict[str, Any]:
    def short(value: Any) -> Any:
        if isinstance(value, str) and PureWindowsPath(value).root:
            return PureWindowsPath(value).name
        return value

    def settings(stage: Mapping[str, Any]) -> dict[str, Any]:
        files = stage.get("digests", ())
        return {
            key: PureWindowsPath(v).name if v and key in files else short(v) for key, v in stage["settings"].items()
        }

    return {
        name: {**stage, "use": short(stage["use"]), "settings": settings(stage)} for name, stage in pipeline.items()
    }


def _table(values: np.ndarray) -> Any:
    """Many lines of background stand as their digest."""
    if values.size <= MAX_TABLE_VALUES:
        return values.tolist()
    return {"shape": values.shape, "sha256": hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()}
