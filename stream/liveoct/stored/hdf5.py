"""HDF5, which includes vortex's output and MAT v7.3."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np

from liveoct.model.errors import InputError
from liveoct.stored.mat5 import element_name
from liveoct.stored.variables import MAX_VARIABLES, METADATA, Variable, Variables

MAX_CHUNK_BYTES = 512_000_000
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SIGNATURE_OFFSETS = (0, 512, 1024, 2048, 4096)
_METADATA_CACHE_BYTES = 2_000_000
_COMPLEX_FIELDS = (("real", "imag"), ("re", "im"), ("r", "i"))


def is_hdf5(head: bytes) -> bool:
    return any(head.startswith(_SIGNATURE, offset) for offset in _SIGNATURE_OFFSETS)


@dataclass(frozen=True)
class _Complex:
    """A dataset whose elements are pairs."""

    dataset: Any
    real: str
    imaginary: str

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.dataset.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.dataset.dtype[self.real], np.complex64)

    def __getitem__(self, leading: tuple[int, ...]) -> np.ndarray:
        pairs = self.dataset[leading]
        block: np.ndarray = pairs[self.real].astype(self.dtype)
        block.imag = pairs[self.imaginary]
        return block


class Hdf5Variables(Variables):
    def _list(self) -> None:
        import h5py  # slow to import, and most files are not HDF5

        self._h5py = h5py
        self._file = self._resources.enter_context(self._opened())
        self._places: dict[str, Any] = {}
        self._seen: set[int] = set()
        self._add_group(self._file, "", 0)

    def _opened(self) -> Any:
        try:
            file = self._h5py.File(self.path, locking=False, rdcc_nbytes=MAX_CHUNK_BYTES // 8)
        except OSError:  # a writer that was killed has left it marked as open, which only this mode passes over
            file = self._h5py.File(self.path, locking=False, swmr=True)
        cache = file.id.get_mdc_config()  # which would otherwise grow with the number of chunks
        cache.max_size, cache.set_initial_size = _METADATA_CACHE_BYTES, False
        file.id.set_mdc_config(cache)
        return file

    def _add(self, item: Any, name: str, nesting: int) -> None:
        """The library's own walk has no limit of depth."""
        self._count_one(nesting)
        address = self._h5py.h5o.get_info(item.id).addr
        if address in self._seen:
            return
        self._seen.add(address)
        self.is_matlab |= "MATLAB_class" in item.attrs
        if isinstance(item, self._h5py.Group):
            self._add_group(item, name, nesting)
        elif _matlab_class(item) == "cell":
            self._add_elements(item, name, None, nesting)
        elif getattr(item, "shape", None):
            is_numeric = item.dtype.kind in "iufc" or bool(_complex_fields(item.dtype))
            is_numeric &= _matlab_class(item) not in ("char", "logical")  # which MATLAB stores as numbers
            self._note(name, item.shape[::-1] if self.is_matlab else item.shape, is_numeric)
            self._places[name] = item.ref

    def _add_group(self, group: Any, name: str, nesting: int) -> None:
        is_struct = _matlab_class(group) == "struct"
        for stored_key in group.id:
            # A link may lead to any other file. Under #refs#, MATLAB keeps what its cells refer to.
            is_hard_link = group.id.links.get_info(stored_key).type == self._h5py.h5l.TYPE_HARD
            key = stored_key.decode("utf-8", "replace")
            if key.startswith("#") or not is_hard_link:
                continue
            item = group[stored_key]
            if not is_struct:
                self._add(item, f"{name}/{key}".lstrip("/"), nesting + 1)
            elif isinstance(item, self._h5py.Dataset) and not _matlab_class(item) and item.dtype.kind == "O":
                self._add_elements(item, name, key, nesting)  # a field of an array of structs
            else:
                self._add(item, f"{name}.{key}", nesting + 1)

    def _add_elements(self, references: Any, name: str, field: str | None, nesting: int) -> None:
        if references.dtype.kind != "O" or references.size > MAX_VARIABLES:
            return
        self._check_storage(references, name)
        for index, reference in enumerate(references[()].ravel()):
            self._add(self._file[reference], element_name(name, index, references.size, field), nesting + 1)

    def open(self, name: str) -> Variable:
        dataset = self._file[self._places[name]]
        self._check_storage(dataset, name)
        fields = _complex_fields(dataset.dtype)
        return Variable(_Complex(dataset, *fields) if fields else dataset, self.is_matlab, _written_frames(dataset))

    def metadata(self) -> str:
        text = self._file.attrs.get(METADATA)
        return text if isinstance(text, str) else ""

    def _check_storage(self, dataset: Any, name: str) -> None:
        if dataset.is_virtual or dataset.external:
            raise InputError(f"{self.path}: {name!r:.60} lies in other files; name those, or save it whole")
        if dataset.chunks and math.prod(dataset.chunks) * dataset.dtype.itemsize > MAX_CHUNK_BYTES:
            raise InputError(f"{self.path} has chunks of over {MAX_CHUNK_BYTES // 10**6} MB; save it with smaller ones")


def _matlab_class(item: Any) -> str:
    name = item.attrs.get("MATLAB_class", "")
    return name.decode("latin-1") if isinstance(name, bytes) else str(name)


def _complex_fields(dtype: np.dtype) -> tuple[str, str] | None:
    """The names of the real and the imaginary part, in a compound type that has just those."""
    names = {name.lower(): name for name in dtype.names or () if dtype[name].kind in "iuf"}
    for real, imaginary in _COMPLEX_FIELDS:
        if names.keys() == {real, imaginary}:
            return names[real], names[imaginary]
    return None


def _written_frames(dataset: Any) -> int | None:
    """If they aren't all there. What was never written would read as zeros."""
    outer = {3: 1, 5: 2}.get(dataset.ndim)
    if not outer or not dataset.chunks:
        return None if dataset.id.get_storage_size() else 0

    def is_missing(frame: int) -> bool:
        last = (*np.unravel_index(frame, dataset.shape[:outer]), *(size - 1 for size in dataset.shape[outer:]))
        corner = tuple(int(index - index % size) for index, size in zip(last, dataset.chunks, strict=True))
        return dataset.id.get_chunk_info_by_coord(corner).byte_offset is None

    total = math.prod(dataset.shape[:outer])
    return bisect_left(range(total), True, key=is_missing) if not total or is_missing(total - 1) else None
