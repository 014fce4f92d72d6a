"""The `loops` and `llvm` views: what they show is what was compiled."""

import html
import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.codegen.llvm.debug_lines import is_instruction
from tensorglass.compiler.driver.build import attempt
from tensorglass.compiler.ir.loops import For, walk
from tensorglass.runtime.cpu import llvm
from tensorglass.workbench.session.footprints import footprints
from tensorglass.workbench.session.kernel_code import kernel_code
from tensorglass.workbench.session.llvm_passes import blocks_of, functions_of, llvm_steps
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view

LOOPS, LLVM = find_view("loops"), find_view("llvm")
KERNEL = "fused_matmul_relu"
PROGRAM = """
@graph
def main(x: f32[12, 40]):
    y = matmul(x, const("w"))
    z = relu(y)
    return z
"""


def module():
    return tg.parse(PROGRAM, {"w": np.ones((40, 128), np.float32)})


@pytest.fixture(scope="module")
def session():
    return session_of(tg.trace(module(), "cpu -arch=x86-64-v3"))


def listing(session, column, architecture="", branch=0):
    """Each line's text, node keys, source lines and kind."""
    where = {"branch": branch, "kernel": KERNEL, "architecture": architecture}
    answer = LOOPS.ask(session, "listing", {**where, "column": column})
    lines = []
    for markup, number, kind in answer["lines"]:
        link = {"nodes": "", "origins": []} if number is None else answer["links"][number]
        sources = {session.origins.span(each).text.strip() for each in link["origins"]}
        text = html.unescape(re.sub("<.*?>", "", markup))
        lines.append((text, set(link["nodes"].split()), sources, kind))
    return lines


def keys_of(lines, pattern):
    return {key for text, keys, *_ in lines if re.search(pattern, text) for key in keys}


def test_a_statement_is_linked_through_every_column(session):
    scheduled = keys_of(listing(session, "scheduled"), r"\* w")
    final = keys_of(listing(session, "final"), r"\* w")
    assert len(final) >= 12  # the tile's copies
    assert final == {key for key in scheduled if "#s" not in key}
    assert keys_of(listing(session, "llvm"), "fmul") == final
    assembly = listing(session, "asm")
    assert keys_of(assembly, "vfmadd") == final
    for text, keys, sources, kind in assembly:
        if "vfmadd" in text:
            assert sources == {'y = matmul(x, const("w"))'}
        if "vmaxps" in text:
            assert "z = relu(y)" in sources
        if "pushq" in text:
            assert (keys, kind) == (set(), "unknown")


@pytest.mark.parametrize("architecture", ["", "x86-64-v4", "aarch64", "riscv64"])
def test_the_assembly_is_that_of_a_compilation_for_the_architecture(session, architecture):
    executable = tg.compile(module(), f"cpu -arch={architecture or 'x86-64-v3'}")
    expected = filter(is_instruction, executable.source("asm", KERNEL).splitlines())
    lines = listing(session, "asm", architecture)
    shown = [text.split() for text, _, _, kind in lines if text[:1] == " " and kind != "noise"]
    assert shown == [line.split() for line in expected]
    assert all(not text.lstrip().startswith(".p2align") or kind for text, _, _, kind in lines)


def test_lines_are_not_matched_by_guessing_after_a_users_pass(session):
    @tg.passes.kernel_pass
    def Twice(kernel):
        return replace(kernel, body=kernel.body * 2)

    branch = session.add_branch(session.trace(0).inserting(Twice, after="UnrollLoops"))
    assert all("#s" in key for key in keys_of(listing(session, "scheduled", "", branch), r"\* w"))
    for architecture in ("", "aarch64"):
        once = keys_of(listing(session, "final", architecture), r"\* w")
        assert len(keys_of(listing(session, "final", architecture, branch), r"\* w")) == 2 * len(
            once
        )


def counted(body, signature="x: f32[64, 64], y: Out[f32[64]]"):
    (kernel,) = tg.parse(f"@kernel\ndef k({signature}):\n{body}").kernels
    loop = next(stmt for stmt in walk(kernel.body) if isinstance(stmt, For))
    return {f.buffer.name: (str(f.elements), f.is_exact) for f in footprints(loop, kernel.sizes)}


