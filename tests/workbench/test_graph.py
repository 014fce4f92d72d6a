"""The Graph view's answers, and its static form."""

import base64
import json
import re
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from support.graphs import AWKWARD, layered_model, nameless_program, step_named, unstarted

import tensorglass as tg
from tensorglass.compiler.driver.build import attempt
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.dot import wasm_graphviz
from tensorglass.workbench.views.graph import VIEW, draw, index, measure
from tensorglass.workbench.views.graph.scene import MAX_BOXES, MAX_EDGES


@pytest.fixture(scope="module")
def strokes():
    return tg.trace(tg.examples.stroke_classifier())


@pytest.fixture(scope="module")
def layered():
    return tg.trace(layered_model())


def drawing(trace, step=0, **choices):
    session = session_of(trace)
    step = step_named(trace, step) if isinstance(step, str) else step
    return draw(session, session.branches.index(trace), step, **choices)


def operators(drawn, change=None):
    boxes = [box for box in drawn["boxes"] if box["kind"] == "operator"]
    chosen = [box for box in boxes if change in (None, box["change"])]
    return [re.search(r"= (\w+)\(", box["heading"])[1] for box in chosen]


def group_ids(trace, step=0):
    return [id for id, _, _, node, _ in index(session_of(trace), 0, step) if not node]


def static_texts(session):
    html = VIEW.static(session, session.state)
    [data] = re.fullmatch(r'<img src="data:image/svg\+xml;base64,([^"]*)"[^<>]*>', html).groups()
    svg = ElementTree.fromstring(base64.b64decode(data))
    return [each.text for each in svg.findall(".//{*}text")]


def test_the_edges_are_those_of_the_program(strokes):
    drawn = drawing(strokes)
    names = [box["node"].removeprefix("main/") for box in drawn["boxes"]]
    edges = {(names[edge["tail"]], names[edge["head"]]) for edge in drawn["edges"]}
    bindings = strokes.source["main"].bindings
    expected = {(each.args[0].name, each.result.name) for each in bindings}
    assert edges == expected | {("probabilities", "probabilities")}


def test_a_pass_marks_what_it_added_and_removed(strokes):
    drawn = drawing(strokes, "FoldBatchNorm")
    assert operators(drawn, "removed") == ["conv", "batch_norm"]
    assert operators(drawn, "added") == ["conv", "add"]
    assert sum(edge["isRemoved"] for edge in drawn["edges"]) == 3
    assert drawing(strokes, "InferType")["summary"] == []


def test_renaming_is_no_change():
    @tg.passes.graph_pass
    def Rename(function):
        first, second = function.bindings
        value = replace(first.result, name="other")
        bindings = replace(first, results=(value,)), replace(second, args=(value,))
        return replace(function, bindings=bindings)

    module = tg.parse("@graph\ndef main(x: f32[4]):\n  a = exp(x)\n  b = tanh(a)\n  return b")
    drawn = drawing(tg.trace(module).inserting(Rename, None), "Rename")
    assert "main/other" in [box["node"] for box in drawn["boxes"]]
    assert drawn["summary"] == []


@pytest.mark.parametrize("step", ["FuseOps", "LowerOperators", "GenerateCode"])
def test_fused_groups_show_their_operators_even_as_kernels(strokes, step):
    drawn = drawing(strokes, step)
    before = strokes.steps[step_named(strokes, "FuseOps")].before["main"]
    assert sorted(operators(drawn)) == sorted(each.op.name for each in before.bindings)
    [outline] = [each for each in drawn["outlines"] if "conv" in each["heading"]]
    inside = {"boxes": [box for box in drawn["boxes"] if box["parent"] == outline["id"]]}
    assert operators(inside) == ["conv", "add", "relu"]


def test_a_fused_function_written_by_hand_shows_its_operators(strokes):
    fused = strokes.steps[step_named(strokes, "FuseOps")].after
    again = tg.trace(tg.parse(str(fused), fused.constants))
    assert operators(drawing(again, "GenerateCode")) == operators(drawing(strokes, "FuseOps"))


