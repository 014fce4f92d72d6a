"""Products of narrow integers are exact, whichever instruction multiplies them."""

import re

import numpy as np
import pytest
import torch
from support.check_pass import check_pass, main
from support.native import IS_FULL_RUN, assert_close, native

import tensorglass as tg
from tensorglass.compiler.codegen.llvm.writer import FunctionWriter, Operand, vector_of
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.core.processor import Processor, why_host_cannot_run

AVX2, SSE2, VNNI = "cpu -arch=x86-64-v3", "cpu -arch=x86-64", "cpu -arch=x86-64-v3-vnni"


def extremes(low, high, *shape):
    """Mostly the two ends of a range. The first and the last of each axis hold only one end."""
    rng = np.random.default_rng([*shape])
    ends = rng.choice([low, high], shape)
    values = np.where(rng.random(shape) < 0.7, ends, rng.integers(low, high, shape))
    values[..., 0], values[..., -1], values[:1] = low, high, high
    return values.astype(np.int32)


def every_limit(dtype, *shape):
    limits = np.iinfo(to_numpy(dtype))
    return extremes(limits.min, limits.max, *shape).astype(to_numpy(dtype))


def spell_out_vnni(out, name, sums, first, second):
    """What Intel's manual says that the instruction does, in LLVM that any processor can run."""
    bits, extend_first = {"vpdpbusd": (8, "zext"), "vpdpwssd": (16, "sext")}[name]
    bundle = 32 // bits
    count = sums.lanes * bundle

    def widened(factor, extend):
        narrow = vector_of(f"i{bits}", count)
        parts = out.compute(f"bitcast {factor} to {narrow}", f"i{bits}", count)
        return out.convert(extend, parts, "i32")

    products = out.binary("mul", widened(first, extend_first), widened(second, "sext"))
    for place in range(bundle):
        chosen = ", ".join(f"i32 {index}" for index in range(place, count, bundle))
        mask = Operand("i32", f"<{chosen}>", sums.lanes)
        terms = out.compute(f"shufflevector {products}, {products}, {mask}", "i32", sums.lanes)
        sums = out.binary("add", sums, terms)
    return sums


QUICK_TARGETS = [AVX2, VNNI, "cpu -arch=x86-64-v4-vnni", "VNNI, spelled out"]


@pytest.fixture(params=[*QUICK_TARGETS, SSE2] if IS_FULL_RUN else QUICK_TARGETS)
def target(request, monkeypatch, tmp_path):
    is_spelled_out = not request.param.startswith("cpu")
    name = AVX2 if is_spelled_out else request.param
    if reason := why_host_cannot_run(tg.Target(name).processor):
        pytest.skip(reason)
    if not is_spelled_out:
        yield name
        return
    real_call, replaced = FunctionWriter.call, []

    def call(out, function, args, *rest):
        if found := re.search(r"vpdp\w+", function):
            replaced.append(function)
            return spell_out_vnni(out, found[0], *args)
        return real_call(out, function, args, *rest)

    monkeypatch.setenv("TENSORGLASS_CACHE", str(tmp_path))
    monkeypatch.setattr(Processor, "vnni_bytes", 32)
    monkeypatch.setattr(FunctionWriter, "call", call)
    yield name
    assert replaced


def product_of(dtype, shape, formula, w):
    centred = 'cast(subtract(cast(x, dtype="i16"), cast(zero, dtype="i16")), dtype="i32")'
    body = f'centred = {centred}; w = const("w"); return {formula}'
    return tg.parse(main(f"x: {dtype}[{shape}], zero: {dtype}[()]", body), {"w": w})


# Bytes, bytes that had a zero point in each column, and those that fit no byte however shifted.
WEIGHTS = {
    "i8": lambda *shape: extremes(-128, 127, *shape),
    "shifted": lambda *shape: extremes(0, 255, *shape) - extremes(0, 255, shape[-1]),
    "i16": lambda *shape: extremes(-32768, 32767, *shape),
}


