"""Whatever is printed reads back as the same module, and prints the same again."""

import random
from pathlib import Path

import numpy as np
import pytest
from support.expressions import FULL

import tensorglass as tg
from tensorglass.compiler import ops
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Ramp, Var, apply, cast, const
from tensorglass.compiler.arith.scalar_ops import CHOICES, COMPARISONS, SCALAR_OPS, dtype_family
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import Kernel, Store
from tensorglass.compiler.ir.values import Constant, TensorType, Value
from tensorglass.compiler.text.printer import function_lines
from tensorglass.runtime.core.dtypes import NUMPY_DTYPES

SAMPLE = (Path(__file__).parents[1] / "samples" / "ir_v1.tgir").read_text(encoding="utf-8")
WEIGHTS = {"layer.weight": np.arange(32, dtype=np.float32).reshape(8, 4) / 32}


def round_trip(module):
    text = str(module)
    again = tg.parse(text, module.constants)
    assert tg.structural_equal(again, module), text
    assert str(again) == text
    return again


def returning(*terms, params=()):
    builder = GraphBuilder(param.name for param in params)
    results = tuple(map(builder.emit, terms))
    return tg.IRModule([GraphFunction("main", params, tuple(builder.bindings), results)])


def test_the_header_is_optional_and_an_unknown_version_is_refused():
    assert str(tg.parse(SAMPLE.partition("\n")[2], WEIGHTS)) == SAMPLE
    assert str(tg.parse(SAMPLE.replace("IR 1", "IR of my model"), WEIGHTS)) == SAMPLE
    for header in ("# tensorglass IR 2", "# My notes\r\n\r\n#\ttensorglass\tIR\t2\r"):
        with pytest.raises(tg.DiagnosticError, match="version 2"):
            tg.parse(SAMPLE.replace("# tensorglass IR 1", header), WEIGHTS)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_small_constants_are_written_out_exactly(dtype):
    kind = NUMPY_DTYPES[dtype]
    if kind.kind == "f":
        limits = np.finfo(kind)
        values = [np.nan, -np.inf, -0.0, 0.1, limits.max, limits.smallest_subnormal]
    else:
        values = [False, True] if dtype == "bool" else [np.iinfo(kind).min, np.iinfo(kind).max]
    array = np.array(values, kind)
    module = returning(array, array.reshape(2, -1), array[1], array[:0])
    assert "const" not in str(module)
    round_trip(module)


def test_weights_are_named_apart_and_never_copied():
    first, second = (Constant("constant", np.full(9, value)) for value in (1.0, 2.0))
    odd = Constant('a "b" \\ \'é\n\0\u2028', np.zeros((0, 3)))
    module = returning(Constant("tiny", np.float32(1)), first, second, first, odd)
    results = round_trip(module)["main"].results
    assert results[1] is results[3]
    assert np.shares_memory(results[2].data, second.data)


def test_a_writeable_array_is_copied():
    weights = {name: array.copy() for name, array in WEIGHTS.items()}
    module = tg.parse(SAMPLE, weights)
    weights["layer.weight"][:] = 0
    np.testing.assert_array_equal(module.constants["layer.weight"], WEIGHTS["layer.weight"])


def test_names_are_resolved_by_position():
    module = tg.parse("""
        @graph
        def const(f32: f32[f32]):
            return tg.f32([1])

        @graph
        def f32(n: f32[n]):
            return n

        @kernel
        def min(k: f32[n, 2], max: f32[()], exp: Out[f32[n]]):
            for k in range(n):
                exp[k] = max(exp(k[k, 0]), min(max, 1))

        @graph
        def main(n: f32[n], relu: f32[n]):
            add = add(n, relu(relu))
            main = reshape(f32(add), (n, 1))
            return const(add), main * 2, tg.const("w")
    """, {"w": np.ones(20)})  # fmt: skip
    round_trip(module)


def test_functions_may_have_no_results_and_bounds_on_unused_sizes():
    module = tg.parse("""
        @kernel
        def nothing(x: f32[2]):
            pass

        @graph(bounds={n: (0, 9)})
        def other(x: f32[2], *, n: index):
            nothing(x)
            return ()
    """)
    assert round_trip(module)["other"].bounds[0].highest == 9


def test_a_deep_graph():
    builder, last = GraphBuilder(), Value("x", TensorType(("n", 4), "f32"))
    first = last
    for _ in range(10_000 if FULL else 2_000):
        last = builder.emit(ops.relu(last))
    module = tg.IRModule([GraphFunction("main", (first,), tuple(builder.bindings), (last,))])
    tg.verify(round_trip(module))


def test_each_line_knows_its_node():
    module = tg.parse(SAMPLE, WEIGHTS)
    for function in module.functions.values():
        for line in function_lines(function, module):
            if "=" in line.text and line.node is not function:
                assert line.node.origins[0].text == line.text


DTYPES = ["f32", "f64", "i8", "u64", "bool", "index"]
INPUTS = {dtype: Buffer(f"x_{dtype}", (4, 4), dtype) for dtype in DTYPES[:-1]}


def random_expr(rng, dtype, depth):
    def part(dtype):
        return random_expr(rng, dtype, depth - 1)

    if depth == 0 or rng.random() < 0.15:
        if dtype == "index" and rng.random() < 0.5:
            return rng.choice([Var("n"), Ramp(4)])
        numbers = {"f": [0.1, -0.0, 3.0, -1e30, np.inf, -np.inf, np.nan], "i": [0, -3, 7]}
        return const(rng.choice(numbers.get(dtype[0], [0, 1])), dtype)
    if rng.random() < 0.15:
        return cast(part(rng.choice(DTYPES)), dtype)
    if dtype in INPUTS and rng.random() < 0.15:
        return INPUTS[dtype][part("index"), part("index")]
    op = rng.choice([op for op, each in SCALAR_OPS.items() if dtype_family(dtype) in each.accepts])
    if op in CHOICES:
        return apply(op, part("bool"), part(dtype), part(dtype))
    operands = rng.choice(DTYPES) if op in COMPARISONS else dtype
    return cast(apply(op, *(part(operands) for _ in range(SCALAR_OPS[op].arity))), dtype)


@pytest.mark.parametrize("seed", range(50 if FULL else 2))
def test_random_expressions(seed):
    rng = random.Random(seed)
    outputs = {dtype: Buffer(f"y_{dtype}", (4,), dtype) for dtype in INPUTS}
    stores = [
        Store(output[Ramp(4)], random_expr(rng, dtype, rng.randint(1, 4)))
        for dtype, output in outputs.items()
        for _ in range(40)
    ]
    kernel = Kernel("k", (*INPUTS.values(),), (*outputs.values(),), tuple(stores))
    assert round_trip(tg.IRModule([kernel]))["k"] == kernel
