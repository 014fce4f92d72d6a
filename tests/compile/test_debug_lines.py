"""Instructions know their statements, and knowing them changes no instruction."""

import os
import re

import pytest

import tensorglass as tg
from tensorglass.compiler.codegen.llvm.debug_lines import is_instruction, read_assembly, read_llvm
from tensorglass.compiler.codegen.llvm.kernels import generate_llvm
from tensorglass.compiler.ir.loops import walk
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.cpu.llvm_process import observe

TARGETS = ["cpu", "cpu -arch=aarch64", "cpu -arch=riscv64"]
if os.environ.get("TENSORGLASS_TEST_FULL"):
    TARGETS += [f"cpu -arch=x86-64{level}" for level in ("", "-v2", "-v3", "-v4")]

# The statements are numbered 0 to 5, and three of them each have an operation of their own.
PROGRAM = """
@kernel
def three(x: f32[n], y: Out[f32[n]], z: Out[f32[n]]):
    for i in parallel(n):
        if x[i] < 0.0:
            y[i] = x[i] / 3.0
        else:
            y[i] = sqrt(x[i])
    for j in range(n):
        z[j] = x[j] * x[j]
"""


def instructions(lines):
    return [line for line in lines if is_instruction(line.text)]


def statements_of(lines, pattern):
    return {line.statement for line in lines if re.search(pattern, line.text)}


@pytest.mark.parametrize("target", TARGETS)
def test_lines_change_no_instruction(target):
    trace = tg.trace(tg.examples.stroke_classifier(), target)
    kernels, executable = trace.steps[-1].after.kernels, trace.executable
    modules = [
        generate_llvm(kernel, trace.target.processor, with_lines=True)[0] for kernel in kernels
    ]
    outputs = observe(modules, executable.processor).outputs
    for kernel, module, output in zip(kernels, modules, outputs, strict=True):
        plain = executable.source("llvm", kernel.name)
        assert "!dbg" not in plain
        assert [line.text for line in read_llvm(module)] == [
            line for line in plain.splitlines()[1:] if not line.startswith("!")
        ]
        located = instructions(read_assembly(output))
        running = executable.source("asm", kernel.name).splitlines()
        assert [line.text for line in located] == list(filter(is_instruction, running))
        known = [line.statement for line in located if line.statement is not None]
        assert len(known) > len(located) / 3
        assert max(known) < len(list(walk(kernel.body)))


@pytest.mark.parametrize("target", TARGETS)
def test_each_operation_leads_to_its_statement(target):
    (kernel,) = tg.lower(tg.parse(PROGRAM), target).kernels
    module = generate_llvm(kernel, tg.Target(target).processor, with_lines=True)[0]
    (assembly,) = observe([module], tg.Target(target).processor).outputs
    for lines in (read_llvm(module), read_assembly(assembly)):
        lines = instructions(lines)
        assert statements_of(lines, r"fdiv|divss") == {2}
        assert statements_of(lines, r"sqrt") == {3}
        assert statements_of(lines, r"fmul|mulss") == {5}


def test_an_instruction_that_llvm_made_up_does_not_borrow_a_line():
    target = tg.Target("cpu -arch=x86-64")
    (kernel,) = tg.lower(tg.parse(PROGRAM), target).kernels
    (assembly,) = observe(
        [generate_llvm(kernel, target.processor, with_lines=True)[0]], target.processor
    ).outputs
    assert statements_of(read_assembly(assembly), "pushq|popq") == {None}


def test_riscv_code_uses_the_vector_extension():
    module = tg.parse("@graph\ndef main(a: f32[12, 64], b: f32[64, 64]):\n    return a @ b")
    assembly = tg.compile(module, "cpu -arch=riscv64").source("asm")
    assert len(re.findall(r"vfm(acc|add)\.v", assembly)) >= 12


def test_llvm_aborting_is_an_error_here():
    module = """
    declare i32 @llvm.x86.rdpid()
    define i32 @kernel() {
      %id = call i32 @llvm.x86.rdpid()
      ret i32 %id
    }"""
    with pytest.raises(tg.Error, match=r"LLVM cannot compile this for generic.*rdpid"):
        observe([module], Processor("aarch64-unknown-linux-gnu", "generic"))
