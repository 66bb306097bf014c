"""Sinks for formats of volumes that hold one array in a file."""

import logging
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from liveoct import Frame
from liveoct_plugins.export.complex_parts import Part, parts_of
from liveoct_plugins.export.volumes import Volumes

log = logging.getLogger(__name__)

_USUAL = ("attenuation", "attenuation_mean", "attenuation_std", "tissue_layers", "spectral_cluster", "spectral_metric")


class OneFileEach(Volumes):
    """The first array has the name given, and the others NAME-ARRAY."""

    @staticmethod
    def side_files(path: Path, arrays: Collection[str]) -> list[Path]:
        parts = [part for array in arrays for part in (Part(array), *parts_of(array, complex))]
        return [_side_file(path, part.name) for part in parts]

    def write(self, frame: Frame) -> None:
        super().write(frame)
        if self._spools.keys() >= set(self._names):
            _ = self._draft_of  # at once, so that no work is done for a file that can't be written

    @cached_property
    def _draft_of(self) -> dict[Part, Path]:
        first, *others = self._parts
        if self.path.exists():
            for name in set(_USUAL) - {part.name for part in others}:
                if (earlier := _side_file(self.path, name)).exists():
                    log.warning("%s is of an earlier export, and stays as it is", earlier)
        return {first: self._draft} | {part: self._claim(_side_file(self.path, part.name)) for part in others}


def _side_file(path: Path, name: str) -> Path:
    return path.with_stem(f"{path.stem}-{name}")
