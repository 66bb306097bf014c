"""Follow the manual's guides: take their pictures again, and check what they say that each command prints."""

import argparse
import base64
import io
import math
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, closing
from functools import partial
from pathlib import Path

from PIL import Image
from playwright.sync_api import Browser, sync_playwright
from playwright.sync_api import TimeoutError as PageTimeoutError

import liveoct

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from guides import DOCS, Picture, executed, follow, page_of, worked_pages

IMAGES = DOCS / "images" / "guides"
MAX_PIXELS = 1280 * 720
SETTLE_MS = 4000  # for the map to fill, and the graph to have its rates
TRIES = 20
WATCH_COVER = """() => {
  const cover = document.getElementById("cover");
  window.wasStale = !cover.hidden;
  new MutationObserver(() => (window.wasStale ||= !cover.hidden)).observe(cover, { attributes: true });
}"""


class TooBusyError(Exception):
    """The console is STALE, which no picture in the manual should be."""


def written(path: str, browser: Browser) -> bytes:
    return Path(path).read_bytes()


def left_part(path: str, share: float, browser: Browser) -> bytes:
    """Of a figure with too many panels for a page's width."""
    image, content = Image.open(path), io.BytesIO()
    image.crop((0, 0, round(share * image.width), image.height)).save(content, "PNG")
    return content.getvalue()


def first_drawn(notebook: str, browser: Browser) -> bytes:
    outputs = executed(DOCS.parent / "examples" / notebook)
    return base64.b64decode(outputs[0].data["image/png"])


def report(path: str, height_px: int, browser: Browser) -> bytes:
    with browser.new_page(viewport={"width": 1100, "height": height_px}) as page:
        page.goto(Path(path).resolve().as_uri())
        return page.screenshot()


def console(view: str, browser: Browser, bscan: int | None = None, overlay: str | None = None) -> bytes:
    """Of the run that the guide has going on. An empty `overlay` hides it."""
    with browser.new_page(viewport={"width": 1600, "height": 900}) as page:
        page.goto(liveoct.connect().status()["console"])
        page.wait_for_selector("#cover", state="hidden")
        page.get_by_role("button", name=view, exact=True).click()
        page.select_option("#depth", "0.75")
        if overlay:
            page.select_option("#overlay-choice", overlay)
        elif overlay == "":
            page.keyboard.press("o")
        page.wait_for_timeout(SETTLE_MS)
        for _ in range(TRIES):
            if bscan:
                page.wait_for_function(f"() => document.body.textContent.includes('B-scan {bscan} of')")
            page.evaluate(WATCH_COVER)
            picture = page.screenshot()
            if not page.evaluate("window.wasStale"):
                return picture
        raise TooBusyError


PICTURES: dict[str, Callable[[Browser], bytes]] = {
    "attenuation-steps": partial(written, "steps.png"),
    "calibration-report": partial(report, "calibrated.report.html", 990),
    "calm": partial(console, "Theatre", bscan=19, overlay=""),
    "changed-run": partial(console, "Engineer", bscan=21),
    "contrast": partial(console, "Engineer", bscan=21, overlay="contrast"),
    "export": partial(written, "export.png"),
    "first-console": partial(console, "Theatre", bscan=21),
    "first-export": partial(written, "first.png"),
    "first-light": partial(written, "light.png"),
    "mat-calibrated": partial(written, "map.png"),
    "mat-plain": partial(written, "look.png"),
    "multiple-scattering": partial(written, "compare.png"),
    "navigation": partial(written, "received.png"),
    "notebook": partial(first_drawn, "explore.ipynb"),
    "onnx": partial(written, "classes.png"),
    "own-camera": partial(written, "camera.png"),
    "replay": partial(console, "Replay"),
    "retardation": partial(written, "retardation.png"),
    "second-computer": partial(console, "Engineer", bscan=21),
    "stain": partial(left_part, "stained.png", 0.57),
    "summary": partial(written, "summary.png"),
    "surface-log": partial(written, "surface.png"),
    "trained": partial(written, "new.png"),
    "training-report": partial(report, "breast.model.report.html", 800),
}
BUILDS_ON = {"calibrate": ["connect-a-scanner"]}


def save(name: str, content: bytes) -> None:
    image = Image.open(io.BytesIO(content)).convert("RGB")
    scale = min(1.0, math.sqrt(MAX_PIXELS / (image.width * image.height)))
    image = image.resize((round(scale * image.width), round(scale * image.height)), Image.Resampling.LANCZOS)
    image.save(IMAGES / f"{name}.jpg", quality=72, optimize=True)


def is_retaken(name: str, browser: Browser) -> bool:
    try:
        save(name, PICTURES[name](browser))
    except (TooBusyError, PageTimeoutError):
        print(f"{name}.jpg stays as it was, since the console gave no current picture. Is this computer busy?")
        return False
    return True


def is_true(guide: str, browser: Browser, rewrite: bool, pictures: bool) -> bool:
    page, is_as_shown = page_of(guide), True
    with closing(follow(guide)) as steps:
        for step in steps:
            if isinstance(step, Picture):
                if pictures:
                    is_as_shown &= is_retaken(step.name, browser)
            elif rewrite and "..." not in step.shown.splitlines():
                before = f"{step.commands}```\n\n```text\n"
                text = page.read_text(encoding="utf-8")
                printed = re.sub(r"token=\S+", "token=...", step.printed)
                page.write_text(text.replace(f"{before}{step.shown}```", f"{before}{printed}```"), "utf-8")
            elif step.missing_lines():
                print(f"{page.name} shows other lines than these:\n{step.commands}{step.printed}", flush=True)
                is_as_shown = False
    return is_as_shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("guides", nargs="*", help="such as first-run or reference/faults; default: all")
    parser.add_argument("--rewrite", action="store_true", help="put what is printed into the guides")
    parser.add_argument("--no-pictures", action="store_true", help="leave the pictures as they are")
    options = parser.parse_args()
    verdicts = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for guide in options.guides or worked_pages():
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                os.environ["XDG_STATE_HOME"] = os.environ["XDG_CONFIG_HOME"] = scratch  # apart from your runs and keys
                for name in [*BUILDS_ON.get(guide, []), guide]:
                    verdicts.append(is_true(name, browser, options.rewrite, pictures=not options.no_pictures))
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
