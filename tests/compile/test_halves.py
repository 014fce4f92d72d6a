"""f16 and bf16: conversions bit for bit, arithmetic in f32, and mixed precision."""

import subprocess
import sys

import numpy as np
import pytest
from support.check_pass import check_pass, main
from support.native import TARGETS, assert_close, floats, native

import tensorglass as tg
from tensorglass.runtime.core.dtypes import DTYPES, HALVES, to_numpy

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
each_half = pytest.mark.parametrize("dtype", HALVES)


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(to_numpy(dtype))


def halves(dtype, *shape, seed=0):
    return floats(*shape, seed=seed).astype(to_numpy(dtype))


def assert_identical(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def assert_near(actual, expected, dtype):
    assert actual.dtype == to_numpy(dtype)
    assert_close(np.float32(actual), np.float32(expected), {"f16": 2e-3, "bf16": 2e-2}[dtype])


@each_half
@pytest.mark.parametrize("target", TARGETS)
def test_every_value_widens_and_every_tie_rounds_as_in_numpy(dtype, target):
    convert = native(
        f"@graph\ndef main(h: {dtype}[n], x: f32[m]):\n"
        f'    return cast(h, dtype="f32"), cast(x, dtype="{dtype}")',
        target,
    )
    exact = every_value(dtype).astype(np.float32)
    ties = exact[:-1] + np.diff(exact) / 2
    odd_nans = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF]).view(np.float32)
    extremes = np.float32([65519.99, 65520, 1e9, 3.4e38, -3.4e38, 1e-45])
    near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
    x = np.concatenate([exact, ties, *near, odd_nans, extremes])
    wide, narrow = convert(every_value(dtype), x)
    assert_identical(wide, exact)
    assert_identical(narrow, x.astype(to_numpy(dtype)))


@each_half
@pytest.mark.parametrize("target", TARGETS)
def test_casts_to_and_from_every_dtype_agree_with_the_interpreter(dtype, target):
    there = [f'cast(h, dtype="{other}")' for other in DTYPES]
    back = [f'cast(x{n}, dtype="{dtype}")' for n in range(len(DTYPES))]
    params = ", ".join(f"x{n}: {other}[11]" for n, other in enumerate(DTYPES))
    mod = tg.parse(
        f"@graph\ndef main(h: {dtype}[11], {params}):\n  return {', '.join(there + back)}"
    )
    values = np.array([0, -0.0, 1.5, -2.5, 300, -300, 65504, 7e4, 1e-7, np.inf, np.nan])
    inputs = [values.astype(to_numpy(each)) for each in (dtype, *DTYPES)]
    for pair in zip(native(mod, target)(*inputs), tg.interpret(mod, *inputs), strict=True):
        assert_identical(*pair)


@each_half
@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_rounds_after_each_operation(dtype, target):
    mod = tg.parse(f"""
@kernel
def scaled(a: {dtype}[16], b: {dtype}[16], y: Out[{dtype}[16]]):
    for i in vectorized(16):
        y[i] = max(a[i] * b[i] + 0.1, -a[i]) if a[i] < b[i] else sqrt(abs(a[i] / b[i]))

@graph
def main(a: {dtype}[16], b: {dtype}[16]):
    return scaled(a, b)
""")
    a, b = halves(dtype, 16), halves(dtype, 16, seed=1)
    tenth = to_numpy(dtype).type(0.1)
    expected = np.where(a < b, np.maximum(a * b + tenth, -a), np.sqrt(abs(a / b)))
    assert_identical(native(mod, target)(a, b), expected)
    assert_identical(tg.interpret(mod, a, b), expected)


@each_half
@pytest.mark.parametrize("level", [0, 2])
def test_sums_are_accumulated_in_f32(dtype, level):
    text = f"@graph\ndef main(x: {dtype}[8192]):\n    return sum(x), matmul(x, x), mean(x)"
    results = native(text, opt_level=level)(np.ones(8192, to_numpy(dtype)))
    assert [float(each) for each in results] == [8192, 8192, 1]


NETWORK = """
@graph
def main(x: {0}[1, 8, 9, 9]):
    image = relu(conv(x, const("filters"), padding=1))
    rows = reshape(max_pool(image, window=3), shape=(24, 9))
    hidden = gelu(add(matmul(rows, const("w")), 0.25))
    return softmax(divide(matmul(hidden, transpose(hidden)), 300.0))
"""


def network(dtype):
    weights = {"filters": floats(24, 8, 3, 3) / 8, "w": floats(9, 40) / 3}
    stored = {name: each.astype(to_numpy(dtype)) for name, each in weights.items()}
    return tg.parse(NETWORK.format(dtype), stored)


@each_half
@pytest.mark.parametrize("target", TARGETS)
def test_a_network_of_halves_agrees_with_f32(dtype, target):
    x = halves(dtype, 1, 8, 9, 9)
    expected = tg.interpret(network("f32"), np.float32(x))
    assert_near(native(network(dtype), target)(x), expected, dtype)


