"""A real browser, for testing pages. Import both fixtures into a test file, and use `page`."""

import os
import shutil

import pytest

PHONE, A4 = {"width": 390, "height": 800}, {"width": 680, "height": 1009}  # A4 is less its margins

_CUT_OFF = """() => {
  const edge = document.documentElement.clientWidth + 1;
  const beyond = (each) => each.getBoundingClientRect().right > edge;
  const scrolls = (each) => each.scrollWidth > each.clientWidth + 1 && each.matches("html, pre, .scroll, .math.block");
  const parts = document.querySelectorAll("html, p, pre, img, math, select, table, td, .scroll, .math.block");
  return [...parts].filter((each) => each.checkVisibility() && (beyond(each) || scrolls(each)))
    .map((each) => `${each.tagName}: ${each.textContent.slice(0, 60)}`);
}"""


def cut_off(opened):
    """List what reaches beyond the page's edge, or can be read only by scrolling sideways."""
    return opened.evaluate(_CUT_OFF)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with playwright.sync_playwright() as driver:
        if not program and not os.access(driver.chromium.executable_path, os.X_OK):
            pytest.skip("chromium is not installed")
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """An offline page. The test fails if a script raises an error, opens a dialog or asks for anything but a file."""
    context, problems = browser.new_context(offline=True), []
    opened = context.new_page()
    opened.on("pageerror", lambda error: problems.append(f"script error: {error}"))
    opened.on("dialog", lambda dialog: (problems.append(f"dialog: {dialog.message}"), dialog.dismiss()))
    opened.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
    yield opened
    context.close()
    assert not problems
