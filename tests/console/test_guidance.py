"""Why a place is blank, and the distance gauge, in a real browser."""

import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

import liveoct
from pages import FRAMES_PER_S, coloured, grab, numbers
from support import pictures, source_settings

LINES = 256


def simulator(**values):
    settings = source_settings(**{"scene": "phantom", "lines": LINES, "bscans": 1} | values)
    return {"settings": settings, "line_rate": LINES * FRAMES_PER_S}


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"blood_um": 150, "repeats": 2}, "Blood: rinse"),
        ({"closer_um": 700}, "Too close: raise the probe"),
        ({"closer_um": -2700}, "Too far: lower the probe"),
        ({"steel_um": 5000}, "Instrument"),
    ],
)
def test_a_blank_picture_says_why_in_large_letters_and_has_no_tissues_colour(watch, values, advice):
    with watch("simulator", "attenuation", **simulator(**values)) as page:
        expect(page.locator("#advice")).to_have_text(advice)
        pixels, *_ = grab(page, ["bscan"])
        assert coloured(pixels).mean() < 0.005
        assert np.mean(pixels[-3].min(axis=-1) > 200) > 0.15  # the striped band
        style = page.locator("#advice").evaluate("(own) => ({...getComputedStyle(own)})")
        assert (style["color"], style["backgroundColor"]) == ("rgb(0, 0, 0)", "rgb(255, 255, 255)")
        assert numbers(style["fontSize"])[0] >= 0.05 * page.viewport_size["height"]


def test_the_gauge_gives_the_distance_and_the_engineer_is_told_what_is_not_looked_for(watch):
    with watch("simulator", "brain", **simulator(closer_um=-600, multiple_scattering=0.3)) as page:
        expect(page.locator("#distance")).to_contain_text("mm")
        assert numbers(page.locator("#distance").text_content())[0] == pytest.approx(1.04, abs=0.04)
        expect(page.locator("#advice")).to_be_hidden()
        expect(page.locator("#notes")).to_contain_text("not corrected for multiple scattering")
        page.get_by_role("button", name="Engineer").click()
        expect(page.locator("#notes")).to_contain_text("blood is not looked for")
        page.run.close()
        expect(page.locator("#distance")).not_to_contain_text("mm")


def test_the_consoles_process_does_without_numba():
    code = "import sys, liveoct_plugins.console.server, liveoct_plugins.console.sink; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_first_repeat_is_never_drawn_with_values(watch):
    options = simulator(blood_um=150, repeats=2) | {"line_rate": 40 * LINES}
    with liveoct.run("simulator", "attenuation", frames=21, record="case.mcap", **options) as running:
        heads = [head for head, _ in pictures(running.address)]
    assert heads and all(head["place"]["repeat"] == 1 or "overlay" not in head["layers"] for head in heads)
    with watch("case.mcap", "attenuation") as page:
        page.run.pause()
        page.run.seek(4)
        expect(page.locator("#bscan-place")).to_contain_text("frame 4 ·")
        expect(page.locator("#advice")).to_have_text("Not yet checked for blood")
        assert coloured(grab(page, ["bscan"])[0]).mean() < 0.005
