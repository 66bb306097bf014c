"""Measure the console in Chromium, with the simulator and the browser on the same cores."""

import argparse
import asyncio
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any

import aiohttp
import numpy as np

import liveoct

LINE_RATE = 50_000
SETTLE_S = 1.0
OFFLINE = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
# A picture is drawn in one animation frame, and is on the screen when the next begins.
PAINTS = """(ms) => new Promise((resolve) => {
    const ages = [], done = new AbortController();
    let seq;
    document.addEventListener("picture", ({ detail: { picture } }) => {
        if (seq === (seq = picture.seq)) return;
        requestAnimationFrame(() => ages.push(performance.now() - picture.acquired_at_ms));
    }, { signal: done.signal });
    setTimeout(() => (done.abort(), resolve(ages)), ms);
})"""


class Page:
    """By the bare DevTools protocol. Playwright copies each picture to its driver, which costs more than the page."""

    def __init__(self, undo: ExitStack, width: int, height: int) -> None:
        profile = undo.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        flags = ["--headless", "--no-sandbox", "--remote-debugging-port=0", f"--user-data-dir={profile}", *OFFLINE]
        browser = undo.enter_context(subprocess.Popen(["chromium", *flags], stderr=subprocess.PIPE, text=True))
        undo.callback(browser.terminate)
        assert browser.stderr
        address = next(line.split()[-1] for line in browser.stderr if "ws://" in line)
        threading.Thread(target=browser.stderr.read, daemon=True).start()
        self._runner = undo.enter_context(asyncio.Runner())
        self._runner.run(self._connect(address))
        undo.callback(lambda: self._runner.run(self._session.close()))
        self._session_id: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session_id = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    async def _connect(self, address: str) -> None:
        self._session = aiohttp.ClientSession()
        self._link = await self._session.ws_connect(address)

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        async def exchange() -> dict[str, Any]:
            await self._link.send_json({"id": 1, "method": method, "params": params, **self._session_id})
            while "id" not in (answer := await self._link.receive_json()):
                pass
            return answer["result"]

        return self._runner.run(exchange())

    def evaluate(self, code: str) -> Any:
        return self.call("Runtime.evaluate", expression=code, awaitPromise=True, returnByValue=True)["result"].get(
            "value"
        )

    def show(self, address: str, view: str = "") -> None:
        self.call("Page.navigate", url=address)
        time.sleep(SETTLE_S)
        if view:
            self.evaluate(f"document.querySelector('button[data-mode={view}]').click()")
            time.sleep(SETTLE_S)

    def fetch(self, address: str, seconds: float) -> list[int]:
        """The sizes of the pictures that a page on another computer would get. Nothing is drawn here."""

        async def receive() -> list[int]:
            sizes, until_s = [], time.perf_counter() + seconds
            async with self._session.ws_connect(address.replace("/?", "/pictures?")) as link:
                while time.perf_counter() < until_s:
                    await link.send_str("{}")
                    sizes.append(len(await link.receive_bytes()))
            return [size for size in sizes if size > 10_000]

        return self._runner.run(receive())

    def ages_ms(self, seconds: float) -> list[float]:
        return self.evaluate(f"({PAINTS})({1000 * seconds})")


def pictures(page: Page, feed: liveoct.Feed, view: str, seconds: float) -> str:
    with liveoct.run(feed, "attenuation", line_rate=LINE_RATE) as running:
        page.show(str(running.address), view)
        before = running.report()["stages"]["en_face"]["skipped"]
        ages_ms = page.ages_ms(seconds)
        skipped = running.report()["stages"]["en_face"]["skipped"] - before
    p50, p99 = np.percentile(ages_ms, [50, 99])
    return (
        f"{len(ages_ms) / seconds:.1f} pictures/s; from acquisition to paint p50 {p50:.0f} ms, p99 {p99:.0f} ms; "
        f"the stages skipped {skipped} frames"
    )


def top_rate(page: Page, feed: liveoct.Feed, subject: str, seconds: float) -> tuple[float, float]:
    """Lines and pictures a second, with a source that waits for the stages."""
    with liveoct.run(feed, "attenuation", line_rate="max", headless=subject == "headless") as running:
        page.show(*((str(running.address), "theatre") if subject == "open" else ("about:blank",)))
        measure = partial(page.fetch, str(running.address)) if subject == "elsewhere" else page.ages_ms
        start_s, first = time.perf_counter(), running.report()["acquired"]
        painted = len(measure(seconds))
        frames, elapsed_s = running.report()["acquired"] - first, time.perf_counter() - start_s
    return frames * feed.description.lines / elapsed_s, painted / elapsed_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of each measurement of pictures")
    parser.add_argument("--rounds", type=int, default=5, help="of the measurement of throughput")
    options = parser.parse_args()
    feed = liveoct.open("simulator")
    list(feed)  # computes its volume
    print(f"Simulator, {feed.description.lines} lines by {feed.description.depths} pixels, attenuation preset")
    for width, height in ((1920, 1080), (1280, 720)):
        with ExitStack() as undo:
            page = Page(undo, width, height)
            print(f"\n{width} by {height}, on {liveoct.thread_budget()} cores")
            for view in ("theatre", "engineer"):
                print(
                    f"  {view.capitalize()} at {LINE_RATE:,} lines/s: {pictures(page, feed, view, options.seconds)}",
                    flush=True,
                )
            subjects = ("headless", "closed", "elsewhere", "open")
            rounds = [{name: top_rate(page, feed, name, 2) for name in subjects} for _ in range(options.rounds)]
            print(f"  Top rate with no console: {median(rates['headless'][0] for rates in rounds):,.0f} lines/s")
            for name in subjects[1:]:
                cost = 1 - median(rates[name][0] / rates["headless"][0] for rates in rounds)
                painted = median(rates[name][1] for rates in rounds)
                print(f"  With the page {name}, it is {cost:.0%} lower, at {painted:.0f} pictures/s", flush=True)


if __name__ == "__main__":
    main()
