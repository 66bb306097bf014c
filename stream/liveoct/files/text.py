"""Reading the text files that users write."""

from pathlib import Path
from typing import Any

from liveoct.files.file_use import note_input
from liveoct.files.typed_values import parse_toml
from liveoct.model.errors import InputError

MAX_TOML_BYTES = 4_000_000


def read_text(path: Path, max_bytes: int) -> str:
    """Read a UTF-8 file as an input of the command. One that is missing or too large raises `InputError`."""
    note_input(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes // 10**6} MB; is it the right file?")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8 (in Excel: CSV UTF-8)") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file as an input of the command. One that is invalid or empty raises `InputError`."""
    try:
        table = parse_toml(read_text(path, MAX_TOML_BYTES))
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {error!s:.100}; write key = value, with a decimal point in numbers "
            "and 'single quotes' around Windows paths"
        ) from None
    if not table:
        raise InputError(f"{path} is empty; put its keys in, or leave the file out")
    return table


def beside(folder: Path, name: str | Path) -> Path:
    """Resolve a path that was typed in a file in `folder`, with Windows' separators or any other's."""
    return folder / Path(str(name).replace("\\", "/")).expanduser()
