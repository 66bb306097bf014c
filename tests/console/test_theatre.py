"""The theatre view, in a real browser."""

import itertools
import queue
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import liveoct
from handedness import scanned, shows_the_letter
from liveoct import ArraySpec, Axis, Frame, Gap, Header, Pipeline, Place
from pages import (
    FRAMES_PER_S,
    coloured,
    eventually,
    expect_frame,
    frame_in,
    grab,
    images,
    pane,
    per_mm,
    place_of_target,
    point,
    resampled,
    server_process,
    target,
)
from support import numbered, scripted, source_settings

TARGETS = np.array([target(place) for place in range(8)])
SLOWLY = {"loop": True, "line_rate": 128 * FRAMES_PER_S}
BLUE, ORANGE = (0x56, 0xB4, 0xE9), (0xE6, 0x9F, 0x00)


class Hand:
    """A scanner of images that gives what the test hands it. Its pictures stay current for a minute."""

    def __init__(self, **scan):
        self._items = items = queue.SimpleQueue()

        @liveoct.source(self_paced=True)
        class Source:
            def open(self, system):
                facts = {"live": True, "frame_period_s": 20, "system": images(scan=scan)}
                return liveoct.Description(lines=128, samples=96, dtype="float32", **facts)

            def frames(self):
                while True:
                    try:
                        yield items.get(timeout=0.02)
                    except queue.Empty:
                        yield None

        self.source = Source()

    def give(self, *items):
        for item in items:
            self._items.put(item)


def test_the_wood_is_shown_at_true_proportions_with_nothing_in_the_gap(watch, data):
    with watch(data / "callisto/bois.raw", "attenuation") as page:
        expect(page.locator("#frozen")).to_be_visible()
        columns = coloured(pixels := pane(page)).any(axis=0)
        assert pixels.shape[1] / pixels.shape[0] == pytest.approx(5 / (512 * 0.003347), rel=0.01)
        lines = np.arange(len(columns)) * 1024 / len(columns)
        assert not columns[(lines > 490) & (lines < 590)].any()
        assert columns[(lines < 400) | (lines > 640)].mean() > 0.95
        expect(page.locator("#origin")).to_have_text("REPLAY")
        expect(page.locator("#notes")).to_contain_text("focus")
        expect(page.locator("footer")).to_contain_text("not a medical device")


def test_the_tumour_is_drawn_where_the_truth_has_it_in_the_bscan_and_the_map(watch):
    settings = source_settings(bscans=20, lines=256, truth=True)
    frames = list(liveoct.open("simulator", settings=settings))
    with watch("simulator", "attenuation", settings=settings, line_rate="max", frames=20) as page:
        expect(page.locator("#reason")).to_have_text("The source has ended.")
        page.keyboard.press("f")
        expect(page.locator("#origin")).to_have_text("SIMULATED")
        drawn_map = per_mm(resampled(pane(page, "map"), (20, 256)))
    with watch("simulator", "attenuation", settings=settings, line_rate="max", frames=11) as page:
        expect(page.locator("#reason")).to_have_text("The source has ended.")
        page.keyboard.press("f")
        drawn = per_mm(resampled(pane(page), (512, 256))).T

    truth, surface = frames[10]["true_attenuation"], frames[10]["true_surface"]
    below_px = np.arange(512) - surface[:, None]
    assert np.isnan(drawn[below_px < -3]).all()
    shallow = (below_px > 10) & (below_px < 60)
    top = [np.take_along_axis(f["true_attenuation"], f["true_surface"].astype(int)[:, None] + 25, 1) for f in frames]
    for seen, true in ((drawn[shallow], truth[shallow]), (drawn_map[:17], np.array(top)[:17, :, 0])):
        for tissue, is_right in ((true < 3.6, seen < 4.85), (true > 6.1, seen > 4.85)):
            assert tissue.mean() > 0.1 and is_right[tissue].mean() > 0.93
            assert np.nanmedian(seen[tissue]) == pytest.approx(np.median(true[tissue]), abs=0.4)


