"""The engineer's view, in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import liveoct
from pages import FRAMES_PER_S, drag, eventually, numbers, pane, point, resampled, row, target
from support import source_settings, system, write


def open_engineer(page):
    expect(page.locator("#cover")).to_be_hidden()
    page.get_by_role("button", name="Engineer").click()


def test_the_caliper_reads_the_thickness_of_a_layer_and_the_probes_read_its_values(watch):
    settings = source_settings(scene="phantom", layers_per_mm=[3, 7], layer_um=500, bscans=1, truth=True)
    results = liveoct.process("simulator", "attenuation", settings=settings)
    truth = results["true_attenuation"][0, 128]
    top_px, bottom_px = np.argmax(truth == 3), np.argmax(truth == 7)
    with watch("simulator", "attenuation", settings=settings, line_rate=512 * FRAMES_PER_S) as page:
        page.set_viewport_size({"width": 1920, "height": 1400})
        open_engineer(page)
        drag(page, "Caliper", (128.5 / 512, top_px / 512), (128.5 / 512, bottom_px / 512))
        expect(row(page, "caliper", "across")).to_have_text("0.000 mm")
        expect(row(page, "caliper", "length")).to_have_text(re.compile(r"^0\.(49[2-9]|50[0-8]) mm"))
        drag(page, "Caliper", (0.25, 0.02), (0.75, 0.02))
        expect(row(page, "caliper", "in depth")).to_have_text("0.000 mm")
        assert numbers(row(page, "caliper", "length").inner_text()) == pytest.approx([256 * 0.008], abs=0.01)

        drag(page, "Region", (0.1, 85 / 512), (0.9, 110 / 512))
        expect(row(page, "region", "lines")).to_contain_text("to 46")
        mean, deviation = numbers(row(page, "region", "attenuation, posterior mean").inner_text())
        assert mean == pytest.approx(3, abs=0.15) and 0 < deviation < 0.5
        page.mouse.move(*point(page, (300.5 / 512, 100.5 / 512)))
        expect(row(page, "point", "line, depth")).to_have_text("300, 100 px")
        expected = [results[name][0, 300, 100] for name in ("attenuation_mean", "attenuation_std")]
        assert numbers(row(page, "point", "attenuation, posterior mean").inner_text()) == pytest.approx(
            expected, abs=0.006
        )
        page.mouse.move(*point(page, (0.5, 0.03)))
        expect(row(page, "point", "attenuation, posterior mean")).to_have_text("unknown")


def test_without_calibration_the_caliper_says_pixels(watch):
    with watch(target(0), system=system(content="intensity"), loop=True, line_rate=128 * FRAMES_PER_S) as page:
        open_engineer(page)
        drag(page, "Caliper", (0.25, 0.25), (0.5, 0.5))
        expect(row(page, "caliper", "length")).to_have_text("40 px")


def test_the_traces_are_of_the_cursor_line_and_a_new_background_removes_a_fixed_pattern(watch):
    samples = np.arange(512)
    depths_px = np.where(np.arange(64) < 32, 40, 180)[:, None]
    phases = np.linspace(0, 16 * np.pi, 64, endpoint=False)[:, None]
    spectra = (
        1000
        + 200 * np.cos(2 * np.pi * depths_px * samples / 512 + phases)
        + 400 * np.cos(2 * np.pi * 110 * samples / 512)
    )
    spectra += np.random.default_rng(0).normal(0, 3, spectra.shape)
    given = system(bits=11, background=np.full(512, 1000))

    def peak_px():
        trace = pane(page, "ascan")[..., 2] > 120
        return 256 * np.median(np.flatnonzero(trace[np.argmax(trace.any(axis=1))])) / trace.shape[1]

    with watch(spectra.astype(np.uint16), system=given, loop=True, line_rate=64 * FRAMES_PER_S) as page:
        open_engineer(page)
        expect(page.locator("#spectrum-title")).to_contain_text("line 32")
        assert peak_px() == pytest.approx(110, abs=2)
        counts = 2047 * (1 - np.flatnonzero((trace := pane(page, "spectrum")[..., 2] > 60).any(axis=1)) / len(trace))
        assert (counts.min(), counts.max()) == pytest.approx((400, 1600), abs=80)
        page.click("#background")
        page.click("#dialog-confirm")
        expect(page.locator("#toast")).to_contain_text("take a background from 256 lines")
        eventually(lambda: peak_px() == pytest.approx(180, abs=2))
        page.mouse.click(*point(page, (10.5 / 64, 0.5)))
        expect(page.locator("#ascan-title")).to_contain_text("line 10:")
        assert peak_px() == pytest.approx(40, abs=2)


TUNED = """
from typing import Annotated, Literal
import liveoct, numpy as np
from pydantic import Field

