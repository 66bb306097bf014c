"""Which of a folder's files are its frames."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from liveoct import InputError, System, note_input
from liveoct.stored import check_regular, container_format, open_variables, reported_as_damage
from liveoct_drivers.files import text
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.binary import Binary
from liveoct_drivers.files.containers import Hdf5, Mat, Npz
from liveoct_drivers.files.dicom import Dicom, is_dicom
from liveoct_drivers.files.dicom_header import DicomHeader
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.npy import NpyFile, is_npy
from liveoct_drivers.files.numbering import CHOOSE, form_of, in_natural_order
from liveoct_drivers.files.ocity import is_ocity
from liveoct_drivers.files.own_exports import Export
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
_MOST_NAMES_SHOWN = 10
_STRAY_NAMES = ("thumbs.db", "ehthumbs.db", "desktop.ini", "dicomdir", "__macosx", "icon\r")
_NOTES = re.compile(r"\.(md|log|toml|json|xml|ya?ml|ini|cfg|pdf|docx?|m|py)")
_DOCUMENTS = re.compile(rf"{_NOTES.pattern}|\.(txt|csv|xlsx?|zip|mcap|mp4|avi)")
_NO_SCAN = re.compile(r"(?<![a-z])(masks?|labels?|seg|segmentations?|gt|thumbs?|thumbnails?|previews?)(?![a-z])")


class Frames(NamedTuple):
    """The files of one folder that are read."""

    kind: Kind
    paths: list[Path]


def is_plain_folder(path: Path, head: bytes = b"") -> bool:
    """Neither a Thorlabs file nor a case."""
    if not path.is_dir() or is_ocity(path, head):
        return False
    is_case = any(recording.stem.isdecimal() for recording in path.glob("*.mcap"))
    return not is_case or any(path.glob("*.npy"))


def frames_under(top: Path, pattern: str, system: System) -> list[Frames]:
    """Its own, or else those of the folders in it, as public sets have one for each class.

    Whatever else could hold a frame is named in a warning.
    """
    search = _Search(pattern, system)
    found = search.through(top)
    read = {path for frames in found for path in frames.paths}
    suffixes = {path.suffix.lower() for path in read}
    left_out = [path for path in search.met if path not in read and not _is_note(path, suffixes, system)]
    _warn_of("masks and previews", [path for path in left_out if _is_named_as_mask(path)], top)
    _warn_of("other files and folders", [path for path in left_out if not _is_named_as_mask(path)], top)
    return found


class _Search:
    def __init__(self, pattern: str, system: System) -> None:
        self._pattern, self._system = pattern, system
        self._entered: set[Path] = set()
        self.met: list[Path] = []
        """The files that match, and the folders that were not entered."""

    def through(self, folder: Path) -> list[Frames]:
        if folder.resolve() in self._entered or not is_plain_folder(folder):  # a link may lead back
            self.met.append(folder)
            return []
        self._entered.add(folder.resolve())
        note_input(folder)
        entries = [path for path in sorted(folder.iterdir()) if not _is_stray(path)]
        folders = [path for path in entries if path.is_dir()]
        files = [path for path in entries if not path.is_dir() and fnmatch(path.name, self._pattern)]
        own = _frames_among(files, self._system)
        may_be_overview = own and own.kind.reader is Picture and len(own.paths) == 1 and self._pattern == "*"
        to_enter = _without_masks(folders) if not own or may_be_overview else []
        self.met += files + sorted(set(folders) - set(to_enter))
        inner = [frames for path in in_natural_order(to_enter) for frames in self.through(path)]
        if own and sum(len(frames.paths) for frames in inner) <= 1:
            return [own]
        return inner


def _frames_among(paths: list[Path], system: System) -> Frames | None:
    """The files of the kind that there are most of. None if none can be read."""
    kinds = {path: kind for path in paths if (kind := _kind_of(path, system))}
    by_kind: dict[Kind, list[Path]] = defaultdict(list)
    for path in _without_exports(_without_masks(list(kinds)), kinds):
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
            raise InputError(
                f"{own[0].parent} holds {kind.name} and {other.name} files, such as {own[0].name}; {CHOOSE}"
            )
    # A file that is named like the frames is one, and is refused if it is damaged: a slice must not go missing.
    suffixes = {path.suffix.lower() for path in frames}
    for path in paths:
        suffix = path.suffix.lower()
        is_telling = suffix and not _DOCUMENTS.fullmatch(suffix) and not _is_named_as_mask(path)
        if path not in kinds and suffix in suffixes and (is_telling or belongs_to_series(path)):
            check_regular(path)
            frames.append(path)
    return Frames(kind, frames)


def _without_masks(paths: list[Path]) -> list[Path]:
    """By their names, unless nearly all are named so, as label_free_001 is."""
    scans = [path for path in paths if not _is_named_as_mask(path)]
    return paths if len(paths) - len(scans) > _MOST_MASKS_OF_A_SCAN * len(scans) else scans


def _without_exports(paths: list[Path], kinds: dict[Path, Kind]) -> list[Path]:
    """Unless there is nothing else. One file speaks for all that are named like it, since there may be thousands."""
    examples = {(kinds[path], form_of(path)): path for path in paths}
    if len(examples) == 1:
        return paths
    exports = {(kind, form) for (kind, form), path in examples.items() if _is_export(path, kind)}
    return [path for path in paths if (kinds[path], form_of(path)) not in exports] or paths


def _is_export(path: Path, kind: Kind) -> bool:
    """Damage is for the file's reader to report."""
    with suppress(InputError), reported_as_damage(path):
        if kind.reader is Tiff:
            return Tiff(path).is_export()
        if kind.reader is Dicom:
            return DicomHeader(path).export is not None
        if kind.reader in (Hdf5, Npz):
            with closing(open_variables(path)) as variables:
                return Export.described_by(variables.metadata()) is not None
    return False


