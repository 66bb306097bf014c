"""Replay and review, in a real browser."""

import base64
import csv
import io
import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import liveoct
from liveoct import Event, Frame, Gap, Header, Pipeline, Place
from pages import (
    drag,
    eventually,
    expect_frame,
    images,
    numbers,
    pane,
    per_mm,
    place_of_target,
    point,
    resampled,
    server_process,
    target,
)
from support import pictures, source_settings

NOTE = "<img src=x onerror=alert(1)> & more"


@liveoct.stage(gives="attenuation")
def level(intensity, header: Header, *, gain: float = 0.25):
    return np.where(intensity > 100, gain * header.position, np.nan)


PIPELINE = Pipeline.load("structure").with_stage(level)


@pytest.fixture
def case():
    """Frames 0 to 39 at four a second, in volumes of 8, without 12 to 14."""
    path = Path("case.mcap")
    writer = liveoct.RecordingWriter(path)
    writer.describe(liveoct.open(target(0), images(scan={"frames_per_volume": 8})).description)
    for seq in range(40):
        if seq == 12:
            writer.mark_gap(Gap(3, "overrun", 12))
        if not 12 <= seq <= 14:
            header = Header(seq, (seq + 1) * 250_000_000, seq + 1, Place(*divmod(seq, 8)))
            writer.write(Frame(header, {"intensity": target(seq)}))
    writer.add_event(Event("change", {"text": "set surface.min_snr_db=9"}, 30, 1))
    writer.add_event(Event("bookmark", {"text": NOTE, "site": "A", "lines": [48, 63]}, 19, 2))
    writer.close()
    before = path.read_bytes()
    yield path
    assert path.read_bytes() == before


def go_to(page, frame):
    expect(page.locator("#dialog")).to_be_hidden()
    page.fill("#frame", str(frame))
    page.keyboard.press("Enter")


def test_seek_and_step_show_the_right_frame_and_a_change_redraws_it(watch, case):
    def expect_picture(frame):
        expect_frame(page, frame)
        expect(page.locator("#frozen")).to_be_visible()
        pixels = pane(page)
        assert place_of_target(pixels) == frame % 8
        return per_mm(resampled(pixels, (8, 8)))[4, frame % 8]

    with watch(case, PIPELINE, line_rate=128 * 2) as page:
        expect(page.locator("#origin")).to_have_text("REPLAY")
        go_to(page, 29)
        assert expect_picture(29) == pytest.approx(7.25, abs=0.3)
        eventually(lambda: (resampled(pane(page, "map"), (16, 8))[::2, :, 1] > 150).sum() == 6)  # up to that frame
        page.mouse.click(*point(page, (0.5, 2.5 / 8), "map"))
        expect_picture(26)
        assert (resampled(pane(page, "map"), (16, 8))[::2, :, 1] > 150).diagonal().sum() == 6
        server_process().kill()
        expect(page.locator("#alarms")).to_contain_text("console: its process ended")
        page.keyboard.press("o")
        expect(page.locator("#bscan-title")).to_have_text("B-scan")
        page.keyboard.press("o")
        page.keyboard.press("ArrowRight")
        expect_picture(27)
        page.click("#ticks .gap")
        expect_picture(15)
        page.click("#back")
        assert expect_picture(11) == pytest.approx(2.75, abs=0.3)
        ticks = {
            kind: page.locator(f"#ticks .{kind}").evaluate("(tick) => tick.style.left") for kind in ("mark", "change")
        }
        assert {kind: round(numbers(left)[0] * 0.39) for kind, left in ticks.items()} == {"mark": 19, "change": 30}

        page.mouse.click(*point(page, (3.5 / 8, 0.5)))
        page.run.set({"level.gain": 1})
        expect(page.locator("#reading")).to_have_text("11.00 /mm")
        assert expect_picture(11) == pytest.approx(11, abs=0.4)
        page.run.add(level, "other", outputs={"attenuation": "other"}, settings={"gain": 2})
        page.select_option("#overlay-choice", "other")
        expect(page.locator("#reading")).to_have_text("22.00 /mm")

        page.locator("#position").fill("36")
        page.select_option("#speed", "8")
        expect_picture(39)
        assert page.run.wait(60) and page.run.status()["replay"]["speed"] == 8


