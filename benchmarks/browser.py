"""The workbench in real JupyterLab and Chromium: how long the reader waits.

    python benchmarks/browser.py [minilm] [resnet] [graph]

Run it on a quiet machine. Every time is taken in the page, from the user's action to the paint.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from real_models import MODELS, Model

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.lab import Lab, output_of, run_cell, run_command, running_lab

OPERATORS = 10_000
KEY_PAUSE_MS = 200  # between steps, as when a reader taps through the passes

# Layers that all read one mask, which gives the long edges that make a layout slow.
LARGE_GRAPH = f"""
import tensorglass as tg
layer = ["matmul(X, w)", "add(X, mask)", "tanh(X)", "multiply(X, X)", "add(X, SKIP)"]
body = ""
for i in range({OPERATORS}):
    call = layer[i % 5].replace("X", f"v{{i}}").replace("SKIP", f"v{{i - 4}}")
    body += f"    v{{i + 1}} = {{call}}\\n"
head = "@graph\\ndef main(v0: f32[8, 8], w: f32[8, 8], mask: f32[8, 8]):\\n"
trace = tg.trace(tg.parse(head + body + "    return v{OPERATORS}"))
"""

# `painted(test)` gives the time of the first paint after which `test` holds.
HELPERS = """() => {
    window.painted = test => new Promise(resolve => {
        const afterPaint = new MessageChannel();
        afterPaint.port1.onmessage = () => resolve(performance.now());
        const look = () => test() ? afterPaint.port2.postMessage(0) : requestAnimationFrame(look);
        requestAnimationFrame(look);
    });
    window.within = selector => document.querySelector(`.tg-workbench ${selector}`);
    window.timeAfter = (type, test) => {
        window.waited = new Promise(resolve => addEventListener(type, async event => {
            resolve(await painted(test) - event.timeStamp);
        }, {once: true, capture: true}));
    };
}"""

SHOW_CELL = """async ([index, selectors]) => {
    const stalls = [0];
    const watcher = new PerformanceObserver(tasks => {
        stalls.push(...tasks.getEntries().map(task => task.duration));
    });
    watcher.observe({type: "longtask"});
    notebookUnderTest.content.activeCellIndex = index;
    const start = performance.now();
    const run = jupyterapp.commands.execute("notebook:run-cell");
    const end = await painted(() => selectors.every(within));
    await run;
    await new Promise(resolve => setTimeout(resolve, 500));
    watcher.disconnect();
    return [end - start, Math.max(...stalls)];
}"""

TIME_STEP = (
    """step => timeAfter("keydown", () => within(`.tg-code[data-step="${step}"] .tg-side`))"""
)

TIME_BRANCH = """() => timeAfter("click", () =>
    within("[aria-label=Branch]").value === "1" && !within("[aria-busy=true]"))"""


def time_steps(page, explorer) -> list[float]:
    """Each step once, so that none has been seen before."""
    passes = explorer.locator(".tg-pass:not(.tg-output)")
    passes.first.click()
    times = []
    for step in range(1, passes.count()):
        page.wait_for_timeout(KEY_PAUSE_MS)
        page.evaluate(TIME_STEP, step)
        page.keyboard.press("ArrowRight")
        times.append(page.evaluate("waited"))
    return times


def time_what_if(page, explorer) -> float:
    explorer.get_by_role("tab", name="Why").click()
    forbid = explorer.get_by_role("button", name="Forbid").last
    forbid.wait_for()
    page.evaluate(TIME_BRANCH)
    forbid.click()
    return page.evaluate("waited")


def measure_model(lab: Lab, name: str, model: Model) -> str:
    shapes = {key: array.shape for key, array in model.make_inputs().items()}
    module = f"tg.from_onnx({str(model.fetch())!r}, shapes={shapes})"
    notebook = f"{name}.ipynb"
    cells = [f"import tensorglass as tg\ntrace = tg.trace({module})", "tg.explore(trace)"]
    lab.write_notebook(notebook, cells)
    with lab.page(notebook) as page:
        page.evaluate(HELPERS)
        run_cell(page, 0)
        first, _ = page.evaluate(SHOW_CELL, [1, [".tg-pass", ".tg-side"]])
        explorer = output_of(page, 1).locator(".tg-workbench")
        steps = time_steps(page, explorer)
        what_if = time_what_if(page, explorer)
        run_command(page, "docmanager:save")
    saved = (lab.folder / notebook).read_bytes()
    if "widgets" not in json.loads(saved)["metadata"]:
        raise RuntimeError("The notebook was saved without the state of its widgets.")
    stepping = f"{median(steps):.0f} ms | {max(steps):.0f} ms"
    size = f"{len(saved) / 1e6:.2f} MB"
    return (
        f"| {model.title} | {first / 1000:.2f} s | {stepping} | {what_if / 1000:.2f} s | {size} |"
    )


def measure_graph(lab: Lab) -> str:
    lab.write_notebook("graph.ipynb", [LARGE_GRAPH, 'tg.explore(trace, views="graph")'])
    with lab.page("graph.ipynb") as page:
        page.evaluate(HELPERS)
        run_cell(page, 0)
        first, stall = page.evaluate(SHOW_CELL, [1, [".tg-shape"]])
    longest = f"{stall:.0f} ms" if stall else "under 50 ms"
    return f"{OPERATORS:,} operators: graph drawn in {first / 1000:.2f} s; longest stall {longest}"


def save_widget_state(lab: Lab) -> None:
    """JupyterLab leaves widgets out of a saved notebook, unless this is set."""
    settings = lab.folder / ".jupyter/lab/user-settings/@jupyter-widgets/jupyterlab-manager"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "plugin.jupyterlab-settings").write_text('{"saveState": true}')


def main() -> None:
    known = ["minilm", "resnet", "graph"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(known)}; all by default")
    names = parser.parse_args().cases or known
    if not set(names) <= set(known):
        parser.error(f"the cases are {', '.join(known)}")
    with TemporaryDirectory() as folder:
        # A kernel that an earlier run has cached would flatter the what-if.
        os.environ["TENSORGLASS_CACHE"] = str(Path(folder, "cache"))
        with running_lab(Path(folder)) as lab:
            save_widget_state(lab)
            print("| Model | First paint | Median step | Slowest step | What if | Saved |")
            print("|---" * 6 + "|")
            for name in filter(MODELS.__contains__, names):
                print(measure_model(lab, name, MODELS[name]), flush=True)
            if "graph" in names:
                print(f"\n{measure_graph(lab)}")


if __name__ == "__main__":
    main()
