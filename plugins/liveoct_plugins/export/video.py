"""The `mp4` sink."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from pydantic import Field

from liveoct import Description, Frame, InputError, require_extra, sink
from liveoct_plugins.export.provenance import provenance
from liveoct_plugins.export.streaming import Streaming
from liveoct_plugins.imaging.line_states import is_unchecked
from liveoct_plugins.render import guidance, picture
from liveoct_plugins.render.blending import colour_table, painted
from liveoct_plugins.render.scales import RGB, Scale
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View

WIDTH, HEIGHT = 1280, 720
_BOX = (20, 64, 1080, 656)
"""Left, top, right and bottom of the room for the picture."""
_INK, _DIM, _WARNING = "#f2f5f9", "#a3adba", "#ffc531"


@sink()
@dataclass(kw_only=True)
class Mp4(Streaming):
    """The B-scan at true proportions with its overlay, key and scale bar, in H.264."""

    overlay: Annotated[str | None, Field(description="An array, or empty for none. Default: as in the console.")] = None
    fps: Annotated[float, Field(ge=0.1, le=240)] | None = None

    def __post_init__(self) -> None:
        require_extra("video", "av", self.path)
        super().__post_init__()

    def prepare(self, description: Description) -> None:
        super().prepare(description)
        self._stream = Stream(description, getattr(self, "_stream", None))
        if not self._stream.image:
            raise InputError(f"{self.path} needs 'intensity', which nobody gives; add the reconstruct stage")
        if self.overlay and self.overlay not in self._stream.overlays:
            raise InputError(f"overlay is '{self.overlay}'; choose from {', '.join(self._stream.overlays) or 'none'}")
        self._view = View(overlay=self.overlay)

    def _open(self, draft: Path, first: Frame) -> None:
        import av

        self._picture: np.ndarray | None = None
        self._font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 20)
        fps = self.fps or min(max(1 / (self._stream.description.frame_period_s or 1 / 30), 1), 60)
        self._file = self._files.enter_context(av.open(str(draft), "w", "mp4"))
        self._file.metadata["comment"] = provenance(self._stacker, [])
        options = {"crf": "20", "preset": "veryfast"}
        self._video: Any = self._file.add_stream("libx264", Fraction(fps).limit_denominator(1000), options=options)
        self._video.width, self._video.height, self._video.pix_fmt, self._video.thread_count = (
            WIDTH,
            HEIGHT,
            "yuv420p",
            1,
        )

    def _add(self, frame: Frame) -> None:
        import av

        if "intensity" not in frame:
            return
        # A first repeat has no overlay, which would flicker, so the picture before it stays, with its own number.
        if self._picture is None or not is_unchecked(self._stream.description, frame.header.place):
            self._picture = np.asarray(self._drawn(frame))
        self._file.mux(self._video.encode(av.VideoFrame.from_ndarray(self._picture, "rgb24")))

    def _finish(self) -> None:
        self._file.mux(self._video.encode())

    def _drawn(self, frame: Frame) -> Image.Image:
        stream, (left, top, right, bottom) = self._stream, _BOX
        assert stream.image
        line, depth, plane = stream.image[0], stream.image[1], stream.overlay(self._view)
        plane = plane if plane and plane.array in frame and stream.grid(plane, frame) else None
        aspect = picture.aspect(line, depth)
        width = min(right - left, round((bottom - top) * aspect))
        height = max(round(width / aspect), 1)
        left, top = (left + right - width) // 2, (top + bottom - height) // 2
        canvas = Image.new("RGB", (WIDTH, HEIGHT), "#11151b")
        image = Image.fromarray(painted(stream, frame, self._view))
        canvas.paste(image.resize((max(width, 1), height), Image.Resampling.BILINEAR), (left, top))

        draw, label = ImageDraw.Draw(canvas), plane.label if plane else "B-scan"
        draw.font = self._font
        draw.text((20, 20), label[:1].upper() + label[1:70], _INK)
        draw.text((WIDTH - 20, 20), f"frame {frame.header.seq}", _DIM, anchor="ra")
        draw.text((WIDTH - 200, 20), "SIMULATED" * stream.description.simulated, _WARNING, anchor="ra")
        draw.text(
            (20, HEIGHT - 30),
            " · ".join([picture.DISCLAIMER, *picture.notes_of(stream.description, [plane.array] if plane else [])]),
            _DIM,
            self._font.font_variant(size=13),
        )
        blanks = guidance.blanks_of(frame, stream.description) if plane else []
        for first, stop, _ in blanks:
            ends = (left + width * first // line.size, left + width * stop // line.size)
            for x in range(*ends, 6):
                draw.rectangle((x, top + height - 10, min(x + 2, ends[1]), top + height), _INK)
        draw.text((WIDTH // 2, 20), guidance.advice_of(blanks, line.size), _INK, anchor="la")
        if line.unit == "mm":
            width_mm = line.size * line.step
            bar_mm = max(
                n * 10.0**power for n in (1, 2, 5) for power in range(-9, 9) if n * 10.0**power <= width_mm / 2
            )
            end = left + round(width * bar_mm / width_mm)
            draw.rectangle((left, top + height + 12, end - 1, top + height + 17), _INK)
            draw.text(
                (end + 10, top + height + 14),
                f"{bar_mm:g} mm" + "; depth in air" * (depth.unit == "mm"),
                _INK,
                anchor="lm",
            )
        scale = stream.scale(plane, frame, self._view) if plane else stream.grey(frame, self._view)
        _draw_key(canvas, draw, scale, left + width + 20)
        return canvas


def _draw_key(canvas: Image.Image, draw: ImageDraw.ImageDraw, scale: Scale, left: int) -> None:
    top, bottom = _BOX[1], _BOX[1] + 300
    for index, name in enumerate(scale.classes[:18]):
        draw.rectangle((left, top + 32 * index, left + 20, top + 32 * index + 20), scale.colours[index])
        draw.text((left + 28, top + 32 * index + 10), name, _INK, anchor="lm")
    if not scale.classes and scale.unit != RGB:
        bar = np.rint(255 * colour_table(scale.facts())[:0:-1, None]).astype(np.uint8)
        canvas.paste(Image.fromarray(bar).resize((20, bottom - top)), (left, top))
        draw.text((left + 28, top), f"{scale.high:.4g} {scale.unit.removeprefix('1')}", _INK, anchor="lt")
        draw.text((left + 28, bottom), f"{scale.low:.4g}", _INK, anchor="lb")
