"""The Graph view in Chromium."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect
from support.graphs import AWKWARD, layered_model, nameless_program, step_named, unstarted
from support.harness import Bench, chromium

import tensorglass as tg
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.graph import VIEW
from tensorglass.workbench.views.opening import answered, opening

REPEAT = "/encoder/layer.0 … layer.5"

# A worker that never answers, as Graphviz does not on a graph that is too much for it.
STALL = """() => {
    const { postMessage, terminate } = Worker.prototype;
    Worker.prototype.postMessage = () => {};
    Worker.prototype.terminate = function () {
        Worker.prototype.postMessage = postMessage;
        window.wasEnded = true;
        terminate.call(this);
    };
}"""


@pytest.fixture
def show():
    benches = []

    def show(trace, step=None, **options):
        session = session_of(trace)
        session.update(step=step_named(trace, step) if step else 0)
        with chromium() as browser:
            benches.append(Bench(browser, session, "graph", **options))
        benches[-1].page.wait_for_selector(".tg-shape")
        return benches[-1]

    yield show
    for bench in benches:
        with bench:
            assert bench.errors == []


def strokes():
    return tg.trace(tg.examples.stroke_classifier())


def shape(bench, id):
    return bench.page.locator(f'.tg-shape[data-id="{id}"]')


def details(bench):
    return bench.page.locator(".tg-graph-details")


def click_edge(bench, value):
    edge = bench.page.locator(".edge", has=bench.page.locator("title", has_text=f"{value}:"))
    edge.first.click()


def test_clicking_a_node_selects_its_source(show):
    bench = show(strokes())
    shape(bench, "operator strong").click()
    bench.settle()
    selection = bench.session.state["selection"]
    assert selection["nodes"] == ["main/strong"]
    assert "relu(scaled)" in bench.session.origins.span(selection["origins"][0]).text
    expect(details(bench)).to_contain_text("strong: f32[n, 4, 16, 16] = relu(scaled)")


def test_an_edge_gives_its_reason_and_a_fusion_can_be_forbidden(show):
    bench = show(strokes(), "FuseOps")
    click_edge(bench, "seen")
    expect(details(bench)).to_contain_text("max is not fused into matmul")
    expect(bench.page.get_by_role("button", name="Forbid")).to_have_count(0)
    click_edge(bench, "votes")
    bench.page.get_by_role("button", name="Forbid").click()
    shape(bench, "fused scores").wait_for(state="detached")
    assert bench.session.trace(1).edit.args == ("votes",)
    click_edge(bench, "votes")
    expect(details(bench)).to_contain_text("you forbade it")


def test_groups_open_and_close_and_stay_so_from_step_to_step(show):
    trace = tg.trace(layered_model())
    bench = show(trace)
    shape(bench, REPEAT).dblclick()
    shape(bench, f"{REPEAT}/layer.1").locator(".tg-toggle").click()
    shape(bench, "operator relu_1").wait_for()
    bench.update(step=step_named(trace, "FuseOps"))
    expect(shape(bench, "fused relu_1").locator(".tg-mark")).to_have_text("+")
    expect(shape(bench, f"{REPEAT}/layer.2").locator(".tg-mark")).to_have_text("+1")
    bench.page.locator(".tg-stub").first.click()
    expect(details(bench)).to_contain_text("6 different kernels read it")
    shape(bench, REPEAT).locator(".tg-toggle").click()
    expect(shape(bench, REPEAT)).to_have_attribute("aria-expanded", "false")


def test_a_selection_from_elsewhere_is_revealed(show):
    trace = unstarted(nameless_program(2000))
    bench = show(trace)
    origins = bench.session.origins.ids(trace.source["main"].bindings[1233].origins)
    bench.update(selection={"origins": origins, "nodes": []})
    expect(shape(bench, "operator v1234")).to_be_in_viewport()
    expect(bench.page.locator(".tg-related")).to_have_attribute("data-node", "main/v1234")


def test_search_marks_closed_groups_and_enter_goes_to_each_match(show):
    bench = show(unstarted(layered_model()))
    search = bench.page.get_by_label("Find a node")
    search.fill("RELU")
    expect(bench.page.locator(".tg-match")).to_have_attribute("data-id", REPEAT)
    for place, id in [("1 of 6", "operator relu"), ("2 of 6", "operator relu_1")]:
        search.press("Enter")
        expect(bench.view("graph")).to_contain_text(place)
        expect(shape(bench, id)).to_be_in_viewport()


def test_the_keyboard_walks_selects_opens_and_explains(show):
    bench = show(unstarted(layered_model()))
    keyboard = bench.page.keyboard
    bench.page.locator(".tg-graph-canvas").focus()
    for key in ["End", "Shift+ArrowUp"]:
        keyboard.press(key)
    expect(shape(bench, REPEAT)).to_be_focused()
    keyboard.press("Space")
    shape(bench, f"{REPEAT}/layer.0").wait_for()
    for key in ["ArrowDown", "Enter"]:
        keyboard.press(key)
    bench.settle()
    assert len(bench.session.state["selection"]["origins"]) == 4
    for key in ["Tab", "Enter"]:
        keyboard.press(key)
    expect(details(bench)).to_contain_text("in memory")


def test_zooming_and_dragging_hold_across_a_step(show):
    trace = strokes()
    bench = show(trace, "RecognizePatterns")
    node, mouse = shape(bench, "operator pooled").locator(".tg-body"), bench.page.mouse
    small = node.bounding_box()
    for _ in range(3):
        bench.page.get_by_label("Zoom in").click()
    zoomed = node.bounding_box()
    assert zoomed["width"] == pytest.approx(small["width"] * 1.25**3, rel=0.02)
    mouse.move(100, 400)
    mouse.down()
    mouse.move(100, 340, steps=3)
    mouse.up()
    dragged = node.bounding_box()
    assert dragged["y"] == pytest.approx(zoomed["y"] - 60, abs=2)

    bench.update(step=step_named(trace, "FoldBatchNorm"))
    bench.page.wait_for_selector(".tg-shape.tg-removed")
    bench.page.wait_for_function("document.getAnimations().length == 0")
    assert node.bounding_box() == pytest.approx(dragged, abs=2)
    bench.page.get_by_role("button", name="Fit").click()
    for end in ["input images", "output probabilities"]:
        expect(shape(bench, end)).to_be_in_viewport(ratio=1)


def test_a_metric_is_written_on_the_nodes(show):
    bench = show(unstarted(layered_model()))
    bench.page.get_by_label("Metric").select_option("weights")
    expect(shape(bench, REPEAT).locator(".tg-amount")).to_have_text("1.73 kB")


def test_an_endless_layout_can_be_cancelled_and_the_next_one_works(show):
    bench = show(unstarted(layered_model()))
    bench.page.evaluate(STALL)
    shape(bench, REPEAT).locator(".tg-toggle").click()
    bench.page.get_by_role("button", name="Cancel").click()
    bench.page.wait_for_function("window.wasEnded")
    shape(bench, REPEAT).locator(".tg-toggle").click()
    shape(bench, f"{REPEAT}/layer.0").wait_for()


def test_awkward_names_stay_text_on_the_page_and_in_the_saved_file(show):
    bench = show(unstarted(layered_model(layers=1, stem=AWKWARD)), theme="dark")
    shape(bench, "operator multiply").click()
    expect(details(bench)).to_contain_text(AWKWARD)
    assert bench.page.locator("img").count() == 0
    with bench.page.expect_download() as saved:
        bench.page.get_by_role("button", name="SVG").click()
    text = Path(saved.value.path()).read_text()
    texts = [each.text for each in ElementTree.fromstring(text).findall(".//{*}text")]
    assert any(each.endswith("\\N &lt; '\\.0") for each in texts)
    assert "var(" not in text
    assert "color(" not in text


def test_stepping_and_opening_need_no_kernel(show):
    trace = tg.trace(layered_model())
    session = session_of(trace)
    packed = opening(session, [VIEW])
    packed["assets"]["layout-worker.js"] = read_asset("layout-worker.js")
    packed["answers"] += answered(session, VIEW, VIEW.offline(session))
    packed["state"] = {**session.state, "step": step_named(trace, "FuseOps") - 1}
    bench = show(trace, offline=True, opening=packed)
    for id in [REPEAT, f"{REPEAT}/layer.0"]:
        shape(bench, id).locator(".tg-toggle").click()
    shape(bench, "operator relu").click()
    bench.page.keyboard.press("ArrowRight")
    shape(bench, "fused relu").wait_for()
    shape(bench, f"{REPEAT}/layer.3").locator(".tg-toggle").click()
    expect(details(bench)).to_contain_text("This file holds no drawing")
    assert bench.received == []
