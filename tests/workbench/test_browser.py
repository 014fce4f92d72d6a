"""One reader's way through the workbench in a real JupyterLab, from a compile cell to sharing.

The tests share a notebook. Each of the middle ones starts from the original branch.
"""

import json
import re

import nbformat
import pytest
from playwright.sync_api import expect
from support.chromium import new_page
from support.lab import output_of, run_cell, run_command, start_cell, wait_for_notebook

import tensorglass as tg

NOTEBOOK = "scenario.ipynb"
MARKED = ":is(.tg-selected, .tg-related)"

CELLS = {
    "compile": """
import pathlib, time
import tensorglass as tg

class WaitsAfterFusion:
    def run_after_pass(self, module, info):
        while info.name == "LowerOperators" and not pathlib.Path("seen").exists():
            time.sleep(0.05)

with tg.PassContext(instruments=[WaitsAfterFusion()]):
    explorer = tg.explore(tg.examples.stroke_classifier())
explorer
""",
    "passes": """
from dataclasses import replace
from tensorglass import ops, passes

@passes.graph_pass
def ReluIsAbs(function):
    x = passes.wildcard("x")
    return passes.rewrite(function, [passes.Rule("relu-is-abs", ops.relu(x), ops.abs(x))])

@passes.module_pass
def Renames(module):
    return tg.parse(str(module).replace("strong", "mighty"), module.constants)
""",
    "reset": "explorer.branch = 0; explorer.step = 'FoldBatchNorm'; explorer.selection = ()",
    "selection": "print([span.text.split()[0] for span in explorer.selection])",
    "rerun": """
pairs = zip(explorer.trace.steps, explorer.branches[0].steps)
print("kept", *[ours.name for ours, theirs in pairs if ours is theirs])
""",
    "write": "pathlib.Path('ours.tgir').write_text(str(explorer.trace.steps[-1].after));",
}


def run(page, name):
    return run_cell(page, list(CELLS).index(name))


@pytest.fixture(scope="module")
def page(lab):
    lab.write_notebook(NOTEBOOK, [source.strip() for source in CELLS.values()])
    with lab.page(NOTEBOOK, width=1500, height=1900) as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page
        assert [each for each in errors if "blob:" in each or "tensorglass" in each] == []


@pytest.fixture
def explorer(lab, page):
    explorer = output_of(page, 0).locator(".tg-workbench")
    if not explorer.count():
        (lab.folder / "seen").touch()
        run(page, "compile")
    run(page, "reset")
    show(explorer, "IR")
    expect(explorer.get_by_role("treeitem", selected=True)).to_contain_text("FoldBatchNorm")
    return explorer


def show(explorer, title):
    explorer.get_by_role("tab", name=title, exact=True).click()
    return explorer.locator(".tg-slot .tg-pane:visible")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def row_of(explorer, name):
    return explorer.locator(".tg-pass", has_text=name).first


def insert(explorer, name):
    view = show(explorer, "What if")
    press(view, "Passes")
    view.get_by_label("Pass to insert").focus()
    view.get_by_label("Pass to insert").select_option(label=name)
    view.get_by_label("Insert after").select_option(index=1)
    press(view, "Insert")
    expect(explorer.get_by_role("treeitem", selected=True)).to_contain_text(name)
    return view


def test_the_lab_command_leads_to_the_tour(lab, page):
    assert "/prefix/lab/tree/tour.ipynb" in page.request.get(f"{lab.url}?token={lab.token}").url


def test_passes_appear_as_they_finish(lab, page):
    output = start_cell(page, 0)
    try:
        expect(output).to_contain_text("FuseOps")
        expect(output).not_to_contain_text("GenerateCode")
    finally:
        (lab.folder / "seen").touch()
    expect(row_of(output.locator(".tg-workbench"), "GenerateCode")).to_be_visible()