def test_marks_become_labels_and_a_summary_beside_the_recording(watch, case, browser):
    def save(**fields):
        for name, value in fields.items():
            page.fill(f"#dialog [name={name}]", str(value))
        page.click("#dialog-confirm")

    with watch(case, PIPELINE, line_rate=128 * 2) as page:
        expect(page.locator("#marks")).to_contain_text(NOTE)
        page.get_by_role("button", name="Edit").click()
        save(label="=HYPERLINK(1)")
        expect(page.locator("#dialog-error")).to_contain_text("begins with a letter or a digit")
        save(label="tumour, grade 4")
        go_to(page, 33)
        expect_frame(page, 33)
        drag(page, "Region", (16.5 / 128, 0.3), (31.5 / 128, 0.6))
        page.click("#new-mark")
        save(label="Großhirn", last_frame=35)
        expect(page.locator("#marks li")).to_have_count(2)
        go_to(page, 2)
        expect_frame(page, 2)
        page.keyboard.press("b")
        expect(page.locator("#marks li")).to_have_count(3)
        page.fill("#subject", "P7")
        page.click("#labels")
        expect(page.locator("#toast")).to_contain_text("case.mcap.labels.csv")
        assert page.locator("img").count() == 0
    assert list(csv.reader(io.StringIO(Path("case.mcap.labels.csv").read_text("utf-8-sig")))) == [
        ["file", "subject", "label", "first_frame", "last_frame", "first_line", "last_line"],
        [str(Path("case.mcap").resolve()), "P7", "tumour, grade 4", "19", "19", "48", "63"],
        [str(Path("case.mcap").resolve()), "P7", "Großhirn", "33", "35", "16", "31"],
    ]

    with watch(case, PIPELINE, line_rate=128 * 2) as page:
        expect(page.locator("#marks li")).to_have_count(3)
        page.click("#summary")
        expect(page.locator("#toast")).to_contain_text("case.mcap.summary.html")
        page.goto(Path("case.mcap.summary.html").absolute().as_uri())
        expect(page.locator("h1")).to_have_text("Case summary: P7 REPLAY")
        expect(page.locator("body")).to_contain_text(NOTE)
        assert page.locator("img").count() == 3
        for section, frame in zip(page.locator("section").all(), (2, 19, 33), strict=True):
            assert f"{frame / 4:.2f} ± 0.00 /mm" in section.inner_text()
            data = section.locator("img").get_attribute("src").partition(",")[2]
            with Image.open(io.BytesIO(base64.b64decode(data))) as image:
                values = per_mm(np.asarray(image, int)[image.height // 2 :][:10, : int(0.8 * image.width)])
            assert np.nanmedian(values) == pytest.approx(frame / 4, abs=0.5)


def test_an_alarm_is_text_beside_the_picture_and_again_in_a_replay_of_what_was_shown(watch):
    @liveoct.stage(gives="x")
    def broken(intensity):
        raise ValueError(NOTE)

    pipeline = Pipeline.load("structure").with_stage(broken)
    with watch(target(0), pipeline, system=images(), loop=True, line_rate=128 * 4, record="case.mcap") as page:
        expect(page.locator("#alarms")).to_contain_text(NOTE)
        expect(page.locator("#failing")).to_have_class("lit")
        assert page.locator("img").count() == 0
        picture, alarms = (page.locator(name).bounding_box() for name in ("#bscan", "#alarms"))
        assert picture["y"] + picture["height"] <= alarms["y"]
        while not any(description.shown_alarms for description, _ in liveoct.Recording("case.mcap").shown()):
            expect(page.locator("#bscan-place")).not_to_have_text(page.locator("#bscan-place").inner_text())
    with watch("case.mcap", "shown") as page:
        expect(page.locator("#alarms")).to_contain_text(re.compile("At the time: broken: "))


def test_a_replay_of_what_was_shown_has_the_very_pixels_that_the_page_was_sent():
    def watched(*arguments, **options):
        with liveoct.run(*arguments, **options) as running:
            seen = itertools.islice(pictures(running.address), 25)
            return {head["frame"]: (head["layers"], head["surface"], pixels[: -3 * 64]) for head, pixels in seen}

    live = watched("simulator", "attenuation", settings=source_settings(bscans=3, lines=64), record="case.mcap")
    replayed = watched("case.mcap", "shown", line_rate=64 * 5)
    with liveoct.run("case.mcap", "shown", loop=True) as replay, pytest.raises(liveoct.InputError, match="8 bits"):
        replay.load_pipeline("attenuation")
    common = live.keys() & replayed.keys()
    assert len(common) >= 2
    for seq in common:
        (layers, *content), (layers_again, *content_again) = live[seq], replayed[seq]
        assert content == content_again and list(layers) == ["image", "overlay", "fade", "map"]
        for role, layer in layers.items():
            for axis in "xy":
                assert layer.pop(axis) == pytest.approx(layers_again[role].pop(axis))
            assert layer == layers_again[role]
