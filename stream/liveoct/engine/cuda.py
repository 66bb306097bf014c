"""Running stages on an NVIDIA GPU: batches, transfers and pinned memory. Importing this needs CuPy."""

import pkgutil
import threading
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any

import cupy
import numpy as np

from liveoct.engine.runner import Columns, Runner
from liveoct.engine.withheld import WITHHELD
from liveoct.model import buffers
from liveoct.model.description import ArraySpec, Description
from liveoct.model.frame import Header, read_only
from liveoct.pipeline.wiring import Wired
from liveoct.sdk.deferred import Deferred

SMALL_BYTES = 1 << 16
"""For arrays up to this size, a transfer costs more than its bytes, so a batch of them crosses in one."""

_runtime = cupy.cuda.runtime
_pinned: set[int] = set()
_pinning = threading.Lock()
_this_thread = threading.local()


class OnCard(Deferred):
    """One frame's array in the GPU's memory, which is downloaded if a CPU takes it."""

    def __init__(self, batch: Any, index: int) -> None:
        super().__init__(batch.shape[1:], batch.dtype, partial(_download, batch, index))
        self.batch, self.index = batch, index

    @property
    def address(self) -> int:
        return int(self.batch.data.ptr) + self.index * self.nbytes


def _download(batch: Any, index: int) -> np.ndarray:
    array, stream = buffers.empty(batch.shape[1:], batch.dtype), own_stream()
    address = batch.data.ptr + index * array.nbytes
    _runtime.memcpyAsync(pinned_address(array), address, array.nbytes, _runtime.memcpyDefault, stream.ptr)
    stream.synchronize()
    return array


class Batch(Sequence[Any]):
    """One array of several frames, on the card, with frames first."""

    def __init__(self, array: Any) -> None:
        self.array = cupy.ascontiguousarray(array)
        self._nbytes = self.array.nbytes // len(self.array)
        self._on_host: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        if self._nbytes > SMALL_BYTES:
            return OnCard(self.array, index)
        if self._on_host is None:
            self._on_host = read_only(self.array.get())
        return self._on_host[index, ...]


def own_stream() -> Any:
    """Each thread has its own, so that one copy of a worker uploads while another computes."""
    if not hasattr(_this_thread, "stream"):
        _this_thread.stream = cupy.cuda.Stream(non_blocking=True)
    return _this_thread.stream


def pinned_address(array: np.ndarray) -> int:
    """Pinning is slow, and pays only for the pool's memory, which comes round again. Other memory stays as it is."""
    block = buffers.block_of(array)
    if block is not None and id(block) not in _pinned:
        with _pinning:
            if id(block) not in _pinned:
                _runtime.hostRegister(block.ctypes.data, block.nbytes, 0)
                weakref.finalize(block, _unpin, id(block), block.ctypes.data).atexit = False
                _pinned.add(id(block))
    return int(array.ctypes.data)


def _unpin(key: int, address: int) -> None:
    _pinned.discard(key)
    _runtime.hostUnregister(address)


def gather(arrays: Sequence[Any]) -> Any:
    """The frames' arrays as one on the card, by the current stream. They must live until that has finished."""
    first = arrays[0]
    if first.nbytes <= SMALL_BYTES:
        return cupy.asarray(np.stack(arrays))
    if isinstance(first, OnCard) and all(_follows(first, array, step) for step, array in enumerate(arrays)):
        return first.batch[first.index : first.index + len(arrays)]
    batch, stream = cupy.empty((len(arrays), *first.shape), first.dtype), cupy.cuda.get_current_stream().ptr
    for index, array in enumerate(arrays):
        if (array.shape, array.dtype) != (first.shape, first.dtype):
            raise ValueError(f"an array changes from {first.dtype} {first.shape} to {array.dtype} {array.shape}")
        address = array.address if isinstance(array, OnCard) else pinned_address(np.asarray(array))
        _runtime.memcpyAsync(
            batch.data.ptr + index * first.nbytes, address, first.nbytes, _runtime.memcpyDefault, stream
        )
    return batch


def _follows(first: OnCard, array: object, step: int) -> bool:
    return isinstance(array, OnCard) and array.batch is first.batch and array.index == first.index + step


def _as_column(result: Any) -> Sequence[Any]:
    """A result is one array on the card, or a list with each frame's on the host."""
    if isinstance(result, list):
        return [WITHHELD if own is None else own for own in result]
    return Batch(result)


class CudaRunner(Runner):
    """Calls a stage's CUDA implementation on a batch of frames. Settings and specs are the stage's own."""

    works_in_background = True

    def __init__(self, wired: Wired) -> None:
        super().__init__(wired)
        assert self.plugin.cuda
        self._implementation = pkgutil.resolve_name(self.plugin.cuda)

    def prepare(self, description: Description, specs: dict[str, ArraySpec]) -> dict[str, ArraySpec]:
        given = super().prepare(description, specs)
        with own_stream():
            self._on_card = self._implementation(self.instance, self.description)
        return given

    def _compute(
        self, headers: Sequence[Header], columns: Columns, withheld: set[str], taken: Sequence[Sequence[str]]
    ) -> Columns:
        own = {}
        with own_stream():
            for name, key in self.wired.reads.items():
                if name not in withheld:
                    column = columns[key]
                    columns[key] = batch = column if isinstance(column, Batch) else Batch(gather(column))
                    own[name] = batch.array
            results = self._by_name(self._on_card(*self._arguments(headers, own)))
            return {key: _as_column(results[name]) for name, key in self.wired.writes.items()}

    def wait(self) -> None:
        own_stream().synchronize()
