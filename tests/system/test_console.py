"""The live view, in a real browser."""

import asyncio
import base64
import io
import itertools
import os
import shutil
import socket
import threading
from contextlib import contextmanager

import aiohttp
import numpy as np
import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import liveoct
from support import numbered, pictures, scripted, source_settings

# At two frames a second a picture stays current for 1.5 s, which a busy test machine can meet.
FRAMES_PER_S = 2
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=path, args=arguments)


@pytest.fixture
def watch(browser):
    @contextmanager
    def watching(*arguments, **options):
        errors = []
        with liveoct.run(*arguments, **options) as running, browser.new_page() as page:
            page.on("pageerror", errors.append)
            page.goto(running.address)
            yield page
        assert not errors

    return watching


def pane(page, name, stale=False):
    """The pixels inside a pane's axes, taken at a moment when the picture is current, or else stale."""
    grab = """([name, stale]) => {
        const canvas = document.getElementById(name);
        return canvas.dataset.box && document.getElementById("cover").hidden !== stale
            && [canvas.dataset.box, canvas.toDataURL()];
    }"""
    box, url = page.wait_for_function(grab, arg=[name, stale], timeout=60_000).json_value()
    left, top, width, height = map(float, box.split(","))
    with Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) as image:
        return np.asarray(image.convert("RGB").crop((left + 1, top + 1, left + width - 1, top + height - 1)), int)


def coloured(pixels):
    return np.ptp(pixels, axis=2) > 40


def test_the_wood_is_shown_at_true_proportions_with_nothing_in_the_gap(watch, data):
    with watch(data / "callisto/bois.raw", "attenuation", loop=True, line_rate=1024 * FRAMES_PER_S) as page:
        for size in ({"width": 1280, "height": 720}, {"width": 700, "height": 1000}):
            page.set_viewport_size(size)
            page.wait_for_function("() => overlay.width === overlay.clientWidth")
            columns = coloured(pixels := pane(page, "overlay")).any(axis=0)
            assert pixels.shape[1] / pixels.shape[0] == pytest.approx(5 / (512 * 0.003347), rel=0.02)
            lines = np.arange(len(columns)) * 1024 / len(columns)
            assert not columns[(lines > 490) & (lines < 590)].any()
            assert columns[(lines < 400) | (lines > 640)].mean() > 0.95
        expect(page.locator("#origin")).to_have_text("REPLAY")
        expect(page.locator("#age")).to_contain_text("ms")
        expect(page.locator("footer")).to_contain_text("not a medical device")


def test_the_simulated_inclusion_is_drawn_where_it_is(watch):
    settings = source_settings(scene="phantom", inclusion_um=1000, bscans=1)
    with watch("simulator", "attenuation", settings=settings, line_rate=512 * FRAMES_PER_S) as page:
        pixels = pane(page, "overlay")
        expect(page.locator("#origin")).to_have_text("SIMULATED")
    height, width, _ = pixels.shape
    blue_over_green = (pixels[..., 2] - pixels[..., 1])[int(0.17 * height) : int(0.24 * height)]
    assert blue_over_green[:, int(0.42 * width) : int(0.58 * width)].mean() > 40
    assert blue_over_green[:, : int(0.3 * width)].mean() < 10
    assert not coloured(pixels[: int(0.07 * height)]).any()


def test_an_ended_source_is_stale_and_loses_its_overlay(watch):
    with watch("simulator", "attenuation", frames=2, settings=source_settings(bscans=2)) as page:
        expect(page.locator("#reason")).to_have_text("The source has ended.")
        expect(page.locator("#verdict")).to_have_text("STALE")
        pixels = pane(page, "overlay", stale=True)
    assert pixels.max() > 200 and not coloured(pixels).any()


def test_a_frozen_server_makes_the_page_stale_and_is_replaced(watch):
    with watch(numbered(2), loop=True, line_rate=4 * FRAMES_PER_S, record="case.mcap") as page:
        expect(page.locator("#cover")).to_be_hidden()
        expect(page.locator("#recording")).to_be_visible()
        (server,) = [child for child in psutil.Process().children() if "child_main" in child.cmdline()[-1]]
        server.suspend()
        expect(page.locator("#cover")).to_be_visible()
        expect(page.locator("#verdict")).to_have_text("STALE")
        expect(page.locator("#recording")).to_be_hidden()
        expect(page.locator("#alarms")).to_contain_text("console: it hangs")
        expect(page.locator("#cover")).to_be_hidden()
        expect(page.locator("#recording")).to_be_visible()


