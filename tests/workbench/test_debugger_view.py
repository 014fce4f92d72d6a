import numpy as np
import pytest
from playwright.sync_api import expect
from support.bytecode import program, r0, r1
from support.chromium import browser
from support.harness import Bench
from support.wrong_passes import HatesPools

import tensorglass as tg
from tensorglass.runtime.executable import Builtin, Call, Goto, If, Ret
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view

VIEW = find_view("debugger")

LOGARITHM = """
@graph
def main(x: f32[n, 20]):
    shifted = softmax(x) - 0.01
    logs = log(shifted)
    return softmax(logs)
"""


def ask(session, request, branch=0, **params):
    return VIEW.ask(session, request, {"branch": branch, **params})


def spiky():
    """Only the element at [7, 13] is small enough to have no logarithm."""
    x = np.zeros((9, 20), "f4")
    x[7, 13] = -9
    return x


def test_from_a_breakpoint_to_the_first_nan():
    trace = tg.trace(tg.parse(LOGARITHM)).without("FuseOps")
    debugger = trace.debug(spiky())
    session = session_of(trace)
    session.update(branch=1)
    with Bench(browser(), session, "debugger") as bench:
        view = bench.view("debugger")
        headline, lines = view.get_by_role("status"), view.locator(".tg-debug-line")
        call = lines.filter(has_text="call  log")
        call.get_by_role("checkbox").click()
        expect(call.get_by_role("checkbox")).to_be_checked()
        assert not session.state["selection"]["origins"]
        view.get_by_role("button", name="Run").click()
        expect(call).to_have_attribute("aria-current", "step")
        expect(view.locator(".tg-debug-registers")).to_contain_text("not yet written")

        view.get_by_label("Stop at the first NaN").check()
        bench.page.keyboard.press("c")
        expect(headline).to_contain_text("wrote a NaN")
        assert debugger.nan.index == (7, 13)
        expect(view.locator(".tg-debug-values .tg-debug-nan")).to_have_text(["NaN"])
        view.get_by_label("Index on axis 0").fill("0")
        bench.page.keyboard.press("Enter")
        expect(view.locator(".tg-debug-values .tg-debug-nan")).to_have_count(0)

        call.click()
        bench.settle()
        [origin] = session.state["selection"]["origins"]
        assert "log(shifted)" in session.origins.span(origin).text
        expect(view.locator(".tg-debug-register.tg-related")).to_contain_text("1 NaN")
        bench.page.keyboard.press("b")
        expect(call.get_by_role("checkbox")).not_to_be_checked()
        view.get_by_role("button", name="r0").click()
        expect(view.locator(".tg-debug-tensor")).to_contain_text("min -9")

        debugger.run()
        bench.page.mouse.move(0, 0)
        view.hover()
        expect(headline).to_contain_text("Finished")
        expect(view.locator(".tg-debug-tensor")).to_contain_text("NaN 20 of 180")
        assert not bench.errors


def test_stop_ends_a_loop_and_the_tabs_wrap():
    trace = tg.trace(tg.parse("@graph\ndef main():\n    return 1.0"))
    forever = [Call(r0, Builtin.MOVE, (1,)), If(r0, 3), Call(r1, Builtin.MOVE, (r0,)), Goto(-2)]
    trace._generate.executable = program([], [*forever, Ret(r0)])
    with Bench(browser(), session_of(trace), width=800) as bench:
        view, tabs = bench.view("debugger"), bench.page.get_by_role("tab")
        assert tabs.first.bounding_box()["y"] < tabs.last.bounding_box()["y"]
        bench.page.get_by_role("tab", name="Debugger").click()
        view.get_by_role("button", name="Run").click()
        view.get_by_role("button", name="Stop", exact=True).click()
        expect(view.get_by_role("status")).to_contain_text("Paused before main:")
        assert trace.debugging.debugger.executed > 4 and not bench.errors
        bench.page.set_viewport_size({"width": 320, "height": 680})
        expect(bench.page.get_by_role("combobox", name="View")).to_be_visible()


def test_other_branches_borrow_the_users_inputs():
    trace = tg.trace(tg.parse(LOGARITHM))
    session = session_of(trace)
    assert ask(session, "look")["seed"] == 0
    x = spiky()
    trace.debug(x=x)
    x[:] = 0
    branch = session.add_branch(trace.without("FuseOps"))
    assert ask(session, "look", branch)["seed"] is None
    tensor = ask(session, "tensor", branch, name="r0", frame=0, corner=[7, 13])
    assert tensor["grid"]["rows"][0][:2] == ["-9", "0"]


def test_other_inputs_mend_a_division_by_zero_and_keep_the_breakpoints():
    quotient = tg.parse("@graph\ndef main(x: i32[n], y: i32[n]):\n    return x / y")
    session = session_of(tg.trace(quotient))
    ask(session, "command", name="run")
    assert "division by zero" in ask(session, "look")["headline"]
    ask(session, "set_break", where="main", function=None, is_on=True)
    ask(session, "reseed")
    ask(session, "reseed")
    ask(session, "command", name="run")
    stop = ask(session, "look")
    assert (stop["status"], stop["breakpoints"]) == ("finished", [("main", 0)])


def test_it_says_why_there_is_nothing_to_run():
    trace = tg.trace(tg.examples.stroke_classifier())
    session = session_of(trace)
    assert "vm.alloc_tensor" in VIEW.static(session, session.state)
    session.update(branch=session.add_branch(trace.inserting(HatesPools, None)))
    assert "HatesPools failed" in ask(session, "look", 1)["obstacle"]
    assert ask(session, "listing", 1) == []
    assert "&lt;b&gt;a pool" in VIEW.static(session, session.state)

    foreign = tg.trace(tg.parse(LOGARITHM), target="cpu -arch=riscv64")
    assert "another processor" in ask(session_of(foreign), "look")["obstacle"]
    with pytest.raises(tg.Error, match="another processor"):
        foreign.debug()
