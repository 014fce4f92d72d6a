"""Double-clicking a model in JupyterLab's file browser."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from playwright.sync_api import expect
from support.lab import run_command

import tensorglass as tg

AWKWARD = 'it\'s a "modèle" {x}; #1 %41.onnx'


def write_model(path):
    values = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", 8]) for name in "xy"]
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], name="project"),
        helper.make_node("Relu", ["product"], ["y"], name="rectify"),
    ]
    weights = [numpy_helper.from_array(np.ones((8, 8), np.float32), "w")]
    graph = helper.make_graph(nodes, "layer", values[:1], values[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), path)


@pytest.fixture(scope="module")
def folder(lab):
    folder = lab.folder / "my modèls"
    folder.mkdir()
    write_model(folder / AWKWARD)
    (folder / "cut.onnx").write_bytes((folder / AWKWARD).read_bytes()[:100])
    (folder / "strokes.tgir").write_text(str(tg.examples.stroke_classifier()))
    typo = "\ufeff@graph\r\ndef main(x: f32[4]):\r\n    return rellu(x)\r\n"
    (folder / "typo.tgir").write_bytes(typo.encode())
    (folder / "onnx.py").write_text("raise RuntimeError('A file beside the model was run.')")
    return folder


@pytest.fixture(scope="module")
def opened(lab, folder):
    with lab.page() as page:
        run_command(page, "filebrowser:go-to-path", path=folder.name)
        yield page


@pytest.fixture
def page(opened):
    yield opened
    run_command(opened, "application:close-all")
    expect(opened.locator(".tgl-tab")).to_have_count(0)


def item(page, name):
    return page.locator(".jp-DirListing-item", has_text=name)


def double_click(page, name):
    item(page, name).dblclick()
    return page.locator(".tgl-tab")


def test_a_model_opens_in_a_kernel_that_ends_with_its_tab(lab, folder, page):
    earlier, content, requests = lab.kernels(page), (folder / AWKWARD).read_bytes(), []
    page.on("request", lambda request: requests.append((request.method, request.url)))
    tab = double_click(page, AWKWARD)
    expect(tab).to_contain_text("Opening")
    expect(tab.locator(".tg-shape", has_text="relu")).to_be_visible()
    tab.get_by_role("tab", name="Source").click()
    expect(tab).to_contain_text("rectify")
    [kernel] = lab.kernels(page) - earlier
    for command in ["save", "save-all", "save-as"]:
        run_command(page, f"docmanager:{command}")
    expect(page.locator(".jp-Dialog")).to_have_count(0)
    with page.expect_response(lambda each: each.request.method == "DELETE"):
        run_command(page, "application:close")
    assert kernel not in lab.kernels(page)

    about_the_file = [each for each in requests if "/contents/" in each[1] and ".onnx" in each[1]]
    assert about_the_file
    for method, url in about_the_file:
        assert method == "GET" and ("content=0" in url or "/checkpoints" in url), (method, url)
    assert (folder / AWKWARD).read_bytes() == content
    assert not (folder / ".ipynb_checkpoints").exists()


def test_closing_a_model_at_once_leaves_no_kernel(lab, folder, page):
    earlier = lab.kernels(page)
    with page.expect_response(lambda each: each.request.method == "DELETE"):
        page.evaluate(
            """async path => {
                const tab = await jupyterapp.commands.execute("docmanager:open", {path});
                tab.context.sessionContext.statusChanged.connect(() => tab.close());
            }""",
            f"{folder.name}/{AWKWARD}",
        )
    assert lab.kernels(page) <= earlier


def test_a_damaged_model_says_so_and_opens_once_mended(folder, page):
    tab = double_click(page, "cut.onnx")
    expect(tab).to_contain_text("cut.onnx cannot be opened")
    expect(tab.locator(".tgl-error")).to_contain_text("is truncated")
    write_model(folder / "cut.onnx")
    tab.get_by_role("button", name="Open it again").click()
    expect(tab.locator(".tg-workbench")).to_contain_text("FuseOps")


def test_text_without_its_weights_shows_and_says_what_is_missing(folder, page):
    tab = double_click(page, "strokes.tgir")
    expect(tab.get_by_role("alert")).to_contain_text("weights are missing (2): filters, weights")
    expect(tab.locator(".cm-content")).to_contain_text("max_pool(strong")
    np.savez(folder / "strokes.npz", **tg.examples.stroke_classifier().constants)
    page.locator(".jp-Toolbar").get_by_text("Reload").click()
    expect(tab.locator(".tg-workbench")).to_contain_text("FuseOps")


def test_text_opens_in_the_editor_too_and_saving_it_compiles_it_again(page):
    tab = double_click(page, "typo.tgir")
    expect(tab.get_by_role("alert")).to_contain_text("typo.tgir, line 3")
    item(page, "typo.tgir").click(button="right")
    for choice in ["Open With", "Editor"]:
        page.locator(".lm-Menu").get_by_text(choice, exact=True).click()
    editor = page.locator(".jp-FileEditor .cm-content")
    expect(editor).to_contain_text("rellu")
    editor.fill("@graph\ndef main(x: f32[4]):\n    return relu(x)\n")
    run_command(page, "docmanager:save")
    expect(tab.locator(".tg-workbench")).to_contain_text("GenerateCode")
