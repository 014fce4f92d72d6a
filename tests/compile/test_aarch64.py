"""AArch64 kernels really run, under QEMU, and agree with the interpreter."""

import re

import numpy as np
import pytest
from compile.test_halves import assert_identical, assert_near, every_value, halves, network
from compile.test_integer_products import every_limit
from support.aarch64 import TARGET, KernelError, emulator
from support.native import IS_FULL_RUN, assert_close, floats, seeds
from support.operator_cases import CASES, SPECIAL, assert_same
from support.random_graphs.comparison import assert_agrees
from support.random_graphs.generator import random_graph

import tensorglass as tg
from tensorglass.runtime.core.dtypes import HALVES, to_numpy

# The shapes of the inputs, then a formula. `w` and `b` are constants, so they get packed.
PROGRAMS = {
    "matmul with tails": ({"x": (37, 53), "w": (53, 43), "b": (43,)}, "relu(matmul(x, w) + b)"),
    "matmul of variables": ({"x": (3, 13, 29), "y": (3, 29, 19)}, "matmul(x, y)"),
    "matrix by vector": ({"x": (1, 131), "w": (131, 67)}, "matmul(x, w)"),
    "symbolic matmul": ({"x": ("n", 40), "w": (40, 35)}, "gelu(matmul(x, w))"),
    "attention": (
        {"x": (2, "n", 12), "y": (2, "m", 12)},
        "matmul(softmax(matmul(x, transpose(y, axes=(0, 2, 1)))), y)",
    ),
    "conv 3x3": ({"x": (1, 18, 13, 15), "w": (21, 18, 3, 3)}, "relu(conv(x, w, padding=1))"),
    "conv 1x1": ({"x": (2, 24, 7, 5), "w": (35, 24, 1, 1)}, "conv(x, w)"),
    "conv strided": ({"x": (1, 3, 23, "n"), "w": (9, 3, 7, 7)}, "conv(x, w, strides=2, padding=3)"),
    "conv depthwise": ({"x": (1, 10, 9, 9), "w": (10, 1, 3, 3)}, "conv(x, w, groups=10)"),
    "conv 1-D": ({"x": (1, 6, 50), "w": (14, 3, 5)}, "conv(x, w, groups=2, dilations=2)"),
    "softmax": ({"x": (5, 67, "n")}, "softmax(x * 9.0), log_softmax(x, axis=1)"),
    "layer norm": ({"x": ("n", 70), "w": (70,), "b": (70,)}, "layer_norm(x, w, b)"),
    "pools": (
        {"x": (1, 6, 15, "n")},
        "max_pool(x, window=3, strides=2, padding=1), average_pool(x, window=2)",
    ),
    "transposes": ({"x": (9, "n", 34)}, "transpose(x), transpose(x, axes=(1, 0, 2))"),
    "reductions": ({"x": (17, "n", 45)}, "sum(x, axes=(0,)), max(x, axes=(2,)), mean(x)"),
}
SIZES = {"n": 19, "m": 11}


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    with emulator(tmp_path_factory.mktemp("aarch64")) as running:
        yield running


def module_of(parameters, formula, **constants):
    for name in constants:
        formula = re.sub(rf"\b{name}\b", f'const("{name}")', formula)
    return tg.parse(f"@graph\ndef main({parameters}):\n    return {formula}", constants)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(arm, name):
    shapes, formula = PROGRAMS[name]
    arrays = {key: floats(*(SIZES.get(n, n) for n in shape)) for key, shape in shapes.items()}
    constants = {key: arrays.pop(key) for key in ("w", "b") if key in arrays}
    parameters = ", ".join(f"{key}: f32[{', '.join(map(str, shapes[key]))}]" for key in arrays)
    module = module_of(parameters, formula, **constants)
    actual = arm.run(tg.compile(module, TARGET), *arrays.values())
    assert_close(actual, tg.interpret(module, *arrays.values()))


