import gc
import html
import json
import weakref

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from onnx import TensorProto, helper

import tensorglass as tg
from tensorglass.workbench.extension.compilations import Compilations
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views import pipeline, source
from tensorglass.workbench.widgets.connection import Connection

MARKUP = '<img src="x"> & <b>bold</b>'
OWN_VIEWS = ["pipeline", "diff", "source"]


@tg.passes.module_pass
def RenamesStrong(module):
    return tg.parse(str(module).replace("strong", "mighty"), module.constants)


@tg.passes.module_pass
def AlwaysRaises(module):
    raise RuntimeError(MARKUP)


@pytest.fixture(scope="module")
def trace():
    return tg.trace(tg.examples.stroke_classifier())


@pytest.fixture
def explorer(trace):
    made = tg.explore(trace, views=OWN_VIEWS)
    yield made
    made.selection = made.compare = made.function = None
    made.close()


def names(trace):
    return [step.name for step in trace.steps]


def static_form(explorer):
    return explorer._repr_mimebundle_()[0]["text/html"]


def two_nodes(first="first"):
    nodes = [
        helper.make_node("Exp", ["x"], ["grown"], name=first),
        helper.make_node("Relu", ["grown"], ["y"], name="second"),
    ]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
    opsets = [helper.make_opsetid("", 17)]
    return tg.from_onnx(
        helper.make_model(helper.make_graph(nodes, "g", [x], [y]), opset_imports=opsets)
    )


def test_it_opens_at_the_first_step_that_changes_something(trace, explorer):
    changed = [not tg.structural_equal(step.before, step.after) for step in trace.steps]
    assert [step["isChanged"] for step in pipeline.steps(session_of(trace), 0)] == changed
    assert explorer.step == changed.index(True)


def test_a_branch_that_the_side_panel_lists_opens_at_its_own_first_change():
    trace = tg.trace(tg.parse("@graph\ndef main(x: f32[4]):\n    return relu(exp(x))"))
    Compilations(on_change=lambda *what: None).keep(session_of(trace))
    explorer = tg.explore(trace.without("FuseOps"))
    assert explorer.trace.steps[explorer.step].name == "LowerOperators"


def test_renaming_alone_is_no_change_and_a_users_pass_is_verified(trace):
    session = session_of(branch := trace.inserting(RenamesStrong, after="FoldBatchNorm"))
    steps = dict(
        zip(names(branch), pipeline.steps(session, session.add_branch(branch)), strict=True)
    )
    assert "mighty" in str(branch.steps[-1].after)
    assert not steps["RenamesStrong"]["isChanged"]
    assert steps["RenamesStrong"]["isVerified"] and not steps["FuseOps"]["isVerified"]


def test_widgets_made_apart_are_linked(trace, explorer):
    other, seen = tg.explore(trace, views="source"), []
    other.observe(lambda change: seen.append(change["new"]), "step")
    explorer.step = "FuseOps"
    assert seen == [names(trace).index("FuseOps")]
    other.close()


def test_another_branch_stays_at_the_same_pass(trace, explorer):
    explorer.step = "FuseOps"
    explorer.branch = branch = trace.without("FoldBatchNorm")
    assert explorer.trace is branch is explorer.branches[-1]
    assert branch.steps[explorer.step].name == "FuseOps"


def test_an_observer_may_steer(explorer):
    explorer.observe(lambda change: setattr(explorer, "function", "main"), "step")
    explorer.step = -1
    assert explorer.function == session_of(explorer.trace).state["function"] == "main"


def test_a_selection_is_set_by_value_by_span_or_by_node():
    explorer = tg.explore(two_nodes(), views="source")
    explorer.step = 0
    explorer.selection = "exp"
    [first] = explorer.selection
    assert first.node == "first"
    assert session_of(explorer.trace).state["selection"]["nodes"] == ["main/exp"]
    explorer.selection = ["second", first]
    assert [span.node for span in explorer.selection] == ["second", "first"]
    explorer.selection = None
    assert explorer.selection == ()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("step", "Nothing", "Steps: InferType"),
        ("step", 999, "no step 999"),
        ("step", 1.5, "not a float"),
        ("branch", 99, "no branch 99"),
        ("compare", "x", "not a str"),
        ("function", "mian", "Did you mean 'main'"),
        ("selection", "stronk", "Did you mean 'strong'"),
        ("selection", 3, "Cannot select a int"),
    ],
)
def test_a_wrong_value_is_explained_and_changes_nothing(explorer, name, value, message):
    before = getattr(explorer, name)
    with pytest.raises(tg.Error, match=message):
        setattr(explorer, name, value)
    assert getattr(explorer, name) == before


