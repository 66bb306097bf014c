"""The CURVE keys that let a scanner's computer, and no other, use a worker's host."""

from pathlib import Path
from typing import Annotated, Literal

import platformdirs
import zmq
from pydantic import BaseModel, Field

from liveoct.files.drafts import whole_files
from liveoct.files.file_use import tracks_files
from liveoct.files.text import read_toml
from liveoct.model.errors import InputError
from liveoct.sdk.settings import validate

Role = Literal["scanner", "worker"]
_Key = Annotated[str, Field(pattern=r"^[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}$")]


class Keys(BaseModel):
    """One side's file: its own pair, and the other side's public key."""

    version: Literal[1] = 1
    role: Role
    secret: _Key = Field(repr=False)
    public: _Key
    other: _Key


def default_path(role: Role) -> Path:
    return platformdirs.user_config_path("liveoct") / f"{role}.key"


@tracks_files
def make_keys(folder: Path | None = None, force: bool = False) -> list[Path]:
    """Write scanner.key and worker.key, which only this user may read."""
    folder = folder or default_path("scanner").parent
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    pairs = {role: [key.decode() for key in zmq.curve_keypair()] for role in ("scanner", "worker")}
    paths = [folder / f"{role}.key" for role in pairs]
    with whole_files(paths, force) as drafts:
        for draft, role, other in zip(drafts, pairs, reversed(pairs), strict=True):
            values = {"role": role, "public": pairs[role][0], "secret": pairs[role][1], "other": pairs[other][0]}
            draft.path.touch(mode=0o600)
            draft.write_text("version = 1\n" + "".join(f"{key} = '{value}'\n" for key, value in values.items()))
    return paths


def key_file(role: Role, path: Path | None) -> Path:
    """`path` is the file, or the folder that it is in."""
    path = path or default_path(role)
    return path / f"{role}.key" if path.is_dir() else path


def load_keys(role: Role, path: Path | None) -> Keys:
    path = key_file(role, path)
    if not path.is_file():
        raise InputError(
            f"{path}: no such file, and a link to another computer needs keys; make them with liveoct keys, "
            "and copy worker.key to the worker's computer"
        )
    try:
        keys = validate(Keys, read_toml(path), str(path))
    except InputError:  # whose text might quote the secret
        raise InputError(f"{path} is not a key file of liveoct; copy it again, or make new keys") from None
    if keys.role != role:
        raise InputError(f"{path} is the {keys.role}'s key; give {role}.key")
    return keys
