"""The `h5` sink."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import ArraySpec, Axis, Frame, sink
from liveoct_plugins.export.provenance import provenance
from liveoct_plugins.export.streaming import Streaming

_CHUNK_BYTES = 65_536
_UNITS = {"utc_ns": "ns", "line_positions_mm": "mm"}


class _Disk(io.FileIO):
    """Keeps a failure to write for later: HDF5 crashes the process if it hears of one."""

    _error: OSError | None = None

    def write(self, data: Any, /) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self._error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self._error = error.with_traceback(None)
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error.with_traceback(None)
            return size or 0

    def check(self) -> None:
        if self._error:
            raise self._error


@sink()
class Hdf5(Streaming):
    """The arrays of an `.npz` file as datasets, with their axes and units as attributes."""

    def _open(self, draft: Path, first: Frame) -> None:
        import h5py

        self._disk = self._files.enter_context(_Disk(draft, "w+"))
        self._file = self._files.enter_context(h5py.File(self._disk, "w"))
        self._datasets: dict[str, Any] = {}

    def _add(self, frame: Frame) -> None:
        self._append(self._stacker.rows(frame))

    def _finish(self) -> None:
        self._append(self._stacker.last_rows())
        for name, values in self._stacker.constants().items():
            self._file[name] = values.astype(object).astype("T") if values.dtype.kind == "U" else values
        self._file.attrs.update(metadata=provenance(self._stacker), simulated=self._stacker.description.simulated)
        self._file.close()
        self._disk.check()

    def _append(self, rows: Iterable[tuple[str, np.ndarray]]) -> None:
        for name, row in rows:
            dataset = self._datasets.get(name) or self._datasets.setdefault(name, self._made(name, row))
            dataset.resize(len(dataset) + 1, axis=0)
            dataset[-1] = row
            self._disk.check()

    def _made(self, name: str, row: np.ndarray) -> Any:
        chunks = (max(_CHUNK_BYTES // max(row.nbytes, 1), 1), *(max(size, 1) for size in row.shape))
        most = (None, *(size or None for size in row.shape))
        dataset = self._file.create_dataset(name, (0, *row.shape), row.dtype, maxshape=most, chunks=chunks)
        if spec := self._stacker.description.arrays.get(name):
            dataset.attrs.update(_attributes_of(spec))
        elif name in _UNITS:
            dataset.attrs["unit"] = _UNITS[name]
        return dataset


def _attributes_of(spec: ArraySpec) -> dict[str, Any]:
    attributes: dict[str, Any] = {"unit": spec.unit, "label": spec.label}
    if spec.class_names:
        attributes["class_names"] = list(spec.class_names)
    if spec.axes is not None:
        rows = Axis(name=spec.per, size=0, unit="")
        axes = [rows, *(axis for axis in spec.axes if isinstance(axis, Axis))]
        attributes["axes"] = [axis.name for axis in axes]
        attributes["origins"] = [axis.origin for axis in axes]
        attributes["steps"] = [axis.step for axis in axes]
        attributes["axis_units"] = [axis.unit for axis in axes]
    return attributes