def test_a_round_bead_with_unequal_pitches_stays_round_at_any_window_size(watch):
    x_um, z_um = np.meshgrid(np.arange(-63.5, 64) * 20, np.arange(-199.5, 200) * 5, indexing="ij")
    bead = np.where(np.hypot(x_um, z_um + 400) < 400, 1e4, 1).astype(np.float32)
    with watch(bead, Pipeline(), system=images(depth_pitch_um=5), **SLOWLY) as page:
        for width, height, depth in ((1920, 1080, "1"), (700, 1000, "1"), (1500, 500, "0.75")):
            page.set_viewport_size({"width": width, "height": height})
            page.select_option("#depth", depth)
            pixels = pane(page)
            bright = (pixels.min(axis=2) > 150)[16 : int(0.8 * len(pixels))]
            across, down = bright.sum(axis=1).max(), bright.sum(axis=0).max()
            assert across == pytest.approx(down, rel=0.03) == pytest.approx(pixels.shape[1] * 0.8 / 2.56, rel=0.03)


def test_after_a_stall_of_five_seconds_the_next_picture_is_current(watch):
    note = """window.passed = [];
    document.addEventListener("picture", ({ detail }) => detail.stale || passed.push(detail.picture.seq));"""
    with watch(TARGETS, system=images(), loop=True, line_rate=128 * 4, script=note) as page:
        page.wait_for_function("() => passed.length")
        before = page.run.report()["acquired"]
        page.evaluate("passed = []; for (const end = Date.now() + 5000; Date.now() < end; );")
        first = page.wait_for_function("() => passed[0]").json_value()
    assert first >= before + 5 * 4 - 5  # three periods, and one at each end


def test_a_source_that_goes_silent_is_stale_and_loses_its_overlay_its_map_and_its_sound(watch):
    silent, frames = threading.Event(), list(liveoct.open("simulator", settings=source_settings(bscans=4, lines=64)))
    description = liveoct.open("simulator", settings=source_settings(bscans=4, lines=64)).description

    @liveoct.source(self_paced=True)
    class Scanner:
        def open(self, system):
            return description.changed(frame_period_s=1 / FRAMES_PER_S)

        def frames(self):
            for frame in itertools.cycle(frames):
                time.sleep(0.1)
                yield None if silent.is_set() else frame

    listen = """const glide = AudioParam.prototype.setTargetAtTime;
    AudioParam.prototype.setTargetAtTime = function (value, when, ...rest) {
        if (this.defaultValue === 440) window.pitch = value;
        else if ((window.isFirst = !window.isFirst)) window.volume = value;
        return glide.call(this, value, when, ...rest);
    };"""
    with watch(Scanner(), "attenuation", script=listen) as page:
        page.keyboard.press("a")
        heard = "() => window.volume > 0 && parseFloat(reading.textContent) && [pitch, parseFloat(reading.textContent)]"
        pitch_hz, value = page.wait_for_function(heard).json_value()
        assert pitch_hz == pytest.approx(220 * 2 ** (3 * value / 12), rel=0.005)
        assert all(coloured(pixels).any() for pixels in grab(page, ["bscan", "map"]))
        silent.set()
        expect(page.locator("#verdict")).to_have_text("STALE")
        bscan, en_face, reading, reason = grab(page, ["bscan", "map"], ["reading", "reason"], stale=True)
        assert page.evaluate("volume") == 0
    assert bscan.max() > 200 and np.ptp(bscan, axis=2).max() < 15 and not coloured(en_face).any()
    assert (reading, reason) == ("", "No current frame has come.")


def test_a_scanner_that_repeats_one_frame_is_flagged(watch):
    done = threading.Event()

    def script():
        while not done.wait(0.02):
            yield np.arange(128, dtype=np.uint16).reshape(4, 32)

    with watch(scripted(script, self_paced=True), record="case.mcap") as page:
        expect(page.locator("#origin")).to_have_text("LIVE")
        expect(page.locator("#reason")).to_have_text("The scanner repeats one frame.")
        page.keyboard.press("f")
        expect(page.locator("#frozen")).to_be_visible()
        expect(page.locator("#cover")).to_be_visible()
        done.set()
    assert [event.data["text"] for event in liveoct.Recording("case.mcap").events()] == [
        "The scanner repeats one frame"
    ]