def test_touched_elements_are_counted_once_and_only_where_guards_hold():
    found = counted("""
    for t in range(4):
        for i in range(7):
            for k in range(3):
                for j in range(8):
                    if i + j < 9:
                        y[t * 8 + j] = x[i + k, j // 2] + x[i, j]""")
    points = [(i, k, j) for i, k, j in product(range(7), range(3), range(8)) if i + j < 9]
    read = {(i + k, j // 2) for i, k, j in points} | {(i, j) for i, _, j in points}
    assert found == {"x": (str(len(read)), True), "y": ("8", True)}


def test_touched_elements_that_cannot_be_listed_are_bounded():
    body = """
    for i in range(8):
        for j in range(n):
            for k in range(4):
                y[i] = x[j, k] + table[at[k]]"""
    found = counted(body, "x: f32[n, 4], table: f32[99], at: i64[4], y: Out[f32[8]]")
    assert found == {
        "x": ("n * 4", False),
        "table": ("4", False),
        "at": ("4", True),
        "y": ("1", True),
    }


def texts(lines):
    return [line.text for line in lines]


def test_the_last_snapshot_is_what_is_compiled(session, capfd):
    code, executable = kernel_code(session, 0, KERNEL), session.trace(0).executable
    steps = llvm_steps(code.llvm, executable.processor, "ir")
    with llvm.optimised(executable.source("llvm", KERNEL), executable.processor) as compiled:
        expected = functions_of(str(compiled))
    last = {step.function: texts(step.after) for step in steps}
    assert last == {name: texts(lines) for name, lines in expected.items()}
    assert {"SROA", "EarlyCSE", "InstCombine"} <= {step.name for step in steps if step.is_changed}
    assert capfd.readouterr().err == ""  # the option that prints was not set in this process


def test_the_last_machine_pass_has_the_instructions_of_the_assembly(session):
    code = kernel_code(session, 0, KERNEL)
    steps = llvm_steps(code.llvm, code.target.processor, "machine")
    last = {step.function: step.after for step in steps}
    machine = [line.statement for lines in last.values() for line in lines if "VFMADD" in line.text]
    assert machine == [line.statement for line in code.assembly if "vfmadd" in line.text] != []
    assert any("Register Allocator" in step.name and step.is_changed for step in steps)


@pytest.mark.parametrize(("phase", "architecture"), [("ir", ""), ("machine", "aarch64")])
def test_every_pass_has_a_diff_and_a_graph(session, phase, architecture):
    where = {"branch": 0, "kernel": KERNEL, "architecture": architecture, "phase": phase}
    listed = LLVM.ask(session, "passes", where)["steps"]
    for index, step in enumerate(listed):
        if step["isChanged"] and step["function"] == "task_0":
            assert LLVM.ask(session, "diff", {**where, "index": index})["blocks"]
            flow = LLVM.ask(session, "flow", {**where, "index": index})
            assert "style=dashed" in flow["dot"]  # the loops
            assert any(block["origins"] for block in flow["blocks"])
    with pytest.raises(tg.Error, match="there is no pass"):
        LLVM.ask(session, "diff", {**where, "index": len(listed)})


def test_the_blocks_of_a_function():
    (function,) = functions_of("""define void @f(i1 %c) {
entry:
  br label %loop
loop:                ; preds = %entry
  br i1 %c, label %loop, label %done.exit
done.exit:
  ret void
}""").values()
    edges = {block.name: block.successors for block in blocks_of(function)}
    assert edges == {"entry": ["loop"], "loop": ["loop", "done.exit"], "done.exit": []}


@pytest.mark.parametrize("view", [LOOPS, LLVM], ids=["loops", "llvm"])
def test_static_and_offline_forms(view):
    session = session_of(tg.trace(tg.examples.stroke_classifier()))
    page = view.static(session, session.state)
    assert "fused_conv_add_relu" in page
    assert ("vectorized(" if view is LOOPS else "= phi ") in page
    questions = list(view.offline(session))
    assert all(view.ask(session, *question) for question in questions)
    kernels = {params.get("kernel") for _, params in questions}
    assert "fused_conv_add_relu" in kernels


@pytest.mark.parametrize("view", [LOOPS, LLVM], ids=["loops", "llvm"])
def test_a_compilation_that_failed_says_so(view):
    @tg.passes.module_pass
    def Raises(mod):
        raise RuntimeError("no")

    failed = attempt(module()).inserting(Raises, after="FuseOps")
    session = session_of(failed)
    session.update(branch=1)
    assert "no generated code" in view.static(session, session.state)
    assert view.ask(session, "kernels", {"branch": 1})["kernels"] == []


def test_with_no_schedule_another_architecture_says_so():
    with tg.PassContext(opt_level=0):
        session = session_of(tg.trace(module()))
    (kernel, *_) = LOOPS.ask(session, "kernels", {"branch": 0})["kernels"]
    where = {"branch": 0, "kernel": kernel["name"], "architecture": "riscv64"}
    for column in ("scheduled", "asm"):
        answer = LOOPS.ask(session, "listing", {**where, "column": column})
        assert answer["caption"].startswith("Compiled again for riscv64")
