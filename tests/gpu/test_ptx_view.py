"""The linked Loops view shows a GPU kernel's PTX, with the origin of each instruction."""

import html
import re

import pytest

import tensorglass as tg
from tensorglass.compiler.codegen.llvm.debug_lines import is_instruction, read_ptx
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view

LOOPS = find_view("loops")
PROGRAM = """
@graph
def main(x: f16[32, 32], w: f16[32, 32]):
    y = on_device(matmul(x, w), device="cuda")
    return relu(y)
"""


@pytest.fixture(scope="module")
def session():
    return session_of(tg.trace(tg.parse(PROGRAM), ["cpu", "cuda"]))


def listing(session, column, architecture=""):
    """Each line that is no noise: its text, its node keys and its source lines."""
    where = {"branch": 0, "kernel": "matmul_kernel", "architecture": architecture}
    answer = LOOPS.ask(session, "listing", {**where, "column": column})
    for markup, number, kind in answer["lines"]:
        link = {"nodes": "", "origins": []} if number is None else answer["links"][number]
        sources = {session.origins.span(each).text.strip() for each in link["origins"]}
        if kind != "noise":
            yield html.unescape(re.sub("<.*?>", "", markup)), set(link["nodes"].split()), sources


def test_instructions_lead_back_to_their_statements_and_their_operator(session):
    for statement, instruction in [("mma_m16n8k16", "mma.sync"), ("barrier()", "bar.sync")]:
        scheduled = [keys for text, keys, _ in listing(session, "scheduled") if statement in text]
        found = [line for line in listing(session, "asm") if instruction in line[0]]
        assert found
        for _, keys, sources in found:
            assert keys and keys <= set().union(*scheduled) and "matmul(x, w)" in "".join(sources)


def test_the_view_shows_the_instructions_of_the_executable(session):
    built = read_ptx(session.trace(0).executable.source("ptx"))
    shown = [text.split() for text, _, _ in listing(session, "asm") if text.startswith(" ")]
    assert shown == [line.text.split() for line in built if is_instruction(line.text)]


def test_a_gpu_kernel_can_be_seen_for_another_gpu_but_not_for_a_cpu(session):
    offered = [name for name, _ in LOOPS.ask(session, "kernels", {"branch": 0})["architectures"]]
    assert {"sm_75", "aarch64"} <= set(offered)
    older = "".join(text for text, _, _ in listing(session, "asm", "sm_75"))
    assert "fma.rn.f32" in older and "mma.sync" not in older
    with pytest.raises(tg.Error, match="is for a GPU"):
        list(listing(session, "asm", "aarch64"))


def test_the_static_view_of_a_simulated_kernel_has_its_ptx():
    session = session_of(tg.trace(tg.parse("@graph\ndef main(x: f32[n]): return exp(x)"), "gpusim"))
    assert "%ctaid.x" in LOOPS.static(session, session.state)
    assert "launch_0" in find_view("llvm").static(session, session.state)