def test_each_call_of_a_shared_kernel_has_its_own_origins(layered):
    session = session_of(layered)
    entries = index(session, 0, step_named(layered, "GenerateCode"))
    matmuls = [origins for id, _, _, _, origins in entries if id.startswith("operator matmul")]
    nodes = [[session.origins.span(each).node for each in origins] for origins in matmuls]
    assert nodes == [[f"/encoder/layer.{number}/dense/MatMul"] for number in range(6)]


def test_passes_over_kernels_move_nothing(strokes):
    steps = range(step_named(strokes, "FuseOps"), len(strokes.steps))
    assert len({drawing(strokes, step)["dot"] for step in steps}) == 1
    assert ("changed", "3 fused groups changed") in drawing(strokes, "FlattenBuffers")["summary"]


def test_edges_carry_the_reasons_of_fusion(strokes):
    def values(trace):
        edges = drawing(trace, "PlanMemory")["edges"]
        return {value["name"]: value for edge in edges for value in edge["values"]}

    found = values(strokes)
    remarks = strokes.steps[step_named(strokes, "FuseOps")].remarks
    assert {each.is_taken for each in remarks} == {True, False}
    for remark in remarks:
        assert found[remark.subject]["reason"] == remark.message
        assert found[remark.subject].get("action") == ("forbid" if remark.is_taken else None)
    assert values(strokes.forbidding_fusion("votes"))["votes"]["action"] == "allow"


@pytest.mark.parametrize("naming", ["paths", "metadata", "weights"])
def test_modules_become_groups_and_repeats_one_box(naming):
    trace = unstarted(layered_model(naming=naming))
    [repeat] = [box for box in drawing(trace)["boxes"] if box["kind"] == "repeat"]
    assert repeat["heading"].endswith("layer.0 … layer.5")
    assert repeat["facts"] == ["6 like modules", "6 matmul, 6 add, 6 multiply, 6 relu"]
    dense = f"{repeat['id']}/layer.2/dense"
    inside = [box for box in drawing(trace, opened=[dense])["boxes"] if box["parent"] == dense]
    assert operators({"boxes": inside}) == ["matmul", "add"]


def test_a_layer_of_another_shape_is_no_repeat():
    drawn = drawing(unstarted(layered_model(last_width=3)))
    [repeat] = [box for box in drawn["boxes"] if box["kind"] == "repeat"]
    assert repeat["heading"] == "layer.0 … layer.4"


def test_a_closed_group_counts_the_changes_inside_it(layered):
    [repeat] = [box for box in drawing(layered, "FuseOps")["boxes"] if box["kind"] == "repeat"]
    assert repeat["changes"] == {"added": 6}


def test_a_mask_that_feeds_every_layer_is_cut_into_stubs(layered):
    drawn = drawing(layered, opened=["/encoder/layer.0 … layer.5"])
    cut = Counter(edge["values"][0]["name"] for edge in drawn["edges"] if edge["isCut"])
    assert list(cut.values()) == [5]
    assert len(re.findall(r"^\s*s\d+ \[", drawn["dot"], re.MULTILINE)) == 5


@pytest.mark.parametrize("reach", [3, 10_000])
def test_ten_thousand_nameless_operators_stay_within_bounds(reach):
    trace = unstarted(nameless_program(10_000, reach))
    first = drawing(trace)
    assert len(first["boxes"]) <= 20
    assert len({origin for box in first["boxes"] for origin in box["origins"]}) == 10_000

    groups = group_ids(trace)
    crowded = drawing(trace, opened=groups)
    assert len(crowded["boxes"]) <= MAX_BOXES
    assert sum(not edge["isCut"] for edge in crowded["edges"]) <= MAX_EDGES
    assert groups[-1] in [each["id"] for each in crowded["outlines"]]