def test_a_server_that_hangs_or_dies_makes_the_page_stale_and_the_page_comes_back(watch):
    with watch(numbered(2), loop=True, line_rate=4 * FRAMES_PER_S, record="case.mcap") as page:
        expect(page.locator("#cover")).to_be_hidden()
        expect(page.locator("#record-state")).to_have_text("● REC")
        server_process().suspend()
        expect(page.locator("#reason")).to_contain_text("No connection")
        expect(page.locator("#record-state")).to_have_text("")
        expect(page.locator("#alarms")).to_contain_text("console: it hangs")
        expect(page.locator("#cover")).to_be_hidden()
        expect(page.locator("#disk")).to_contain_text("of disk left")
        page.keyboard.press("f")
        page.click("#snapshot")  # by its answer, the picture that was on its way has come
        expect(page.locator("#toast")).to_contain_text("saved")
        place = page.locator("#bscan-place").inner_text()
        server_process().kill()
        expect(page.locator("#alarms")).to_contain_text("console: its process ended")
        expect(page.locator("#alarms")).to_be_empty()
        assert page.locator("#bscan-place").inner_text() == place
        page.keyboard.press("f")
        expect(page.locator("#bscan-place")).not_to_have_text(place)


def test_a_slow_classifier_is_drawn_on_its_own_frame_in_its_own_pane(watch):
    hung = threading.Event()

    @liveoct.stage(gives={"tissue_class": ArraySpec(axes=("line",), class_names=("air", "target"))})
    def classify(intensity):
        time.sleep(0.7)
        while hung.is_set():
            time.sleep(0.01)
        return np.where(intensity.max(axis=1) > 100, 1, -1)

    def check_own_frames(page):
        expect(page.locator("#side-age")).to_contain_text("s")
        seen = set()
        while len(seen) < 2:
            bscan, side, *texts, reading = grab(page, ["bscan", "side"], ["bscan-place", "side-place", "reading"])
            newest, own = map(frame_in, texts)
            assert own < newest and not coloured(bscan).any() and not reading
            assert (place_of_target(bscan), place_of_target(side)) == (newest % 8, own % 8)
            assert np.flatnonzero(resampled(coloured(side), (96, 8)).any(axis=0)).tolist() == [own % 8]
            seen.add(own)

    pipeline = Pipeline.load("structure").with_stage(classify, timeout_s=600)
    with watch(TARGETS, pipeline, system=images(), loop=True, line_rate=128 * 4, record="case.mcap") as page:
        check_own_frames(page)
        page.run.stop_recording()
        hung.set()
        eventually(lambda: not coloured(pane(page, "side")).any())
        hung.clear()
    with watch("case.mcap", "shown") as page:
        page.run.pause()
        page.run.seek(
            max(frame.header.seq for _, frame in liveoct.Recording("case.mcap").shown() if "late/lag" in frame)
        )
        expect(page.locator("#side-place")).to_contain_text("Delayed")
        side, place = grab(page, ["side"], ["side-place"])
        assert np.flatnonzero(resampled(coloured(side), (96, 8)).any(axis=0)).tolist() == [frame_in(place) % 8]


