import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

import liveoct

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
    """A page on a new run, which is its `run`."""

    @contextmanager
    def watching(*arguments, script="", **options):
        errors = []
        with liveoct.run(*arguments, **options) as running, browser.new_page() as page:
            page.run = running
            page.set_default_timeout(60_000)
            page.on("pageerror", errors.append)
            page.add_init_script(script)
            page.goto(running.address)
            yield page
        assert not errors

    return watching
