"""What the page shares with the files and with OpenIGTLink, as its module `constants.js`."""

import json

from liveoct import STALE_FRAME_PERIODS, STALE_MS
from liveoct_plugins.render import blending
from liveoct_plugins.render.colours import UNKNOWN_COLOUR


def constants_js() -> str:
    constants = {
        "STALE_MS": STALE_MS,
        "STALE_FRAME_PERIODS": STALE_FRAME_PERIODS,
        "UNKNOWN_COLOUR": UNKNOWN_COLOUR,
        "OPACITY": blending.OPACITY,
        "CLASS_OPACITY": blending.CLASS_OPACITY,
        "FADE": blending.FADE.tolist(),
        "TINT_BRIGHTNESS": blending.TINT_BRIGHTNESS.tolist(),
    }
    return "".join(f"export const {name} = {json.dumps(value)};\n" for name, value in constants.items())
