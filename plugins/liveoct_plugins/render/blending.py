"""A B-scan with its overlay as pixels. The console's page mixes the same layers, by the same tables."""

import numpy as np

from liveoct import Frame
from liveoct_plugins.render.painter import Painting
from liveoct_plugins.render.scales import Scale
from liveoct_plugins.render.scene import Scene
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View

OPACITY, CLASS_OPACITY = 0.85, 0.65
FADE = np.append(0, 1 - np.linspace(0, 1, 255) ** 2).astype(np.float32)
"""What is left of the opacity, by the uncertainty's code: nearly all while that is small, and none if it is unknown."""
TINT_BRIGHTNESS = np.linspace(0.25, 1, 256, dtype=np.float32)
"""Of a tint, by the grey level under it. It starts above black, or dim tissue would show no colour."""


def painted(stream: Stream, frame: Frame, view: View) -> np.ndarray:
    """uint8 (depth, line, 3)."""
    painting = Painting(Scene.first(stream, frame), view, float)
    layers = painting.head["layers"]
    codes = dict(zip(layers, painting.pixels, strict=True))
    pixels = Scale(**layers["image"]["scale"]).colour_table()[codes["image"]]
    if overlay := layers.get("overlay"):
        rows = slice(overlay["top"], overlay["top"] + overlay["rows"])
        pixels[rows] = _mixed(pixels[rows], Scale(**overlay["scale"]), codes["overlay"], codes.get("fade"))
    return np.asarray(pixels)


def _mixed(under: np.ndarray, scale: Scale, codes: np.ndarray, fade_codes: np.ndarray | None) -> np.ndarray:
    """`under` and the result are uint8 (depth, line, 3). Where the code is 0, it stays as it is."""
    over = scale.colour_table().astype(np.float32)[codes]
    if scale.tints and fade_codes is None:
        mixed = over * TINT_BRIGHTNESS[under[..., :1]]
    else:
        opacity = np.float32(CLASS_OPACITY if scale.classes else OPACITY)
        weight = opacity if fade_codes is None else opacity * FADE[fade_codes][..., None]
        mixed = under + weight * (over - under)
    return np.where(codes[..., None] > 0, np.rint(mixed).astype(np.uint8), under)
