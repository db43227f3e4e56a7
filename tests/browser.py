"""Headless Chromium for tests, restricted to the loopback interface."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

BROWSER_PATH = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
NEEDS_BROWSER = [
    pytest.mark.slow,
    pytest.mark.skipif(not BROWSER_PATH, reason="no browser: put chromium on PATH"),
]


@contextmanager
def open_page(width, height):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER_PATH, args=OFFLINE_FLAGS)
        yield browser.new_page(viewport={"width": width, "height": height})
        browser.close()


def measure_smallest_font(locator):
    """Return the size, in screen pixels, of the smallest visible font in `locator`."""
    return locator.evaluate("""root => Math.min(...[...root.querySelectorAll("*")]
        .filter(node => !node.children.length && node.textContent && node.checkVisibility())
        .map(node => parseFloat(getComputedStyle(node).fontSize)
            * (node.ownerSVGElement?.getScreenCTM().a ?? 1)))""")
