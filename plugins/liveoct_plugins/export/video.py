"""The `mp4` sink."""

import tempfile
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from pydantic import Field

from liveoct import Axis, Description, Frame, InputError, require_extra, sink
from liveoct_plugins.export.provenance import provenance
from liveoct_plugins.export.stamps import Stamp, by_key
from liveoct_plugins.export.streaming import Streaming
from liveoct_plugins.render import guidance, picture
from liveoct_plugins.render.blending import painted
from liveoct_plugins.render.scales import RGB, Scale
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View

WIDTH, HEIGHT = 1280, 720
_INK, _DIM, _WARNING = "#f2f5f9", "#a3adba", "#ffc531"


class _Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int


_ROOM = _Box(20, 64, 1060, 592)
"""For the picture."""


@sink()
@dataclass(kw_only=True)
class Mp4(Streaming):
    """The B-scan at true proportions with its overlay, key and scale bar, in H.264."""

    overlay: Annotated[str | None, Field(description="An array, or empty for none. Default: as in the console.")] = None
    fps: Annotated[float, Field(ge=0.1, le=240)] | None = None

    def __post_init__(self) -> None:
        require_extra("video", "av", self.path)
        super().__post_init__()
        self._stream: Stream | None = None

    def prepare(self, description: Description) -> None:
        super().prepare(description)
        self._stream = Stream(description, self._stream)
        if not self._stream.image:
            raise InputError(f"{self.path} needs 'intensity', which nobody gives; add the reconstruct stage")
        if self.overlay and self.overlay not in self._stream.overlays:
            raise InputError(f"overlay is '{self.overlay}'; choose from {', '.join(self._stream.overlays) or 'none'}")
        self._view = View(overlay=self.overlay)

    def _open(self, draft: Path, first: Frame) -> None:
        import av

        assert self._stream
        self._picture: np.ndarray | None = None
        self._font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 20)
        fps = self.fps or min(max(1 / (self._stream.description.frame_period_s or 1 / 30), 1), 60)
        self._encoded = self._files.enter_context(tempfile.TemporaryFile(dir=self.path.parent))  # noqa: SIM115
        self._file = self._files.enter_context(av.open(self._encoded, "w", "mp4"))
        self._stamps: list[Stamp] = []
        options = {"crf": "20", "preset": "veryfast"}
        self._video: Any = self._file.add_stream("libx264", Fraction(fps).limit_denominator(1000), options=options)
        codec = self._video.codec_context
        codec.width, codec.height = WIDTH, HEIGHT
        codec.pix_fmt, codec.thread_count = "yuv420p", 1

    def _add(self, frame: Frame) -> None:
        import av

        assert self._stream
        if "intensity" not in frame:
            return
        # Else the picture before it stays, with its own number.
        if self._picture is None or not self._stream.is_premature(frame, self._view):
            self._picture = np.asarray(self._drawn(self._stream, frame))
            self._stamp = Stamp.of(frame.header)
        self._stamps.append(self._stamp)
        self._file.mux(self._video.encode(av.VideoFrame.from_ndarray(self._picture, "rgb24")))

    def _finish(self) -> None:
        """A comment must be set before the first picture, so the video is copied under one that knows them all."""
        import av

        self._file.mux(self._video.encode())
        self._file.close()
        self._encoded.seek(0)
        with av.open(self._encoded, "r", "mp4") as encoded, av.open(str(self._draft), "w", "mp4") as file:
            file.metadata["comment"] = provenance(self._stacker, [], **by_key(self._stamps, (len(self._stamps),)))
            video = file.add_stream_from_template(encoded.streams.video[0])
            for packet in encoded.demux():
                if packet.size:  # the last only marks the end
                    packet.stream = video
                    file.mux(packet)

    def _drawn(self, stream: Stream, frame: Frame) -> Image.Image:
        assert stream.image
        description, line, depth = stream.description, stream.image[0], stream.image[1]
        plane = stream.overlay(self._view)
        if plane and not (plane.array in frame and stream.grid(plane, frame)):
            plane = None
        box = _centred(picture.aspect(line, depth))
        canvas = Image.new("RGB", (WIDTH, HEIGHT), "#11151b")
        image = Image.fromarray(painted(stream, frame, self._view))
        canvas.paste(image.resize((box.width, box.height), Image.Resampling.BILINEAR), (box.left, box.top))

        draw = ImageDraw.Draw(canvas)
        draw.font = self._font
        label = plane.label if plane else "B-scan"
        draw.text((20, 20), label[:1].upper() + label[1:70], _INK)
        draw.text((WIDTH - 20, 20), f"frame {frame.header.seq}", _DIM, anchor="ra")
        if description.simulated:
            draw.text((WIDTH - 200, 20), "SIMULATED", _WARNING, anchor="ra")
        notes = picture.notes_of(description, [plane.array] if plane else [])
        draw.text((20, HEIGHT - 30), " · ".join([picture.DISCLAIMER, *notes]), _DIM, self._font.font_variant(size=13))
        if plane:
            _draw_blanks(draw, box, guidance.blanks_of(frame, description), line.size)
        if line.unit == "mm":
            _draw_scale_bar(draw, box, line, depth)
        scale = stream.scale(plane, frame, self._view) if plane else stream.grey(frame, self._view)
        _draw_key(canvas, draw, scale, box.left + box.width + 20)
        return canvas


