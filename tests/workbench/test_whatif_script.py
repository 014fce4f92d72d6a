"""Copy as Python: in a new process, the script arrives at the very same IR."""

import ast
import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from support.check_pass import main

import tensorglass as tg
from tensorglass import passes
from tensorglass.workbench.session.script import to_python, write_script
from tensorglass.workbench.session.script.literals import literal, text_block

NASTY = 'a"""\\\n\r\0\u2028 é\'; raise SystemExit #"'

_NOTEBOOK = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config
shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
for cell in json.load(sys.stdin):
    shell.run_cell(cell, store_history=True)
from tensorglass.workbench.session.script import to_python
branch = shell.user_ns["branch"]
assert not branch.failure, branch.failure
json.dump([to_python(branch), [str(s.after) for s in branch.steps]], open("out.json", "w"))
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))


def python(code, stdin=""):
    done = subprocess.run([sys.executable, "-c", code], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def replayed(script, name="trace"):
    """The IR after each step of the script's branch."""
    ending = f"import json; print(json.dumps([str(step.after) for step in {name}.steps]))"
    return json.loads(python(script + ending))


def stages(trace):
    return [str(step.after) for step in trace.steps]


def from_notebook(*cells):
    python(_NOTEBOOK, json.dumps(cells))
    with open("out.json") as file:
        return json.load(file)


def test_options_and_every_kind_of_edit():
    with tg.PassContext(disabled=["SpecializeTails"], config={"unfused_values": ["votes"]}):
        root = tg.trace(tg.examples.stroke_classifier())
    second_fold = root.step_names.index("Decompose") + 1
    text = str(root.steps[0].after["main"]).replace("relu(", "abs(") + f"# {NASTY[:5]}"
    branch = (
        root.without(second_fold)
        .moving("DeadCodeElimination", after=None)
        .inserting(passes.PackWeights("cpu"), after="Decompose")
        .editing(text, after=1)
        .forbidding_fusion("seen")
        .allowing_fusion("votes")
    )
    script = to_python(branch)
    assert "mod = tg.examples.stroke_classifier()" in script
    assert not branch.failure and stages(branch)[-1] != stages(root)[-1]
    assert replayed(script) == stages(branch)


def test_a_failed_compilation_is_repeated_with_public_names_only():
    clash = tg.parse(main("x: f32[4]", 'return add(pin(x, "cpu:0"), pin(x, "cpu:1"))'))
    failed = tg.trace(clash, keep_failure=True)
    assert isinstance(failed.failure.error, tg.PlacementError)
    script, variables = to_python(failed), {}
    assert "tensorglass." not in script
    exec(script, variables)
    assert variables["trace"].failure.name == failed.failure.name == "PlanDevices"


def test_passes_from_a_notebook_come_with_what_they_use():
    script, expected = from_notebook(
        "import os, tensorglass as tg\nfrom tensorglass import ops, passes\nimport numpy as np",
        'x, y = passes.wildcards("x", "y"); unrelated = os.getcwd()\nRULES = []',
        "this is not Python",
        'RULES.append(passes.Rule("wrong", before=ops.relu(x), after=ops.abs(x)))',
        "for size in (2, 3):\n    FACTOR = float(np.random.rand()) + size",
        "x = np.zeros(3)  # the rule keeps its wildcard\ntrace = 'mine'",
        "%config InteractiveShell.xmode = 'Plain'",
        "@passes.graph_pass\ndef Wrong(function):\n    return passes.rewrite(function, RULES)",
        "branch = tg.trace(tg.examples.stroke_classifier()).inserting(Wrong, after=0)",
        """
def scale(binding, graph):
    if binding.op is ops.add and trace == "mine":
        return ops.subtract(binding.args[0], ops.multiply(binding.args[1], FACTOR))

@passes.module_pass
def First(module):
    return module

@passes.graph_pass(required=["First"])
def Wrong(function):
    return passes.rewrite_bindings(function, scale)

@passes.module_pass
class Repeat:
    def __init__(self, times):
        self.times = times

    def transform(self, module):
        return module
""",
        "branch = branch.inserting(passes.Sequential([Wrong, Repeat(2)]), after=1)",
    )
    assert "NOT INCLUDED" not in script and "unrelated" not in script and "import os" not in script
    assert "abs(" in expected[1] and "subtract(" in expected[3]
    assert replayed(script, "trace_1") == expected


def test_a_pass_from_a_module_is_imported_and_config_keys_are_registered(tmp_path):
    (tmp_path / "my_passes.py").write_text(
        "from tensorglass import passes\n@passes.module_pass\ndef Mine(module):\n    return module"
    )
    script, expected = from_notebook(
        "import tensorglass as tg\nfrom my_passes import Mine",
        'tg.passes.register_config("answer", int, 0)',
        "@tg.passes.module_pass\ndef Reads(module, context):\n"
        "    assert context.config['answer'] == 42\n    return module",
        'config = {"answer": 42, "add_lower_pass": [(1, Mine), (2, Reads)]}\n'
        "with tg.PassContext(config=config):\n"
        "    branch = tg.trace(tg.examples.stroke_classifier())",
    )
    assert "from my_passes import Mine" in script
    assert replayed(script) == expected


def test_what_cannot_be_included_is_said():
    trace = tg.trace(tg.parse(main("x: f32[4]", "y = exp(x); return y")))
    script = write_script(trace.inserting(passes.module_pass(lambda m: m, name=NASTY), after=0))
    assert len(script.omissions) == 1 and script.text.startswith("# NOT INCLUDED: the pass a")
    assert not any(isinstance(node, ast.Raise) for node in ast.walk(ast.parse(script.text)))


def test_a_parsed_program_comes_as_text_with_its_constants(tmp_path):
    random = np.random.default_rng(0)
    constants = {
        NASTY: random.normal(size=(4, 128)).astype("float32"),
        "tiny": np.array([1, np.inf, -0.0, 0.1], "float32"),
        "file": random.normal(size=128).astype("float32"),
    }
    body = f"""
@graph
def main(x: f32[2, 4]):
    a = add(multiply(x, const("tiny")), const("tiny"))
    return add(matmul(a * 0.5, const({NASTY!r})), const("file"))
"""
    branch = tg.trace(tg.parse(body, constants)).without("PlanMemory")
    script = write_script(branch)
    assert list(tmp_path.glob("*.npz")) == [script.weights]
    assert script.weights.name in script.text.splitlines()[0]
    assert replayed(script.text) == stages(branch)
    made = {}
    exec(script.text, made)
    for name, array in constants.items():
        assert made["mod"].constants[name].tobytes() == array.tobytes()


def test_a_model_is_read_again_while_its_file_exists(tmp_path):
    text = "m (float[n, 4] x) => (float[n, 4] y) { e = Exp(x) y = Relu(e) }"
    path = tmp_path / 'my "módel".onnx'
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), path)
    branch = tg.trace(tg.from_onnx(path.name, shapes={"x": np.array([3, 4])})).without("FuseOps")
    script = to_python(branch)
    assert "tg.from_onnx(" in script and replayed(script) == stages(branch)
    path.unlink()
    made = {}
    exec(to_python(branch), made)
    assert stages(made["trace"]) == stages(branch)


@pytest.mark.parametrize("text", [NASTY, '"', "\\", '"""', "", "a\n\tb\n", "\ud800"])
def test_text_stays_text(text):
    assert ast.literal_eval(literal(text)) == ast.literal_eval(text_block(text)) == text
