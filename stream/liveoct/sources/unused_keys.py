"""Refusing keys of a system file that would do nothing, since whoever gave one believes that it has."""

from pydantic import BaseModel

from liveoct.model.description import Description
from liveoct.model.errors import InputError
from liveoct.model.system import System
from liveoct.sources.describing import is_field

_KEYS_OF_A_PATTERN = ("flyback_lines", "lag_lines", "width_mm", "height_mm", "resonant", "positions", "sync")
_KEYS_OF_A_LAYOUT = ("packing", "frame_header_bytes")
_CONTENTS_BY_KEY = {
    "db_per_count": ["db"],
    "flip_depth": ["intensity", "amplitude", "db"],
    "alternating_sweeps": ["spectra"],
}


def check_keys_apply(system: System, user_system: System, source: Description, is_file: bool) -> None:
    """`system` is the user's, merged with the source's."""

    def refuse(key: str, fault: str) -> InputError:
        return InputError(f"{user_system.origins.get(key, 'system')}: {fault}")

    idle = [key for key in _KEYS_OF_A_PATTERN if _is_changed(user_system.scan, key)]
    if idle and not system.scan.pattern:
        remedy = "give pattern and lines, or for frames that are B-scans already, line_pitch_um and frame_pitch_um"
        raise refuse("scan", f"[scan] has no pattern, without which {', '.join(idle)} can do nothing; {remedy}")
    if is_field(source) and "content" in user_system.model_fields_set and user_system.content in ("spectra", "db"):
        raise refuse("content", f"content is {user_system.content}, but complex values are a field; leave it out")
    for key, contents in _CONTENTS_BY_KEY.items():
        if _is_changed(user_system, key) and system.content not in contents:
            remedy = f"give content as {' or '.join(contents)}, or leave the key out"
            raise refuse(key, f"{key} does nothing to {system.content}; {remedy}")
    for key in _KEYS_OF_A_LAYOUT:
        if _is_changed(user_system, key) and not is_file:
            raise refuse(key, f"{key} is for files with no header; leave it out")
    if system.alternating_sweeps and source.lines % 2:
        raise refuse("alternating_sweeps", f"alternating_sweeps needs an even number of lines, not {source.lines}")


def check_keys_are_as_recorded(user_system: System, recorded: System, name: str) -> None:
    """These were applied before its frames were stored, and can't be again."""
    scan_keys = ("pattern", "lines", "skip_lines", *_KEYS_OF_A_PATTERN)
    own_keys = ("content", *_CONTENTS_BY_KEY, *_KEYS_OF_A_LAYOUT)
    for given, then, keys in ((user_system, recorded, own_keys), (user_system.scan, recorded.scan, scan_keys)):
        for key in keys:
            if key in given.model_fields_set and getattr(given, key) != getattr(then, key):
                raise InputError(
                    f"{name} was recorded with {key} = {getattr(then, key)!r:.40}, which a replay can't change; "
                    "leave the key out, or give it with the original scans"
                )


def _is_changed(table: BaseModel, key: str) -> bool:
    """Whether it differs from its default."""
    return bool(getattr(table, key) != type(table).model_fields[key].default)
