"""The JupyterLab extension with notebooks: the side panel, docked tabs and saved outputs."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.lab import (
    output_of,
    restart_kernel,
    run_cell,
    run_command,
    start_cell,
    wait_for_lab,
    wait_for_notebook,
)

from tensorglass.workbench.extension.compilations import LIMIT

NOTEBOOK = "panel.ipynb"
MARKUP = "<img src=x>"

CELLS = {
    "explore": """
import tensorglass as tg
explorer = tg.explore(tg.examples.stroke_classifier())
explorer
""",
    "step": "print('at', explorer.trace.steps[explorer.step].name)",
    "untouched": "import sys; print('imported', 'tensorglass' in sys.modules)",
    "held": """
import pathlib, time
import tensorglass as tg

@tg.passes.graph_pass
def Held(function):
    while not pathlib.Path("go on").exists():
        time.sleep(0.05)
    return function

with tg.PassContext(config={"add_graph_pass": [("FoldBatchNorm", Held)]}):
    executable = tg.compile(tg.examples.stroke_classifier())
""",
    "broken": f"""
import tensorglass as tg

@tg.passes.graph_pass
def Broken(function):
    raise ValueError("{MARKUP}")

with tg.PassContext(config={{"add_graph_pass": [("FoldBatchNorm", Broken)]}}):
    tg.compile(tg.examples.stroke_classifier())
""",
    "many": """
import gc, weakref
import tensorglass as tg

