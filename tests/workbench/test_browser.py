"""The explorer in a real JupyterLab."""

import json
import os
import re

import pytest
from playwright.sync_api import expect
from support import lab

MARKUP = "<img src=x>"

CELLS = [
    f"""
import tensorglass as tg

@tg.passes.graph_pass
def Comment(function):
    tg.passes.remark("{MARKUP}")
    return function

with tg.PassContext(config={{"add_graph_pass": [("InferType", Comment)]}}):
    explorer = tg.explore(tg.examples.stroke_classifier())
explorer
""",
    "print('at', explorer.names[explorer.step], explorer.function)",
    "explorer.function = None; explorer.hide_unchanged = False; explorer.step = 'FoldBatchNorm'",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def server(folder):
    if lab.chromium_path() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH.")
    expect.set_options(timeout=60_000)
    with lab.running_lab(folder) as server:
        yield server


@pytest.fixture(scope="module")
def page(folder, server):
    lab.write_notebook(folder / "explore.ipynb", CELLS)
    with lab.browser_page(height=1400) as page:
        lab.open_notebook(page, *server, "explore.ipynb")
        expect(lab.run_cell(page, 0).locator(".tg-explorer")).to_be_visible()
        yield page


@pytest.fixture
def title(page):
    """Each test starts at the same step, which Python sets."""
    lab.run_cell(page, 2)
    title = page.locator(".tg-title b")
    expect(title).to_have_text("FoldBatchNorm")
    return title


def choose(page, name):
    page.locator(".tg-pass", has_text=name).first.click()
    expect(page.locator(".tg-title b")).to_have_text(name)


def test_the_lab_command_leads_to_the_tour(server, page):
    url, token = server
    assert "/prefix/lab/tree/tour.ipynb" in page.request.get(f"{url}?token={token}").url


def test_the_diff_has_labelled_sides_and_marked_words(page, title):
    labels = ["Before FoldBatchNorm", "After FoldBatchNorm"]
    expect(page.locator(".tg-sides span")).to_have_text(labels)
    expect(page.locator(".tg-del", has_text="batch_norm")).to_be_visible()
    expect(page.locator(".tg-ins ins").first).to_be_visible()
    page.locator(".tg-notes summary").first.click()
    expect(page.locator(".tg-note").first).to_contain_text("batch_norm")


def test_the_sides_stand_abreast_unless_inline(page, title):
    row = page.locator(".tg-pair", has_text="batch_norm")
    for is_inline in [True, False]:
        page.get_by_label("Inline").set_checked(is_inline)
        before, after = (side.bounding_box() for side in row.locator(".tg-side").all())
        assert (before["y"] < after["y"], before["x"] < after["x"]) == (is_inline, not is_inline)


def test_keys_and_buttons_step_and_python_follows(page, title):
    names = page.locator(".tg-pass > :first-child").all_text_contents()
    here = names.index("FoldBatchNorm")
    choose(page, "FoldBatchNorm")
    for key, step in [("ArrowDown", here + 1), ("ArrowRight", here + 2), ("ArrowUp", here + 1)]:
        page.keyboard.press(key)
        expect(title).to_have_text(names[step])
    page.keyboard.press("End")
    expect(title).to_have_text("Bytecode")
    page.get_by_role("button", name="Previous step").click()
    expect(title).to_have_text("Assembly")
    expect(lab.run_cell(page, 1)).to_contain_text("at Assembly None")


def test_unchanged_passes_hide_and_are_stepped_over(page, title):
    changed = page.locator(".tg-pass:not(.tg-unchanged) > :first-child").all_text_contents()
    page.get_by_label("Hide unchanged").check()
    expect(page.locator(".tg-pass:visible > :first-child")).to_have_text(changed)
    page.keyboard.press("Home")
    expect(title).to_have_text(changed[0])


def test_unchanged_lines_unfold_when_pressed(page, title):
    choose(page, "SeparatePadding")
    softmax = page.locator(".tg-row", has_text="softmax(")
    expect(softmax).to_have_count(0)
    page.get_by_role("button", name="unchanged lines").last.click()
    expect(softmax).to_have_count(1)


def test_more_comes_on_scrolling_and_a_kernel_can_be_chosen(page, title):
    choose(page, "GenerateCode")
    rows = page.locator(".tg-row").count()
    page.locator(".tg-code").evaluate("pane => pane.scrollTo(0, pane.scrollHeight)")
    expect(page.locator(".tg-row").nth(rows)).to_be_attached()
    kernel = page.locator(".tg-toolbar option").last.get_attribute("value")
    page.locator(".tg-toolbar select").select_option(kernel)
    expect(page.locator(".tg-function b")).to_have_text([kernel])
    expect(lab.run_cell(page, 1)).to_contain_text(f"at GenerateCode {kernel}")


def test_markup_shows_as_text(page, title):
    choose(page, "Comment")
    expect(page.locator(".tg-notes")).to_contain_text(MARKUP)
    expect(page.locator(".tg-explorer img")).to_have_count(0)


def test_it_follows_the_dark_theme(page, title):
    frame = page.locator(".tg-frame")
    expect(frame).to_have_css("background-color", "rgb(255, 255, 255)")
    lab.run_command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(frame).to_have_css("background-color", re.compile(r"rgb\(\d\d?, \d\d?, \d\d?\)"))


def test_a_reader_without_the_kernel_sees_the_passes(folder, server, page):
    lab.run_command(page, "docmanager:save")
    saved = json.loads((folder / "explore.ipynb").read_text())
    assert len(json.dumps(saved)) < 100_000
    saved["cells"][1]["source"] = "# An edit from elsewhere leaves the notebook untrusted."
    (folder / "shared.ipynb").write_text(json.dumps(saved))
    reader = page.context.browser.new_page()
    lab.open_notebook(reader, *server, "shared.ipynb")
    expect(reader.locator(".jp-OutputArea table")).to_contain_text("FoldBatchNorm")
    reader.close()
