"""A real JupyterLab, started by `tensorglass lab`, and Chromium to drive it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
from playwright.sync_api import sync_playwright

PATIENCE_SECONDS = 180


def chromium_path():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)


def write_notebook(path, sources):
    kernel = {"name": "python3", "display_name": "Python 3"}
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


@contextmanager
def running_lab(folder):
    """Serve `folder` behind a URL prefix, with settings of its own. Yield the URL and token."""
    token = secrets.token_hex(16)
    private = folder / ".jupyter"
    private.mkdir()
    names = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    command = [
        *(sys.executable, "-m", "tensorglass", "lab", "--folder", folder, "--no-browser"),
        *("--ip=127.0.0.1", "--port=0", "--ServerApp.base_url=/prefix/"),
        *("--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"),
        *("--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"),
    ]
    environment = os.environ | dict.fromkeys(names, str(private)) | {"JUPYTER_TOKEN": token}
    with (private / "log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        yield _wait_for_url(server, private), token
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


def _wait_for_url(server, private):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if "is running at" in (private / "log").read_text():
            [description] = private.glob("jpserver-*.json")
            return json.loads(description.read_text())["url"]
        time.sleep(0.2)
    raise AssertionError(f"JupyterLab did not start:\n{(private / 'log').read_text()}")


@contextmanager
def browser_page(width=1400, height=1100, scale=1):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path())
        viewport = {"width": width, "height": height}
        page = browser.new_page(viewport=viewport, device_scale_factor=scale)
        page.set_default_timeout(PATIENCE_SECONDS * 1000)
        yield page
        browser.close()


def open_notebook(page, url, token, name):
    page.goto(f"{url}lab/tree/{name}?token={token}&reset")
    page.wait_for_function(
        """name => {
            const panel = window.jupyterapp?.shell.currentWidget;
            return panel?.context?.path === name
                && panel.sessionContext.session?.kernel?.status === "idle";
        }""",
        arg=name,
    )


def run_command(page, name, **arguments):
    script = "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args); }"
    page.evaluate(script, [name, arguments])


def run_cell(page, index):
    """Run a cell of the open notebook to its end, and return its output area."""
    page.evaluate("i => { jupyterapp.shell.currentWidget.content.activeCellIndex = i; }", index)
    run_command(page, "notebook:run-cell")
    return page.locator(f'.jp-Cell[data-windowed-list-index="{index}"] .jp-OutputArea')
