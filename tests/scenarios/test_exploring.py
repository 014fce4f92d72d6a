"""Each what-if builds on the one before it, as when a reader keeps trying things."""

import re
from importlib.util import find_spec

import numpy as np
import pytest
from playwright.sync_api import expect
from support.chromium import browser
from support.harness import Bench
from support.wrong_passes import ReluIsAbs

import tensorglass as tg
from tensorglass.workbench.session.lifetimes import function_origins
from tensorglass.workbench.session.script import to_python
from tensorglass.workbench.session.session import session_of

MARKED = ":is(.tg-selected, .tg-related)"


@pytest.fixture(scope="module")
def trace():
    return tg.trace(tg.examples.stroke_classifier())


def edited(trace, after, old="= relu(", new="= abs("):
    return trace.editing(str(trace.module_after(after)).replace(old, new), after)


def test_forbid_edit_place_break_and_copy(trace):
    session = session_of(trace)
    session.update(step=trace.step_names.index("FuseOps"))
    with Bench(browser(), session, width=1200) as bench:
        page = bench.page
        graph = bench.show("Graph")
        graph.get_by_text("conv", exact=True).click()
        # The batch size has no bound, so no buffer is in a pool.
        buffers = bench.show("Memory").locator(f"tr{MARKED} td:first-child")
        expect(buffers).to_have_text(["pad", "strong"])

        bench.show("Graph")
        graph.locator(".edge", has=page.locator("title", has_text="votes:")).first.click()
        graph.get_by_role("button", name="Forbid").click()
        expect(page.locator(".tg-branches :checked").first).to_contain_text("votes not fused")

        bench.update(step=trace.step_names.index("FoldBatchNorm"))
        whatif = bench.show("What if")
        whatif.get_by_role("button", name="Edit IR", exact=True).click()
        whatif.locator(".cm-content").get_by_text("max", exact=True).dblclick()
        page.keyboard.type("sum")
        expect(whatif).to_contain_text("Valid. Changed: main.")
        page.keyboard.press("Control+Enter")
        expect(page.locator(".tg-pass", has_text="EditIR")).to_be_visible()

        placement = bench.show("Placement")
        placement.locator('.tg-shape[data-node="main/votes"]').click()
        placement.get_by_label("Device for the selection").select_option("cuda:0")
        placement.get_by_role("button", name="Place", exact=True).click()
        expect(placement).to_contain_text("votes is placed on cuda:0")
        expect(placement.locator(".tg-shape.tg-copy")).to_have_count(2)
        expect(placement).to_contain_text("sum(pooled")
        expect(placement).not_to_contain_text("After lowering")
        expect(bench.show("Loops").get_by_label("PTX", exact=True)).to_contain_text("ld.param")
        if not find_spec("cupy"):
            expect(bench.show("Debugger")).to_contain_text("CUDA needs CuPy")
        assert not bench.errors

    placed = session.trace(session.state["branch"])
    assert placed.executable.stats()["device_copies"] == 2
    wrong = placed.inserting(ReluIsAbs, after="PlaceOperators")
    names = {}
    exec(to_python(wrong), names)
    assert str(names["trace"].steps[-1].after) == str(wrong.steps[-1].after)


@pytest.mark.parametrize("after", ["PackWeights", "FuseOps"])
def test_placing_keeps_a_late_edit(trace, after):
    branch, images = edited(trace, after), tg.examples.stroke_images()
    exe = branch.placing("strong", "cpu:1").placing("pooled", "cpu:1").executable
    assert exe.stats()["device_copies"] == 2
    expected = tg.interpret(branch.module_after("EditIR"), images)
    np.testing.assert_allclose(tg.VirtualMachine(exe, exe.devices)["main"](images), expected, 1e-4)


def test_an_edit_never_undoes_an_earlier_change(trace):
    branch = edited(trace, "FuseOps")
    failure = branch.without("FoldBatchNorm").failure
    assert failure.name == "EditIR"
    assert re.search("another fused_conv_add_relu.*make it again", str(failure.error), re.S)

    # The text also holds main and the fused matmul, but as they were.
    both = branch.forbidding_fusion("votes")
    assert both.executable.stats()["kernel_calls"] == trace.executable.stats()["kernel_calls"] + 1
    assert "abs(" in str(both.module_after("EditIR"))
    idle = edited(trace, "FuseOps", new="= relu(").forbidding_fusion("votes")
    assert idle.has_code


def test_no_pass_loses_an_origin(trace):
    def origins(module):
        return {span for each in module["main"].bindings for span in each.origins}

    for step in trace.steps:
        assert origins(step.after) == origins(trace.source), step.name
        assert all(map(function_origins, step.after.functions.values())), step.name
        assert all(each.origins for graph in step.after.graphs for each in graph.bindings)


def test_an_edit_that_changes_the_results_is_blamed_and_cut_down(trace):
    blame = edited(trace, "FuseOps").blame()
    assert blame.name == "EditIR"
    assert [each.op.name for each in blame.module["main"].bindings] == ["fused_conv_add_relu"]
