"""Tensors whose positions do not fit in 32 bits.

The inputs are zeros but for a few marks, and pages that are never written take no memory. So the
quick tests, which read only a few elements, need none. The others need up to 7 GB, one at a time.
"""

import re
from math import prod

import numpy as np
import pytest
from support import nvptx_on_host
from support.check_pass import main
from support.guard_pages import guarded_bytes, in_child
from support.native import IS_FULL_RUN

import tensorglass as tg
from tensorglass.runtime.vm.interpreter import Interpreter

in_full_run = pytest.mark.skipif(not IS_FULL_RUN, reason="reads gigabytes")
static_and_symbolic = pytest.mark.parametrize(
    "is_symbolic", [False, True], ids=["static", "symbolic"]
)

OVER_31_BITS = (32_771, 65_539)
OVER_32_BITS = (65_537, 65_552)


def zeros(shape, dtype=np.uint8):
    return guarded_bytes(prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def marked(shape):
    """The marks grow towards the end, and stand on each side of where 32 bits would wrap."""
    x = zeros(shape)
    places = sorted(
        {5, x.size - 1, *(at for n in (2**31, 2**32) for at in (n - 1, n) if at < x.size)}
    )
    x.flat[places] = range(1, 1 + len(places))
    return x, places


def module_over(shape, is_symbolic, body, others=""):
    dims = "n, m" if is_symbolic else f"{shape[0]}, {shape[1]}"
    return tg.parse(main(f"x: u8[{dims}]{others}", body))


def compiled(module, target="cpu"):
    if target == "cuda":
        return nvptx_on_host.compiled(module)
    executable = tg.compile(module, target)
    return tg.VirtualMachine(executable, executable.devices, "naive", threads=2)["main"]


STEP = 8192
SAMPLED = f"slice({{}}, (0, 0), (None, None), ({STEP}, {STEP}))"
SPARSE = {
    "elementwise": (f"{SAMPLED.format('x')} + 1", lambda x: x[::STEP, ::STEP] + 1),
    "reduction": (f"max({SAMPLED.format('x')}, axes=0)", lambda x: x[::STEP, ::STEP].max(0)),
    "transpose": (SAMPLED.format("transpose(x)"), lambda x: x.T[::STEP, ::STEP]),
    "gather": ("gather(x, i64([-1, 32768, 0]))", lambda x: x[[-1, 32768, 0]]),
    "flat gather": (
        f"gather(reshape(x, (-1,)), i64([-1, {2**31}, {2**32}]))",
        lambda x: x.flat[[-1, 2**31, 2**32]],
    ),
    "matmul": (
        f"f32({SAMPLED.format('x')}) @ transpose(f32({SAMPLED.format('x')}))",
        lambda x: np.float32(x[::STEP, ::STEP]) @ np.float32(x[::STEP, ::STEP]).T,
    ),
}


@static_and_symbolic
@pytest.mark.parametrize("target", ["cpu", "cuda", *(["gpusim"] if IS_FULL_RUN else [])])
@pytest.mark.parametrize("case", SPARSE)
def test_reading_a_few_elements_from_far_apart(case, target, is_symbolic, monkeypatch):
    """For CUDA, the code that would become PTX runs on the CPU."""
    # The simulated device's memory is the host's, so its copy of the input can be spared.
    monkeypatch.setattr(Interpreter, "moved", lambda self, value, device: value)
    x, _ = marked(OVER_32_BITS)
    x[::STEP, ::STEP] = np.arange(81).reshape(9, 9)
    body, reference = SPARSE[case]
    run = compiled(module_over(x.shape, is_symbolic, f"return {body}"), target)
    np.testing.assert_array_equal(in_child(run, x), reference(x), strict=True)


def test_a_byte_offset_may_need_64_bits_where_the_index_does_not():
    x = zeros((2**30 + 4,), np.float32)
    x[-3:] = 1, 2, 3
    run = compiled(tg.parse(main("x: f32[n], at: i32[3]", "return gather(x, at)")))
    assert in_child(run, x, np.int32([2**30 + 3, -2, 1])).tolist() == [3, 2, 0]


@pytest.mark.parametrize(("rows", "bits"), [(30_000, 32), (40_000, 64)])
def test_a_gpu_divides_in_32_bits_only_where_all_positions_fit(rows, bits):
    module = tg.parse(main(f"x: u8[{rows}, 65539]", "return transpose(x)"))
    text = tg.compile(module, "cuda").source("llvm")
    assert set(re.findall(r"= u(?:div|rem) (?:<\d+ x )?i(\d+)", text)) == {str(bits)}


def test_the_plan_has_offsets_beyond_32_bits(tmp_path):
    body = "a = cumsum(x); b = cumsum(a); c = cumsum(b); return max(a + b + c, axes=0)"
    module = module_over(OVER_31_BITS, False, body)
    offsets = sorted(map(int, re.findall(r"workspace\((\d+)", str(tg.lower(module)))))
    size = prod(OVER_31_BITS)
    assert [offset // size for offset in dict.fromkeys(offsets)] == [0, 1, 2]
    executable = tg.compile(module)
    executable.save(tmp_path / "large.tgx")
    assert str(offsets[-1]) in tg.load(tmp_path / "large.tgx").as_text()


def assert_holds_just(result, places, values):
    assert result.flat[places].tolist() == values
    assert np.count_nonzero(result) == len(set(places))


@in_full_run
@static_and_symbolic
def test_elementwise(is_symbolic):
    x, places = marked(OVER_31_BITS)
    result = compiled(module_over(x.shape, is_symbolic, "return i16(x) * 300"))(x)
    assert result.nbytes > 2**32
    assert_holds_just(result, places, [300, 600, 900, 1200])


@in_full_run
@static_and_symbolic
def test_reductions(is_symbolic):
    x, places = marked(OVER_31_BITS)
    body = "return sum(i64(x) + 1), max(x, axes=1), max(x, axes=0)"
    total, of_rows, of_columns = compiled(module_over(x.shape, is_symbolic, body))(x)
    assert total == x.size + 10
    rows, columns = np.divmod(places, x.shape[1])
    assert_holds_just(of_rows, rows, [1, 3, 3, 4])
    assert_holds_just(of_columns, columns, [1, 2, 3, 4])


@in_full_run
@static_and_symbolic
def test_argmax(is_symbolic):
    x, _ = marked(OVER_31_BITS)
    count = "n * m" if is_symbolic else x.size
    body = f"v = reshape(x, (-1,)); return min(where(v == max(v), arange(size={count}), {2**40}))"
    assert compiled(module_over(x.shape, is_symbolic, body))(x) == x.size - 1


@in_full_run
@static_and_symbolic
def test_transpose(is_symbolic):
    x, places = marked(OVER_31_BITS)
    result = compiled(module_over(x.shape, is_symbolic, "return transpose(x)"))(x)
    rows, columns = np.divmod(places, x.shape[1])
    assert_holds_just(result, columns * x.shape[0] + rows, [1, 2, 3, 4])


@in_full_run
def test_gather():
    x, places = marked(OVER_31_BITS)
    run = compiled(module_over(x.shape, True, "return gather(x, at)", ", at: i32[k]"))
    result = run(x, np.arange(len(x), dtype=np.int32)[::-1])
    rows, columns = np.divmod(places, x.shape[1])
    assert_holds_just(result, (len(x) - 1 - rows) * x.shape[1] + columns, [1, 2, 3, 4])


@in_full_run
def test_matmul():
    x, places = marked(OVER_31_BITS)
    v = np.arange(x.shape[1], dtype=np.float32) + 1
    run = compiled(module_over(x.shape, False, "return f32(x) @ v", f", v: f32[{len(v)}]"))
    rows, columns = np.divmod(places, x.shape[1])
    expected = np.bincount(rows, v[columns] * [1, 2, 3, 4])
    np.testing.assert_array_equal(run(x, v), expected)


@in_full_run
def test_a_parallel_loop_of_more_than_2_to_the_32_iterations():
    module = tg.parse("""
        @kernel
        def main(x: u8[n], y: Out[u8[n]]):
            for i in parallel(n):
                y[i] = x[i]
    """)
    x, places = marked((2**32 + 7,))
    assert_holds_just(compiled(module)(x), places, [1, 2, 3, 4, 5, 6])


@in_full_run
def test_a_workspace_of_more_than_4_gb():
    module = tg.parse(f"""
        @kernel
        def stamp(x: u8[1], y: Out[u8[{2**31 + 1}]]):
            y[0] = x[0]
            y[{2**31}] = x[0] + 1

        @kernel
        def ends(a: u8[n], b: u8[n], c: u8[n], y: Out[u8[2]]):
            y[0] = a[0] + b[0] + c[0]
            y[1] = a[n - 1] + b[n - 1] + c[n - 1]

        @graph
        def main(x: u8[1]):
            return ends(stamp(x), stamp(x * 4), stamp(x * 16))
    """)
    assert max(map(int, re.findall(r"workspace\((\d+)", str(tg.lower(module))))) > 2**32
    run = compiled(module)
    for _ in ("interpreted", "recorded", "replayed"):
        assert run(np.uint8([1])).tolist() == [21, 24]


@in_full_run
def test_saving_a_constant_of_more_than_4_gb(tmp_path):
    table, places = marked((2**32 + 7,))
    table.flags.writeable = False  # or it would be copied
    text = main("at: i64[6]", 'return gather(const("table"), at) + const("after")')
    executable = tg.compile(tg.parse(text, {"table": table, "after": np.uint8([10, 20] * 3)}))
    path = tmp_path / "large.tgx"
    try:
        executable.save(path)
        loaded = tg.load(path)
    finally:
        path.unlink(missing_ok=True)
    assert tg.VirtualMachine(loaded)["main"](np.int64(places)).tolist() == [11, 22, 13, 24, 15, 26]
