"""docs/limits.md states the code's limits. A program at one works, and one past it is refused."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import oversized
from support.native import IS_FULL_RUN, assert_close, floats

import tensorglass as tg
from tensorglass.compiler.arith import extents, polynomial
from tensorglass.compiler.frontends.onnx import expansion, ordering
from tensorglass.compiler.ir import handles, kernel_verifier, values
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ops import symbolic
from tensorglass.compiler.packing import arguments, problem, table
from tensorglass.compiler.passes.fusion import grouping
from tensorglass.compiler.passes.graph import decompose, fold_constant, inline_functions
from tensorglass.compiler.records import logs
from tensorglass.compiler.schedule import marking
from tensorglass.compiler.text import expressions, parser, source
from tensorglass.runtime.core import files
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.export import walking
from tensorglass.runtime.vm import interpreter

# By the first words of each row.
STATED = {
    "Operators in a function": [inline_functions.MAX_BINDINGS],
    "Axes": [values.MAX_RANK],
    "Elements of a tensor |": [values.MAX_ELEMENTS],
    "A symbolic size": [extents.MAX_SIZE_NODES, extents.MAX_SIZE_LEVELS],
    "A product": [polynomial.MAX_TERMS, polynomial.MAX_DEGREE],
    "A tuple": [handles.MAX_PARTS, handles.MAX_LEVELS],
    "Lanes": [kernel_verifier.MAX_LANES],
    "Stores": [marking.MAX_UNROLLED_STORES],
    "Calls under way": [interpreter.MAX_CALL_DEPTH],
    "Characters": [source.MAX_CHARACTERS],
    "Lines": [source.MAX_LINES],
    "Nesting of statements": [source.MAX_NESTING],
    "Indentation": [source.MAX_INDENTATION],
    "Nesting of calls": [parser.MAX_CALL_DEPTH],
    "One kernel expression": [expressions.MAX_EXPRESSION_NODES],
    "Nodes": [expansion.MOST_NODES],
    "Nesting of functions": [expansion.DEEPEST_CALLS],
    "Nesting of `If`": [ordering.DEEPEST_GRAPHS],
    "Nesting of `Loop`": [expansion.DEEPEST_LOOPS],
    "A text file": [files.TEXT_LIMIT_BYTES / 2**20],
    "A tuning log": [logs.LIMIT_BYTES / 2**20],
    "A table": [table.LIMIT_BYTES / 2**20],
    "Buffers": [problem.BUFFER_LIMIT],
    "Their sizes": [arguments.LARGEST],
    "A program": [walking.MOST_STEPS, walking.DEEPEST_CALL],
    "Elements of a folded": [fold_constant.FEW_ELEMENTS],
    "Elements of a tensor whose": [symbolic.MOST_ELEMENTS],
    "Operators that fusion": [grouping.MAX_GROUP_SIZE],
    "Inputs of one": [decompose.MAX_CONCAT_INPUTS],
}

slow = pytest.mark.skipif(not IS_FULL_RUN, reason="only with TENSORGLASS_TEST_FULL=1")

# A maker of programs, the most that it may be asked for, and words of the refusal.
QUICK = [
    (oversized.axes, values.MAX_RANK, "too large"),
    (oversized.size_levels, extents.MAX_SIZE_LEVELS, "128 levels"),
    (oversized.factors, polynomial.MAX_DEGREE, "too complicated"),
    (oversized.tuple_levels, handles.MAX_LEVELS, "nested 32 deep"),
    (oversized.lanes, kernel_verifier.MAX_LANES, "from 1 to 256"),
    (oversized.characters, source.MAX_CHARACTERS, "8,000,001 characters"),
    (oversized.nested_sum, source.MAX_NESTING, "200 levels"),
    (oversized.nested_loads, source.MAX_NESTING, "200 levels"),
    (oversized.indentation, source.MAX_INDENTATION, "more than 99 deep"),
    (oversized.onnx_functions, expansion.DEEPEST_CALLS, "over 50 deep"),
    (oversized.onnx_branches, ordering.DEEPEST_GRAPHS, "more than 30 deep"),
    (oversized.onnx_loops, expansion.DEEPEST_LOOPS, "more than 8 deep"),
]
SLOW = [
    (oversized.operators, inline_functions.MAX_BINDINGS, "over 250,000"),
    (oversized.tuple_parts, handles.MAX_PARTS, "10,000 parts"),
    (oversized.nested_choices, source.MAX_NESTING, "200 levels"),
    (oversized.nested_calls, parser.MAX_CALL_DEPTH, "more than 1,000 deep"),
    (oversized.expression_parts, expressions.MAX_EXPRESSION_NODES - 2, "100,000 parts"),
    (oversized.onnx_nodes, expansion.MOST_NODES, "over 250,000 nodes"),
]
BOUNDARIES = [
    pytest.param(*row, id=row[0].__name__, marks=[slow] * (row in SLOW)) for row in QUICK + SLOW
]


def test_the_page_states_the_limits_of_the_code():
    page = (Path(__file__).parents[2] / "docs/limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (?!What )(.+? \|) (.+?) \|", page, re.MULTILINE)
    for (subject, cell), (start, limits) in zip(rows, STATED.items(), strict=True):
        numbers = re.findall(r"(2\^)?(\d[\d,]*)", cell)
        stated = [2 ** int(n) if power else int(n.replace(",", "")) for power, n in numbers]
        assert subject.startswith(start) and stated == limits


def assert_refused(make, words):
    with pytest.raises(tg.Error, match=words) as caught:
        tg.compile(oversized.read(make()))
    assert caught.value.place and caught.value.remedy


def assert_runs(module):
    types = as_module(module)["main"].input_types
    shapes = ([size if isinstance(size, int) else 1 for size in each.shape] for each in types)
    inputs = [np.ones(s, to_numpy(each.dtype)) for s, each in zip(shapes, types, strict=True)]
    compiled = tg.VirtualMachine(tg.compile(module))["main"]
    assert_close(compiled(*inputs), tg.interpret(module, *inputs), tolerance=1e-3)


@pytest.mark.parametrize(("make", "limit", "words"), BOUNDARIES)
def test_a_program_at_a_limit_works_and_the_next_is_refused(make, limit, words):
    assert_refused(lambda: make(limit + 1), words)
    assert_runs(oversized.read(make(limit)))


def test_the_deepest_text_prints_and_reads_back():
    module = tg.parse(oversized.nested_loads(source.MAX_NESTING))
    assert tg.structural_equal(tg.parse(str(module)), module)


def test_the_largest_tensor_compiles_but_cannot_be_allocated():
    assert_refused(lambda: oversized.elements(values.MAX_ELEMENTS + 1), "too large")
    text = oversized.function("main", f"exp(broadcast_to(x, ({values.MAX_ELEMENTS // 4}, 4)))")
    with pytest.raises(tg.OutOfMemoryError, match="cannot allocate"):
        tg.VirtualMachine(tg.compile(tg.parse(text)))["main"](floats(4))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: oversized.doubling_functions(40), "over 250,000"),
        (lambda: oversized.function("main", "x") + "    x = exp(x)\n" * 250_000, "lines of code"),
        (lambda: oversized.onnx_functions(40, calls=2), "over 250,000 nodes"),
        (lambda: oversized.doubling_size(100), "4,000 parts"),
        (lambda: oversized.multiplying_size(100), "128 levels|too complicated"),
        (lambda: oversized.onnx_doubling_size(100), "64 bits"),
        (lambda: oversized.onnx_concat(1000), "128 levels"),
        (lambda: oversized.onnx_branches(3000), "more than 30 deep"),
        (lambda: oversized.nested_sum(20_000), "200 levels"),
        (lambda: oversized.function("main", "(" * 1000 + "x" + ")" * 1000), "200 levels"),
    ],
)
def test_what_would_never_finish_is_refused(make, words):
    assert_refused(make, words)


def test_a_huge_tuning_log_is_refused_unread(tmp_path):
    with (tmp_path / "log.jsonl").open("wb") as file:
        file.truncate(logs.LIMIT_BYTES + 1)  # a hole, which takes no disk
    with pytest.raises(tg.Error, match="larger than the limit"):
        tg.tuning.load_records(tmp_path / "log.jsonl")


def test_a_formula_nests_as_deeply_as_text_and_is_refused_when_the_stack_ends():
    assert_runs(oversized.nested_formula(source.MAX_NESTING))
    with pytest.raises(tg.Error, match="nested too deeply to make the kernel"):
        oversized.nested_formula(2000)


def test_a_users_pass_that_recurses_without_end_keeps_its_own_error():
    @tg.passes.module_pass
    def Endless(module):
        return Endless.transform(module)

    context = tg.PassContext(config={"add_lower_pass": [(0, Endless)]})
    with context, pytest.raises(RecursionError) as caught:
        tg.compile(tg.parse(oversized.axes(2)))
    assert not isinstance(caught.value, tg.Error)


def unrolled(count, statement="y[i] = x[i] * 2.0"):
    module = tg.parse(oversized.kernel(f"for i in range({count}):", f" {statement}", length=count))
    schedule = tg.Schedule(module["k"])
    schedule.unroll("i")
    return module.with_functions([schedule.kernel])


@pytest.mark.parametrize("statement", ["y[i] = x[i]", "prefetch(x[i])", "pass"])
def test_unrolling_too_far_is_refused_whatever_the_body(statement):
    assert_refused(lambda: unrolled(marking.MAX_UNROLLED_STORES + 1, statement), "limit is 2048")


@slow
def test_unrolling_to_the_limit_works():
    assert_runs(unrolled(marking.MAX_UNROLLED_STORES))


@pytest.mark.parametrize("count", [decompose.MAX_CONCAT_INPUTS + 1, pytest.param(1100, marks=slow)])
def test_a_wide_concat_is_joined_in_parts(count):
    arrays = {f"w{at}": floats(2, at % 2 + 1, seed=at) for at in range(count - 1)}
    parts = "".join(f', const("{name}")' for name in arrays)
    text = f"@graph\ndef main(x: f32[2, n]):\n    return concat(x{parts}, axis=1)"
    with tg.PassContext(opt_level=0):
        executable = tg.compile(tg.parse(text, arrays))
    assert executable.stats()["kernel_calls"] > 1
    x = floats(2, 3)
    expected = np.concatenate([x, *arrays.values()], axis=1)
    np.testing.assert_array_equal(tg.VirtualMachine(executable)["main"](x), expected)


@pytest.mark.parametrize("choose", ["max", "min"])
def test_limits_within_limits_merge_only_where_one_is_idle(choose):
    n, python = tg.arith.Var("n"), {"max": max, "min": min}[choose]
    merged = 0
    for inner, shift, outer in np.ndindex(4, 5, 4):
        limited = tg.arith.apply(choose, n - 3, inner) + (shift - 2)
        text = str(tg.arith.simplify(tg.arith.apply(choose, limited, outer)))
        merged += text.count(choose) == 1
        for size in range(12):
            assert eval(text, {"n": size}) == python(python(size - 3, inner) + shift - 2, outer)
    assert merged > 40


def test_a_chain_of_slices_keeps_a_short_size():
    lines = "x = slice(x, starts=(1,), stops=(-1,));" * 100
    module = tg.parse(f"@graph\ndef main(x: f32[n]):\n    {lines} return x")
    assert str(module["main"].result_types[0]) == "f32[max(n - 200, 0)]"