def test_a_thousand_inputs_stay_within_bounds():
    params = ", ".join(f"x{i}: f32[4]" for i in range(1000))
    body = "".join(f"  y{i} = exp(x{i})\n" for i in range(1000))
    results = ", ".join(f"y{i}" for i in range(1000))
    trace = unstarted(tg.parse(f"@graph\ndef main({params}):\n{body}  return {results}"))
    assert len(drawing(trace, opened=group_ids(trace))["boxes"]) <= MAX_BOXES


def test_metrics_add_up(layered):
    def total(metric, step):
        return measure(session_of(layered), 0, step_named(layered, step), metric)["amounts"][""]

    tensor, mask = 4 * 8 * 4, 4 * 4
    assert total("written", "InferType") == 6 * 4 * tensor + mask
    assert total("written", "GenerateCode") == 6 * tensor + mask
    assert total("weights", "InferType") == 6 * (8 * 8 + 8) * 4
    amounts = measure(session_of(layered), 0, 0, "operations")["amounts"]
    assert amounts["operator matmul"] == 2 * 4 * 8 * 8


def test_every_metric_covers_composites_and_symbolic_sizes(strokes):
    for metric in drawing(strokes)["metrics"].keys() - {"time"}:  # which needs a profile
        assert measure(session_of(strokes), 0, 0, metric)["amounts"]["operator scaled"] > 0
    assert measure(session_of(strokes), 0, 0, "written")["symbols"] == ["n"]
    with pytest.raises(tg.Error, match="no metric 'colour'"):
        measure(session_of(strokes), 0, 0, "colour")


def test_a_failed_compilation_shows_its_last_good_graph(strokes):
    @tg.passes.graph_pass
    def Broken(function):
        raise RuntimeError("broken")

    branch = strokes.inserting(Broken, "FoldBatchNorm")
    assert drawing(branch, 99)["dot"] == drawing(strokes, "FoldBatchNorm")["dot"]


def test_other_functions_can_be_drawn_and_a_kernel_means_main():
    helper = "@graph\ndef twice(x: f32[4]):\n  y = add(x, x)\n  return y\n"
    trace = attempt(tg.parse(helper + "@graph\ndef main(x: f32[4]):\n  y = twice(x)\n  return y"))
    assert operators(drawing(trace, function="twice")) == ["add"]
    assert operators(drawing(trace, function="add_kernel")) == ["twice"]


def test_the_exported_file_can_draw_each_step_and_open_a_layer(layered):
    session = session_of(layered)
    questions = list(VIEW.offline(session))
    assert all(json.dumps(VIEW.ask(session, *each)) for each in questions)
    for step in range(len(layered.steps)):
        opened = [p["opened"] for name, p in questions if name == "draw" and p["step"] == step]
        assert opened[:2] == [[], ["/encoder/layer.0 … layer.5"]]


def test_the_static_form_is_a_picture_with_the_marks_spelt_out(strokes):
    session = session_of(strokes)
    session.update(step=step_named(strokes, "FoldBatchNorm"))
    assert {"batch_norm \N{MINUS SIGN}", "add +", "relu"} <= set(static_texts(session))


@pytest.mark.parametrize("name", ["<b>x", 'a"];}', "\\N\\", "&lt;&#1;", "é 層"])
def test_names_show_as_text(name):
    session = session_of(unstarted(layered_model(layers=1, stem=name)))
    assert f"encoder / {name}.0" in [text.strip() for text in static_texts(session)]


def test_a_name_with_control_characters_still_draws():
    assert "relu" in static_texts(session_of(unstarted(layered_model(1, stem=f"\x01\n{AWKWARD}"))))


def test_a_static_layout_that_runs_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr(wasm_graphviz, "FUEL", 1000)
    with pytest.raises(tg.Error, match="takes too long"):
        wasm_graphviz.render_svg("digraph { slow -> graph_ }")
    monkeypatch.undo()
    assert "<svg" in wasm_graphviz.render_svg("digraph { slow -> graph_ }")
