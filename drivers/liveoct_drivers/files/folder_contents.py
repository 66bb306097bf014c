"""Which of a folder's files are its frames."""

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from liveoct import InputError, System
from liveoct.stored import check_regular, container_format, reported_as_damage
from liveoct_drivers.files import text
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.binary import Binary
from liveoct_drivers.files.containers import Hdf5, Mat, Npz
from liveoct_drivers.files.dicom import Dicom, is_dicom
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.npy import NpyFile, is_npy
from liveoct_drivers.files.numbering import CHOOSE, form_of
from liveoct_drivers.files.picture import Picture, picture_format
from liveoct_drivers.files.thorlabs import Srr, is_srr
from liveoct_drivers.files.tiff import Tiff, is_tiff


class Kind(NamedTuple):
    name: str
    reader: type[FileReader]
    recognises: Callable[[Path, bytes], bool]
    may_accompany: bool = True
    """Such files often lie beside a scan, as a photo or its notes do, so a few are passed over."""
    holds_volumes: bool = False
    """A file of several frames is a volume by itself, and no part of a longer one."""


DICOM = Kind("DICOM", Dicom, is_dicom, may_accompany=False, holds_volumes=True)
TEXT = Kind("text", text.Text, lambda path, head: text.columns_of(path) >= text.MIN_COLUMNS)
KINDS = (
    Kind(".npy", NpyFile, is_npy, may_accompany=False),
    DICOM,  # before TIFF, since a file can be both
    Kind("TIFF", Tiff, is_tiff, may_accompany=False),
    Kind("SRR", Srr, is_srr, may_accompany=False),
    Kind("MAT", Mat, lambda path, head: container_format(path) == "mat", holds_volumes=True),
    Kind("HDF5", Hdf5, lambda path, head: container_format(path) == "hdf5", holds_volumes=True),
    Kind(".npz", Npz, lambda path, head: container_format(path) == "npz", holds_volumes=True),
    Kind("PNG", Picture, lambda path, head: picture_format(head) == "PNG"),
    Kind("BMP", Picture, lambda path, head: picture_format(head) == "BMP"),
    Kind("JPEG", Picture, lambda path, head: picture_format(head) == "JPEG"),
    TEXT,
)
_MOST_MASKS_OF_A_SCAN = 8
_STRAY_NAMES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "dicomdir", "__macosx", "icon\r")
_DOCUMENTS = re.compile(r"\.(txt|csv|md|log|toml|json|xml|ya?ml|ini|cfg|pdf|docx?|xlsx?|zip|mcap|mp4|avi|m|py)")
_NO_SCAN = re.compile(r"(?<![a-z])(masks?|labels?|seg|segmentations?|gt|thumbs?|thumbnails?|previews?)(?![a-z])")


def entries_of(folder: Path, pattern: str = "*") -> list[Path]:
    """Without what operating systems leave there."""
    paths = sorted(folder.glob(pattern))
    return [path for path in paths if not path.name.startswith((".", "~$")) and path.name.lower() not in _STRAY_NAMES]


def frames_in(folder: Path, pattern: str, system: System) -> tuple[Kind, list[Path]] | None:
    """The files of the kind that it has most of. None if it has none that can be read."""
    paths = [path for path in entries_of(folder, pattern) if not path.is_dir()]
    kinds = {path: kind for path in paths if (kind := _kind_of(path, system))}
    by_kind: dict[Kind, list[Path]] = defaultdict(list)
    for path in without_masks(list(kinds)):
        by_kind[kinds[path]].append(path)
    if not by_kind:
        return None
    kind = max(by_kind, key=lambda kind: (len(by_kind[kind]), -KINDS.index(kind) if kind in KINDS else 0))
    frames = by_kind.pop(kind)
    forms, stems = set(map(form_of, frames)), {path.stem for path in frames}

    def belongs_to_series(path: Path) -> bool:
        return "#" in form_of(path) and form_of(path) in forms and path.stem not in stems

    for other, own in by_kind.items():
        if not other.may_accompany or any(map(belongs_to_series, own)):
            raise InputError(f"{folder} holds {kind.name} and {other.name} files, such as {own[0].name}; {CHOOSE}")
        log.warning("%s: its %s files, such as %s, are left out; else %s", folder, other.name, own[0].name, CHOOSE)
    # A file that is named like the frames is one, and is refused if it is damaged: a slice must not go missing.
    suffixes = {path.suffix.lower() for path in frames}
    for path in paths:
        suffix = path.suffix.lower()
        is_telling = suffix and not _DOCUMENTS.fullmatch(suffix) and not _NO_SCAN.search(path.stem.lower())
        if path not in kinds and suffix in suffixes and (is_telling or belongs_to_series(path)):
            frames.append(path)
    return kind, frames


def without_masks(paths: list[Path]) -> list[Path]:
    """By their names, unless nearly all are named so, as label_free_001 is."""
    scans = [path for path in paths if not _NO_SCAN.search(path.stem.lower())]
    if len(paths) - len(scans) > _MOST_MASKS_OF_A_SCAN * len(scans):
        return paths
    if len(scans) < len(paths):
        mask = min(set(paths) - set(scans))
        log.warning("%s: masks and previews, such as %s, are left out", mask.parent, mask.name)
    return scans


def _kind_of(path: Path, system: System) -> Kind | None:
    check_regular(path)
    with reported_as_damage(path):
        with path.open("rb") as file:
            head = file.read(512)
        if kind := next((kind for kind in KINDS if kind.recognises(path, head)), None):
            return kind
        suffix = "" if path.suffix[1:].isdecimal() else path.suffix.lower()
        is_text = not re.search(rb"[\0-\x08\x0e-\x1f\x80-\xff]", head) and (text.columns_of(path) or b"\n" in head)
        if not (system.dtype or system.packing) or not head or is_text or _DOCUMENTS.fullmatch(suffix):
            return None
    return Kind(f"headerless {suffix}".strip(), Binary, _is_any)


def _is_any(path: Path, head: bytes) -> bool:
    return True
