import base64
import gzip
import json
import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from playwright.sync_api import expect
from support.chromium import browser, new_page
from support.harness import Bench
from support.wrong_passes import HatesPools, ReluIsAbs

import tensorglass as tg
from tensorglass.workbench.cli import main
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views import report
from tensorglass.workbench.views.registry import all_views
from tensorglass.workbench.views.report.packing import Packer

HOSTILE = "/block/</script><img src=x onerror='window.ran=1'>"
WEIGHT = 0.31415927


def unpack(packed):
    entries, rest = json.loads(gzip.decompress(base64.b64decode(packed)))
    table = []

    def resolve(value):
        if isinstance(value, str):
            return table[int(value[1:])] if value.startswith("@") else value
        if isinstance(value, dict):
            return {key: resolve(item) for key, item in value.items()}
        return list(map(resolve, value)) if isinstance(value, list) else value

    for entry in entries:
        table.append(entry if isinstance(entry, str) else resolve(entry))
    return {key: item if key == "assets" else resolve(item) for key, item in rest.items()}


def contents(path):
    return unpack(re.search(r'id="packed">([^<]*)<', Path(path).read_text("utf-8"))[1])


@contextmanager
def opened(path, **options):
    """The file in a browser that has no network. It must neither ask for any nor complain."""
    problems = []
    with new_page(offline=True, **options) as page:
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda said: said.type == "error" and problems.append(said.text))
        page.on(
            "request", lambda asked: asked.url.startswith("http") and problems.append(asked.url)
        )
        page.goto(Path(path).resolve().as_uri())
        yield page
    assert not problems


def pane(page, name):
    return page.locator(f'.tg-pane[data-view="{name}"]')


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    trace = tg.trace(tg.examples.stroke_classifier())
    wrong, failed = trace.inserting(ReluIsAbs, "FoldConstant"), trace.inserting(HatesPools, None)
    wrong.blame()
    explorer = tg.explore(trace)
    session = session_of(wrong)
    session.add_branch(failed)
    explorer.step = "FoldBatchNorm"
    path = tmp_path_factory.mktemp("shared") / "mon rapport é.html"
    explorer.export(path)
    return session, path


@pytest.fixture
def model(tmp_path):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"], name=HOSTILE),
        helper.make_node("Relu", ["a"], ["y"], name="/block/Relu"),
    ]
    x, y = ([helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["n", 8])] for n in "xy")
    weights = [numpy_helper.from_array(np.full((8, 8), WEIGHT, np.float32), "w")]
    path = tmp_path / "R&D secrets" / "<b>net.onnx"
    path.parent.mkdir()
    onnx.save(helper.make_model(helper.make_graph(nodes, "net", x, y, weights)), path)
    return path


def test_every_listed_answer_of_every_branch_is_in_the_file(exported):
    session, path = exported
    held = contents(path)
    assert len(held["opening"]["branches"]) == 3
    wanted = [
        [view.name, request, params, view.ask(session, request, params)]
        for view in all_views()
        if view.offline
        for request, params in view.offline(session)
    ]
    assert held["answers"] == json.loads(json.dumps(wanted))


def test_stepping_tabs_and_selection_work_offline(exported):
    with opened(exported[1]) as page:
        diff = pane(page, "diff")
        expect(diff).to_contain_text("batch_norm(")
        expect(diff).not_to_contain_text("softmax(")
        diff.locator(".tg-fold").first.click()
        expect(diff).to_contain_text("softmax(")
        pane(page, "pipeline").get_by_text("FuseOps").click()
        expect(diff).to_contain_text("fused_")
        text = diff.inner_text()
        page.keyboard.press("ArrowRight")
        page.keyboard.press("ArrowRight")
        expect(diff).to_contain_text("@kernel")
        assert diff.inner_text() != text

        page.get_by_role("tab", name="Source").click()
        pane(page, "source").get_by_text("softmax").click()
        for title, name in [("IR", "diff"), ("Graph", "graph"), ("Loops", "loops")]:
            page.get_by_role("tab", name=title, exact=True).click()
            expect(pane(page, name).locator(".tg-related, .tg-selected").first).to_be_attached()
        for view in all_views():
            if view.offline and view.name != "pipeline":
                page.get_by_role("tab", name=view.title, exact=True).click()
                expect(pane(page, view.name).locator(".tg-toolbar").first).to_be_visible()
                expect(pane(page, view.name)).not_to_contain_text("does not hold")

        expect(pane(page, "check")).to_contain_text("needs a kernel")
        page.get_by_label("Branch", exact=True).select_option(index=1)
        expect(pane(page, "check")).to_contain_text("ReluIsAbs is the first pass")


