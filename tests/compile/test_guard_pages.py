"""The default schedules touch nothing outside their tensors, whatever is left over at the end."""

import ctypes
import random
import re

import numpy as np
import pytest
from support.check_pass import main
from support.guard_pages import SIDES, CrashError, guarded, in_child, run_guarded
from support.native import IS_FULL_RUN, after_pass, assert_close, seeds

import tensorglass as tg
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.codegen.llvm import memory
from tensorglass.runtime.core.dtypes import is_float, to_numpy
from tensorglass.runtime.core.processor import why_host_cannot_run

# Vectors of each length, with and without masks, gathers and dot products.
ARCHITECTURES = ["x86-64", "x86-64-v3", "x86-64-v3-vnni", "x86-64-v4", "x86-64-v4-vnni"]
NAMED = [f"cpu -arch={each}" for each in ARCHITECTURES]
CPUS = [name for name in NAMED if not why_host_cannot_run(tg.Target(name).processor)] or ["cpu"]
TARGETS = [*CPUS, "gpusim"]

# A and B stand for odd sizes, which may be symbolic. C and D are odd too, but always known.
# The parameter `w` becomes a constant, so that it may be packed.
CASES = {
    "elementwise": ("x: f32[A, B], y: f32[B]", "return exp(x) * y"),
    "bytes": ("x: u8[A], p: bool[A]", "return where(p, x, x + 1)"),
    "widening": ("x: i8[A, B]", "return f64(x)"),
    "narrowing": ("x: f64[A]", "return i8(x), x < 0.0"),
    "halves": ("x: f16[A, B], y: bf16[B]", "return f32(x) + f32(y), y * y"),
    "sums of rows": ("x: f32[A, B]", "return sum(x, axes=1)"),
    "maxima of columns": ("x: i16[A, B]", "return max(x, axes=0)"),
    "sum of all": ("x: f16[A, B]", "return sum(x)"),
    "softmax": ("x: f32[A, B]", "return softmax(x)"),
    "softmax of columns": ("x: f32[A, B]", "return softmax(x, axis=0)"),
    "normalize": ("x: f32[A, B]", "return normalize(x)"),
    "matmul": ("x: f32[A, C], y: f32[C, B]", "return relu(x @ y)"),
    "matmul, transposed": ("x: f32[A, C], y: f32[B, C]", "return x @ transpose(y)"),
    "matmul, packed": ("x: f32[A, C], w: f32[C, D], b: f32[D]", "return x @ w + b"),
    "matmul of halves": ("x: f16[A, C], y: f16[C, D]", "return x @ y"),
    "matmul by halves": ("x: bf16[A, C], w: bf16[C, D]", "return x @ w"),
    "matmul of bytes": ("x: u8[A, C], w: i8[C, D]", "return i32(x) @ i32(w)"),
    "matmul of signed bytes": ("x: i8[A, C], y: i8[C, D]", "return i32(x) @ i32(y)"),
    "matrix by vector": ("x: f32[A, B], v: f32[B], u: f32[A]", "return x @ v, u @ x"),
    "conv": ("x: f32[1, 3, 5, A], w: f32[C, 3, 3, 3]", "return conv(x, w, padding=1)"),
    "conv, strided": (
        "x: f32[1, 2, A], y: f32[C, 2, 3]",
        "return conv(x, y, strides=2, padding=1)",
    ),
    "conv, depthwise": ("x: f32[1, C, 3, 7], w: f32[C, 1, 3, 3]", "return conv(x, w, groups=C)"),
    "conv of bytes": ("x: u8[1, C, 3, 5], w: i8[D, C, 3, 3]", "return conv(i32(x), i32(w))"),
    "winograd": ("x: f32[1, 49, 17, 19], w: f32[51, 49, 3, 3]", "return conv(x, w, padding=1)"),
    "max pool": ("x: f32[1, C, 3, A]", "return max_pool(x, window=3, strides=2, padding=1)"),
    "average pool": (
        "x: f32[1, 3, A, C]",
        'return average_pool(x, window=3, strides=1, padding=1, layout="channels_last")',
    ),
    "transpose": ("x: f32[A, B]", "return transpose(x)"),
    "transpose of bytes": ("x: u8[A, 3, B]", "return transpose(x, (2, 1, 0))"),
    "every other": ("x: f32[A]", "return slice(x, (0,), (None,), (2,))"),
    "backwards": ("x: i16[A]", "return slice(x, (None,), (None,), (-1,))"),
    "pad and concat": ("x: f32[A], y: f32[B]", "return concat(pad(x, ((1, 2),)), y)"),
    "gather of rows": ("x: f32[3, B], at: i64[A]", "return gather(x, at)"),
    "gather of elements": ("x: f32[B, 3], at: i32[A]", "return gather(x, at, axis=1)"),
    "scan": ("x: f32[A, B]", "return cumsum(x, axis=0)"),
}
ODD = [1, 3, 5, 7, 9, 15, 17, 23, 31, 33, 47, 63, 65, 67, 97]


