"""Reading and working the console's page."""

import base64
import io
import re

import numpy as np
import psutil
from PIL import Image
from playwright.sync_api import expect

from support import system

# At two frames a second a picture stays current for 1.5 s, which a busy test machine can meet.
FRAMES_PER_S = 2
# The scale for attenuation as the guide gives it, from 0 to 12 per mm.
STOPS = np.array([(0x3B, 0x1A, 0x78), (0x2D, 0x5F, 0xB0), (0x1D, 0x9F, 0x9A), (0x8C, 0xCB, 0x4A), (0xFF, 0xE9, 0x3B)])
IMAGES = {"content": "intensity", "noise_db": [0.0], "depth_pitch_um": 10, "line_pitch_um": 20}

_GRAB = """([names, texts, stale]) => {
    const canvases = names.map((name) => document.getElementById(name));
    const isDrawn = (canvas) => canvas.dataset.box && canvas.width === Math.round(canvas.getBoundingClientRect().width);
    return canvases.every(isDrawn) && cover.hidden !== stale && [
        canvases.map((canvas) => [canvas.dataset.box, canvas.toDataURL()]),
        texts.map((id) => document.getElementById(id).textContent),
    ];
}"""


def grab(page, names, texts=(), stale=False):
    """The pixels inside panes' boxes, then some texts, all at one moment when the picture is current, or else stale."""
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    panes, words = page.wait_for_function(_GRAB, arg=[names, texts, stale]).json_value()
    return *(_cropped(*one) for one in panes), *words


def pane(page, name="bscan", stale=False):
    return grab(page, [name], stale=stale)[0]


def eventually(condition):
    """Each look at a pane waits for the page's next drawing."""
    assert any(condition() for _ in range(300))


def _cropped(box, url):
    left, top, width, height = map(int, box.split(","))
    with Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) as image:
        return np.asarray(image.convert("RGB").crop((left, top, left + width, top + height)), int)


def coloured(pixels):
    """But for the orange of the surface line."""
    red, green, blue = np.moveaxis(pixels, -1, 0)
    return (np.ptp(pixels, axis=-1) > 40) & ~((red - green > 2 * (green - blue)) & (red > blue + 20))


def per_mm(pixels):
    """By hue, which the grey below an overlay doesn't change."""
    values = np.linspace(0, 12, 121)
    scale = np.column_stack([np.interp(values, np.linspace(0, 12, 5), channel) for channel in STOPS.T])
    hues = [colours - colours.mean(axis=-1, keepdims=True) for colours in (pixels, scale)]
    likeness = hues[0] @ (hues[1] / np.linalg.norm(hues[1], axis=1, keepdims=True)).T
    return np.where(coloured(pixels), values[likeness.argmax(axis=-1)], np.nan)


def resampled(pixels, shape):
    rows, columns = (
        ((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(shape, pixels.shape, strict=False)
    )
    return pixels[rows][:, columns]


def point(page, shares, name="bscan"):
    """In the window, of shares across and down a pane's box."""
    canvas = page.locator(f"#{name}[data-box]")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    corner, (left, top, width, height) = canvas.bounding_box(), map(int, canvas.get_attribute("data-box").split(","))
    return corner["x"] + left + shares[0] * width, corner["y"] + top + shares[1] * height


def drag(page, tool, start, end):
    page.get_by_role("button", name=tool).click()
    page.mouse.move(*point(page, start))
    page.mouse.down()
    page.mouse.move(*point(page, end))
    page.mouse.up()


def row(page, table, name):
    return page.locator(f"#{table} tr").filter(has=page.get_by_text(name, exact=True)).locator("td")


def numbers(text):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text)]


def frame_in(text):
    return int(re.search(r"frame (\d+)", text, re.IGNORECASE)[1])


def expect_frame(page, number):
    expect(page.locator("#bscan-place")).to_contain_text(f"frame {number} ·")


def server_process():
    listening = [child for child in psutil.Process().children() if "child_main" in child.cmdline()[-1]]
    (server,) = [child for child in listening if any(c.status == "LISTEN" for c in child.net_connections())]
    return server


def target(place, places=8, lines=128, depths=96):
    """An image of faint noise, with a bright block at one of several places across it."""
    image = np.random.default_rng(place).uniform(0.5, 1.5, (lines, depths)).astype(np.float32)
    image[lines // places * (place % places) :][: lines // places, 24:72] = 1e4
    return image


def place_of_target(pixels, places=8):
    return int(resampled(pixels, (8, places))[4].sum(axis=1).argmax())


def images(**values):
    return system(**IMAGES | values)