@each_half
def test_every_stage_prints_parses_and_runs(dtype):
    x = halves(dtype, 1, 8, 9, 9)
    expected = tg.interpret(network(dtype), x)
    trace = tg.trace(network(dtype))
    for module in {id(step.after): step.after for step in trace.steps[:-1]}.values():
        parsed = tg.parse(str(module), module.constants)
        assert str(parsed) == str(module)
        assert_near(tg.interpret(parsed, x), expected, dtype)


@each_half
def test_a_saved_executable_gives_the_same_results_on_every_call(dtype, tmp_path):
    x = halves(dtype, 1, 8, 9, 9)
    tg.compile(network(dtype)).save(tmp_path / "net.tgx")
    run = tg.VirtualMachine(tg.load(tmp_path / "net.tgx"))["main"]
    expected = native(network(dtype))(x)
    for _ in range(4):
        assert_identical(run(x), expected)
    with pytest.raises(tg.Error, match=r"astype\((np.float16|ml_dtypes.bfloat16)\)"):
        run(x.view(np.uint16))


@pytest.mark.parametrize("target", ["aarch64", "riscv64", "x86-64", "x86-64-v4"])
@each_half
def test_no_target_calls_a_library_to_convert(dtype, target):
    executable = tg.compile(network(dtype), f"cpu -arch={target}")
    for kernel in executable.kernels:
        for name in (b"__extend", b"__trunc", b"__gnu_"):
            assert name not in kernel.object_code


def test_f32_programs_do_not_load_ml_dtypes():
    script = (
        "import sys, numpy as np, tensorglass as tg\n"
        "mod = tg.parse('@graph\\ndef main(x: f32[4]):\\n  return cast(x, dtype=\"f16\")')\n"
        "tg.VirtualMachine(tg.compile(mod))['main'](np.ones(4, 'f'))\n"
        "sys.exit('ml_dtypes' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(("precision", "dtype"), [("float16", "f16"), ("bfloat16", "bf16")])
def test_mixed_precision_stores_halves_and_keeps_the_signature(precision, dtype):
    x = floats(1, 8, 9, 9)
    with tg.PassContext(config={"precision": precision}):
        executable = tg.compile(network("f32"))
    assert {each.dtype for each in executable.constants} == {to_numpy(dtype)}
    actual, expected = tg.VirtualMachine(executable)["main"](x), tg.interpret(network("f32"), x)
    assert actual.dtype == np.float32
    assert not np.array_equal(actual, expected)
    assert_close(actual, expected, 1e-2)


def test_mixed_precision_is_off_by_default_and_spares_weights_that_would_overflow():
    text = '@graph\ndef main(x: f32[4, 9]):\n    return matmul(x, const("w"))'
    usual, large = (tg.parse(text, {"w": floats(9, 8) * scale}) for scale in (1, 1e6))
    assert "f16" not in str(tg.passes.MixedPrecision(usual))
    with tg.PassContext(config={"precision": "float16"}):
        assert 'const("w.f16")' in str(tg.passes.MixedPrecision(usual))
        assert "f16" not in str(tg.passes.MixedPrecision(large))
    with pytest.raises(tg.Error, match="no precision 'half'"):
        tg.PassContext(config={"precision": "half"})


def test_mixed_precision_in_the_text_form():
    params = "x: f32[4, 9], k: f32[2, 9], i: i32[2, 2]"
    before = "t = transpose(k); y = matmul(x, t); z = matmul(i, i); return y, z"
    expected = """
        cast = cast(x, dtype="f16"); cast_1 = cast(k, dtype="f16"); transpose = transpose(cast_1)
        matmul = matmul(cast, transpose); y = cast(matmul, dtype="f32"); z = matmul(i, i)
        return y, z
    """
    with tg.PassContext(config={"precision": "float16"}):
        check_pass(
            tg.passes.MixedPrecision, main(params, before), main(params, expected), run=False
        )


def test_only_a_factor_that_many_tiles_read_is_widened_beforehand():
    params = "x: f16[n, 9], wide: f16[9, 17], narrow: f16[9, 16]"
    before = "y = matmul(x, wide); z = matmul(x, narrow); return y, z"
    expected = """
        cast = cast(x, dtype="f32"); matmul_by_halves = matmul_by_halves(cast, wide)
        y = cast(matmul_by_halves, dtype="f16"); z = matmul(x, narrow); return y, z
    """
    check_pass(tg.passes.WidenOnce, main(params, before), main(params, expected))


def test_a_product_of_batches_takes_its_operand_unrounded():
    program = "@graph\ndef main(x: f16[1, 1, 2], v: f16[1, 2, 1]):\n    return matmul(exp(x), v)"
    x, v = np.float16([[[2**-12, 0]]]), np.float16([[[1], [-1]]])
    assert native(program)(x, v).item() == 2**-12  # exp(x) as an f16 would be 1