def test_any_array_of_a_plugin_can_be_shown_with_no_more_than_its_declaration(watch):
    patches = (
        Axis(name="line", size=2, origin=31.5, step=32),
        Axis(name="depth", size=1, origin=0.715, step=0.48, unit="mm"),
    )
    gives = {
        "bright": {},
        "patches": ArraySpec(axes=patches, unit="1/mm"),
        "odds": ArraySpec(axes=("line", "class"), class_names=("fat", "tumour")),
        "doubted": {"range": (0, 12)},
        "doubted_std": {},
        "table": {},
    }

    @liveoct.stage(gives=gives)
    def many(intensity):
        odds = np.tile([0.25, 0.75], (128, 1))
        std = np.ones((128, 96)) * np.repeat([0, 1.7, 3, np.nan], 32)[:, None]
        return intensity.max(axis=1) > 100, np.array([[3.0], [9.0]]), odds, np.full((128, 96), 6.0), std, np.eye(5)

    def choose(key, title, name="bscan"):
        page.select_option("#overlay-choice", key)
        expect(page.locator(f"#{name}-title")).to_have_text(title)
        return pane(page, name)

    with watch(target(2), Pipeline().with_stage(many), system=images(), **SLOWLY) as page:
        assert not coloured(pane(page)).any()
        strip = resampled(choose("bright", "Bright"), (96, 8))[1]
        assert np.abs(strip - 0.65 * np.array([ORANGE if n == 2 else BLUE for n in range(8)])).max() < 12
        values = per_mm(resampled(choose("patches", "Patches"), (4, 8)))
        expected = np.full((4, 8), np.nan)
        expected[2:, 1:3], expected[2:, 3:5] = 3, 9
        np.testing.assert_allclose(values, expected, atol=0.3)
        choose("odds:tumour", "Odds: tumour")
        expect(page.locator("#reading")).to_have_text("0.750")
        strength = np.ptp(resampled(choose("doubted", "Doubted"), (8, 4))[1], axis=1)
        expect(page.locator("#reading")).to_have_text("unknown")
        np.testing.assert_allclose(strength / strength[0], [1, 0.5, 0, 0], atol=0.03)
        np.testing.assert_allclose(
            per_mm(resampled(choose("table", "Table", "side"), (5, 5))), 12 * np.eye(5), atol=0.3
        )
        assert not coloured(pane(page)).any()


def test_contrast_does_not_pump_and_each_fault_of_the_signal_lights_its_lamp(watch):
    hand = Hand()
    lit = "[...document.querySelectorAll('#lamps .lit')].map((lamp) => lamp.id).join()"
    with watch(hand.source) as page:
        greys = []
        for seq, gain in enumerate((1, 0.1)):
            hand.give(target(1) * gain)
            expect_frame(page, seq)
            greys.append(resampled(pane(page), (8, 8))[4, 1, 0])
        assert greys[0] == 255 and greys[1] == pytest.approx(255 * (1 - 10 / 38), abs=8)
        assert page.evaluate(lit) == ""
        touching = np.roll(target(3), -22, axis=1)
        flags = np.full(128, liveoct.LineFlag.SATURATED, np.uint8) * (np.arange(128) == 5)
        for lamp, item in (
            ("zero_delay", touching),
            ("no_signal", np.ones((128, 96), np.float32)),
            ("saturated", Frame(Header(line_flags=flags), {"intensity": target(4)})),
        ):
            hand.give(item)
            page.wait_for_function(f"() => {lit} === '{lamp}'")
        hand.give(Gap(3, "overrun"))
        expect(page.locator("#lost")).to_have_text("3")


@pytest.mark.parametrize("slow_axis", ["down", "up"])
def test_the_map_shows_a_target_as_it_is_seen_from_the_probe(watch, slow_axis):
    volume, system = scanned(slow_axis)
    with watch(volume, system=system, line_rate="max", frames=8) as page:
        expect(page.locator("#reason")).to_have_text("The source has ended.")
        page.keyboard.press("f")
        assert shows_the_letter(pane(page, "map"))
        page.mouse.click(*point(page, (0.5, 1.5 / 8), "map"))
        expect(page.locator("#bscan-place")).to_contain_text(f"B-scan {2 if slow_axis == 'down' else 7} ")


