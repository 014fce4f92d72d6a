import numpy as np
import pytest
from playwright.sync_api import expect
from support.chromium import browser
from support.harness import Bench
from support.wrong_passes import DropsRelu, HatesPools, ReluIsAbs

import tensorglass as tg
from tensorglass.compiler.driver.checking.work import Job
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view

VIEW = find_view("check")


@pytest.fixture
def trace():
    return tg.trace(tg.examples.stroke_classifier())


def session_on(trace):
    session = session_of(trace)
    session.update(branch=session.branches.index(trace))
    return session


def test_one_button_names_the_pass_and_shows_a_small_program(trace):
    branch = trace.inserting(ReluIsAbs, "FoldConstant")
    session = session_on(branch)
    with Bench(browser(), session, "check") as bench:
        view = bench.view("check")
        view.get_by_role("button", name="Check every stage").click()
        expect(view.locator(".tg-check-reproducer")).to_contain_text("after = ReluIsAbs(mod)")
        expect(view.locator(".tg-check-verdict")).to_contain_text("ReluIsAbs is the first pass")
        expect(view.locator("[data-change=del]")).to_contain_text("relu(scaled)")
        expect(view.locator("[data-change=ins]")).to_contain_text("abs(scaled)")
        expect(view.get_by_role("row", name="relu-is-abs")).to_be_visible()
        expect(view).to_contain_text(str(branch.last_blame.trial.actual[0].max()))

        view.locator("[data-change=del]").click()
        bench.settle()
        [origin] = session.state["selection"]["origins"]
        assert "relu(scaled)" in session.origins.span(origin).text
        view.locator("[data-outcome=wrong]").press("Enter")
        bench.settle()
        assert branch.steps[session.state["step"]].name == "ReluIsAbs"
        with bench.page.expect_download() as saved:
            view.get_by_role("button", name="Save as text").click()
        assert branch.last_blame.reproducer.strip() in saved.value.path().read_text()

        bench.update(branch=0)
        expect(view.locator(".tg-check-verdict")).to_have_count(0)
        view.get_by_role("button", name="Check every stage").click()
        expect(view.locator(".tg-check-verdict")).to_contain_text("✓ No pass changes the result")
        assert not bench.errors


def test_progress_shows_and_stop_keeps_what_was_found(trace, monkeypatch):
    monkeypatch.setattr(Job, "SLICE_SECONDS", 0)
    session = session_on(trace)
    with Bench(browser(), session, "check") as bench:
        view = bench.view("check")
        # Stop is pressed from inside the page, as soon as a step has its verdict.
        bench.page.evaluate("""() => new MutationObserver((_, observer) => {
            if (!document.querySelector("[data-outcome=agrees]")) return;
            observer.disconnect();
            const button = document.querySelector(".tg-view-check .tg-primary");
            const activity = document.querySelector(".tg-check-activity");
            window.seen = [button.textContent, activity.textContent];
            button.click();
        }).observe(document.body, {subtree: true, childList: true})""")
        view.get_by_role("button", name="Check every stage").click()
        expect(view.locator(".tg-check-verdict")).to_contain_text("The check was stopped")
        label, activity = bench.page.evaluate("seen")
        assert label == "Stop" and any(step.name in activity for step in trace.steps)
        assert 0 < len(trace.last_blame.verdicts) < len(trace.steps)


def test_a_check_from_python_shows_and_lends_its_inputs(trace):
    session = session_on(trace)
    images = tg.examples.stroke_images()
    with Bench(browser(), session, "check") as bench:
        trace.blame(images)
        bench.view("check").hover()
        expect(bench.view("check")).to_contain_text("Your inputs: f32[6, 1, 16, 16]")
    branch = session.add_branch(trace.without("FuseOps"))
    VIEW.ask(session, "start", {"branch": branch})
    np.testing.assert_array_equal(session.trace(branch).last_blame.source_inputs[0], images)


@pytest.mark.parametrize(
    ("wrong", "words"), [(HatesPools, "&lt;b&gt;a pool"), (DropsRelu, "makes invalid IR")]
)
def test_a_failed_branch_shows_as_text_live_and_static(trace, wrong, words):
    branch = trace.inserting(wrong, None)
    session = session_on(branch)
    branch.blame()
    live = VIEW.ask(session, "latest", {"branch": 1, "with_data": True})["html"]
    for html in (live, VIEW.static(session, session.state)):
        assert words in html and "<b>a pool" not in html and "Reduced program" in html