def test_wrong_arguments_are_explained(trace, explorer):
    with pytest.raises(tg.Error, match="but got a str"):
        tg.explore("model.onnx")
    with pytest.raises(tg.Error, match="already has its target"):
        tg.explore(trace, target="cpu")
    with pytest.raises(tg.Error, match="Views: pipeline"):
        tg.explore(trace, views="grpah")
    with pytest.raises(tg.Error, match="another compilation"):
        explorer.branch = tg.trace(two_nodes())


@pytest.mark.parametrize("after", [None, "FuseOps"])
def test_a_pass_that_raises_leaves_the_last_good_snapshot(after):
    branch = tg.trace(two_nodes()).inserting(AlwaysRaises, after=after)
    explorer = tg.explore(branch)
    assert repr(explorer) == f"<Explorer at {after or 'the source'}>"
    assert f"RuntimeError: {html.escape(MARKUP)}" in static_form(explorer)
    assert "exp" in static_form(explorer.view("diff"))


def test_a_closed_explorer_lets_go_of_its_trace():
    explorer = tg.explore(two_nodes())
    static_form(explorer)
    trace = weakref.ref(explorer.trace)
    explorer.close()
    gc.collect()
    assert trace() is None
    with pytest.raises(tg.Error, match="closed"):
        explorer.step = 0


def test_markup_in_a_name_stays_text():
    shown = static_form(tg.explore(two_nodes(MARKUP), views=OWN_VIEWS))
    assert html.escape(MARKUP) in shown and "<b>bold" not in shown


def test_a_long_program_saves_small_and_shows_without_a_kernel():
    calls = "".join(f"    v{i + 1} = add(v{i}, f32(0.0))\n" for i in range(3000))
    explorer = tg.explore(tg.parse(f"@graph\ndef main(v0: f32[4]):\n{calls}    return relu(v3000)"))
    shown = static_form(explorer)
    assert all(name in shown for name in names(explorer.trace))
    assert "v1: f32[4] = add(v0" in shown
    assert len(json.dumps([shown, explorer.get_state()])) < 500_000


def test_a_cell_shows_passes_then_the_widget_and_then_its_static_form():
    cell = "import tensorglass as tg\ntg.explore(tg.examples.stroke_classifier(), views='diff')"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)])
    shown = []

    class Listener(NotebookClient):
        def process_message(self, message, *place):
            if message["msg_type"].endswith("display_data"):
                shown.append(message["content"]["data"].get("text/html", ""))
            return super().process_message(message, *place)

    Listener(notebook, timeout=600).execute()
    assert any("FuseOps" in each and "GenerateCode" not in each for each in shown)
    assert "Opening" in shown[-2] and "batch_norm" in shown[-1]
    assert notebook.cells[0].outputs[-1].data["text/html"] == shown[-1]


def test_each_call_on_a_source_line_has_its_own_piece():
    weights = {"w": np.ones(4, "f")}
    text = '@graph\ndef main(x: f32[4]):\n    return relu(add(x, const("w")))'
    session = session_of(tg.trace(tg.parse(text, weights)))
    pieces = {text: ids for text, ids in source.rows(session, 0)[-1]["parts"] if ids}
    assert list(pieces) == ["relu(", 'add(x, const("w"))', ")"]
    assert pieces["relu("] == pieces[")"] != pieces['add(x, const("w"))']


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ({"type": "ask", "view": "diff", "request": "nothing", "params": {}}, "no request"),
        (
            {"type": "ask", "view": "source", "request": "rows", "params": {"branch": 99}},
            "no branch",
        ),
        ({"type": "ask", "view": "source", "request": "rows", "params": {}}, "TypeError"),
        ({"type": "asset", "name": "../views/assets.py"}, "has no file"),
    ],
)
def test_a_bad_request_gets_an_error_for_its_reply(trace, message, error):
    sent = []
    connection = Connection(session_of(trace), sent.append)
    connection.receive(message | {"id": 7})
    connection.close()
    [reply] = sent
    assert reply["id"] == 7 and error in reply["error"]
