"""Stains on the page, in a real browser."""

import numpy as np
from playwright.sync_api import expect

import liveoct
from liveoct_plugins.render.blending import painted
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View
from pages import FRAMES_PER_S, eventually, pane, point, resampled
from support import source_settings


def test_the_page_and_the_files_draw_the_same_stains_and_the_pointer_shows_a_spectrum(watch):
    settings = source_settings(scene="spheres-3", bscans=1)
    results = liveoct.process("simulator", "spectroscopy", settings=settings)
    names = ("spectral_cluster", "spectral_rgb", "spectral_metric")
    frame = liveoct.Frame(liveoct.Header(), {name: results[name][0] for name in ("intensity", *names)})
    inside = results["spectral_cluster"][0].T >= 0

    def is_drawn(name):
        expected, drawn = (
            painted(Stream(results.description), frame, View(overlay=name)),
            resampled(pane(page), (512, 512)),
        )
        hues = [pixels[inside] / pixels[inside].max(axis=1, keepdims=True) for pixels in (expected, drawn + 1e-9)]
        brightness = [pixels[inside].max(axis=1).mean() for pixels in (expected, drawn)]
        return np.median(np.abs(hues[0] - hues[1]).max(axis=1)) < 0.05 and abs(np.subtract(*brightness)) < 10

    with watch("simulator", "spectroscopy", settings=settings, line_rate=512 * FRAMES_PER_S) as page:
        expect(page.locator("#bscan-title")).to_have_text("Spectral cluster")
        for name in names:
            page.select_option("#overlay-choice", name)
            eventually(lambda name=name: is_drawn(name))
        page.set_viewport_size({"width": 1920, "height": 1080})
        page.get_by_role("button", name="Engineer").click()
        expect(page.locator("#depth-spectrum-title")).to_contain_text("no spectrum")
        page.mouse.move(*point(page, (100.5 / 512, (float(results["surface"][0, 100]) + 20) / 512)))
        expect(page.locator("#depth-spectrum-title")).to_contain_text("At the pointer: spectrum")
        page.locator("#refit").click()
        page.get_by_role("button", name="Fit them").click()
        expect(page.get_by_text("refit clusters, rgb")).to_be_visible()
