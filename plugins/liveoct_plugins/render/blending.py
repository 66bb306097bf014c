"""A B-scan with its overlay as pixels. The console chooses the layers, and these are mixed as its page mixes them."""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array

from liveoct import Frame
from liveoct_plugins.render.painter import Painting
from liveoct_plugins.render.scales import RGB
from liveoct_plugins.render.scene import Scene
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View

OPACITY, CLASS_OPACITY = 0.85, 0.65
LEAST_BRIGHTNESS = 0.25
UNKNOWN = "#1d2530"


def painted(stream: Stream, frame: Frame, view: View) -> np.ndarray:
    """uint8 (depth, line, 3)."""
    painting = Painting(Scene.first(stream, frame), view, float)
    layers = painting.head["layers"]
    codes = dict(zip(layers, painting.pixels, strict=True))
    pixels = colour_table(layers["image"]["scale"])[codes["image"]]
    if overlay := layers.get("overlay"):
        scale, rows = overlay["scale"], slice(overlay["top"], overlay["top"] + overlay["rows"])
        under, over, known = pixels[rows], colour_table(scale)[codes["overlay"]], codes["overlay"][..., None] > 0
        weight = known * np.float32(CLASS_OPACITY if scale["classes"] else OPACITY)
        if "fade" in codes:
            fade = codes["fade"][..., None].astype(np.float32)
            weight *= (fade > 0) * (1 - ((fade - 1) / 254) ** 2)
        elif scale["tints"]:
            over, weight = over * (LEAST_BRIGHTNESS + (1 - LEAST_BRIGHTNESS) * under), known
        under += weight * (over - under)
    return np.asarray(np.rint(255 * pixels), np.uint8)


def colour_table(scale: dict[str, Any]) -> np.ndarray:
    """(code, 3), from 0 to 1."""
    table = np.tile(to_rgba_array(UNKNOWN), (256, 1))
    if scale["classes"] or scale["unit"] == RGB:
        table[1 : len(scale["colours"]) + 1] = to_rgba_array(scale["colours"])
    else:
        table[1:] = LinearSegmentedColormap.from_list("", scale["colours"], 255)(np.arange(255))
    return table[:, :3].astype(np.float32)
