"""The `loops` and `llvm` views in Chromium."""

import pytest
from playwright.sync_api import expect
from support.harness import Bench, chromium

import tensorglass as tg
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.report import write_report


@pytest.fixture(scope="module")
def browser():
    with chromium() as shared:
        yield shared


@pytest.fixture
def session():
    return session_of(tg.trace(tg.examples.stroke_classifier()))


def selecting(session, op):
    (binding,) = [b for b in session.trace(0).source["main"].bindings if b.op.name == op]
    return {"origins": session.origins.ids(binding.origins), "nodes": []}


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save", exact=True).click()
    return download.value.path().read_text()


def test_the_columns_follow_the_selection_and_select_back(browser, session):
    with Bench(browser, session, "loops") as bench:
        page = bench.page
        kernel = page.get_by_label("Kernel", exact=True)
        bench.update(selection=selecting(session, "softmax"))
        expect(kernel).to_have_value("softmax_kernel")
        bench.update(function="max_kernel")
        expect(kernel).to_have_value("max_kernel")
        bench.update(selection=selecting(session, "conv"))
        expect(kernel).to_have_value("fused_conv_add_relu")

        scheduled, final, llvm, assembly = page.locator(".tg-column .tg-code").all()
        assert llvm.locator(".tg-line").count() < 100  # of many hundreds
        scheduled.locator(".tg-line", has_text="+ x0[").click(position={"x": 20, "y": 8})
        for column in (final, llvm, assembly):
            expect(column.locator(".tg-selected").first).to_be_in_viewport()

        bench.update(selection={"origins": [], "nodes": []})
        assembly.get_by_text("fm").first.click()
        bench.settle()
        (key,) = session.state["selection"]["nodes"]
        assert key.startswith("fused_conv_add_relu#")
        assert set(selecting(session, "conv")["origins"]) <= set(
            session.state["selection"]["origins"]
        )
        expect(final.locator(".tg-selected")).to_contain_text("x0.flat")

        page.get_by_label("Architecture").select_option("riscv64")
        expect(page.locator(".tg-caption")).to_contain_text("Scheduled again")
        bench.settle()
        text = saved(page)
        assert "vsetivli" in text
        assert ".p2align" not in text
        page.get_by_label("Directives").check()
        assert ".p2align" in saved(page)
        assert bench.errors == []


def test_llvms_passes_step_and_draw(browser, session):
    with Bench(browser, session, "llvm") as bench:
        page = bench.page
        heading = page.locator(".tg-detail header")
        expect(heading).to_contain_text("SROA")
        expect(page.locator(".tg-detail .tg-removed").first).to_be_visible()
        page.get_by_role("button", name="SROA").first.focus()
        page.keyboard.press("ArrowDown")
        expect(heading).to_contain_text("EarlyCSE")
        page.keyboard.press("ArrowRight")
        expect(heading).to_contain_text("SimplifyCFG")
        bench.settle()
        assert session.state["step"] == 0
        assert "\n-" in saved(page)

        page.get_by_role("button", name="Control flow").click()
        page.locator(".tg-flow .node", has_text="for_kw:").click()
        bench.settle()
        assert session.state["selection"]["origins"]
        assert saved(page).startswith("<svg")

        page.get_by_label("Which passes").select_option("machine")
        expect(heading).to_contain_text("Instruction Selection")
        expect(page.locator(".tg-flow")).to_contain_text("bb.0")
        assert bench.errors == []


def test_both_views_work_in_an_exported_file(browser, session, tmp_path):
    write_report(session, tmp_path / "report.html")
    with browser.new_page(viewport={"width": 1300, "height": 700}) as page:
        page.goto((tmp_path / "report.html").as_uri())
        page.get_by_role("tab", name="Loops").click()
        loops = page.locator(".tg-view-loops")
        loops.get_by_label("Kernel", exact=True).select_option("softmax_kernel")
        expect(loops.get_by_label("Assembly", exact=True)).to_contain_text("task_0:")
        page.get_by_role("tab", name="Below our IR").click()
        below = page.locator(".tg-view-llvm")
        below.get_by_label("Kernel", exact=True).select_option("fused_conv_add_relu")
        expect(below.locator(".tg-removed").first).to_be_visible()
        below.get_by_role("button", name="Control flow").click()
        expect(below.locator(".tg-flow")).to_contain_text("entry:")
