"""Reading a system file, with the tables that it names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from liveoct.files.file_use import FileUse
from liveoct.files.text import beside, read_toml
from liveoct.files.typed_values import as_type
from liveoct.model.errors import InputError
from liveoct.model.system import ALTERNATIVES, K_TABLES, System
from liveoct.sdk.settings import matched, validate
from liveoct.sources.tables import read_table

_TWO_COLUMNS = ("rolloff_db", "multiple_scattering")
_TABLES = (*K_TABLES, "background", "noise_db", "dispersion_rad", "line_phase_rad", *_TWO_COLUMNS)
_DRIVER_PATHS = ("producer", "library")


def load_system(path: str | Path) -> System:
    """Read a system file. Tables that it names lie beside it."""
    path = Path(path)
    system = make_system(read_toml(path), str(path), path.parent)
    return system.model_copy(update={"input_files": system.input_files | {path.absolute()}})


def make_system(values: Mapping[str, Any], where: str = "system", folder: Path = Path()) -> System:
    """Check keys as a system file would give them. Tables may be file names, relative to `folder`."""
    values = matched(System, values, where)
    origins = dict.fromkeys(values, where)
    with FileUse(FileUse.current()) as use:
        for key, value in values.items():
            if key in _TABLES and isinstance(value, str | Path):
                values[key] = _table(key, value, where, folder)
                if not isinstance(values[key], str):
                    origins[key] = f"{where} ({value})"
            elif key == "scan" and isinstance(value, Mapping) and isinstance(value.get("positions"), str):
                values[key] = {**value, "positions": read_table(beside(folder, value["positions"]))}
            elif key == "source" and isinstance(value, Mapping):
                values[key] = _with_absolute_paths(value, folder)
    system = _validated(values, where, origins)
    return system.model_copy(update={"origins": origins, "input_files": use.inputs})


def _table(key: str, name: str | Path, where: str, folder: Path) -> Any:
    if key == "background" and str(name).lower().replace("_", "-").replace(" ", "-") == "frame-mean":
        return "frame-mean"
    try:
        return read_table(beside(folder, name), pairs=key in _TWO_COLUMNS)
    except InputError as error:
        raise InputError(f"{where}, {key}: {error}") from None


def _with_absolute_paths(driver_settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    settings = dict(driver_settings)
    for key in _DRIVER_PATHS:
        if isinstance(settings.get(key), str):
            settings[key] = str(beside(folder, as_type(settings[key], Path)).absolute())
    return settings


def _validated(values: Mapping[str, Any], where: str, origins: Mapping[str, str]) -> System:
    """A fault in a table is told with the name of the table's file."""
    try:
        system = validate(System, values, where)
    except InputError as error:
        for key, origin in origins.items():
            if str(error).startswith(f"{where}: {key} "):
                raise InputError(str(error).replace(where, origin, 1)) from None
        raise
    for keys in ALTERNATIVES:
        given = [key for key in keys if getattr(system, key) is not None]
        if len(given) > 1:
            raise InputError(f"{where}: {' and '.join(given)} say the same thing; keep one")
    return system