def random_array(generator, shape, dtype):
    values = (
        generator.standard_normal(shape) if is_float(dtype) else generator.integers(-3, 3, shape)
    )
    return (values > 0 if dtype == "bool" else values).astype(to_numpy(dtype))


def module_of(case, sizes):
    text = re.sub(r"\b[A-D]\b", lambda slot: str(sizes[slot[0]]), main(*CASES[case]))
    weights = re.search(r", w: (\w+)\[(.*?)\]", text)
    if weights is None:
        return tg.parse(text)
    shape = tuple(map(int, weights[2].split(",")))
    text = re.sub(r"\bw\b", 'const("w")', text.replace(weights[0], ""))
    return tg.parse(text, {"w": random_array(np.random.default_rng(0), shape, weights[1])})


def compare(executable, runs, tolerance):
    for inputs, expected in runs:
        for side in SIDES:
            results = run_guarded(executable, *inputs, side=side)
            assert_close(as_comparable(results), as_comparable(expected), tolerance)


def as_comparable(results):
    arrays = results if isinstance(results, tuple) else (results,)
    return tuple(a.astype(np.float32) if a.dtype == to_numpy("bf16") else a for a in arrays)


def check(case, target, seed):
    """Every other seed leaves A and B symbolic, and runs at many sizes."""
    rng, generator = random.Random(f"{case} {seed}"), np.random.default_rng(seed)
    is_symbolic = seed % 2 == 1
    sizes = {slot: rng.choice(ODD[2:]) for slot in "ABCD"}
    module = module_of(case, sizes | ({"A": "a", "B": "b"} if is_symbolic else {}))
    function, runs = module["main"], []
    for _ in range(6 if function.sizes else 1):
        values = {size: rng.choice(ODD) for size in function.sizes}
        types = [
            ([evaluate_dim(n, values) for n in t.shape], t.dtype) for t in function.input_types
        ]
        inputs = [random_array(generator, *each) for each in types]
        runs.append((inputs, tg.interpret(module, *inputs)))
    with tg.PassContext(disabled=["PlanMemory"]):  # so that each intermediate has its own page
        executable = tg.compile(module, target)
    in_child(compare, executable, runs, 1e-2 if "f16" in CASES[case][0] else 1e-4)


@seeds(quick=1, full=4 * len(TARGETS))
@pytest.mark.parametrize("case", CASES)
def test_default_schedules_stay_inside_their_tensors(case, seed):
    """A full run has each target four times. In a quick one, the cases take turns with them."""
    turn = [*CASES].index(case)
    if IS_FULL_RUN:
        check(case, TARGETS[seed // 4], seed)
    else:
        check(case, CPUS[turn // 2 % len(CPUS)], turn)


@pytest.mark.parametrize(
    ("case", "name"), [("winograd", "winograd"), ("matmul of bytes", "interleaved")]
)
def test_the_cases_reach_the_special_kernels(case, name):
    module = module_of(case, dict.fromkeys("ABCD", 33))
    assert name in str(after_pass(module, "FuseOps"))


@pytest.mark.parametrize(("side", "offset"), [("end", 20), ("start", -1)])
def test_the_first_byte_outside_is_guarded(side, offset):
    array = guarded(np.arange(5, dtype=np.float32), side)
    assert in_child(ctypes.string_at, array.ctypes.data, 20) == array.tobytes()
    with pytest.raises(CrashError, match=r"SIGSEGV|SIGBUS"):
        in_child(ctypes.string_at, array.ctypes.data + offset, 1)


def load_whole_vectors(monkeypatch):
    load = memory.load
    monkeypatch.setattr(memory, "load", lambda *args: load(*args[:4], None, False))


def store_whole_vectors(monkeypatch):
    store = memory.store
    monkeypatch.setattr(memory, "store", lambda *args: store(*args[:4], None))


@pytest.mark.parametrize(
    ("plant", "parameters", "body"),
    [
        (load_whole_vectors, "x: f32[n]", "return x + 1.0"),
        (load_whole_vectors, "x: f32[16]", 'return max(x) * const("w")'),
        (store_whole_vectors, "x: f32[n]", "return x + 1.0"),
    ],
    ids=["input", "constant", "result"],
)
def test_a_tail_without_its_mask_is_caught(plant, parameters, body, monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORGLASS_CACHE", str(tmp_path))
    plant(monkeypatch)
    executable = tg.compile(tg.parse(main(parameters, body), {"w": np.arange(67, dtype="f4")}))
    with pytest.raises(CrashError):
        in_child(run_guarded, executable, np.ones(67 if "n" in parameters else 16, np.float32))