def test_a_scanner_that_repeats_one_frame_is_flagged(watch):
    done = threading.Event()

    def script():
        while not done.wait(0.02):
            yield np.arange(128, dtype=np.uint16).reshape(4, 32)

    with watch(scripted(script, self_paced=True)) as page:
        expect(page.locator("#origin")).to_have_text("LIVE")
        expect(page.locator("#reason")).to_have_text("The scanner repeats one frame.")
        expect(page.locator("#cover")).to_be_visible()
        done.set()


def test_a_failed_stage_is_shown_as_text_beside_the_picture_and_again_in_a_replay(watch):
    @liveoct.stage(gives="x")
    def broken(spectra):
        raise ValueError("<img src=x onerror=alert(1)>")

    pipeline = liveoct.Pipeline.load("structure").with_stage(broken)
    with watch(numbered(2), pipeline, loop=True, record="case.mcap") as page:
        expect(page.locator("#alarms")).to_contain_text("<img src=x")
        assert page.locator("img").count() == 0
        picture, alarms = (page.locator(name).bounding_box() for name in ("#structure", "#alarms"))
        assert picture["y"] + picture["height"] <= alarms["y"]
        while not any(d.shown_alarms for d, _ in liveoct.Recording("case.mcap").shown()):
            expect(page.locator("#frame")).not_to_have_text(page.locator("#frame").inner_text())
    with watch("case.mcap", "shown", loop=True) as page:
        expect(page.locator("#alarms")).to_contain_text("At the time: broken: ")


def test_pictures_need_the_token_and_the_port_is_on_loopback():
    async def status(url):
        async with aiohttp.ClientSession() as session:
            try:
                async with session.ws_connect(url):
                    return 101
            except aiohttp.WSServerHandshakeError as error:
                return error.status

    with liveoct.run(numbered(1)) as running:
        url = running.address.replace("/?", "/pictures?")
        statuses = []
        thread = threading.Thread(target=lambda: statuses.extend(asyncio.run(status(u)) for u in (url, url[:-1])))
        thread.start()
        thread.join()
        (server,) = [child for child in psutil.Process().children() if "child_main" in child.cmdline()[-1]]
        assert {c.laddr.ip for c in server.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    assert statuses == [101, 403]


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(liveoct.InputError, match="--port"):
        liveoct.run(numbered(1), port=taken.getsockname()[1])


def test_the_page_comes_back_by_itself_after_its_server_has_crashed(watch):
    with watch(numbered(2), loop=True, line_rate=4 * FRAMES_PER_S) as page:
        expect(page.locator("#cover")).to_be_hidden()
        (server,) = [child for child in psutil.Process().children() if "child_main" in child.cmdline()[-1]]
        server.kill()
        expect(page.locator("#alarms")).to_contain_text("console: its process ended")
        expect(page.locator("#cover")).to_be_hidden()


def test_a_replay_shows_the_very_pixels_that_the_page_was_sent():
    def watched(*arguments, **options):
        with liveoct.run(*arguments, **options) as running:
            seen = itertools.islice(pictures(running.address), 25)
            return {head["seq"]: (head["layers"], head["surface"], pixels) for head, pixels in seen}

    live = watched("simulator", "attenuation", settings=source_settings(bscans=3, lines=64), record="case.mcap")
    recorded = {frame.header.seq for _, frame in liveoct.Recording("case.mcap").shown()}
    assert len(recorded & live.keys()) >= 5
    replayed = watched("case.mcap", "shown", line_rate=64 * 5)
    with liveoct.run("case.mcap", "shown", loop=True) as replay, pytest.raises(liveoct.InputError, match="8 bits"):
        replay.load_pipeline("attenuation")
    common = live.keys() & replayed.keys()
    assert len(common) >= 2
    for seq in common:
        (layers, *content), (layers_again, *content_again) = live[seq], replayed[seq]
        assert content == content_again and layers.keys() == {"image", "overlay", "map"}
        for role, layer in layers.items():
            assert layer["y"] == pytest.approx(layers_again[role].pop("y"))
            assert layer["x"] == pytest.approx(layers_again[role].pop("x"))
            assert layers_again[role].items() <= layer.items()
