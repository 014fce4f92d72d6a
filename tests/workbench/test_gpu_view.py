"""The GPU view, on kernels whose accesses can be worked out by hand."""

import pytest
from playwright.sync_api import expect
from support.chromium import browser
from support.gpu_kernels import TRANSPOSE
from support.harness import Bench

import tensorglass as tg
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views import gpu


def session_for(text, target="cuda"):
    return session_of(tg.trace(tg.parse(text.replace("def main", "def turn")), target))


@pytest.mark.parametrize("target", ["cuda", "gpusim"])
def test_limits_buffers_and_the_cost_of_each_access(target):
    session = session_for(TRANSPOSE, target)
    resources = gpu.resources(session, 0, "turn")
    assert ["threads per block", 1024, 1024] in resources["launches"][0]["limits"]
    assert ["shared", "a block", "tile", "f32[32, 32]", "4,096"] in resources["buffers"]
    watched = gpu.accesses(session, 0, "turn")
    costs = ["4 sectors", "1 pass", "32 passes, for 1 at best", "4 sectors"]
    assert [each["cost"] for each in watched["accesses"]] == costs
    assert not watched["faults"]
    down_columns = gpu.touches(session, 0, "turn", 2)
    assert down_columns["cells"] == [[[(32 * i + j, 0)] for i in range(32)] for j in range(32)]


def test_every_kernel_of_a_model_with_a_symbolic_batch_is_watched():
    session = session_of(tg.trace(tg.examples.stroke_classifier(), "gpusim"))
    names = [each["name"] for each in gpu.kernels(session, 0)["kernels"]]
    assert len(names) == session.trace(0).executable.stats()["kernels"]
    for name in names:
        watched = gpu.accesses(session, 0, name)
        assert watched["accesses"] and not watched["faults"]
        assert "symbolic size at 64" in watched["method"]


def test_a_cpu_build_says_how_to_get_gpu_kernels():
    listed = gpu.kernels(session_of(tg.trace(tg.examples.stroke_classifier())), 0)
    assert not listed["kernels"] and 'target="gpusim"' in listed["whyNone"]


def test_a_race_and_a_request_in_the_browser():
    session = session_for(TRANSPOSE.replace("barrier()", "pass"))
    with Bench(browser(), session, "gpu") as bench:
        view = bench.view("gpu")
        expect(view.get_by_text("with no barrier between")).to_be_visible()
        view.get_by_text("32 passes").click()
        expect(view.get_by_text("tile, in rows of 32")).to_be_visible()
        view.get_by_role("slider", name="Warp").fill("2")
        expect(view.locator(".tg-now")).to_have_text([str(thread) for thread in range(64, 96)])
        assert session.state["selection"]["nodes"][0].startswith("turn#")
        assert not bench.errors


def test_at_a_notebooks_width_the_limits_and_the_chosen_request_are_in_sight():
    down_a_column = """
        @kernel
        def main(x: f32[64, 64], y: Out[f32[64, 64]]):
            for j in block_x(64):
                for i in thread_x(64):
                    y[j, i] = x[i, j]
    """
    with Bench(browser(), session_for(down_a_column), "gpu", width=860) as bench:
        view = bench.view("gpu")
        view.get_by_role("slider", name="Warp").fill("1")
        first = view.locator(".tg-now").first
        expect(first).to_have_text("32")
        expect(first).to_be_in_viewport(ratio=0.9)
        limits = view.locator(".tg-gpu-resources > div").first
        assert limits.evaluate("table => table.scrollWidth <= table.clientWidth")
        assert not bench.errors
