"""The judges of lessons 4, 5 and 7 against brute force, and what those lessons say of LLVM."""

import re
from itertools import combinations, product

import nbformat
import numpy as np
import pytest
from lessons import NOTEBOOKS

import tensorglass as tg
from tensorglass import course
from tensorglass.runtime.cpu.llvm_process import observe
from tensorglass.workbench.course.catalog.dominance import random_assignments
from tensorglass.workbench.course.catalog.flow_graphs import FlowGraph
from tensorglass.workbench.course.catalog.variables import random_program


def verdict(name, case, result):
    """The first question that fails, and its message."""
    exercise = course.exercise(name)
    for question in ("validity", "equivalence", "goal"):
        if message := getattr(exercise, question)(case, result):
            return f"{question}: {message}"
    return "passes"


def subsets(items):
    return [set(each) for size in range(len(items) + 1) for each in combinations(items, size)]


def simple_paths(graph, path):
    yield path
    for successor in graph.successors[path[-1]]:
        if successor not in path:
            yield from simple_paths(graph, [*path, successor])


def is_read_first(graph, path, variable):
    statements = (each for block in path for each in graph.statements[block])
    touches = (variable in read for written, read in statements if variable in (written, *read))
    return next(touches, False)


@pytest.mark.parametrize("seed", range(10))
def test_liveness_is_that_of_every_path_and_each_slip_has_its_side(seed):
    graph = random_program(np.random.default_rng(seed))
    variables = {name for body in graph.statements.values() for _, read in body for name in read}
    live = {
        block: {
            variable
            for variable, path in product(variables, simple_paths(graph, [block]))
            if is_read_first(graph, path, variable)
        }
        for block in graph.successors
    }
    assert verdict("dataflow.live_variables", graph, live) == "passes"
    for block, variable in product(live, variables):
        found = verdict("dataflow.live_variables", graph, live | {block: live[block] ^ {variable}})
        assert found.startswith("equivalence" if variable in live[block] else "goal")


def test_a_counter_that_only_feeds_itself_is_useless():
    graph = FlowGraph(
        {"entry": [("i", ()), ("n", ())], "loop": [("n", ("n",)), ("i", ("i",)), (None, ("i",))]},
        {"entry": ["loop"], "loop": ["loop"]},
    )
    name, counter = "dataflow.useless_assignments", {("entry", 1), ("loop", 0)}
    assert verdict(name, graph, counter) == "passes"
    assert verdict(name, graph, {("loop", 0)}).startswith("goal")
    assert "('entry', 0) -> ('loop', 1)" in verdict(name, graph, {*counter, ("entry", 0)})
    assert verdict(name, graph, {("loop", 3)}).startswith("validity")


@pytest.mark.parametrize("seed", range(10))
def test_dominators_are_the_blocks_on_every_path(seed):
    graph = random_assignments(np.random.default_rng(seed))
    found = {block: set(graph.successors) for block in graph.successors}
    for path in simple_paths(graph, ["entry"]):
        found[path[-1]] &= set(path)
    assert verdict("llvm.dominators", graph, found) == "passes"
    for block, other in product(found, found):
        slip = verdict("llvm.dominators", graph, found | {block: found[block] ^ {other}})
        assert slip.startswith("goal" if other in found[block] else "equivalence")


@pytest.mark.parametrize("seed", range(6))
def test_the_only_placement_of_phis_that_passes_is_the_smallest_safe_one(seed):
    graph = random_assignments(np.random.default_rng(seed))
    verdicts = [(verdict("llvm.place_phis", graph, s), s) for s in subsets(graph.successors)]
    safe = [phis for found, phis in verdicts if not found.startswith("equivalence")]
    assert [phis for found, phis in verdicts if found == "passes"] == [min(safe, key=len)]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("ret i64 %nothing", "validity: .*undefined value"),
        (
            "br i1 true, label %a, label %b\na:\n%v = add i64 1, 2\nbr label %b\nb:\nret i64 %v",
            "validity: .*does not dominate",
        ),
        ("%last = sub i64 %n, 1\nret i64 %last", r"equivalence: For `\[-2, -2\]` it returns 1"),
    ],
)
def test_faults_in_handwritten_llvm_are_named(body, complaint):
    [arrays] = course.exercise("llvm.argmax").labelled_cases((), 0).values()
    text = f"define i64 @argmax(ptr %x, i64 %n) {{\nentry:\n{body}\n}}"
    assert re.match(complaint, verdict("llvm.argmax", arrays, text), re.DOTALL)


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([["e", "d"], ["c"], ["a", "b"]], "passes"),
        ([["a"], ["b"], ["c"], ["d", "e"]], "goal: You have 4 kernels, and 3 would do."),
        ([["a", "b", "d", "e"], ["c"]], "equivalence: The kernel of `e` does not store `b`"),
        ([["a", "b", "c", "d", "e"]], "validity: `c` is opaque"),
        ([["a", "b"], ["c"], ["d"]], "validity: `e` is in 0 groups"),
        (["a", "b", "c", "d", "e"], "validity: The answer must be a list of groups"),
    ],
)
def test_groups_round_an_opaque_operator(groups, expected):
    exercise = course.exercise("fusion.groups")
    assert verdict(exercise.name, exercise.prepare(exercise.cases[1]), groups).startswith(expected)


def test_copying_what_is_not_cheap_misses_the_goal():
    header = "@graph\ndef main(x: f32[4]):\n    "
    case = course.exercise("fusion.recompute").prepare(header + "a = exp(x); return -a, relu(a)")
    copied = tg.parse(header + "return -exp(x), relu(exp(x))")
    assert "`exp` that are not cheap went from 1 to 2" in verdict("fusion.recompute", case, copied)


def test_llvm_still_does_what_lesson_7_describes():
    """Its prose counts phis, instructions and spills, which another LLVM might change."""
    cells = nbformat.read(NOTEBOOKS / "source/07_llvm/07_llvm.ipynb", as_version=4).cells
    names = {}
    for cell in cells:
        if cell.source.startswith(("import ", "sum_positive = ", "def tile(")):
            exec(cell.source, names)
    dump = observe([names["llvm_text"]], tg.Target(names["X86"]).processor, "ir").dump
    after_sroa = dump.split("IR Dump After SROAPass")[1].split("IR Dump")[0]
    holders = re.findall(r"(?m)^(\w+):.*\n  %total\S* = phi", after_sroa)
    assert holders == ["for_i", "after_then", "end_i"]

    def assembly(rows):
        return "\n".join(names["assembly"](names["tile"](rows, 16), names["X86"]))

    loop = re.search(r"(?ms)^(\.LBB\w+):$([^:]*\tjne\t)\1$", assembly(2))[2]
    counts = [loop.count(name) for name in ("vmovups", "vbroadcastss", "vfmadd231ps")]
    assert counts == [2, 2, 4]
    assert ["(%rsp)" in assembly(rows) for rows in (6, 8)] == [False, True]
