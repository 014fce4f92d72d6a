"""The code for CUDA: NVIDIA's assembler accepts it, and its LLVM IR computes the right values."""

import math

import numpy as np
import pytest
from real_models import MODELS
from support import nvptx_on_host, operator_cases
from support.gpu_cases import CASES, CORES, TILES, arrays_of, assert_agrees, over, program
from support.native import IS_FULL_RUN, floats
from support.nvptx_on_host import KernelFailedError, needs_half_instructions
from support.ptxas import assemble

import tensorglass as tg
from tensorglass.compiler.arith.scalar_ops import FLOATS, SCALAR_OPS
from tensorglass.compiler.target.gpus import GPUS
from tensorglass.runtime.core.dtypes import DTYPES, to_numpy


@pytest.mark.parametrize(
    ("precision", "oldest"),
    [("float32", "sm_80"), *[("float16", "sm_80"), ("float32", "sm_90")] * IS_FULL_RUN],
)
@pytest.mark.parametrize("name", ["minilm", *["resnet"] * IS_FULL_RUN])
def test_every_kernel_of_a_model_assembles_and_no_product_spills(name, precision, oldest):
    shapes = {key: array.shape for key, array in MODELS[name].make_inputs().items()}
    with tg.PassContext(config={"precision": precision}):
        module = tg.from_onnx(MODELS[name].fetch(), shapes=shapes)
        executable = tg.compile(module, f"cuda -arch={oldest}")
    for kernel in executable.kernels:
        # A driver does just this with PTX for an older GPU than its own.
        for arch in {oldest, "sm_90"}:
            for entry in assemble(kernel.gpu.ptx, arch):
                assert entry["stack"] == entry["spilled"] == 0, (kernel.name, arch)
    assert ("mma.sync" in executable.source("ptx")) == (precision == "float16")


@pytest.mark.parametrize("arch", GPUS if IS_FULL_RUN else ["sm_90"])
@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("size", ["4096", *["n"] * IS_FULL_RUN])
def test_the_largest_tiles_stay_in_registers_with_two_blocks_at_a_time(arch, dtype, size):
    module = program("matmul(a, b)", [f"{dtype}[{size}, {size}]"] * 2)
    [kernel] = tg.compile(module, f"cuda -arch={arch}").kernels
    [entry], [launch] = assemble(kernel.gpu.ptx, arch), kernel.gpu.launches
    assert f".target {arch}\n" in kernel.gpu.ptx and entry["stack"] == 0
    assert size == "n" or 2 * entry["registers"] * math.prod(launch.block) <= 65536
    assert ("mma.sync" in kernel.gpu.ptx) == (dtype == "f16" and GPUS[arch].has_tensor_cores)


@needs_half_instructions
@over(CASES if IS_FULL_RUN else [c for c in CASES if c[0] != TILES or "conv" in c[1]])
def test_the_code_of_each_strategy_is_right(strategy, expression, types, reference):
    module, arrays = program(expression, types), arrays_of(types)
    assert_agrees(nvptx_on_host.compiled(module)(*arrays), reference, arrays, types)
    if IS_FULL_RUN or strategy == CORES:
        for kernel in tg.compile(module, "cuda").kernels:
            assemble(kernel.gpu.ptx, "sm_80")


@pytest.mark.parametrize("case", operator_cases.CASES[:: 1 if IS_FULL_RUN else 12], ids=str)
def test_the_code_of_each_operator_is_right_and_needs_no_library(case):
    result = nvptx_on_host.compiled(case.module())(*case.arrays())
    operator_cases.assert_same(result, case.expected())
    for kernel in tg.compile(case.module(), "cuda").kernels:
        if kernel.gpu:  # sizes are worked out on the host
            assemble(kernel.gpu.ptx, "sm_80")


def test_no_scalar_operation_calls_a_library():
    on_floats = {name: op for name, op in SCALAR_OPS.items() if op.accepts == FLOATS}
    calls = (
        f"{name}({', '.join(['x[t]', 'x[0]'][: op.arity])})" if name != "div" else "x[t] / x[0]"
        for name, op in on_floats.items()
    )
    body = " + ".join(calls)
    for dtype in ("f32", "f64"):
        text = f"def main(x: {dtype}[8], y: Out[{dtype}[8]]):\n for t in range(8): y[t] = {body}"
        ptx = tg.compile(tg.parse(f"@kernel\n{text}"), "cuda").source("ptx")
        assert ".func" not in ptx and assemble(ptx, "sm_80")