def test_parallel_matmul_in_neon_registers(arm):
    module = module_of("x: f32[n, 128]", "matmul(x, w)", w=floats(128, 200))
    executable, before = tg.compile(module, TARGET), arm.parallel_loops
    assert "fmla\tv" in executable.source("asm")
    for rows in (0, 1, 6, 127):
        x = floats(rows, 128)
        assert_close(arm.run(executable, x), tg.interpret(module, x))
    assert arm.parallel_loops > before


def test_functions_of_special_values(arm):
    formula = "erf(x), tanh(x), exp(x), sigmoid(x), relu(x), max(x), cast(x, dtype='i32')"
    module = module_of("x: f32[n]", formula)
    x = np.concatenate([SPECIAL, np.linspace(-12, 12, 1001, dtype=np.float32)])
    actual = arm.run(tg.compile(module, TARGET), x)
    for got, wanted in zip(actual, tg.interpret(module, x), strict=True):
        assert_same(got, wanted)


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize("dtype", HALVES if IS_FULL_RUN else ["f16"])
def test_halves(arm, dtype):
    exact = every_value(dtype).astype(np.float32)
    x = np.concatenate([exact, exact[:-1] + np.diff(exact) / 2, SPECIAL])
    rounded = x.astype(to_numpy(dtype))
    formula = f"cast(h, dtype='f32'), cast(x, dtype='{dtype}')"
    convert = tg.compile(module_of(f"h: {dtype}[n], x: f32[m]", formula), TARGET)
    for pair in zip(arm.run(convert, every_value(dtype), x), (exact, rounded), strict=True):
        assert_identical(*pair)
    image = halves(dtype, 1, 8, 9, 9)
    expected = tg.interpret(network("f32"), np.float32(image))
    assert_near(arm.run(tg.compile(network(dtype), TARGET), image), expected, dtype)


def test_product_of_bytes(arm):
    x, w = every_limit("u8", 7, 301), np.int32(every_limit("i8", 301, 19))
    module = module_of("x: u8[7, 301]", "matmul(cast(x, dtype='i32'), w)", w=w)
    assert_close(arm.run(tg.compile(module, TARGET), x), x @ w)


def test_gather_reports_a_bad_index(arm):
    executable = tg.compile(module_of("x: f32[50, 42], at: i64[n]", "gather(x, at)"), TARGET)
    table, at = floats(50, 42), np.arange(3001) % 100 - 50
    assert_close(arm.run(executable, table, at), table[at])
    at[2999] = 77
    with pytest.raises(KernelError) as caught:
        arm.run(executable, table, at)
    assert caught.value.args == ("index", 77, 50)


def test_integer_division(arm):
    """The processor gives 0 for a division by zero, so only the kernel's own check can see it."""
    executable = tg.compile(module_of("a: i32[n], b: i32[n]", "a / b"), TARGET)
    a, b = np.int32([7, -7, -(2**31), 9, 1]), np.int32([2, 2, -1, -4, 3])
    assert arm.run(executable, a, b).tolist() == [3, -3, -(2**31), -2, 0]
    with pytest.raises(KernelError, match="division"):
        arm.run(executable, a, b * np.int32([1, 1, 1, 1, 0]))


ONE_OF_EACH = list({case.op.name: case for case in CASES}.values())


@pytest.mark.parametrize("case", CASES if IS_FULL_RUN else ONE_OF_EACH, ids=str)
def test_operator(arm, case):
    assert_same(arm.run(tg.compile(case.module(), TARGET), *case.arrays()), case.expected())


@seeds(quick=10, full=200)
def test_random_graph(arm, seed):
    graph = random_graph(seed)
    if len((module := tg.from_onnx(graph.model)).graphs) > 1:
        pytest.skip("The emulator's driver runs no branches or loops.")
    executable = tg.compile(module, TARGET)
    for feed in graph.feeds:
        actual = arm.run(executable, *feed.values())
        assert_agrees(actual, tg.interpret(module, **feed), graph.tolerances)
