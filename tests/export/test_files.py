"""The files of an export, the names in them, and what is refused."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from compile.test_control_flow import PROGRAMS, Y
from onnx import helper
from support.exported import STRICT, gcc, tool
from support.native import floats
from support.onnx_models import make_model, run_onnx_runtime, value_info
from support.placed import program

import tensorglass as tg
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.export.names import distinct_identifiers, identifier
from tensorglass.workbench.cli import main

TWO_MODELS = r"""
#include <stdio.h>
#include "plus.h"
#include "model_2_times.h"

#define TRY(call) { int status = call; printf("%d %s\n", status, status ? failure.message : ""); }

int main(void) {
    static _Alignas(64) char memory[PLUS_WORKSPACE_BYTES + MODEL_2_TIMES_WORKSPACE_BYTES];
    float x[16] = {1}, y[16], z[16];
    plus_pools pools = {memory, plus_constants_data};
    plus_inputs in = {x};
    plus_outputs out = {y};
    plus_failure failure;
    TRY(plus_run(NULL, &in, &out, &failure))
    TRY(plus_run(&(plus_pools){NULL, plus_constants_data}, &in, &out, &failure))
    TRY(plus_run(&(plus_pools){memory + 8, plus_constants_data}, &in, &out, &failure))
    TRY(plus_run(&(plus_pools){memory, plus_constants_data + 1}, &in, &out, &failure))
    TRY(plus_run(&pools, &(plus_inputs){NULL}, &out, &failure))
    TRY(plus_run(&pools, &in, &(plus_outputs){(void *)(memory + 2)}, &failure))
    printf("%d\n", plus_run(&pools, &in, NULL, NULL));

    model_2_times_pools shared = {memory, model_2_times_constants_data};
    if (plus_run(&pools, &in, &out, NULL)) return 1;
    if (model_2_times_run(&shared, &(model_2_times_inputs){y}, &(model_2_times_outputs){z}, NULL))
        return 1;
    printf("%g\n", z[0]);
}
"""


def layers(operator):
    return program(f"def main(x):\n return (x @ x @ x) {operator} f32([2, 3, 4, 5])")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def shown_by_example(folder, name, *inputs):
    files = [f"input{number}" for number in range(len(inputs))]
    for file, array in zip(files, inputs, strict=True):
        (folder / file).write_bytes(array.tobytes())
    example = gcc(folder, *STRICT, "main.c", f"{name}.o", f"{name}_constants.S")
    return [float(word) for word in tool(folder, example, *files).split()[1:9]]


def test_two_models_in_one_program_and_bad_pointers(tmp_path):
    tg.compile(layers("+")).export_c(tmp_path, name="plus")
    tg.compile(layers("*")).export_c(tmp_path, name="2 Times!")
    between = tg.interpret(layers("+"), np.diag(np.float32([1, 0, 0, 0])))
    (tmp_path / "both.c").write_text(TWO_MODELS)
    parts = [name + end for name in ("plus", "model_2_times") for end in (".o", "_constants.S")]
    assert tool(tmp_path, gcc(tmp_path, *STRICT, "both.c", *parts)).decode().splitlines() == [
        "1 pools is null.",
        "1 pools->workspace is null.",
        "2 pools->workspace is not aligned to 64 bytes.",
        "2 pools->constants is not aligned to 64 bytes.",
        "1 inputs->x is null.",
        "2 outputs->output_0 is not aligned to 4 bytes.",
        "1",
        f"{tg.interpret(layers('*'), between)[0, 0]:g}",
    ]


def test_the_example_of_a_model_with_odd_names(tmp_path):
    names = ['*/ #error "x" ??/\n/* \\', "int", "入力", "Int", "output[0]"]
    odd_node = 'a "node"\\00\n%s @report é'
    nodes = [
        helper.make_node("Sum", names[:4], ["total"]),
        helper.make_node("Gather", ["total", names[4]], ["y"], name=odd_node),
    ]
    infos = [*(value_info(name, [5]) for name in names[:4]), value_info(names[4], [3], np.int64)]
    model = make_model(nodes, infos)
    inputs = [*(floats(5, seed=seed) for seed in range(4)), np.int64([4, 0, 2])]
    folder = tmp_path / "mon dossier" / "modèle"
    tg.compile(tg.from_onnx(model)).export_c(folder, name="../Réseau */")
    [expected] = run_onnx_runtime(model, dict(zip(names, inputs, strict=True)))
    np.testing.assert_allclose(shown_by_example(folder, "reseau", *inputs), expected, rtol=1e-4)

    np.int64([4, 5, 2]).tofile(folder / "input4")
    command = [folder / "program", *sorted(folder.glob("input?"))]
    failed = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert failed.returncode == 1
    assert "%s @report é" in failed.stderr


def test_identifiers():
    names = ["input.1", "input_1", "input_1_2", "7", "", "class", "__É__"]
    wanted = ["input_1", "input_1_2", "input_1_2_2", "in_7", "in", "in_class", "e"]
    assert distinct_identifiers(names, "in", set()) == wanted
    assert len(identifier("long" * 100, "model")) == 64


def test_a_saved_executable_exports_without_the_compiler(tmp_path):
    module = program("def main():\n return f32([1, 2]) * 3")
    tg.compile(module).save(tmp_path / "saved.tgx")
    script = (
        "import sys, tensorglass as tg; tg.load('saved.tgx').export_c('.');"
        "assert not [name for name in sys.modules if name.startswith('tensorglass.compiler')]"
    )
    tool(tmp_path, sys.executable, "-c", script)
    assert shown_by_example(tmp_path, "model") == [3, 6]


def test_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("net.tgir").write_text("@graph\ndef main(x: f32[4, 4]):\n    return x @ x")
    assert main(["compile", "net.tgir", "--export-c", "c files", "--name", "net"]) == 0
    assert "net.h, net.o" in capsys.readouterr().err
    shown = shown_by_example(tmp_path / "c files", "net", Y)
    np.testing.assert_allclose(shown, (Y @ Y).flat[:8], rtol=1e-4)
    assert main(["compile", "net.tgir", "-o", "net.tgx", "--name", "net"]) == 1
    assert "Add --export-c" in capsys.readouterr().err


def test_exporting_again(tmp_path):
    first, second = tg.compile(layers("+")), tg.compile(program("def main(y):\n return y - 9"))
    assert sorted(first.export_c(tmp_path)) == sorted(tmp_path.iterdir())
    (tmp_path / "main.c").unlink()
    (tmp_path / "main.c").mkdir()
    before = contents(tmp_path)
    with pytest.raises(tg.Error, match=r"main\.c: it is a folder"):
        second.export_c(tmp_path)
    assert contents(tmp_path) == before

    (tmp_path / "main.c").rmdir()
    second.export_c(tmp_path)
    edited = (tmp_path / "main.c").read_text() + "/* mine */"
    (tmp_path / "main.c").write_text(edited)
    with pytest.warns(UserWarning, match="kept"):
        first.export_c(tmp_path)
    assert (tmp_path / "main.c").read_text() == edited
    assert (tmp_path / "model.o").read_bytes() == before["model.o"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("def main(x: f32[n, 4]):\n return -x", r"symbolic shapes.*'x' is f32\[n, 4\]\.\s+Fix"),
        (
            "def main(x):\n return call_external(x, name='mine', type=T)",
            r"call_external of 'mine'.*\s+.*line 3\s+Write it",
        ),
        (PROGRAMS["recursion"][0], "is recursive"),
        (PROGRAMS["a shape that is data"][0], "read from a tensor"),
        (PROGRAMS["closures"][0], "different shapes or closures"),
        ("def main(x):\n def f(a):\n  return a + x\n return f", "could not call a closure"),
        ("def main(g: Callable[[T], T], x):\n return g(x)", "cannot pass a closure"),
    ],
    ids=["symbolic", "external", "recursion", "data", "arms", "closure out", "closure in"],
)
def test_refusals(text, complaint, tmp_path):
    with pytest.raises(tg.Error, match=complaint) as caught:
        tg.compile(program(text)).export_c(tmp_path / "new")
    assert caught.value.remedy
    assert not (tmp_path / "new").exists()


def test_bad_arguments(tmp_path):
    executable = tg.compile(layers("+"))
    (tmp_path / "file").touch()
    for arguments, complaint in [
        ((tmp_path / "file",), "it is a file"),
        ((None,), "Expected a file's path"),
        ((tmp_path, 7), "A name is a string"),
        ((tmp_path, "model", "other"), "no function 'other'"),
    ]:
        with pytest.raises(tg.Error, match=complaint):
            executable.export_c(*arguments)


def test_kernels_that_cannot_be_linked(tmp_path):
    good = tg.compile(program("def main(x):\n return -x"))
    aborting = """
        declare void @llvm.arm.hint(i32)
        define i32 @kernel(ptr %args, ptr %context) {
          call void @llvm.arm.hint(i32 0)
          ret i32 0
        }
    """
    for change, complaint in [
        ({"llvm_text": aborting}, "LLVM cannot compile"),
        ({"driver": print}, "is a Python function"),
    ]:
        kernels = [replace(good.kernels[0], **change)]
        with pytest.raises(tg.Error, match=complaint):
            Executable(good.functions, [], kernels, good.processor).export_c(tmp_path)
    assert contents(tmp_path) == {}