@liveoct.stage(gives="level")
def tuned(intensity, *, value: Annotated[float, Field(ge=0, le=9)] = 2, sign: Literal["plus", "minus"] = "plus",
          fails: bool = False, terms: tuple[int, ...] = ()):
    assert not fails, "as it was told"
    return np.full(len(intensity), (value + sum(terms)) * (1 if sign == "plus" else -1))
"""


def test_the_graph_the_forms_and_swaps_work_the_pipeline(watch):
    write("tuned.py", TUNED)
    chain = write("chain.toml", "extends = 'structure'\n[stages.tuned]\nuse = 'tuned.py:tuned'")
    given = system(content="intensity", scan={"frames_per_volume": 4})
    with watch(target(0), chain, system=given, loop=True, line_rate=128 * FRAMES_PER_S) as page:
        open_engineer(page)
        node = page.locator("#nodes button", has_text="tuned")
        expect(page.locator("#nodes b")).to_have_text(
            ["source", "surface", "tuned", "line_state", "en_face", "console"]
        )
        expect(node).to_contain_text("2/s · ")
        page.select_option("#overlay-choice", "level")
        expect(page.locator("#reading")).to_have_text("2.000")

        node.click()
        expect(page.locator("#settings [name=value]")).to_have_attribute("max", "9")
        page.fill("#settings [name=value]", "3.5")
        page.fill("#settings [name=terms]", "[1, 2]")
        page.select_option("#settings [name=sign]", "minus")
        page.click("#apply")
        expect(page.locator("#reading")).to_have_text("-6.50")
        page.check("#settings [name=fails]")
        page.click("#apply")
        expect(page.locator("#toast")).to_contain_text("as it was told")
        assert page.run.status()["stages"]["tuned"]["settings"] == {
            "value": 3.5,
            "sign": "minus",
            "fails": False,
            "terms": [1, 2],
        }

        page.click("#swap")
        page.select_option("#dialog [name=use]", "en_face")
        expect(page.locator("#dialog")).to_contain_text("takes values from")
        page.click("#dialog-confirm")
        expect(page.locator("#dialog-error")).to_contain_text("it gives 'en_face', and so does")
        page.select_option("#dialog [name=values]", "intensity")
        page.fill("#dialog [name=en_face]", "deep")
        page.fill("#dialog [name=bottom_px]", "30")
        page.click("#dialog-confirm")
        expect(page.locator("#map-choice")).to_contain_text("8 to 30 px deep")
        assert page.run.status()["stages"]["tuned"]["use"] == "en_face"

        page.click("#lock")
        expect(page.locator("#apply")).to_be_disabled()
        page.click("#lock")
        page.click("#remove")
        page.click("#dialog-confirm")
        expect(node).to_have_count(0)

        page.click("#scales")
        page.locator("#dialog [name=high]").first.fill("1000")
        page.click("#dialog-confirm")
        eventually(lambda: resampled(pane(page), (8, 8))[4, 0, 0] == pytest.approx(255 * 38 / 1000, abs=3))