@pytest.mark.parametrize(
    ("dtype", "weights", "depth", "columns"),
    [("u8", "i8", 1027, 37), ("i8", "shifted", 30, 16), ("i8", "i16", 9, 5)],
)
def test_matmul_never_saturates(target, dtype, weights, depth, columns):
    w = WEIGHTS[weights](depth, columns)
    run = native(product_of(dtype, f"n, {depth}", "matmul(centred, w)", w), target)
    for rows in (0, 1, 13):
        x = every_limit(dtype, 13, depth)[:rows]
        for zero in every_limit(dtype, 4)[1:]:
            assert_close(run(x, zero), (np.int32(x) - zero) @ w)


@pytest.mark.parametrize(
    ("dtype", "weights", "channels", "steps"),
    [
        ("u8", "i8", 3, {"stride": 2, "dilation": 1}),
        ("i8", "shifted", 8, {"stride": 1, "dilation": 2}),
    ],
)
def test_convolution_pads_with_the_zero_point(target, dtype, weights, channels, steps):
    w = WEIGHTS[weights](3, 2, channels, 19).transpose(3, 2, 0, 1)
    formula = "conv(centred, w, padding=1, strides={stride}, dilations={dilation})".format(**steps)
    run = native(product_of(dtype, f"2, {channels}, 7, 9", formula, w), target)
    x = every_limit(dtype, 2, channels, 7, 9)
    for zero in every_limit(dtype, 4)[1:]:
        factors = map(torch.from_numpy, (np.float64(x) - zero, np.float64(w)))
        assert_close(run(x, zero), np.int32(torch.conv2d(*factors, padding=1, **steps).numpy()))


def test_sums_of_the_widest_pairs_wrap_as_in_i32(target):
    x, w = np.full((3, 6), -32768, np.int16), WEIGHTS["i16"](6, 8)
    text = main("x: i16[3, 6]", 'return matmul(cast(x, dtype="i32"), const("w"))')
    assert_close(native(tg.parse(text, {"w": w}), target)(x), np.int32(x) @ w)


@pytest.mark.parametrize(
    ("architecture", "weights", "instruction"),
    [
        ("x86-64", "i8", r"pmaddwd.*xmm"),
        ("x86-64-v3", "i8", r"vpmaddwd.*ymm"),
        ("x86-64-v4", "i8", r"vpmaddwd.*zmm"),
        ("x86-64-v3-vnni", "i8", r"\{vex\}\s+vpdpbusd\s.*ymm"),
        ("x86-64-v3-vnni", "i16", r"\{vex\}\s+vpdpwssd\s.*ymm"),
        ("x86-64-v4-vnni", "shifted", r"vpdpbusd\s.*zmm"),
        ("x86-64-v4-vnni", "i16", r"vpdpwssd\s.*zmm"),
    ],
)
def test_a_whole_tile_uses_the_processors_dot_product(architecture, weights, instruction):
    module = product_of("u8", "6, 256", "matmul(centred, w)", WEIGHTS[weights](256, 128))
    assembly = tg.compile(module, f"cpu -arch={architecture}").source("asm")
    assert len(re.findall(instruction, assembly)) >= 12


def test_pairs_in_the_text_form():
    before = main("x: u8[n, 3]", 'a = cast(x, dtype="i32"); y = matmul(a, const("w")); return y')
    expected = """
        cast = cast(x, dtype="i16"); pad = pad(cast, widths=((0, 0), (0, 1)))
        y = matmul_interleaved(pad, const("w.interleaved")); return y
    """
    w = np.int32([[1, 2], [3, 4], [5, -6]])
    interleave = tg.passes.InterleaveIntegers(AVX2)
    check_pass(interleave, before, main("x: u8[n, 3]", expected), {"w": w})
    [stored] = interleave(tg.parse(before, {"w": w})).constants.values()
    assert_close(np.asarray(stored), np.int8([[1, 3, 2, 4], [5, 0, -6, 0]]))


@pytest.mark.parametrize(
    ("dtype", "largest", "right"),
    [("u16", 1, 'const("w")'), ("u8", 32768, 'const("w")'), ("u8", 1, "a")],
)
def test_what_may_not_fit_is_left_alone_with_a_remark(dtype, largest, right):
    before = main(
        f"x: {dtype}[2, 2]", f'a = cast(x, dtype="i32"); y = matmul(a, {right}); return y'
    )
    weights = {"w": np.full((2, 2), largest, np.int32)}
    record = check_pass(tg.passes.InterleaveIntegers(VNNI), before, None, weights)
    assert "y multiplies in i32" in record.remarks[0].message
