"""One Chromium for the whole run. Playwright cannot be started twice in a thread."""

import atexit
import os
import shutil
from contextlib import contextmanager
from functools import cache

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_SECONDS = 120
# The first is the same engine without the browser's own windows, which cost time for each page.
_PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser"]


@cache
def browser():
    """Without Chromium the test that asks is skipped, or in CI, fails."""
    path = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    playwright = sync_playwright().start()
    atexit.register(playwright.stop)
    return playwright.chromium.launch(executable_path=path)


@contextmanager
def new_page(width=1400, height=1100, scale=1, **options):
    """A page with cookies and storage of its own."""
    viewport = {"width": width, "height": height}
    with browser().new_context(viewport=viewport, device_scale_factor=scale, **options) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield context.new_page()
