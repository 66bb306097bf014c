"""A folder of files as one volume."""

import logging
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from liveoct import Description, Gap, InputError, Scan, SourceItem, System, reader
from liveoct_drivers.files.axes import AxesSetting
from liveoct_drivers.files.npy import NpyFile, is_npy
from liveoct_drivers.files.ocity import is_ocity
from liveoct_drivers.files.stack import volume_of
from liveoct_drivers.files.thorlabs import Srr, is_srr
from liveoct_drivers.files.tiff import Tiff, is_tiff

log = logging.getLogger(__name__)

_KINDS: dict[str, tuple[Callable[[Path, bytes], bool], Callable[..., Any]]] = {
    ".npy": (is_npy, NpyFile),
    "TIFF": (is_tiff, Tiff),
    "SRR": (is_srr, lambda path, axes: Srr(path)),
}


def _recognises(path: Path, head: bytes) -> bool:
    return path.is_dir() and not is_ocity(path, head) and (any(path.glob("*.npy")) or not any(path.glob("*.mcap")))


@reader(recognises=_recognises)
class Folder:
    """Its `.npy`, TIFF or SRR files, in the order of the numbers in their names."""

    def __init__(
        self,
        path: Path,
        *,
        files: Annotated[str, Field(pattern=r"^[^/\\]+$", description="Their names, such as raw_*.tif.")] = "*",
        axes: AxesSetting = None,
    ) -> None:
        self._path, self._pattern, self._axes = path, files, axes

    def open(self, system: System) -> Description:
        kind, paths = self._found()
        self._files = [_KINDS[kind][1](path, axes=self._axes) for path in paths]
        first: Description | None = None
        self._counts: list[int] = []
        for path, file in zip(paths, self._files, strict=True):
            own: Description = file.open(system)
            first = first or own
            kinds = [f"{d.lines} lines of {d.samples} {d.dtype} samples" for d in (first, own)]
            if kinds[0] != kinds[1]:
                raise InputError(
                    f"{path} has {kinds[1]}, but {paths[0].name} has {kinds[0]}; "
                    "keep only the frames of one volume in the folder, or choose them with --set source.files=PATTERN"
                )
            self._counts.append(own.frames or 0)
        assert first
        self._missing = _missing_before(paths) if set(self._counts) == {1} else [0] * len(paths)
        frames, self.complete = sum(self._counts) + sum(self._missing), not any(self._missing)
        if not self.complete:
            log.warning("%s: the numbers of its files skip %d, which become gaps", self._path, sum(self._missing))
        told = re.search(r"_BTotal0*([1-9]\d{0,2})_", paths[0].name)  # as myOCT names its files
        repeats: dict[str, Any] = {"repeats": int(told[1])} if told else {}
        scan = volume_of(frames, System(scan=Scan(**repeats)).overridden_by(system)).model_copy(update=repeats)
        return first.changed(frames=frames, system=first.system.model_copy(update={"scan": scan}))

    def frames(self) -> Iterator[SourceItem]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[SourceItem]:
        for file, count, missing in zip(self._files, self._counts, self._missing, strict=True):
            yield Gap(missing - max(first, 0), "missing from the folder")
            first -= missing
            if first < count:
                yield from file.frames_from(max(first, 0))
            first -= count

    def _found(self) -> tuple[str, list[Path]]:
        """A file that is named like the frames is one, and is refused if it is damaged: a slice must not go missing."""
        paths = [path for path in self._path.glob(self._pattern) if path.is_file() and not path.name.startswith(".")]
        kinds = {path: _kind_of(path) for path in paths}
        if not (found := sorted(set(filter(None, kinds.values())))):
            raise InputError(f"{self._path} holds no .npy, TIFF or SRR files; name the folder that has the frames")
        if len(found) > 1:
            raise InputError(f"{self._path} holds {' and '.join(found)} files; choose with --set source.files=PATTERN")
        suffixes = {path.suffix.lower() for path in paths if kinds[path]} - {""}
        paths = sorted((path for path in paths if kinds[path] or path.suffix.lower() in suffixes), key=_parts)
        forms = {tuple(_parts(path)[::2]): path.name for path in paths}
        if len(forms) > 1 and max(map(len, forms)) > 1:
            names = " and ".join(list(forms.values())[:2])
            raise InputError(
                f"{self._path} holds {names}, which are not of one series; choose with --set source.files=PATTERN"
            )
        return found[0], paths


def _kind_of(path: Path) -> str | None:
    with path.open("rb") as file:
        head = file.read(16)
    return next((name for name, (recognises, _) in _KINDS.items() if recognises(path, head)), None)


def _parts(path: Path) -> list[Any]:
    """Of its name: texts, with a number between each two. A dash after a letter is no minus sign."""
    parts = re.split(r"((?:(?<![a-z\d])-)?\d+(?:\.\d+)?)", path.stem.lower())
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)]


def _missing_before(paths: list[Path]) -> list[int]:
    """For each file. Numbers count frames only if one of them varies, and mostly by the same step."""
    varying = [column for column in zip(*(_parts(path)[1::2] for path in paths), strict=True) if len(set(column)) > 1]
    steps = [after - before for before, after in pairwise(varying[0])] if len(varying) == 1 else []
    if steps and (least := min(steps)) and 2 * steps.count(least) > len(steps) and sum(steps) < 2 * len(paths) * least:
        return [0, *(round(step / least) - 1 for step in steps)]
    return [0] * len(paths)
