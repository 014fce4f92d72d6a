"""The Placement view: its answers, and step by step in a browser."""

import numpy as np
import pytest
from support.harness import Bench, chromium
from support.placed import program

import tensorglass as tg
from tensorglass.compiler.driver.build import attempt
from tensorglass.workbench.session.script import to_python
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.placement import VIEW
from tensorglass.workbench.views.registry import all_views

SPLIT = "def main(x, w, b):\n h = x @ w\n z = on(h, C1/A) + b\n return relu(z)"
CONFLICT = "def main(x, y):\n p = relu(pin(x, C))\n q = tanh(pin(y, G))\n return p * q"
EVERYTHING = """
def nothing(a):
    return ()
def count(n: i64[()], a) -> T:
    return a if n <= 0 else count(n - 1, on(tanh(a), C1) + 1)
def main(n: i64[()], t: tuple[T, T]):
    a, b = t
    nothing(a)
    def scale(c):
        return c * b
    return count(n, scale(a)), (split(b, 2), scale)
"""
AT = {"branch": 0, "run": 0, "function": None}


def test_the_drawing_has_places_and_copies():
    session = session_of(tg.trace(program(SPLIT)))
    drawn = VIEW.ask(session, "draw", AT)
    assert drawn["places"]["x"] == ("cpu:1", "A")
    assert drawn["places"]["z"] == ("cpu:0", "")
    assert drawn["total"] == "1 copy, 64 B"
    assert "64 B" in drawn["dot"]
    assert [box["values"] for box in drawn["boxes"] if box["isCopy"]] == [["h_cpu0"]]
    assert "h is copied from cpu:1/A to cpu:0" in VIEW.static(session, session.state)
    ends = VIEW.ask(session, "why", {**AT, "value": "h_cpu0"})["chains"]
    assert [each["title"] for each in ends] == ["Why h is on cpu:1/A", "Why z is on cpu:0"]


def test_the_solvers_last_step_is_the_plan():
    session = session_of(tg.trace(program(SPLIT)))
    drawn = VIEW.ask(session, "draw", {**AT, "solving": True})
    first, last = (VIEW.ask(session, "stage", {**AT, "done": n}) for n in (0, drawn["steps"]))
    assert set(first["places"].values()) == {("?", "")}
    assert last["places"] == drawn["places"]


def test_a_branch_that_places_is_copied_as_python():
    branch = tg.trace(tg.examples.stroke_classifier()).placing("votes", "cpu:1", scope="A")
    assert branch.executable.stats()["device_copies"] == 2
    names = {}
    exec(to_python(branch.without("FuseOps")), names)
    assert tg.structural_equal(names["trace"].parent.steps[-1].after, branch.steps[-1].after)
    with pytest.raises(tg.Error, match="no node or value called 'vote'"):
        branch.placing("vote", "cpu:1")


def test_every_view_can_show_control_flow_on_devices():
    session = session_of(tg.trace(program(EVERYTHING)))
    for view in all_views():
        assert view.static(session, session.state)
        is_slow = view.name in ("llvm", "loops")
        questions = list(view.offline(session)) if view.offline and not is_slow else []
        assert all(view.ask(session, *each) or view.name == "check" for each in questions[::3])


def test_placing_an_operator_in_the_browser():
    session = session_of(tg.trace(tg.examples.stroke_classifier()))
    with chromium() as browser, Bench(browser, session, views="placement") as bench:
        page = bench.page
        panel = page.locator(".tg-placement-panel")
        page.click('.tg-shape[data-node="main/votes"]')
        page.click('.tg-shape[data-node="main/scores"]', modifiers=["Shift"])
        page.get_by_text("would make 2 copies").wait_for()
        page.get_by_role("button", name="Place", exact=True).click()
        panel.get_by_text("scores is placed on cpu:1").wait_for()
        assert page.locator(".tg-shape.tg-copy").count() == 2
        assert session.label(1) == "votes, scores on cpu:1"
        exe = session.trace(1).executable
        scores = tg.VirtualMachine(exe, exe.devices)["main"](tg.examples.stroke_images())
        np.testing.assert_array_equal(scores.argmax(axis=1), range(6))

        page.get_by_label("Device for the selection").select_option("cuda:0")
        page.get_by_role("button", name="Place", exact=True).click()
        panel.get_by_text("scores is placed on cuda:0").wait_for()
        page.locator(".tg-where", has_text="cuda:0").first.wait_for()
        assert bench.errors == []


def test_a_conflict_and_the_solver_in_the_browser():
    session = session_of(attempt(program(CONFLICT)))
    with chromium() as browser, Bench(browser, session, views="placement") as bench:
        page = bench.page
        page.get_by_text("What asks for cpu:2").wait_for()
        assert {"A", "B", "A B"} == set(page.locator("svg .tg-letter").all_text_contents())
        page.get_by_label("Step the solver").check()
        page.get_by_text("Every place is open").wait_for()
        assert page.locator("svg .tg-device").count() == 0
        page.get_by_label("The next step").click()
        page.get_by_text("on_device puts x on cpu:0").wait_for()
        page.get_by_label("Solver step").press("End")
        page.get_by_text("They conflict.").wait_for()
        assert bench.errors == []
