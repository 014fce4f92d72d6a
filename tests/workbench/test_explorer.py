import json

import pytest

import tensorglass as tg
from tensorglass.workbench.session import stages


@pytest.fixture(scope="module")
def trace():
    return tg.trace(tg.examples.stroke_classifier())


@pytest.fixture
def explorer(trace):
    return tg.explore(trace)


def page(explorer):
    return explorer.get_state()["_page"]


def test_its_steps_are_those_of_the_trace(trace, explorer):
    assert explorer.names == [*(step.name for step in trace.steps), "Assembly", "Bytecode"]
    changed = [not tg.structural_equal(step.before, step.after) for step in trace.steps[:-1]]
    assert [entry["changed"] for entry in explorer.get_state()["_entries"][:-3]] == changed
    assert explorer.step == changed.index(True)


def test_every_step_has_a_page(explorer):
    for index, name in enumerate(explorer.names):
        explorer.step = index
        assert page(explorer)["title"] == name
        assert "<code" in page(explorer)["code"]


def test_a_pass_shows_its_diff_and_its_rewrites(trace, explorer):
    explorer.step = "FoldBatchNorm"
    assert page(explorer)["sides"] == ["Before FoldBatchNorm", "After FoldBatchNorm"]
    assert "batch_norm" in page(explorer)["code"]
    assert trace.steps[explorer.step].rewrites[0].rule in page(explorer)["notes"]


def test_a_chosen_kernel_is_followed_down_to_assembly(trace, explorer):
    name = trace.executable.kernels[-1].name
    explorer.function = name
    assert "<b>main</b>" in page(explorer)["code"]  # The kernel does not exist yet.
    for step, sign in [("GenerateCode", ">define<"), ("Assembly", ".text")]:
        explorer.step = step
        assert page(explorer)["code"].count("<section>") == 1
        assert f"<b>{name}</b>" in page(explorer)["code"]
        assert sign in page(explorer)["code"]


def test_only_the_current_step_is_printed(trace, monkeypatch):
    printed = []
    monkeypatch.setattr(stages, "print_function", lambda _, module: printed.append(module) or "")
    step = trace.steps[tg.explore(trace).step]
    assert printed == [step.before, step.after]


def test_a_fold_is_sent_on_request_unless_its_page_is_gone(explorer, monkeypatch):
    sent = []
    monkeypatch.setattr(explorer, "send", sent.append)
    explorer.step = "GenerateCode"
    request = {"page": page(explorer)["id"], "key": next(iter(explorer._folds))}
    explorer._handle_custom_msg(request, [])
    explorer.step = "Assembly"
    explorer._handle_custom_msg(request, [])
    assert len(sent) == 1 and "<code" in sent[0]["html"]


@pytest.mark.parametrize(
    ("step", "error"), [("Nothing", KeyError), (999, IndexError), (1.5, TypeError)]
)
def test_a_wrong_step_is_refused_and_changes_nothing(explorer, step, error):
    explorer.step = -1
    with pytest.raises(error) as raised:
        explorer.step = step
    assert isinstance(raised.value, tg.Error)
    assert explorer.names[explorer.step] == page(explorer)["title"] == "Bytecode"


def test_wrong_arguments_are_explained(trace, explorer):
    with pytest.raises(tg.Error, match="a module or a trace, but got a str"):
        tg.explore("model.onnx")
    with pytest.raises(tg.Error, match="already has its target"):
        tg.explore(trace, target="cpu")
    with pytest.raises(tg.Error, match="This step has: main"):
        explorer.function = "mian"


def test_a_program_without_kernels_can_be_explored():
    explorer = tg.explore(tg.parse("@graph\ndef main(x: f32[4]):\n    return x"))
    explorer.step = "Assembly"
    assert "There is no code" in page(explorer)["code"]


def test_a_long_program_saves_small_and_shows_without_a_kernel():
    calls = "".join(f"    v{i + 1} = add(v{i}, f32(0.0))\n" for i in range(3000))
    explorer = tg.explore(tg.parse(f"@graph\ndef main(v0: f32[4]):\n{calls}    return relu(v3000)"))
    data, _ = explorer._repr_mimebundle_()
    assert all(name in data["text/html"] for name in explorer.names)
    assert "v1: f32[4] = add(v0" in data["text/html"]
    assert len(json.dumps([data, explorer.get_state()])) < 200_000
