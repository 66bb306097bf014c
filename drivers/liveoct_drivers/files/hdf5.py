"""HDF5, which includes vortex's output and MAT v7.3."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import Description, InputError, System, reader
from liveoct_drivers.files.containers import Container
from liveoct_drivers.files.stack import chosen_variable

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
MAX_OBJECTS = 100_000
MAX_CHUNK_BYTES = 512_000_000
_METADATA_CACHE_BYTES = 2_000_000


def _recognises(path: Path, head: bytes) -> bool:
    if not head:
        return False
    with path.open("rb") as file:
        start = file.read(4096 + len(_SIGNATURE))
    return any(start.startswith(_SIGNATURE, offset) for offset in (0, 512, 1024, 2048, 4096))


@reader(recognises=_recognises)
class Hdf5(Container):
    """One dataset of spectra or images."""

    _file: Any = None

    def open(self, system: System) -> Description:
        try:
            with self._translated():
                return self._open(system)
        except InputError:
            self.close()
            raise

    def _open(self, system: System) -> Description:
        self._file = _opened(self._path)
        datasets, largest = self._datasets()
        is_matlab = any("MATLAB_class" in dataset.attrs for dataset in datasets.values())
        shapes = {name: dataset.shape[:: -1 if is_matlab else 1] for name, dataset in datasets.items()}
        dataset = datasets[name := chosen_variable(shapes, self._variable, str(self._path), largest)]
        if dataset.is_virtual or dataset.external:
            raise InputError(f"{self._path}: {name!r:.60} lies in other files; name those, or save it whole")
        if dataset.chunks and np.prod(dataset.chunks) * dataset.dtype.itemsize > MAX_CHUNK_BYTES:
            raise InputError(
                f"{self._path} has chunks of over {MAX_CHUNK_BYTES // 10**6} MB; save it with smaller ones"
            )
        frames = _written_frames(dataset)
        if frames == 0:
            raise InputError(f"{self._path} is unfinished, and has no whole frame; record it again")
        if frames:
            self._note_unfinished(self._path, frames)
        self._lay_out(dataset, name, is_matlab, system, frames)
        self._mention_tables(shapes, system)
        return self._stack.describe(system)

    def _datasets(self) -> tuple[dict[str, Any], str]:
        """Those of real numbers, and the largest of all. MATLAB keeps text as numbers, and its cells under #refs#."""
        names: list[str] = []

        def is_too_many(name: str) -> bool | None:
            names.append(name)
            return len(names) > MAX_OBJECTS or None

        if self._file.visit(is_too_many):
            raise InputError(f"{self._path} holds over {MAX_OBJECTS:,} objects; save the scans as one array")
        items = {name: item for name in names if getattr(item := self._file[name], "shape", None)}
        numeric = ((name, item) for name, item in items.items() if item.dtype.kind in "iuf" and name[0] != "#")
        usable = {name: item for name, item in numeric if item.attrs.get("MATLAB_class") not in (b"char", b"logical")}
        return usable, max(items, key=lambda name: items[name].size, default="")

    def frames_from(self, first: int) -> Iterator[np.ndarray]:
        with self._translated():
            yield from super().frames_from(first)

    def close(self) -> None:
        if self._file:
            self._file.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, KeyError, TypeError) as error:
            raise InputError(f"{self._path} is cut or damaged ({error!s:.200}); copy it again") from None


def _opened(path: Path) -> Any:
    import h5py  # every reader is asked about every file, and most are not HDF5

    try:
        file = h5py.File(path, locking=False, rdcc_nbytes=MAX_CHUNK_BYTES // 8)
    except OSError:  # a writer that was killed has left it marked as open, which only this mode passes over
        file = h5py.File(path, locking=False, swmr=True)
    cache = file.id.get_mdc_config()  # which would otherwise grow with the number of chunks
    cache.max_size, cache.set_initial_size = _METADATA_CACHE_BYTES, False
    file.id.set_mdc_config(cache)
    return file


def _written_frames(dataset: Any) -> int | None:
    """If they aren't all there. The chunks that were never written would read as zeros."""
    outer = {3: 1, 5: 2}.get(dataset.ndim)
    if not outer or not dataset.chunks:
        return None

    def is_missing(frame: int) -> bool:
        last = (*np.unravel_index(frame, dataset.shape[:outer]), *(size - 1 for size in dataset.shape[outer:]))
        corner = tuple(int(index - index % size) for index, size in zip(last, dataset.chunks, strict=True))
        return dataset.id.get_chunk_info_by_coord(corner).byte_offset is None

    total = int(np.prod(dataset.shape[:outer]))
    return bisect_left(range(total), True, key=is_missing) if not total or is_missing(total - 1) else None