def _is_named_as_mask(path: Path) -> bool:
    return bool(_NO_SCAN.search(path.stem.lower()))


def _is_stray(path: Path) -> bool:
    """What operating systems leave in folders."""
    return path.name.startswith((".", "~$")) or path.name.lower() in _STRAY_NAMES


def _is_note(path: Path, suffixes_of_frames: set[str], system: System) -> bool:
    """Whether it surely holds no frame."""
    suffix = path.suffix.lower()
    if not path.is_file() or suffix in suffixes_of_frames or _kind_of(path, system):
        return False
    return bool(_NOTES.fullmatch(suffix) or re.fullmatch(rb"[^\0-\x08\x0e-\x1f]+", _head_of(path)))


def _warn_of(what: str, paths: list[Path], top: Path) -> None:
    if not paths:
        return
    # Each suffix is shown early, so that a hundred files of one kind don't hide another.
    one_of_each = {path.suffix: path for path in reversed(paths)}
    shown = list(dict.fromkeys([*sorted(one_of_each.values()), *paths]))[:_MOST_NAMES_SHOWN]
    names = ", ".join(str(path.relative_to(top)) for path in sorted(shown))
    if len(paths) > len(shown):
        names += f" and {len(paths) - len(shown)} more"
    log.warning("%s: %s are left out: %s; to read one, name it or %s", top, what, names, CHOOSE)


def _head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _kind_of(path: Path, system: System) -> Kind | None:
    if not path.exists():  # a link that leads nowhere
        return None
    check_regular(path)
    with reported_as_damage(path):
        head = _head_of(path)
        if kind := next((kind for kind in KINDS if kind.recognises(path, head)), None):
            return kind
        suffix = "" if path.suffix[1:].isdecimal() else path.suffix.lower()
        is_text = not re.search(rb"[\0-\x08\x0e-\x1f\x80-\xff]", head) and (text.columns_of(path) or b"\n" in head)
        if not (system.dtype or system.packing) or not head or is_text or _DOCUMENTS.fullmatch(suffix):
            return None
    return Kind(f"headerless {suffix}".strip(), Binary, _is_any)


def _is_any(path: Path, head: bytes) -> bool:
    return True
