"""The Memory view, its figure, and the branches that it makes."""

import runpy

import pytest
from matplotlib import pyplot
from playwright.sync_api import expect
from support.chromium import browser
from support.harness import Bench
from support.native import assert_close, floats
from support.pools import CHAIN, Guarded, chain, external

import tensorglass as tg
from tensorglass.workbench.session.edits import entries_of
from tensorglass.workbench.session.script import to_python
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views import memory


@pytest.fixture
def session():
    return session_of(tg.trace(tg.parse(CHAIN), pools=external("<b>ram")))


def test_the_figure_draws_each_tensor_where_the_executable_has_it(session):
    branch = session.trace(0).replanning({"<b>ram": 2048}, spill="$slow$")
    figure = branch.memory.plot()
    figure.canvas.draw()
    pyplot.close(figure)
    assert sum(len(axes.patches) for axes in figure.axes) == 4
    for axes, pool in zip(figure.axes, branch.executable.pools, strict=True):
        assert pool.name in axes.get_title("left")
        top = max(box.get_y() + box.get_height() for box in axes.patches)
        assert top == pytest.approx(pool.size / 1000)


def test_a_cap_too_high_to_draw_hides_no_name(session):
    branch = session.trace(0).replanning({"<b>ram": 10**6})
    figure = branch.memory.plot()
    pyplot.close(figure)
    [pool] = branch.memory["main"].pools
    shown = {text.get_text().strip() for text in figure.axes[0].texts}
    assert {tensor.name for tensor in pool.tensors} <= shown


@pytest.mark.parametrize("spills", [True, False])
def test_a_preview_is_the_plan_that_keeping_gives(session, spills):
    wishes = {"caps": {"<b>ram": 2048}, "algorithm": "greedy_by_size", "spills": spills}
    preview = memory.preview(session, 0, None, **wishes)
    kept = memory.keep(session, 0, **wishes)["branch"]
    assert memory.plan(session, kept) == preview
    assert session.label(kept) == "<b>ram capped at 2,048 B, greedy_by_size"
    if spills:
        assert [pool["size"] for pool in preview["pools"]] == [2048, 1024]
        assert_close(Guarded(session.trace(kept).executable)(floats(4, 64)), chain(floats(4, 64)))
    else:
        assert "In the way" in preview["problem"]
        boxes = preview["blocks"][0]["chart"]["boxes"]
        assert {box["top"] for box in boxes if box["tone"] == "bad"} == {3.072}


def test_replanning_brings_back_a_planner_that_was_left_out():
    with tg.PassContext(opt_level=0):
        branch = tg.trace(tg.parse(CHAIN)).replanning(algorithm="best")
    assert branch.memory["main"].size > 0
    assert [each.pass_.info.name for each in entries_of(branch)] == branch.step_names


def test_a_branch_that_failed_earlier_says_so(session):
    @tg.passes.module_pass
    def Broken(module):
        raise ValueError("no")

    branch = session.add_branch(session.trace(0).inserting(Broken, after=None))
    assert memory.plan(session, branch)["problem"] == "Broken failed before memory was planned."


def test_the_script_has_the_pools(tmp_path):
    fast = tg.PoolInfo("fast", {"cpu": "rw"}, size_cap=4096, alignment=256, external=True)
    workspaces = tg.WorkspaceMemoryPools([fast, tg.PoolInfo("slow")], pins={"b": "slow"})
    pools = [workspaces, tg.ConstantMemoryPools([tg.PoolInfo("rom", device="cpu:0")])]
    branch = tg.trace(tg.parse(CHAIN), pools=pools).replanning({"fast": 1024})
    (tmp_path / "again.py").write_text(to_python(branch))
    again = runpy.run_path(str(tmp_path / "again.py"))["trace"]
    assert again.pools == branch.pools
    assert str(again.steps[-1].after) == str(branch.steps[-1].after)


def test_from_the_profiles_peak_to_a_smaller_plan(session):
    trace = session.trace(0)
    tg.profile(trace, floats(4, 64), seconds=0)
    session.update(step=len(trace.steps) - 1)
    with Bench(browser(), session, ["profile", "memory", "loops"]) as bench:
        bench.view("profile").get_by_role("button", name="Memory", exact=True).click()
        bench.view("profile").locator("circle").click()
        view = bench.view("memory")
        summary, titles = view.locator(".tg-sheet-summary"), view.locator(".tg-chart-title")
        expect(summary).to_contain_text("Observed peak")
        expect(titles).to_have_text(["Pool <b>ram on cpu:0: 3,072 B, no cap"])
        expect(view.locator("tbody tr")).to_have_count(3)

        view.get_by_role("slider").fill("120")
        expect(view.get_by_label("Cap in bytes")).to_have_value("2304")
        expect(summary).to_contain_text("Spilled to slow")
        view.get_by_role("checkbox").uncheck()
        expect(view.get_by_role("status")).to_contain_text("Raise the cap of '<b>ram' to 3,072")
        view.get_by_role("checkbox").check()
        view.get_by_role("button", name="Keep").click()
        expect(view.get_by_role("button", name="Keep")).to_be_disabled()
        kept = session.trace(session.state["branch"])
        assert [pool.size for pool in kept.executable.pools] == [2048, 1024]
        expect(titles).to_have_count(2)

        view.locator('.tg-mark[data-node="main/a"]').click()
        expect(view.locator(".tg-sheet-details")).to_contain_text("f32[4, 64], 1,024 B")
        view.get_by_role("button", name="Loops and assembly").click()
        expect(bench.view("loops").get_by_label("Kernel")).to_have_value("softmax_kernel")
        assert not bench.errors


def test_a_plan_with_no_buffers_says_that_it_has_no_plot():
    trace = tg.trace(tg.parse("@graph\ndef main(x: f32[4]):\n    return x"))
    with pytest.raises(tg.Error, match="main has no planned buffers"):
        trace.memory.plot()
