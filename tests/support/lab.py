"""A real JupyterLab, started by `tensorglass lab`, and ways to drive it."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import nbformat
from support.chromium import PATIENCE_SECONDS, new_page


@dataclass(frozen=True)
class Lab:
    folder: Path
    url: str
    token: str

    def write_notebook(self, name, sources):
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(source) for source in sources]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})
        nbformat.write(notebook, self.folder / name)

    @contextmanager
    def page(self, notebook=None, **options):
        """A page with a workspace of its own. The kernels that it started end with it."""
        with new_page(**options) as page:
            earlier = self.kernels(page)
            tree = f"/tree/{quote(notebook)}" if notebook else ""
            page.goto(f"{self.url}lab/workspaces/{secrets.token_hex(4)}{tree}?token={self.token}")
            wait_for_lab(page)
            if notebook:
                wait_for_notebook(page, notebook)
            yield page
            for kernel in self.kernels(page) - earlier:
                page.request.delete(f"{self.url}api/kernels/{kernel}?token={self.token}")

    def kernels(self, page):
        answer = page.request.get(f"{self.url}api/kernels?token={self.token}")
        return {kernel["id"] for kernel in answer.json()}


@contextmanager
def running_lab(folder):
    """Serve `folder` behind a URL prefix, with settings of its own."""
    token = secrets.token_hex(16)
    private = folder / ".jupyter"
    settings = private / "lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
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
        yield Lab(folder, _wait_for_url(server, private), token)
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


def wait_for_lab(page):
    page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def wait_for_notebook(page, name):
    """Wait until the notebook is open and its kernel is idle, and make it the active tab."""
    page.wait_for_function(
        """name => {
            const tabs = [...jupyterapp.shell.widgets("main")];
            const panel = tabs.find(tab => tab.context?.path === name);
            if (panel?.sessionContext.session?.kernel?.status !== "idle") return false;
            window.notebookUnderTest = panel;
            jupyterapp.shell.activateById(panel.id);
            return jupyterapp.shell.currentWidget === panel;
        }""",
        arg=name,
    )


def run_command(page, name, **arguments):
    script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }"
    page.evaluate(script, [name, arguments])


def start_cell(page, index):
    """Start a cell of the notebook that was last waited for, and return its output area."""
    page.evaluate(
        """index => {
            jupyterapp.shell.activateById(notebookUnderTest.id);
            notebookUnderTest.content.activeCellIndex = index;
        }""",
        index,
    )
    page.wait_for_function("jupyterapp.shell.currentWidget === notebookUnderTest")
    page.evaluate(
        """() => {
            const run = (window.cellRun = {isDone: false});
            jupyterapp.commands.execute("notebook:run-cell").finally(() => (run.isDone = true));
        }"""
    )
    return output_of(page, index)


def run_cell(page, index):
    output = start_cell(page, index)
    page.wait_for_function("cellRun.isDone")
    return output


def output_of(page, index):
    return page.locator(f'.jp-Cell[data-windowed-list-index="{index}"] .jp-OutputArea:visible')


def restart_kernel(page):
    page.evaluate("async () => { await notebookUnderTest.sessionContext.restartKernel(); }")
