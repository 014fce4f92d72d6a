"""What docs/extending.md promises: one definition is enough, in a notebook and in the source."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.chromium import new_page
from support.native import IS_FULL_RUN, assert_close, floats

import tensorglass as tg
from tensorglass import te
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view

ROOT = Path(__file__).parents[1]
HOSTILE = "<img src=x onerror=alert(1)>"
KINDS = ["elementwise", "reduction", "row", "contraction"]


def main(parameters, result):
    return tg.parse(f"@graph\ndef main({parameters}):\n    return {result}")


def run(module, *inputs, target="cpu"):
    executable = tg.compile(module, target)
    return tg.VirtualMachine(executable, executable.devices)["main"](*inputs)


@pytest.mark.parametrize("target", ["cpu", "gpusim"])
@pytest.mark.parametrize("kind", KINDS if IS_FULL_RUN else KINDS[:2])
def test_a_wrong_kind_changes_no_result(kind, target):
    @te.operator(kind=kind)
    def mixed(x):
        return te.compute(x.shape, lambda i, j: x[i, j] - x[i, (j + 1) % x.shape[1]])

    module = main("x: f32[n, 8], w: f32[8, 19]", "relu(mixed(tanh(matmul(x, w))))")
    assert "fused_" in str(tg.passes.FuseOps(module))
    inputs = floats(5, 8), floats(8, 19)
    assert_close(run(module, *inputs, target=target), tg.interpret(module, *inputs))


def test_a_fused_operator_cannot_read_past_its_input():
    @te.operator(kind="elementwise")
    def next_one(x):
        return te.compute(x.shape, lambda i: x[i + 1])

    # The fifth element is in the buffer, but not in the slice.
    module = main("x: f32[8]", "next_one(slice(x, starts=(0,), stops=(4,)))")
    with pytest.raises(IndexError, match="Index 4 is out of range"):
        run(module, floats(8))


def test_a_users_formula_keeps_its_layout():
    @te.operator(kind="elementwise")
    def times_channel(x):
        return te.compute(x.shape, lambda *at: x[at] * te.cast(at[1], "f32"))

    module = main("x: f32[1, 4, 6, 6], w: f32[4, 4, 1, 1]", "conv(times_channel(conv(x, w)), w)")
    inputs = floats(1, 4, 6, 6), floats(4, 4, 1, 1)
    converted = tg.passes.ConvertLayout(module)
    assert "channels_last" in str(converted)
    assert_close(tg.interpret(converted, *inputs), tg.interpret(module, *inputs))


def test_what_is_no_kind_of_a_users_operator():
    with pytest.raises(ValueError, match="Choose from 'elementwise'"):
        te.operator(kind="index map")
    with pytest.raises(TypeError, match="by keyword"):
        te.operator("elementwise")


def results(step):
    for function in step.after.graphs:
        for value, binding in function.producers().items():
            row = {"Value": value.name, "Bytes": value.type.nbytes, HOSTILE: HOSTILE}
            yield row | {"Share": float("nan"), "origins": binding.origins}


@pytest.fixture(scope="module")
def trace():
    return tg.trace(main("x: f32[300]", "sum(exp(x))"))


def test_a_view_is_in_the_static_output_as_text(trace):
    tg.register_view(results)
    explorer = tg.explore(trace, views="results")
    explorer.step = 0
    html = explorer._repr_mimebundle_()[0]["text/html"]
    assert "<b>Results</b>" in html and "<td>exp</td><td>1,200</td>" in html
    assert "<img" not in html and html.count("&lt;img") == 3


def test_a_view_works_in_the_exported_file(trace, tmp_path):
    tg.register_view(results)
    explorer = tg.explore(trace)
    explorer.step = 0
    explorer.export(tmp_path / "report.html")
    with new_page(offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        page.get_by_role("tab", name="Results").click()
        view = page.locator('.tg-pane[data-view="results"]')
        expect(view).to_contain_text("2 rows after InferType")
        expect(view.locator("tbody tr").first).to_contain_text(HOSTILE)
        view.get_by_role("cell", name="exp").click()
        expect(view.locator(".tg-related")).to_have_count(1)
        page.locator('.tg-pane[data-view="pipeline"]').get_by_text("FuseOps").click()
        expect(view).to_contain_text("3 rows after FuseOps")


@pytest.mark.parametrize(
    ("rows", "caption"),
    [
        ([], "There are no rows after InferType."),
        ([{"Index": index} for index in range(1200)], "1,200 rows after InferType"),
        (None, "given failed after InferType. TypeError"),
        ([("a", 1)], "A row is a dict, not a tuple."),
        ([{"origins": "x"}], "The origins of a row cannot be 'x'."),
    ],
)
def test_a_view_says_what_its_function_did(trace, rows, caption):
    @tg.register_view
    def given(step):
        return rows

    page = find_view("given").ask(session_of(trace), "table", {"branch": 0, "step": 0})
    assert caption in page["caption"]


def test_what_cannot_be_a_view():
    def graph(step):
        return []

    with pytest.raises(ValueError, match="graph is a built-in view"):
        tg.register_view(graph)
    with pytest.raises(TypeError, match="a function with a name"):
        tg.register_view(lambda step: [])


USES_THE_NEW_FILES = """
import numpy as np
import tensorglass as tg
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view

mod = tg.parse("@graph\\ndef main(x: f32[2]): return tanh(softsign(floor(floor(x))))")
trace = tg.trace(mod).inserting(tg.passes.DropRepeatedFloor, after=None)
print(*(rewrite.rule for rewrite in trace.steps[0].rewrites), tg.ops.softsign)
result = tg.VirtualMachine(trace.executable, tg.cpu())["main"](np.float32([0.5, 3.5]))
print(np.arctanh(result).round(3), trace.executable.stats()["kernels"])
rows = find_view("calls").ask(session_of(trace), "rows", {"branch": 1, "step": 0})
print(*(name for name, _ in rows))
"""


def test_the_guides_files_need_no_other_change(tmp_path):
    package = tmp_path / "tensorglass"
    shutil.copytree(ROOT / ".dev/tensorglass", package, ignore=shutil.ignore_patterns("static"))
    guide = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    for path, code in re.findall(r"(?s)```py\n# (\S+)\n(.*?)```", guide):
        (package / path.replace("workbench/python", "workbench")).write_text(code, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-c", USES_THE_NEW_FILES],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    shown = ["repeated-floor softsign", "[0.   0.75] 1", "floor softsign tanh"]
    assert done.stdout.splitlines() == shown, done.stderr