@pytest.mark.parametrize(("scheme", "paper"), [("light", "255, 255, 255"), ("dark", "17, 17, 17")])
def test_it_follows_the_readers_theme(exported, scheme, paper):
    with opened(exported[1], color_scheme=scheme) as page:
        expect(page.locator(".tg-frame")).to_have_css("background-color", f"rgb({paper})")


def test_the_command_keeps_names_as_text(model, tmp_path):
    output = tmp_path / "out.html"
    assert main(["report", str(model), "--shape", "x=3,8", "-o", str(output)]) == 0
    assert "f32[3, 8]" in json.dumps(contents(output)["answers"])
    with opened(output) as page:
        page.get_by_role("tab", name="Source").click()
        expect(pane(page, "source")).to_contain_text("</script><img src=x")
        assert page.title().startswith("<b>net") and page.evaluate("window.ran") is None


def test_no_weights_and_no_folders(model, tmp_path, monkeypatch):
    @tg.passes.module_pass
    def NamesFiles(module):
        raise ValueError(f"See {model} and {tg.__file__}")

    monkeypatch.chdir(tmp_path)
    trace = tg.trace(tg.from_onnx(model))
    wrong = trace.inserting(ReluIsAbs, None)
    wrong.blame(np.full((1, 8), -0.27182817, np.float32))
    session = session_of(wrong)
    session.add_branch(trace.inserting(NamesFiles, None))
    report.write_report(session, "out.html")
    text = json.dumps(contents("out.html") | {"assets": None})
    assert "See <b>net.onnx and __init__.py" in text and "/block/Relu" in text
    for secret in ["secrets", tmp_path.name, str(Path(__file__).parents[2]), "0.3141", "0.2718"]:
        assert secret not in text


def test_a_relative_path_loses_its_folders_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("secrets").mkdir()
    Path("secrets/net.tgir").write_text("@graph\ndef main(x: f32[4]):\n    return relu(x)\n")
    assert main(["report", "secrets/net.tgir"]) == 0
    text = json.dumps(contents("report.html")["answers"])
    assert "net.tgir" in text and "secrets" not in text


def test_the_export_button_downloads_the_file(model):
    session = session_of(tg.trace(tg.from_onnx(model)))
    with Bench(browser(), session, "source") as bench, bench.page.expect_download() as saved:
        bench.page.get_by_role("button", name="Export").click()
        assert contents(saved.value.path())["opening"]["branches"][0]["steps"]
        assert saved.value.suggested_filename.endswith("net.html")


@pytest.mark.parametrize(("limit", "words"), [("MOST_BINDINGS", "at most 1"), ("MOST_BYTES", "MB")])
def test_a_refused_export_leaves_the_old_file(model, tmp_path, monkeypatch, capsys, limit, words):
    monkeypatch.setattr(report, limit, 1)
    output = tmp_path / "out.html"
    output.write_text("old")
    assert main(["report", str(model), "-o", str(output)]) == 1
    assert words in capsys.readouterr().err
    assert output.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_packing_stores_repeats_once_and_loses_nothing():
    lines = [{"text": f"line {number}, of some length", "mark": "@1"} for number in range(100)]
    packer = Packer(lambda text: text)
    first = packer.add([lines, "@graph", "\ud800", None, 1.5])
    size = packer.size
    second = packer.add(lines[1:])
    assert packer.size - size < size / 5
    unpacked = unpack(packer.pack({"first": first, "second": second}))
    assert unpacked == {"first": [lines, "@graph", "\ud800", None, 1.5], "second": lines[1:]}
