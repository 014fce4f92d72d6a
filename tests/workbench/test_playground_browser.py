"""The playground in Chromium."""

import pytest
from playwright.sync_api import expect
from support.harness import Bench, chromium
from support.playground import KERNELS, MODEL

import tensorglass as tg
from tensorglass.workbench.session.session import session_of

PATIENCE = 60_000


@pytest.fixture
def open_on():
    with chromium() as browser:
        benches = []

        def open_on(program):
            benches.append(Bench(browser, session_of(tg.trace(program)), "playground"))
            return benches[-1]

        yield open_on
        for bench in benches:
            with bench:
                assert bench.errors == []


def shows(page, selector, text):
    expect(page.locator(selector).first).to_contain_text(text, timeout=PATIENCE)


def asked(bench, request):
    return [each["params"] for each in bench.received if each.get("request") == request]


def test_a_slider_changes_the_nest_and_outdates_the_time(open_on):
    bench = open_on(KERNELS["matmul"])
    page, yours = bench.page, ".tg-play-timings tbody tr"
    shows(page, yours, "correct")
    slider = page.get_by_label("Tile size of j")
    before = len(asked(bench, "arrange"))
    state = slider.evaluate(
        """slider => {
            for (const at of [1, 2, 4, 5, 4, 3]) {
                slider.value = at;
                slider.dispatchEvent(new Event("input"));
            }
            return document.querySelector(".tg-play-timings tbody tr").textContent;
        }"""
    )
    assert "stale" in state
    shows(page, ".tg-code", "for j_inner in range(4)")
    shows(page, yours, "correct")
    assert [each["settings"]["tiles"] for each in asked(bench, "arrange")[before:]] == [
        {"j": 2},
        {"j": 4},
    ]
    assert {"j": 2} not in [each["settings"]["tiles"] for each in asked(bench, "measure")]

    page.get_by_label("n =").fill("10")
    page.keyboard.press("Enter")
    shows(page, ".tg-play-figures", "a 10\N{MULTIPLICATION SIGN}12")
    page.get_by_role("button", name="Python").click()
    shows(page, ".tg-code", ".split('j', 4")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator(".tg-code")).not_to_contain_text("split", timeout=PATIENCE)
    expect(slider).to_have_value("0")


def test_loops_move_by_key_and_by_drag_and_an_illegal_order_is_refused(open_on):
    bench = open_on(KERNELS["stencil"])
    page = bench.page
    chips = page.locator(".tg-play-order button")
    chips.first.press("ArrowRight")
    shows(page, ".tg-play-body .tg-error", "reads y[i - 1, j + 1]")
    expect(chips.last).to_be_focused()
    assert bench.session.state["step"] == 0
    chips.last.drag_to(chips.first, target_position={"x": 2, "y": 8})
    expect(chips).to_have_text(["i", "j"])
    expect(page.locator(".tg-play-body .tg-error").first).to_be_empty(timeout=PATIENCE)


def test_the_player_runs_to_the_end(open_on):
    page = open_on(KERNELS["triangle"]).page
    page.get_by_label("Position in the run").press("ArrowRight")
    shows(page, ".tg-play-footer", "i = 0, k = 0")
    shows(page, ".tg-line[aria-current]", "total + x[i, k]")
    page.get_by_role("button", name="Play", exact=True).click()
    shows(page, ".tg-play-footer", "i = 6")
    shows(page, ".tg-play-accesses button", "Play")


def test_it_follows_the_selection(open_on):
    bench = open_on(MODEL)
    softmax = next(each for each in MODEL["main"].bindings if each.op.name == "softmax")
    bench.update(selection={"origins": bench.session.origins.ids(softmax.origins), "nodes": []})
    shows(bench.page, ".tg-code", "peak")
