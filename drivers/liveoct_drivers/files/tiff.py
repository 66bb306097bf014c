"""TIFF files as a camera's software saves them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from liveoct import Description, InputError, System, frames_shape, reader

_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@reader(recognises=lambda path, head: head.startswith(_MAGIC))
class Tiff:
    """Each page is a frame, and each of its rows a line."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def open(self, system: System) -> Description:
        with self._pages() as pages:
            frames, first = len(pages), pages.first
            if len(first.shape) != 2:
                raise InputError(f"{self._path} has pages of {first.shape}; give grey ones, of lines by samples")
            _, lines, samples = frames_shape(first.shape, first.dtype, str(self._path))
        return Description(frames=frames, lines=lines, samples=samples, dtype=first.dtype.name)

    def frames(self) -> Iterator[np.ndarray]:
        return self.frames_from(0)

    def frames_from(self, first: int) -> Iterator[np.ndarray]:
        with self._pages() as pages:
            for index in range(first, len(pages)):
                yield pages[index].asarray()

    @contextmanager
    def _pages(self) -> Iterator[Any]:
        import tifffile  # every reader is asked about every file, and most are not TIFF

        logging.getLogger("tifffile").setLevel(logging.CRITICAL)
        try:
            with tifffile.TiffFile(self._path) as file:
                yield file.pages
        except (ValueError, IndexError, KeyError, EOFError) as error:
            raise InputError(
                f"{self._path} is cut, or can't be decoded ({error!s:.200}); save it again, uncompressed"
            ) from None