def _centred(aspect: float) -> _Box:
    """The largest box of that width over height that fits in `_ROOM`."""
    width = max(min(_ROOM.width, round(_ROOM.height * aspect)), 1)
    height = min(max(round(width / aspect), 1), _ROOM.height)
    return _Box(_ROOM.left + (_ROOM.width - width) // 2, _ROOM.top + (_ROOM.height - height) // 2, width, height)


def _draw_blanks(draw: ImageDraw.ImageDraw, box: _Box, blanks: list[guidance.Blank], lines: int) -> None:
    """A hatched band under the lines that have no value, and the advice."""
    bottom = box.top + box.height
    for blank in blanks:
        left, right = (box.left + box.width * line // lines for line in (blank.first, blank.stop))
        for x in range(left, right, 6):
            draw.rectangle((x, bottom - 10, min(x + 2, right), bottom), _INK)
    draw.text((WIDTH // 2, 20), guidance.advice_of(blanks, lines), _INK, anchor="la")


def _draw_scale_bar(draw: ImageDraw.ImageDraw, box: _Box, line: Axis, depth: Axis) -> None:
    width_mm, bottom = line.size * line.step, box.top + box.height
    round_lengths_mm = (digit * 10.0**power for digit in (1, 2, 5) for power in range(-9, 9))
    bar_mm = max(length_mm for length_mm in round_lengths_mm if length_mm <= width_mm / 2)
    end = box.left + round(box.width * bar_mm / width_mm)
    draw.rectangle((box.left, bottom + 12, max(end - 1, box.left), bottom + 17), _INK)
    text = f"{bar_mm:g} mm; depth in air" if depth.unit == "mm" else f"{bar_mm:g} mm"
    draw.text((end + 10, bottom + 14), text, _INK, anchor="lm")


def _draw_key(canvas: Image.Image, draw: ImageDraw.ImageDraw, scale: Scale, left: int) -> None:
    top, bottom = _ROOM.top, _ROOM.top + 300
    for index, name in enumerate(scale.classes[:18]):
        draw.rectangle((left, top + 32 * index, left + 20, top + 32 * index + 20), scale.colours[index])
        draw.text((left + 28, top + 32 * index + 10), name, _INK, anchor="lm")
    if not scale.classes and scale.unit != RGB:
        bar = scale.colour_table()[:0:-1, None]  # the highest at the top
        canvas.paste(Image.fromarray(bar).resize((20, bottom - top)), (left, top))
        draw.text((left + 28, top), f"{scale.high:.4g} {scale.unit.removeprefix('1')}", _INK, anchor="lt")
        draw.text((left + 28, bottom), f"{scale.low:.4g}", _INK, anchor="lb")
