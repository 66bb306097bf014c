"""From frames as a source stores them to frames as stages take them: spectra that run one way, and linear power."""

from collections.abc import Mapping

import numpy as np

from liveoct.model.buffers import copy_of
from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.frame import Frame, Header, read_only
from liveoct.model.system import Scan, System
from liveoct.sdk.sources import SourceItem

ASSUMED_RANGE_DB = 50.0
"""From black to white, as scanners usually show their images."""
_KEYS_OF_A_PATTERN = ("flyback_lines", "lag_lines", "width_mm", "height_mm", "resonant", "positions", "sync")


def is_field(description: Description) -> bool:
    """Complex values are taken for an image with its phase."""
    return not description.decoded and np.dtype(description.dtype).kind == "c"


def lacks_scale(source: Description, user_system: System) -> bool:
    """Whole counts of a logarithm, whose size nobody has given."""
    system = source.system.overridden_by(user_system)
    are_counts = system.content == "db" and np.dtype(source.dtype).kind in "iu" and not source.decoded
    return are_counts and "db_per_count" not in system.model_fields_set


def merged_system(source: Description, user_system: System) -> System:
    """The user's keys over the source's, with what follows from the kind of its values."""
    system = source.system.overridden_by(user_system)
    if source.decoded:
        return system.model_copy(update={"content": source.system.content})
    if is_field(source):
        return system.model_copy(update={"content": "amplitude"})
    if lacks_scale(source, user_system) and source.dtype == "uint8":
        return system.model_copy(update={"db_per_count": ASSUMED_RANGE_DB / 255})
    return system


def check_keys_apply(system: System, user_system: System, source: Description, is_file: bool) -> None:
    """A key that would do nothing is refused, since whoever gave it believes that it has."""

    def refuse(key: str, fault: str) -> InputError:
        return InputError(f"{user_system.origins.get(key, 'system')}: {fault}")

    idle = [key for key in _KEYS_OF_A_PATTERN if getattr(user_system.scan, key) != Scan.model_fields[key].default]
    if idle and not system.scan.pattern:
        remedy = "give pattern and lines, or for frames that are B-scans already, line_pitch_um and frame_pitch_um"
        raise refuse("scan", f"[scan] has no pattern, without which {', '.join(idle)} can do nothing; {remedy}")
    if is_field(source) and "content" in user_system.model_fields_set and user_system.content in ("spectra", "db"):
        raise refuse("content", f"content is {user_system.content}, but complex values are a field; leave it out")
    for key, contents in (
        ("db_per_count", ["db"]),
        ("flip_depth", ["intensity", "amplitude", "db"]),
        ("alternating_sweeps", ["spectra"]),
    ):
        if getattr(user_system, key) != System.model_fields[key].default and system.content not in contents:
            remedy = f"give content as {' or '.join(contents)}, or leave the key out"
            raise refuse(key, f"{key} does nothing to {system.content}; {remedy}")
    for key in () if is_file else ("packing", "frame_header_bytes"):
        if getattr(user_system, key):
            raise refuse(key, f"{key} is for files with no header; leave it out")
    if system.alternating_sweeps and source.lines % 2:
        raise refuse("alternating_sweeps", f"alternating_sweeps needs an even number of lines, not {source.lines}")


def check_keys_are_as_recorded(user_system: System, recorded: System, name: str) -> None:
    """These were applied before its frames were stored, and can't be again."""
    scan_keys = ("pattern", "lines", "skip_lines", *_KEYS_OF_A_PATTERN)
    own_keys = ("content", "db_per_count", "flip_depth", "alternating_sweeps", "packing", "frame_header_bytes")
    for given, then, keys in ((user_system, recorded, own_keys), (user_system.scan, recorded.scan, scan_keys)):
        for key in keys:
            if key in given.model_fields_set and getattr(given, key) != getattr(then, key):
                raise InputError(
                    f"{name} was recorded with {key} = {getattr(then, key)!r:.40}, which a replay can't change; "
                    "leave the key out, or give it with the original scans"
                )


def with_sweeps_turned(item: SourceItem) -> SourceItem:
    """The second, fourth and so on line of a frame or a device's buffer are reversed."""
    if isinstance(item, Frame):
        return Frame(item.header, {**item.arrays, "spectra": _turned(item["spectra"])})
    if isinstance(item, Mapping):
        return {**item, "spectra": _turned(item["spectra"])}
    return _turned(item) if isinstance(item, np.ndarray) else item


def _turned(spectra: np.ndarray) -> np.ndarray:
    turned = copy_of(spectra)
    turned[1::2] = spectra[1::2, ::-1]
    return turned


def decoded(header: Header, frame: Frame, system: System) -> Frame:
    """The frame without its skipped lines, and with an image as linear power from the probe down."""
    arrays = dict(frame.arrays)
    if skip := system.scan.skip_lines:
        arrays = {name: array[skip:] for name, array in arrays.items()}
        per_line = {key: getattr(header, key) for key in ("line_flags", "line_positions_mm")}
        header = header._replace(**{key: value[skip:] for key, value in per_line.items() if value is not None})
    if system.content != "spectra":
        stored = arrays["intensity"][:, ::-1] if system.flip_depth else arrays["intensity"]
        with np.errstate(over="ignore"):
            if stored.dtype.kind == "c":
                arrays["field"] = read_only(stored.astype(np.complex64))
                stored = np.abs(arrays["field"])
            arrays["intensity"] = read_only(_as_power(stored.astype(np.float32), system))
    return Frame(header, arrays)


def _as_power(image: np.ndarray, system: System) -> np.ndarray:
    if system.content == "db":
        return np.asarray(10 ** (image * np.float32(system.db_per_count / 10)))
    return image**2 if system.content == "amplitude" else image