text = "@graph\\ndef main(x: f32[4]):\\n    return relu(x)"
traces = [weakref.ref(tg.trace(tg.parse(text, source_name=f"tiny{i}"))) for i in range(12)]
""",
    "alive": "gc.collect(); print('alive', sum(each() is not None for each in traces), 'traces')",
    "crash": "import os; os._exit(1)",
}


def index_of(name):
    return list(CELLS).index(name)


def run(page, name):
    return run_cell(page, index_of(name))


@pytest.fixture(scope="module")
def opened(lab):
    lab.write_notebook(NOTEBOOK, [source.strip() for source in CELLS.values()])
    with lab.page(NOTEBOOK, width=1600, height=1300) as page:
        run_command(page, "tensorglass:show-panel")
        yield page


@pytest.fixture
def page(opened):
    """Each test starts with an empty panel and no docked tabs."""
    yield opened
    opened.evaluate("""() => [...jupyterapp.shell.widgets("main")]
        .filter(tab => tab.id.startsWith("tensorglass-")).forEach(tab => tab.close())""")
    wait_for_notebook(opened, NOTEBOOK)
    run_command(opened, "tensorglass:drop-all")
    expect(entries(opened)).to_have_count(0)


def entries(page):
    return page.locator(".tgl-entry")


def step(page, name):
    return page.locator(".tgl-step").filter(has=page.get_by_text(name, exact=True)).first


def dock(page, title):
    page.locator(".tgl-docks").get_by_role("button", name=title, exact=True).click()
    tab = page.locator(".tgl-tab:visible")
    expect(tab.locator(".tg-pane").first).to_be_visible()
    return tab


def test_a_kernel_is_left_alone_until_it_imports_tensorglass(page):
    expect(page.locator(".tgl-panel")).to_contain_text("Nothing yet")
    expect(run(page, "untouched")).to_have_text("imported False")
    assert page.evaluate("notebookUnderTest.model.cells.get(2).executionCount") == 1


def test_passes_appear_while_the_cell_that_imports_is_still_running(lab, page):
    start_cell(page, index_of("held"))
    try:
        expect(page.locator(".tgl-step").last).to_contain_text("FoldBatchNorm")
        expect(entries(page)).to_contain_text("Compiling")
    finally:
        (lab.folder / "go on").touch()
    expect(page.locator(".tgl-step").last).to_contain_text("GenerateCode")
    expect(entries(page)).not_to_contain_text("Compiling")
    expect(entries(page).locator("b")).to_have_text("stroke_classifier")


def test_a_failure_shows_as_text_and_its_good_steps_open(page):
    run(page, "broken")
    expect(entries(page)).to_contain_text("Failed in Broken")
    expect(entries(page).locator(".tgl-error")).to_contain_text(MARKUP)
    expect(page.locator(".tgl-panel img")).to_have_count(0)
    step(page, "FoldBatchNorm").click()
    expect(page.locator(".tgl-tab")).to_contain_text("After FoldBatchNorm")


def test_only_a_few_traces_are_kept_and_a_docked_one_stays(page):
    run(page, "explore")
    dock(page, "Graph")
    run(page, "many")
    names = [f"tiny{number}" for number in range(11, 12 - LIMIT, -1)]
    expect(entries(page).locator("b")).to_have_text([*names, "stroke_classifier"])
    expect(run(page, "alive")).to_have_text(f"alive {LIMIT - 1} traces")
    page.get_by_role("button", name="Drop this compilation").first.click()
    expect(run(page, "alive")).to_have_text(f"alive {LIMIT - 2} traces")
    page.get_by_role("button", name="Drop all").click()
    expect(run(page, "alive")).to_have_text("alive 0 traces")
    expect(page.locator(".tgl-tab")).to_contain_text("This compilation is gone")


def test_the_panel_a_tab_and_the_inline_explorer_are_linked(page):
    inline = run(page, "explore")
    tab = dock(page, "Source")
    step(page, "FoldBatchNorm").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(step(page, "FoldBatchNorm")).to_have_attribute("aria-current", "step")
    expect(inline).to_contain_text("After FoldBatchNorm")
    tab.locator("[data-origins]", has_text="batch_norm(").first.click()
    expect(inline.locator(".tg-related", has_text="batch_norm").first).to_be_visible()
    expect(run(page, "step")).to_have_text("at FoldBatchNorm")


def test_an_inline_explorer_docks_even_when_the_panel_has_dropped_it(page):
    inline = run(page, "explore")
    page.get_by_role("button", name="Drop this compilation").click()
    expect(entries(page)).to_have_count(0)
    inline.get_by_role("tab", name="Source").click()
    inline.get_by_role("button", name="Dock as a tab").click()
    expect(page.get_by_role("tab", name="Source: stroke_classifier")).to_be_visible()
    expect(page.locator(".tgl-tab")).to_contain_text("batch_norm(")
    assert page.locator(".tgl-tab").bounding_box()["x"] > inline.bounding_box()["x"]


def test_the_palette_docks_a_view(page):
    run(page, "explore")
    expect(entries(page)).to_have_count(1)
    run_command(page, "apputils:activate-command-palette")
    page.keyboard.type("Open a View in a Tab")
    page.locator(".lm-CommandPalette-item", has_text="Open a View in a Tab").click()
    page.locator(".jp-Dialog select").select_option("Graph")
    page.locator(".jp-Dialog").get_by_role("button", name="Open").click()
    expect(page.locator(".tgl-tab svg [data-origins]").first).to_be_visible()


def test_the_panel_and_tabs_follow_the_theme(page):
    run(page, "explore")
    surfaces = [page.locator(".tgl-panel"), dock(page, "Source").locator(".tg-frame")]
    for theme, channel in [("Dark", r"\d\d?"), ("Light", "255")]:
        run_command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
        for surface in surfaces:
            expect(surface).to_have_css(
                "background-color", re.compile(rf"rgb\(({channel},? ?){{3}}\)")
            )


@pytest.mark.parametrize("how", ["restart", "crash"])
def test_a_new_kernel_leaves_tabs_stale_until_the_next_compilation(page, how):
    inline = run(page, "explore")
    tab = dock(page, "Source")
    if how == "restart":
        restart_kernel(page)
    else:
        start_cell(page, index_of("crash"))
        page.locator(".jp-Dialog").get_by_role("button", name="Ok").click()
    expect(tab).to_contain_text("This compilation is gone")
    expect(entries(page)).to_have_count(0)
    expect(inline.locator(".jp-RenderedHTML")).to_contain_text("FoldBatchNorm")
    run(page, "explore")
    expect(entries(page)).to_have_count(1)
    expect(inline.locator(".tg-workbench")).to_be_visible()
    tab.get_by_role("button", name="Show the newest").click()
    expect(tab).to_contain_text("batch_norm(")


def test_a_reloaded_page_gets_everything_back(lab, page):
    run(page, "explore")
    dock(page, "Source")
    run_command(page, "docmanager:save-all")
    wait_for_layout_to_be_saved(lab, page, "tensorglass-tabs")
    page.reload()
    wait_for_lab(page)
    wait_for_notebook(page, NOTEBOOK)
    expect(page.locator(".tgl-tab")).to_contain_text("batch_norm(")
    step(page, "FuseOps").click()
    expect(output_of(page, 0).locator(".tg-workbench")).to_contain_text("After FuseOps")


def wait_for_layout_to_be_saved(lab, page, namespace):
    """JupyterLab saves its layout a moment after each change."""
    workspace = re.search(r"/workspaces/(\w+)", page.url)[1]
    address = f"{lab.url}lab/api/workspaces/{workspace}?token={lab.token}"
    key = page.locator(".tgl-tab").get_attribute("id")
    for _ in range(600):
        layout = page.request.get(address).json()["data"].get("layout-restorer:data")
        if f"{namespace}:{key}" in json.dumps(layout):
            return
        page.wait_for_timeout(100)
    pytest.fail("The layout was not saved.")


def test_the_launcher_opens_the_example_and_the_panel_follows_the_active_notebook(page):
    run_command(page, "launcher:create")
    page.locator(".jp-LauncherCard", has_text="Tensorglass").click()
    expect(page.locator(".jp-Notebook:visible .tg-workbench")).to_contain_text("FuseOps")
    expect(page.locator(".tgl-panel header")).to_contain_text("Untitled")
    expect(entries(page)).to_have_count(1)
    wait_for_notebook(page, NOTEBOOK)
    expect(page.locator(".tgl-panel header")).to_contain_text(NOTEBOOK)
    expect(entries(page)).to_have_count(0)
