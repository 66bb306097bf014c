"""Sinks for formats of volumes that hold one array in a file."""

import logging
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._draft_of: dict[Part, Path] = {}

    def _spool(self, rows: Iterable[tuple[str, np.ndarray]]) -> None:
        super()._spool(rows)
        # As soon as the parts are known, so that no work is done for a file that can't be written.
        if not self._draft_of and self._spools.keys() >= set(self._names):
            self._claim_side_files()

    def _claim_side_files(self) -> None:
        first, *others = self._parts
        if self.path.exists():
            for name in set(_USUAL) - {part.name for part in others}:
                earlier = _side_file(self.path, name)
                if earlier.exists():
                    log.warning("%s is of an earlier export, and stays as it is", earlier)
        side_drafts = {part: self._claim(_side_file(self.path, part.name)) for part in others}
        self._draft_of = {first: self._draft, **side_drafts}


def _side_file(path: Path, name: str) -> Path:
    return path.with_stem(f"{path.stem}-{name}")
