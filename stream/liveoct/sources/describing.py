"""From what a source says of itself, and the user's system file, to the description that stages get."""

import numpy as np

from liveoct.model.description import STANDARD_ARRAYS, ArraySpec, Axis, Description
from liveoct.model.errors import InputError
from liveoct.model.frame import read_only
from liveoct.model.system import System
from liveoct.model.table_types import MAX_SAMPLES
from liveoct.sources.plausibility.calibration import check_calibration
from liveoct.sources.side_arrays import is_channel

ASSUMED_RANGE_DB = 50.0
"""From black to white, as scanners usually show their images."""
MIN_SAMPLES = 16
MAX_FRAME_SAMPLES = 64_000_000
FIXED_KEYS = ("content", "db_per_count", "flip_depth", "alternating_sweeps", "scan", "galvo", "source")
"""Keys of a system file that can't change while the source runs."""


def is_field(source: Description) -> bool:
    """Complex values are taken for an image with its phase."""
    return not source.decoded and np.dtype(source.dtype).kind == "c"


def merged_system(source: Description, user_system: System) -> System:
    """The user's keys over the source's, with what follows from the kind of its values."""
    system = source.system.overridden_by(user_system)
    if source.decoded:
        return system.model_copy(update={"content": source.system.content})
    if is_field(source):
        return system.model_copy(update={"content": "amplitude"})
    if _lacks_scale(source, user_system) and source.dtype == "uint8":
        return system.model_copy(update={"db_per_count": ASSUMED_RANGE_DB / 255})
    return system


def described(source: Description, user_system: System, name: str, version: int) -> Description:
    """Of its frames once they are trimmed and decoded. Raises `InputError` if the two can't belong together."""
    system = merged_system(source, user_system)
    lines = source.lines if source.decoded else source.lines - system.scan.skip_lines
    _check_size(source, system, lines, name)
    system.check_fits(source.samples, name)
    new_keys = user_system.model_fields_set if source.decoded else system.model_fields_set
    check_calibration(system, new_keys, source.samples)
    description = source.changed(
        system=system,
        carried_system=source.system,
        lines=lines,
        source=name,
        version=version,
        config_version=0,
        decoded=True,
        has_scale=source.has_scale and not _lacks_scale(source, user_system),
        reference_lines=None if source.reference_lines is None else read_only(source.reference_lines),
    )
    specs = {}
    for array, spec in _specs(source, description.raw_name).items():
        specs[array] = description.complete(spec).model_copy(update={"made_by": ()})
    return description.changed(arrays=specs)


def image_channels(source: Description, raw_name: str) -> list[str]:
    """The side arrays that hold an image just as the raw one does, and so are decoded with it."""
    if source.decoded or raw_name != "intensity":
        return []
    side = {name: spec for name, spec in source.arrays.items() if name != raw_name}
    return [name for name, spec in side.items() if is_channel(spec) and spec.dtype == source.dtype]


def check_frame_size(lines: int, samples: int, name: str) -> None:
    if lines * samples > MAX_FRAME_SAMPLES:
        raise InputError(
            f"{name} has frames of {lines} by {samples}, over the limit of {MAX_FRAME_SAMPLES // 10**6} million "
            "samples; split them into frames of fewer lines"
        )


def recalibrated(description: Description, user_system: System) -> Description:
    """As if the source had been opened with this system file. What shapes its frames stays as it is."""
    now = description.system
    fixed = {key: getattr(now, key) for key in FIXED_KEYS}
    fixed["simulated"] = now.simulated or user_system.simulated
    own = description.carried_system or now
    changed = description.changed(system=own.overridden_by(user_system).model_copy(update=fixed))
    rescaled: dict[Axis | str, Axis] = {description.axis(n): changed.axis(n) for n in ("line", "depth", "bscan")}
    specs = {}
    for name, spec in description.arrays.items():
        if spec.axes:
            spec = spec.model_copy(update={"axes": tuple(rescaled.get(axis, axis) for axis in spec.axes)})
        specs[name] = spec
    return changed.changed(arrays=specs)


def _lacks_scale(source: Description, user_system: System) -> bool:
    """Whole counts of a logarithm, whose size nobody has given."""
    system = source.system.overridden_by(user_system)
    are_counts = system.content == "db" and np.dtype(source.dtype).kind in "iu" and not source.decoded
    return are_counts and "db_per_count" not in system.model_fields_set


def _check_size(source: Description, system: System, kept_lines: int, name: str) -> None:
    if kept_lines < 1:
        raise InputError(f"{name} has {source.lines} lines a frame, so none is left; check skip_lines")
    if not MIN_SAMPLES <= source.samples <= MAX_SAMPLES:
        raise InputError(
            f"{name} has {source.samples} samples a line, outside {MIN_SAMPLES} to {MAX_SAMPLES}; "
            "samples must be the last axis, or be named with --set source.axes"
        )
    check_frame_size(kept_lines, source.samples, name)
    if system.line_length == source.lines != source.samples:
        raise InputError(
            f"{name} has {source.lines} lines of {source.samples} samples, but the system has "
            f"{system.line_length} samples a line; if its axes are swapped, give --set source.axes=sample,line "
            "or frame,sample,line"
        )


def _specs(source: Description, raw_name: str) -> dict[str, ArraySpec]:
    """Of the raw array, the side arrays and what decoding makes of them."""
    specs = dict(source.arrays)
    standard = STANDARD_ARRAYS[raw_name]
    given = specs.get(raw_name, standard)
    own = {"dtype": standard.dtype or source.dtype, "attrs": given.attrs, "range": given.range}
    specs[raw_name] = standard.model_copy(update=own)
    if is_field(source):
        specs["field"] = STANDARD_ARRAYS["field"]
    image = STANDARD_ARRAYS["field" if is_field(source) else "intensity"]
    for name in image_channels(source, raw_name):
        specs[name] = specs[name].model_copy(update={"axes": image.axes, "dtype": image.dtype, "unit": image.unit})
    return specs
