"""The what-if and decisions views, used in Chromium."""

import csv
import io

import pytest
from support.harness import Bench, chromium

import tensorglass as tg
from tensorglass import passes
from tensorglass.workbench.session.script import to_python
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.opening import answered, opening
from tensorglass.workbench.views.registry import find_view


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def session():
    return session_of(tg.trace(tg.examples.stroke_classifier()))


def press(bench, name):
    bench.page.get_by_role("button", name=name, exact=True).click()
    bench.settle()


def saved(bench, name):
    with bench.page.expect_download() as download:
        press(bench, name)
    return download.value.path().read_text()


def test_switching_off_moving_undoing_and_comparing(browser, session):
    with Bench(browser, session, "whatif") as bench:
        page = bench.page
        page.get_by_role("checkbox", name="LowerOperators").press("Space")
        assert "it makes the kernels" in page.locator(".tg-error", has_text="cannot").inner_text()

        page.get_by_role("checkbox", name="FuseOps").press("Space")
        bench.settle()
        assert session.label(session.state["branch"]) == "without FuseOps"
        assert page.locator('[data-status="off"] input:focus').count() == 1
        assert page.locator('[data-status="reused"]').count() == session.trace(1).reused_steps
        press(bench, "Undo")
        assert session.state["branch"] == 0
        press(bench, "Redo")
        assert session.state["branch"] == 1

        press(bench, "Compare")
        kernels = [str(session.trace(b).executable.stats()["kernels"]) for b in (0, 1)]
        assert page.locator(".tg-whatif-compare td").all_inner_texts()[:3] == ["Kernels", *kernels]
        assert "without FuseOps, cpu, opt_level 2" in saved(bench, "Save as text")
        page.locator(".tg-whatif-kernels [data-origins]").first.click()
        assert session.state["selection"]["origins"]

        press(bench, "Passes")
        press(bench, "Run FoldShapes earlier")
        assert session.trace(2).step_names[3:5] == ["FoldShapes", "DeadCodeElimination"]
        press(bench, "Copy as Python")
        assert saved(bench, "Save as .py") == to_python(session.trace(2))
        press(bench, "Compare")
        press(bench, "IR side by side")
        assert session.state["compare"] == 1
        assert bench.errors == []


def test_a_pass_defined_later_is_offered_and_its_error_shown(browser, session):
    with Bench(browser, session, "whatif") as bench:

        @passes.module_pass(name="<b>Late</b>")
        def Late(module):
            raise RuntimeError("no <i>luck</i>")

        bench.page.get_by_label("Pass to insert").focus()
        bench.settle()
        bench.page.get_by_label("Pass to insert").select_option(label="<b>Late</b>")
        press(bench, "Insert")
        assert "no <i>luck</i>" in bench.view("whatif").inner_text()
        bench.page.get_by_role("checkbox", name="<b>Late</b>").click()
        bench.settle()
        assert session.state["branch"] == 2 and not session.trace(2).failure
        assert bench.errors == []


def test_a_typo_is_underlined_and_the_corrected_text_applied(browser, session):
    session.update(step=4)
    with Bench(browser, session, "whatif") as bench:
        page = bench.page
        press(bench, "Edit IR")
        page.locator(".cm-content").get_by_text("relu", exact=True).dblclick()
        page.keyboard.type("rleu")
        assert page.locator(".cm-lintRange-error").first.inner_text().startswith("rleu")
        assert "Did you mean relu" in page.locator(".tg-whatif-verdict.tg-error").inner_text()

        bench.update(step=0)  # a draft outlives a look at another step
        assert "rleu" not in page.locator(".cm-content").inner_text()
        bench.update(step=4)
        page.locator(".cm-content").get_by_text("rleu", exact=True).last.dblclick()
        page.keyboard.type("abs")
        page.get_by_text("Valid. Changed: main.").wait_for()
        page.keyboard.press("Control+Enter")
        bench.settle()
        branch = session.trace(session.state["branch"])
        assert (branch.reused_steps, branch.steps[5].name) == (5, "EditIR")
        assert "abs(" in page.locator(".cm-content").inner_text()
        press(bench, "Undo")
        assert "relu(" in page.locator(".cm-content").inner_text()
        assert bench.errors == []


def test_decisions_filter_select_and_override(browser, session):
    with Bench(browser, session, "decisions") as bench:
        page, rows = bench.page, bench.page.locator(".tg-decisions tbody tr")
        page.get_by_label("Topic").select_option("fusion")
        page.get_by_label("Outcome").select_option("refused")
        assert all("refused" in each and "not fused" in each for each in rows.all_inner_texts())
        page.get_by_label("Outcome").select_option("")

        press(bench, "Forbid the fusion of votes")
        assert "kernel calls" in page.locator(".tg-outcome-line").inner_text()
        page.locator("tr", has_text="you forbade it").click()
        page.get_by_label("Selection only").check()
        assert session.state["selection"]["nodes"] == ["main/votes"]
        assert all("matmul" in each for each in rows.all_inner_texts())
        press(bench, "Allow the fusion of votes")
        assert session.state["branch"] == 0
        assert bench.errors == []


def test_ten_thousand_remarks_are_paged_searched_and_saved_with_no_kernel(browser):
    @passes.module_pass
    def Chatty(module):
        for number in range(10_000):
            passes.remark(f'=<b>"remark"</b>, no{number:05}')
        return module

    with tg.PassContext(config={"add_graph_pass": [("InferType", Chatty)]}):
        session = session_of(tg.trace(tg.examples.stroke_classifier()))
    view, start = find_view("decisions"), opening(session)
    start["answers"] += answered(session, view, view.offline(session))
    with Bench(browser, session, "decisions", opening=start) as bench:
        page, rows = bench.page, bench.page.locator(".tg-decisions tbody tr")
        press(bench, "Next page")
        assert rows.count() == 100 and "no00100" in rows.first.inner_text()
        page.get_by_label("Search").fill("no09999")
        [_, row] = csv.reader(io.StringIO(saved(bench, "Save as CSV")))
        assert row[4] == '\'=<b>"remark"</b>, no09999'
        assert not [each for each in bench.received if each.get("request") == "rows"]
        assert bench.errors == []
