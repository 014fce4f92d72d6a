"""The frame, and the pipeline, diff and source views, in Chromium."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.harness import Bench, chromium

import tensorglass as tg
from tensorglass.workbench.session import choices
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.opening import answered, opening
from tensorglass.workbench.views.registry import find_view

VIEWS = ["pipeline", "diff", "source"]
MARKED = ":is(.tg-selected, .tg-related)"
MARKUP = "<img src=x onerror=fail()>"


@tg.passes.module_pass
def RaisesMarkup(module):
    raise RuntimeError(MARKUP)


@pytest.fixture(scope="module")
def trace():
    return tg.trace(tg.examples.stroke_classifier())


@pytest.fixture(scope="module")
def long_trace():
    calls = "".join(f"    v{i + 1} = matmul(v{i}, w)\n" for i in range(1500))
    head = "@graph\ndef main(v0: f32[2, 2], w: f32[2, 2]):\n    unused = exp(w)\n"
    return tg.trace(tg.parse(f"{head}{calls}    return v1500"))


@pytest.fixture
def open_bench():
    benches = []

    def open_one(session, step=None, views=VIEWS, **options):
        session = session if isinstance(session, Session) else Session(session)
        if step:
            session.update(step=choices.step_of(session, step))
        with chromium() as browser:
            benches.append(Bench(browser, session, views, **options))
        return benches[-1]

    yield open_one
    for bench in benches:
        with bench:
            assert bench.errors == []
            assert not any(bench.page.locator(".tg-pane > .tg-error").all_text_contents())


def row(bench, name):
    return bench.page.locator(".tg-pass", has_text=name).first


def expect_step(bench, name):
    expect(bench.page.locator(".tg-sides > :last-child")).to_contain_text(f"After {name}")


def press(bench, name):
    bench.page.get_by_role("button", name=name).first.click()
    bench.settle()


def expect_in_sight(locator):
    expect(locator.first).to_be_in_viewport()


def test_keys_step_through_the_passes_that_the_filter_leaves(trace, open_bench):
    bench = open_bench(trace, "FoldBatchNorm")
    changed = [step.name for step in trace.steps if str(step.before) != str(step.after)]
    bench.page.get_by_label("Hide unchanged").check()
    expect(bench.page.locator(".tg-pass:not(.tg-output):visible")).to_contain_text(changed)
    bench.view("diff").locator(".tg-code").focus()
    for name in changed[1:5]:
        bench.page.keyboard.press("ArrowRight")
        expect_step(bench, name)
    bench.page.get_by_label("Search passes").fill("fuse")
    bench.page.keyboard.press("Enter")
    expect_step(bench, "FuseOps")
    expect(bench.page.locator(".tg-pass:visible")).to_have_count(1)
    assert trace.steps[bench.session.state["step"]].name == "FuseOps"


def test_the_next_step_is_fetched_before_it_is_wanted(trace, open_bench):
    bench = open_bench(trace, "FuseOps")
    step = bench.session.state["step"]
    bench.settle()

    def asked():
        return [each["params"]["step"] for each in bench.received if each.get("request") == "page"]

    assert sorted(asked()) == [step - 1, step, step + 1, step + 2]
    bench.update(step=step + 1)
    bench.settle()
    assert asked()[4:] == [step + 3]


def test_a_rewrite_names_its_rule_and_selects_its_origins(trace, open_bench):
    bench = open_bench(trace)
    [fusion] = [step for step in trace.steps if step.name == "FuseOps"]
    bench.page.get_by_role("tab", name="Source").click()
    row(bench, "FuseOps").click()
    bench.page.keyboard.press("Enter")
    expect(bench.page.locator(".tg-note b")).to_have_text([each.rule for each in fusion.rewrites])
    for _ in fusion.rewrites:
        bench.page.keyboard.press("ArrowDown")
    bench.settle()
    selected = map(bench.session.origins.span, bench.session.state["selection"]["origins"])
    assert tuple(selected) == fusion.rewrites[-1].origins
    expect_in_sight(bench.view("diff").locator(".tg-fused.tg-related", has_text="matmul(seen"))


def test_a_selection_shows_in_the_view_beside_and_a_pin_detaches_it(trace, open_bench):
    bench = open_bench(trace, "InferType")
    press(bench, "Show another view beside this")
    bench.view("diff").locator(".tg-side", has_text="max_pool").click()
    expect(bench.view("source").locator(MARKED)).to_contain_text(["max_pool"])
    expect(bench.page.get_by_role("status")).to_contain_text("main/pooled")

    press(bench, "Pin")
    row(bench, "FuseOps").click()
    bench.view("source").locator(".tg-code").focus()
    for key in ["ArrowDown", "ArrowDown", "Enter"]:
        bench.page.keyboard.press(key)
    expect(bench.view("source").locator(MARKED)).to_contain_text(["conv("])
    expect_step(bench, "InferType")
    expect(bench.view("diff").locator(MARKED)).to_contain_text(["max_pool"])

    press(bench, "Pin")
    expect_step(bench, "FuseOps")
    expect(bench.view("diff").locator(MARKED).first).to_contain_text("images_last")
    bench.page.keyboard.press("Escape")
    expect(bench.page.locator(MARKED)).to_have_count(0)


def test_a_deleted_node_leads_to_the_pass_that_removed_it(long_trace, open_bench):
    bench = open_bench(long_trace, "FuseOps")
    bench.update(selection=choices.selection_of(bench.session, "unused"))
    expect(bench.page.get_by_role("status")).to_contain_text("removed by DeadCodeElimination")
    press(bench, "DeadCodeElimination")
    expect_in_sight(bench.view("diff").locator(".tg-removed.tg-selected", has_text="exp(w)"))


def test_a_missing_origin_is_shown_and_not_guessed(trace, open_bench):
    bench = open_bench(trace)
    row(bench, "Bytecode").click()
    bench.view("diff").locator(".tg-side", has_text="function main").click()
    expect(bench.page.get_by_role("status")).to_contain_text("no origin")
    expect(bench.page.locator(MARKED)).to_have_count(0)


def test_long_views_unfold_and_page_to_a_selection_or_a_match(long_trace, open_bench):
    bench = open_bench(long_trace, "DeadCodeElimination", width=1200)
    press(bench, "Show another view beside this")
    expect(bench.view("diff").locator(".tg-fold")).to_have_text("1,498 unchanged lines")
    bench.update(selection=choices.selection_of(bench.session, "v1234"))
    for name in ("diff", "source"):
        expect_in_sight(bench.view(name).locator(f"{MARKED}:visible", has_text="matmul(v1233"))
        bench.view(name).get_by_role("searchbox").fill("MATMUL(v77")
        expect(bench.view(name)).to_contain_text("1/11")
        bench.page.keyboard.press("Shift+Enter")
        expect_in_sight(bench.view(name).locator(".tg-found", has_text="matmul(v779"))
        assert bench.view(name).locator("[data-origins]").count() < 600


def test_only_the_words_that_differ_are_marked(open_bench):
    body = "    a = exp(x)\n    b = exp(x)\n    c = add(a, b)\n    return c"
    text = f"@graph\ndef main(x: f32[4]):\n{body}"
    bench = open_bench(tg.trace(tg.parse(text)), "EliminateCommonSubexpr")
    expect(bench.page.locator("mark")).to_have_text(["b", "a"])
    with bench.page.expect_download() as download:
        bench.view("diff").get_by_role("button", name="Save").click()
    saved = Path(download.value.path()).read_text()
    assert "\n-    c: f32[4] = add(a, b)\n+    c: f32[4] = add(a, a)\n" in saved


def test_a_pass_is_switched_off_and_the_branches_compare(trace, open_bench):
    bench = open_bench(trace, "FoldBatchNorm")
    press(bench, "Switch this pass off")
    expect(row(bench, "FoldBatchNorm")).to_have_count(0)
    row(bench, "ConvertLayout").click()
    bench.page.get_by_label("Compare with").select_option("0")
    expect(bench.page.locator(".tg-sides > *")).to_have_text(
        [
            re.compile("After ConvertLayout.*original.*cpu, opt_level 2"),
            re.compile("After ConvertLayout.*without FoldBatchNorm"),
        ]
    )
    expect(bench.page.locator(".tg-after", has_text="batch_norm(")).to_be_visible()
    expect(bench.page.locator(".tg-before", has_text="batch_norm(")).to_have_count(0)


def test_every_result_is_verified_on_request(trace, open_bench):
    bench = open_bench(trace)
    expect(row(bench, "FuseOps").locator(".tg-verdict")).to_have_text("")
    press(bench, "Verify")
    expect(bench.page.locator(".tg-verdict")).to_have_text(["✓"] * len(trace.steps))


@pytest.mark.parametrize("after", [None, "FuseOps"])
def test_a_failure_shows_as_text_beside_the_last_good_snapshot(trace, open_bench, after):
    session = Session(trace)
    session.update(branch=session.add_branch(trace.inserting(RaisesMarkup, after)), step=99)
    bench = open_bench(session)
    expect_in_sight(bench.page.locator(".tg-failure", has_text=f"RuntimeError: {MARKUP}"))
    expect(bench.page.locator(".tg-sides")).to_contain_text(after or "The source")
    expect(bench.view("diff")).to_contain_text("def main")


def test_the_first_paint_needs_no_kernel(trace, open_bench):
    session = Session(trace)
    start = opening(session, map(find_view, VIEWS[:2]))
    bench = open_bench(session, opening=start, offline=True)
    expect(row(bench, "FuseOps")).to_be_visible()
    expect(bench.view("diff")).to_contain_text("batch_norm")


def test_the_offline_answers_serve_every_step_fold_and_selection(trace, open_bench):
    session, views = Session(trace), list(map(find_view, VIEWS))
    start = opening(session, views)
    for view in views:
        start["answers"] += answered(session, view, view.offline(session))
    bench = open_bench(session, opening=start, offline=True)
    bench.view("diff").locator(".tg-side", has_text="softmax").click()
    for index in range(1, len(trace.steps)):
        bench.page.keyboard.press("ArrowRight")
        expect_in_sight(bench.page.locator(f'[data-step="{index}"] {MARKED}:visible'))
    bench.view("diff").get_by_role("searchbox").fill("def max_kernel")
    expect_in_sight(bench.page.locator(".tg-found", has_text="def max_kernel"))
    assert bench.received == []
