"""The workbench in Chromium with no JupyterLab: a page whose transport is a Python call.

with chromium() as browser:
    bench = Bench(browser, session_of(trace), views=["graph"], theme="dark")
    bench.page.click(...)
"""

import json
from contextlib import contextmanager

from support.chromium import browser as shared_browser

from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.widgets.connection import Connection

_PAGE = """<!doctype html><meta charset="utf-8">
<body style="margin: 8px; color-scheme: {theme}; background: light-dark(#fff, #111)">
<div id="bench"></div>"""

_MOUNT = """async ([code, options]) => {
    const url = URL.createObjectURL(new Blob([code], {type: "text/javascript"}));
    const {mountWorkbench} = await import(url);
    const listeners = new Set();
    window.deliver = texts => texts.forEach(text => listeners.forEach(f => f(JSON.parse(text))));
    window.inFlight = 0;
    const transport = {
        async send(message) {
            inFlight++;
            deliver(await toKernel(JSON.stringify(message)));
            inFlight--;
        },
        listen: receive => (listeners.add(receive), () => listeners.delete(receive)),
    };
    mountWorkbench(document.getElementById("bench"), options.offline ? null : transport, options);
}"""

_SETTLE = """async () => {
    for (let calm = 0; calm < 4; calm = inFlight ? 0 : calm + 1) {
        await new Promise(requestAnimationFrame);
    }
}"""


@contextmanager
def chromium():
    yield shared_browser()


class Bench:
    """`errors` collects the page's uncaught errors, and `received` what it sent to Python."""

    def __init__(self, browser, session, views=None, theme="light", width=950, **options):
        self.session = session
        self.errors, self.received, self._outbox = [], [], []
        self.connection = Connection(session, lambda each: self._outbox.append(json.dumps(each)))
        self.page = browser.new_page(viewport={"width": width, "height": 680})
        self.page.set_default_timeout(60_000)
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.expose_function("toKernel", self._receive)
        self.page.set_content(_PAGE.format(theme=theme))
        if views is not None:
            options["views"] = [views] if isinstance(views, str) else list(views)
        self.page.evaluate(_MOUNT, [read_asset("frame.js"), options])
        self.settle()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.connection.close()
        self.page.close()

    def view(self, name):
        return self.page.locator(f'.tg-pane[data-view="{name}"]')

    def show(self, title):
        """Open a tab, and return its view."""
        self.page.get_by_role("tab", name=title, exact=True).click()
        return self.view(self.page.locator(".tg-slot .tg-pane:visible").get_attribute("data-view"))

    def update(self, **change):
        """Change the linked state from Python."""
        self.session.update(**change)
        self.settle()

    def settle(self):
        """Deliver what Python has said, and wait until the page has stopped asking."""
        self.page.evaluate("texts => deliver(texts)", self._drain())
        self.page.evaluate(_SETTLE)

    def _receive(self, text):
        self.received.append(json.loads(text))
        self.connection.receive(self.received[-1])
        return self._drain()

    def _drain(self):
        said, self._outbox = self._outbox, []
        return said