@needs_half_instructions
@pytest.mark.parametrize("dtype", DTYPES if IS_FULL_RUN else ["i8"])
def test_vectors_of_each_dtype_compute_what_the_cpu_does(dtype):
    """LLVM packs narrow lanes into registers, and aborts on an operation that it cannot select."""
    terms = ["maximum(a, b)", "where(less(a, b), a, b)", "equal(a, b)"]
    terms += [f'cast(a, dtype="{other}")' for other in ("bool", "u8", "i64", "f16", "bf16", "f64")]
    if dtype != "bool":
        terms += ["abs(subtract(multiply(a, a), b))", "divide(a, b)"]
    if "f" in dtype:
        terms += ["tanh(round(a))", "log(abs(a))", "sqrt(abs(a))", "fmod(a, b)"]
    module = program(", ".join(terms), [f"{dtype}[n, 4]"] * 2)
    values = np.random.default_rng(0).integers(1, 100, (2, 9, 4)) * np.array([1, -1, 1, -1])
    arrays = list((values % 2 if dtype == "bool" else values).astype(to_numpy(dtype)))
    expected = tg.VirtualMachine(tg.compile(module))["main"](*arrays)
    for ours, theirs in zip(nvptx_on_host.compiled(module)(*arrays), expected, strict=True):
        np.testing.assert_allclose(ours.astype(np.float64), theirs.astype(np.float64), rtol=1e-6)
    assert "ramp(" in str(tg.lower(module, "cuda"))
    for kernel in tg.compile(module, "cuda").kernels:
        assemble(kernel.gpu.ptx, "sm_80")


SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, -0.5, np.inf, -np.inf, np.nan, 5e-324, 1e-310]
REFERENCES = {
    **{name: getattr(np, name) for name in ("exp", "log", "sin", "cos", "tanh")},
    "erf": np.vectorize(math.erf),
    "atan": np.arctan,
    "power": np.power,
    "fmod": np.fmod,
}


@pytest.mark.parametrize("name", REFERENCES)
def test_functions_of_f64_are_within_a_few_units_in_the_last_place(name):
    generator = np.random.default_rng(0)
    scales = [0.01, 1, 5, 300, 1e12, *[1e300] * (name not in ("sin", "cos"))]
    arrays = [np.concatenate([SPECIAL, *(generator.standard_normal(150) * s for s in scales)])]
    if name in ("power", "fmod"):
        pairs = np.array(np.meshgrid(SPECIAL, [*SPECIAL, 3.0, 31.0, -1074.0])).reshape(2, -1)
        others = [abs(arrays[0]), generator.standard_normal(len(arrays[0])) * 20]
        arrays = list(np.concatenate([pairs, others], axis=1))
    module = program(f"{name}({', '.join('ab'[: len(arrays)])})", ["f64[n]"] * len(arrays))
    with np.errstate(all="ignore"):
        expected = REFERENCES[name](*arrays)
    result = nvptx_on_host.compiled(module)(*arrays)
    np.testing.assert_allclose(result, expected, rtol=2e-15, atol=1e-323)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(result[numbers]), np.signbit(expected[numbers]))


def test_whole_powers_of_whole_numbers_are_exact():
    a, b = (each.ravel() for each in np.meshgrid(np.arange(-11.0, 12), np.arange(14.0)))
    run = nvptx_on_host.compiled(program("power(a, b)", ["f64[n]"] * 2))
    np.testing.assert_array_equal(run(a, b), a.astype(np.int64) ** b.astype(np.int64))


def test_a_bad_index_sets_the_status_and_touches_nothing_out_of_range():
    run = nvptx_on_host.compiled(program("gather(a, b)", ["f32[5, 8]", "i64[n]"]))
    table = floats(5, 8)
    np.testing.assert_array_equal(run(table, np.array([4, -1, 0])), table[[4, -1, 0]])
    with pytest.raises(KernelFailedError) as failed:
        run(table, np.array([1, 2**40, 3]))
    failure, value, limit = failed.value.args
    assert (failure.kind, value, limit) == ("index", 2**40, 5)


def test_masked_and_scattered_vectors_go_lane_by_lane():
    module = tg.parse("""
        @kernel
        def main(x: f32[n, 4], at: i32[n], y: Out[f32[4, n]]):
            for b in block_x((n + 7) // 8):
                for t in thread_x(2):
                    for lane in vectorized(4):
                        if b * 8 + t * 4 + lane < n:
                            for j in range(4):
                                y[j, b * 8 + t * 4 + lane] = x[at[b * 8 + t * 4 + lane], j]
    """)
    x, at = floats(11, 4), np.random.default_rng(0).permutation(11).astype(np.int32)
    assert "ramp(4)" in str(tg.lower(module, "cuda"))
    np.testing.assert_array_equal(nvptx_on_host.compiled(module)(x, at), x[at].T)
    assemble(tg.compile(module, "cuda").source("ptx"), "sm_80")


def test_a_second_compilation_gives_the_same_kernels_from_the_cache():
    module = program("softmax(matmul(a, b))", ["f32[9, 1030]", "f32[1030, 40]"])
    first, second = (tg.compile(module, "cuda") for _ in range(2))
    assert first.kernels == second.kernels and first.as_text() == second.as_text()
    assert ".target sm_89" in tg.compile(module, "cuda -arch=sm_89").source("ptx")


def test_ptx_is_saved_and_loaded_with_its_launches(tmp_path):
    executable = tg.compile(program("argsort(a)", ["f32[n, 9]"]), "cuda -arch=sm_86")
    executable.save(tmp_path / "sorting.tgx")
    loaded = tg.load(tmp_path / "sorting.tgx")
    [kernel] = loaded.kernels
    assert kernel.gpu == executable.kernels[0].gpu and kernel.gpu.architecture == "sm_86"
    assert loaded.source("ptx").startswith("// argsort_kernel\n")
    assert kernel.gpu.launches[0].grid_for([300, 9, 1]) == (3, 1, 1)