def test_the_map_marks_its_sweeps_leaves_missing_slices_empty_turns_and_opens_a_bscan(watch):
    def give(volume, *bscans):
        hand.give(*(Frame(Header(place=Place(volume, b)), {"intensity": target(b + 4 * volume)}) for b in bscans))

    def cells():
        """For each of 8 by 8: whether it is bright, and whether it is hatched."""
        grey = pane(page, "map")[..., 1]
        parts = [np.array_split(band, 8, axis=1) for band in np.array_split(grey, 8)]
        bright = np.array([[np.median(cell) > 150 for cell in band] for band in parts])
        return bright, bright & np.array([[np.ptp(cell[4:-4, 6:-6]) > 30 for cell in band] for band in parts])

    hand = Hand(frames_per_volume=8)
    with watch(hand.source, system=images(frame_pitch_um=320)) as page:
        give(0, 0)
        expect_frame(page, 0)
        for seq, (volume, bscan) in enumerate([(0, 1), (0, 2)], 1):  # by now the run has heard that a page is open
            page.run.status()
            give(volume, bscan)
            expect_frame(page, seq)
        give(0, 3, 4, 5, 6, 7)
        give(1, 0, 2, 3)
        expect(page.locator("#bscan-place")).to_contain_text("B-scan 4 of 8 · frame 10")
        expected = np.zeros((8, 8), bool)
        expected[[0, 2, 3, 4, 5, 6, 7], [4, 6, 7, 4, 5, 6, 7]] = True
        bright, hatched = cells()
        assert (bright == expected).all() and hatched[4:].sum() == 4 and not hatched[:3].any()

        page.click("#turn")
        assert (cells()[0] == np.rot90(expected, -1)).all()
        page.click("#flip")
        assert (cells()[0] == np.rot90(expected, -1)[:, ::-1]).all()
        page.mouse.click(*point(page, (5.5 / 8, 0.3), "map"))
        expect(page.locator("#bscan-place")).to_contain_text("B-scan 6 of 8 · frame 5")
        expect(page.locator("#frozen")).to_be_visible()
        assert place_of_target(pane(page)) == 5
        page.keyboard.press("f")
        expect_frame(page, 10)


def test_the_pedal_freezes_hides_the_overlay_bookmarks_records_and_takes_a_snapshot(watch):
    @liveoct.stage(gives="attenuation")
    def flat(intensity):
        return np.full(intensity.shape, 6.0)

    hand = Hand()
    with watch(hand.source, Pipeline().with_stage(flat)) as page:
        hand.give(target(0), target(1))
        expect_frame(page, 1)
        page.focus("#overlay-choice")  # as after a click
        page.keyboard.press("F")
        expect(page.locator("#frozen")).to_be_visible()
        expect(page.locator("#origin")).to_be_hidden()
        assert coloured(pane(page)).mean() > 0.95
        page.keyboard.press("o")
        expect(page.locator("#bscan-title")).to_have_text("B-scan")
        hand.give(target(2), target(3))

        page.keyboard.press("b")
        expect(page.locator("#toast")).to_contain_text("bookmark at frame 1; record to")
        expect(page.locator("#record-state")).to_have_text("● REC")
        assert place_of_target(pixels := pane(page)) == 1 and not coloured(pixels).any()
        page.keyboard.press("s")
        expect(page.locator("#toast")).to_contain_text(".png")
        page.keyboard.down("r")
        page.keyboard.down("r")  # the foot rests on it
        expect(page.locator("#toast")).to_contain_text("stop recording")
        expect(page.locator("#record-state")).to_have_text("Not recording")
        page.keyboard.press(" ")
        expect_frame(page, 3)
        expect(page.locator("#origin")).to_be_visible()
        page.run.start_recording("later.mcap", seconds_before=0)
        page.keyboard.press("b")
        expect(page.locator("#toast")).to_contain_text("from before the recording, which begins at 4. Instead: saved")
    (recording,), (snapshot, _) = (list(Path().glob(f"liveoct-*.{suffix}")) for suffix in ("mcap", "png"))
    facts = liveoct.info(recording)
    assert facts["frames"] == 4 and [event["seq"] for event in facts["events"] if event["kind"] == "bookmark"] == [1]
    with Image.open(snapshot) as image:
        assert (np.asarray(image.convert("L")) == 255).mean() == pytest.approx(
            1 / 16 * pixels[..., 0].size / image.width / image.height, rel=0.2
        )
