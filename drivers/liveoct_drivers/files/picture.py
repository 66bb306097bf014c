"""PNG, JPEG and BMP: one image, whose rows are depths."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from liveoct import Description, InputError, System, frames_shape, reader
from liveoct.stored.axes import AxesSetting, ChannelSetting
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.borders import without_white_border
from liveoct_drivers.files.pixels import grey_of, rows_are_depths, upright, upright_pair
from liveoct_drivers.files.scales import as_picture, picture_content

_BMP_HEADER_BYTES = (12, 40, 52, 56, 64, 108, 124)
_PNG_BITS_AT, _EXIF_ORIENTATION = 24, 274


def picture_format(head: bytes) -> Literal["PNG", "JPEG", "BMP"] | None:
    """Two or three bytes could begin a file with no header, so more are looked at."""
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return "PNG"
    if head.startswith(b"\xff\xd8\xff") and b"\xc0" <= head[3:4] <= b"\xfe":
        return "JPEG"
    is_bmp = head.startswith(b"BM") and int.from_bytes(head[14:18], "little") in _BMP_HEADER_BYTES
    return "BMP" if is_bmp else None


@reader(recognises=lambda path, head: picture_format(head) is not None)
class Picture(FileReader):
    """A grey PNG, JPEG or BMP. Unless the system file says otherwise, it is an image on a logarithmic scale."""

    def __init__(self, path: Path, *, axes: AxesSetting = None, channel: ChannelSetting = None) -> None:
        super().__init__(path)
        self._axes, self._channel = axes, channel

    def _open(self, system: System) -> Description:
        where = str(self._path)
        with self._path.open("rb") as file:
            head = file.read(32)
        self._format = picture_format(head)
        if not self._format:
            raise InputError(f"{where} is cut, or is no PNG, JPEG or BMP; copy it again")
        self._is_deep = self._format == "PNG" and head[_PNG_BITS_AT] == 16
        dtype = np.dtype(np.uint16 if self._is_deep else np.uint8)
        with self._image() as image:
            if self._format == "PNG" and image.n_frames > 1:
                raise InputError(f"{where} is an animation; save its frames as a TIFF stack, or in a folder")
            self._orientation = image.getexif().get(_EXIF_ORIENTATION, 1) if self._format == "JPEG" else 1
            shape = upright_pair((image.height, image.width), self._orientation)
        self._content = picture_content(system)
        self._is_turned = rows_are_depths(self._axes, shape, system, self._content, where)
        _, lines, samples = frames_shape(shape[::-1] if self._is_turned else shape, dtype, where)
        return as_picture(Description(frames=1, lines=lines, samples=samples, dtype=dtype.name), system, self._frame)

    def _frames_from(self, first: int) -> Iterator[np.ndarray]:
        if not first:
            yield self._frame()

    def _frame(self) -> np.ndarray:
        pixels, where = self._pixels(), str(self._path)
        grey = upright(grey_of(pixels, self._channel, where), self._orientation)
        if self._content != "spectra":
            grey = without_white_border(grey, np.iinfo(pixels.dtype).max, where)
        return grey.T if self._is_turned else grey

    def _pixels(self) -> np.ndarray:
        if self._format == "PNG":
            with self._image() as image:
                image.verify()  # loading passes over the checksums of the pixels
        with self._image() as image:
            if self._is_deep and image.mode != "I;16":
                import imagecodecs

                return np.asarray(imagecodecs.png_decode(self._path.read_bytes()))  # Pillow would keep only 8 bits
            if image.mode in ("L", "LA", "I;16", "RGB", "RGBA"):
                return np.asarray(image)
            return np.asarray(image.convert("RGBA"))

    def _image(self) -> Any:
        """Not by `Image.open`, whose own limit of size comes as a warning."""
        from PIL import BmpImagePlugin, JpegImagePlugin, PngImagePlugin

        if self._format == "PNG":
            return PngImagePlugin.PngImageFile(self._path)
        if self._format == "JPEG":
            return JpegImagePlugin.JpegImageFile(self._path)
        return BmpImagePlugin.BmpImageFile(self._path)