def test_hiding_searching_and_stepping(page, explorer):
    rows = explorer.locator(".tg-pass:not(.tg-output):visible")
    trace = tg.trace(tg.examples.stroke_classifier())
    changed = [step.name for step in trace.steps if str(step.before) != str(step.after)]
    hide, search = explorer.get_by_label("Hide unchanged"), explorer.get_by_label("Search passes")
    hide.check()
    expect(rows).to_contain_text(changed)
    expect(rows).to_have_count(len(changed))
    row_of(explorer, "FoldBatchNorm").click()
    for name in changed[changed.index("FoldBatchNorm") + 1 :][:3]:
        page.keyboard.press("ArrowDown")
        expect(explorer.locator(".tg-sides")).to_contain_text(f"After {name}")
    search.fill("fuse")
    search.press("Enter")
    expect(rows.first).to_contain_text("FuseOps")
    expect(row_of(explorer, "FoldBatchNorm")).to_be_hidden()
    expect(explorer.locator(".tg-sides")).to_contain_text("After FuseOps")
    search.fill("")
    hide.uncheck()


def test_renaming_alone_shows_no_change(page, explorer):
    run(page, "passes")
    insert(explorer, "Renames")
    expect(show(explorer, "IR").locator(".tg-sides")).to_contain_text("no change")


def test_fusion_expands_into_named_rewrites(explorer):
    trace = tg.trace(tg.examples.stroke_classifier())
    [fusion] = [step for step in trace.steps if step.name == "FuseOps"]
    row_of(explorer, "FuseOps").locator(".tg-twisty").click()
    assert fusion.rewrites
    expect(explorer.locator(".tg-note b")).to_contain_text([each.rule for each in fusion.rewrites])
    row_of(explorer, "FuseOps").locator(".tg-twisty").click()


def test_a_selection_goes_down_to_assembly_and_back(page, explorer):
    convolution = '.tg-shape[data-id="operator lines"]'
    row_of(explorer, "InferType").click()
    show(explorer, "Graph").locator(convolution).click()
    expect(show(explorer, "Source").locator(MARKED)).to_contain_text(["conv(images"])
    loops = show(explorer, "Loops")
    for column in ["Scheduled loops", "Final loops", "LLVM IR", "Assembly"]:
        expect(loops.get_by_label(column, exact=True).locator(MARKED).first).to_be_visible()

    line = loops.get_by_label("Assembly", exact=True).locator(MARKED).first.element_handle()
    press(explorer, "Clear")
    expect(run(page, "selection")).to_have_text("[]")
    line.click()
    expect(show(explorer, "Graph").locator(convolution + MARKED)).to_be_visible()
    expect(run(page, "selection")).to_contain_text("'lines'")


def test_an_edge_gives_its_reason_and_forbidding_a_fusion_makes_a_branch(explorer):
    row_of(explorer, "FuseOps").click()
    graph = show(explorer, "Graph")
    expect(graph.locator('.tg-shape[data-id="fused scores"]')).to_be_visible()

    def click_edge(value):
        title = explorer.page.locator("title", has_text=f"{value}:")
        graph.locator(".edge", has=title).first.click()

    click_edge("seen")
    expect(graph).to_contain_text("max is not fused into matmul")
    click_edge("votes")
    graph.get_by_role("button", name="Forbid").click()
    expect(explorer.locator(".tg-branches :checked").first).to_contain_text("votes")
    whatif = show(explorer, "What if")
    press(whatif, "Compare")
    expect(whatif.locator("tr", has_text="Kernel calls")).to_contain_text("+1")
    expect(whatif.locator("tr", has_text="Intermediate bytes")).to_contain_text(
        re.compile(r"\+.*24")
    )


def test_enter_applies_a_number_that_was_typed(explorer):
    view = show(explorer, "Debugger")
    view.locator(".tg-debug-registers").get_by_text("r0", exact=True).click()
    field = view.get_by_label("Index on axis 3")
    field.fill("99")
    field.press("Enter")
    expect(field).to_have_value(re.compile(r"^1\d$"))  # back within the 16 columns


def test_a_typo_is_underlined_and_only_later_passes_rerun(page, explorer):
    view = show(explorer, "What if")
    press(view, "Edit IR")
    for old, new, typos in [("relu", "rleu", 1), ("rleu", "abs", 0)]:
        view.locator(".cm-content").get_by_text(old, exact=True).last.dblclick()
        page.keyboard.type(new)
        expect(view.locator(".cm-lintRange-error", has_text="rleu")).to_have_count(typos)
    expect(view).to_contain_text("Valid")
    page.keyboard.press("Control+Enter")
    expect(row_of(explorer, "EditIR")).to_be_visible()
    expect(run(page, "rerun")).to_have_text(re.compile(r"^kept InferType .* FoldBatchNorm\s*$"))


