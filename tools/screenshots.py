"""Screenshots of each view of the console, at two sizes, with the simulator and with real scans."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Page, sync_playwright

import liveoct

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SIZES = ((1920, 1080), (1280, 720))
SURGERY = {"source.scene": "surgery", "source.repeats": 2}
SETTLE_MS = 2300  # the graph's rates take two looks


@contextmanager
def watching(browser: Browser, *arguments: Any, **options: Any) -> Iterator[tuple[liveoct.Run, Page]]:
    with liveoct.run(*arguments, **options) as running, browser.new_page() as page:
        page.goto(str(running.address))
        page.wait_for_selector("#cover", state="hidden")
        yield running, page


def drag(page: Page, tool: str, *ends: tuple[float, float]) -> None:
    page.get_by_role("button", name=tool).click()
    corner = page.locator("#bscan").bounding_box() or {}
    left, top, width, height = map(int, str(page.locator("#bscan").get_attribute("data-box")).split(","))
    for (across, down), then in zip(ends, (page.mouse.down, page.mouse.up), strict=True):
        page.mouse.move(corner["x"] + left + across * width, corner["y"] + top + down * height)
        then()


def shoot(page: Page, folder: Path, name: str, *views: str, bscan: int | None = None) -> None:
    for view in views:
        page.get_by_role("button", name=view).click()
        for width, height in SIZES:
            page.set_viewport_size({"width": width, "height": height})
            page.wait_for_timeout(SETTLE_MS)
            if view == "Engineer":
                drag(page, "Caliper", (0.15, 0.3), (0.2, 0.52))
                page.wait_for_timeout(200)
            if bscan:
                page.wait_for_function(f"() => document.body.textContent.includes('B-scan {bscan} of')")
            page.screenshot(path=folder / f"{name}-{view.lower()}-{height}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with watching(browser, "simulator", "attenuation", settings=SURGERY, record="case.mcap", line_rate=8000) as (
            running,
            page,
        ):
            page.select_option("#depth", "0.75")
            shoot(page, folder, "simulator", "Theatre", bscan=19)
            running.bookmark("simulated tumour", site="Site A", seq=123, lines=(250, 340))
            running.bookmark("simulated white matter", site="Site B", seq=163, lines=(100, 200))
            running.set({"posterior.width_um": 200})
            shoot(page, folder, "simulator", "Engineer", bscan=19)
        with watching(browser, "case.mcap", "attenuation") as (_, page):
            page.select_option("#depth", "0.75")
            page.get_by_role("button", name="Edit").first.click()
            page.fill("#dialog [name=label]", "tumour")
            page.click("#dialog-confirm")
            page.click("#marks .go")
            shoot(page, folder, "simulator", "Replay")
        with watching(browser, DATA / "callisto/bois.raw", "attenuation", loop=True) as (_, page):
            shoot(page, folder, "callisto", "Theatre", "Engineer", "Replay")
        with watching(browser, DATA / "volume/cscan", settings={"system.background": "frame-mean"}) as (running, page):
            running.wait()
            page.select_option("#depth", "0.5")
            shoot(page, folder, "volume", "Theatre", "Engineer", "Replay")


if __name__ == "__main__":
    main()