def test_check_names_a_wrong_pass_and_reduces_the_program(page, explorer):
    run(page, "passes")
    insert(explorer, "ReluIsAbs")
    view = show(explorer, "Check")
    press(view, "Check every stage")
    expect(view.get_by_role("heading", name="Reduced program")).to_be_visible()
    expect(view.get_by_role("button", name="Check every stage")).to_be_visible()
    expect(view).to_contain_text("ReluIsAbs is the first pass that changes the result")
    reduced = view.locator(".tg-check-listing", has_text="Before ReluIsAbs")
    expect(reduced).to_contain_text("relu(")
    expect(reduced).not_to_contain_text("conv(")


def test_a_fresh_kernel_reproduces_a_copied_branch(lab, page, explorer):
    run(page, "passes")
    view = insert(explorer, "ReluIsAbs")
    press(view, "Copy as Python")
    script = view.get_by_label("Python script")
    expect(script).to_have_value(re.compile("def ReluIsAbs"))
    run(page, "write")
    ours = (lab.folder / "ours.tgir").read_text()
    assert "abs" in ours
    lab.write_notebook("copied.ipynb", [script.input_value(), "print(trace.steps[-1].after)"])
    with lab.page("copied.ipynb") as other:
        run_cell(other, 0)
        run_cell(other, 1)
        outputs = other.evaluate("notebookUnderTest.model.cells.get(1).outputs.toJSON()")
    assert "".join("".join(each["text"]) for each in outputs).strip() == ours.strip()


def test_the_exported_file_steps_and_links_offline(page, explorer, tmp_path):
    with page.expect_download() as download:
        press(explorer, "Export")
    download.value.save_as(tmp_path / "report.html")
    with new_page(offline=True) as reader:
        reader.goto((tmp_path / "report.html").as_uri())
        row_of(reader, "FoldBatchNorm").click()
        reader.keyboard.press("ArrowUp")
        reader.keyboard.press("ArrowDown")
        expect(reader.locator(".tg-sides")).to_contain_text("After FoldBatchNorm")
        reader.keyboard.press("Home")
        expect(reader.locator(".tg-sides")).to_contain_text("After InferType")
        show(reader, "Source").locator("[data-origins]", has_text="max_pool(").first.click()
        expect(show(reader, "Graph").locator(f".tg-shape{MARKED}")).to_contain_text(["max_pool"])
        assembly = show(reader, "Loops").get_by_label("Assembly", exact=True)
        expect(assembly.locator(MARKED).first).to_be_visible()


def assert_static(page):
    output = output_of(page, 0)
    expect(output.locator("details").first).to_contain_text("FuseOps")
    output.locator("summary", has_text="Graph").click()
    expect(output.locator("details[open] img").first).to_be_visible()
    expect(output).not_to_contain_text("Error displaying widget")
    expect(output.locator(".tg-workbench")).to_have_count(0)


def test_a_saved_notebook_shows_its_views_without_their_kernel(lab, page, explorer):
    run_command(page, "docmanager:save")
    saved = (lab.folder / NOTEBOOK).read_text()
    assert len(saved) < 2_000_000
    page.evaluate("async () => { await notebookUnderTest.sessionContext.shutdown(); }")
    assert_static(page)

    for preference in [{"shouldStart": False, "canStart": False}, {}]:
        run_command(page, "application:close-all")
        expect(page.locator(".jp-Notebook")).to_have_count(0)
        run_command(page, "docmanager:open", path=NOTEBOOK, kernelPreference=preference)
        if not preference:
            wait_for_notebook(page, NOTEBOOK)
        expect(page.locator(".tgl-output")).to_be_visible()  # Only a trusted notebook has this.
        assert_static(page)

    untrusted = json.loads(saved)
    untrusted["cells"][1]["source"] = "# An edit from elsewhere leaves the notebook untrusted."
    nbformat.write(nbformat.from_dict(untrusted), lab.folder / "shared.ipynb")
    run_command(page, "application:close-all")
    run_command(page, "docmanager:open", path="shared.ipynb")
    wait_for_notebook(page, "shared.ipynb")
    expect(page.locator(".tgl-output")).to_have_count(0)
    assert_static(page)
