"""Shapes that get a treatment of their own: that it is chosen, and that it is right."""

import os
import sys

import numpy as np
import pytest
import torch
from support.check_pass import main
from support.native import TARGETS, assert_close, floats, native, step_named

import tensorglass as tg
from tensorglass.compiler.codegen import cache_filler, object_cache


def operators_before_fusion(text, constants=None):
    module = step_named(tg.trace(tg.parse(text, constants)), "FuseOps").before
    return [binding.op.name for binding in module["main"].bindings]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("width", [31, 32, 33, 50])
@pytest.mark.parametrize("name", ["max", "average"])
def test_a_lone_pool_keeps_its_layout(name, width, target):
    options = "window=3, strides=2, padding=1"
    text = main(f"x: f32[2, 3, 9, {width}]", f"return {name}_pool(x, {options})")
    assert "transpose" not in operators_before_fusion(text)
    x = floats(2, 3, 9, width)
    x[0, 0, 4, -1] = np.nan
    pools = torch.nn.MaxPool2d(3, 2, 1), torch.nn.AvgPool2d(3, 2, 1, count_include_pad=False)
    assert_close(native(text, target)(x), pools[name == "average"](torch.tensor(x)).numpy())


@pytest.mark.parametrize("dtype", ["f32", "f64", "u8", "bool"])
def test_every_other_element_at_any_length(dtype):
    run = native(main(f"x: {dtype}[n]", "return slice(x, (1,), (None,), (2,))"))
    for size in range(70):
        x = (np.arange(size) % 3).astype({"f32": "f4", "f64": "f8", "u8": "u1"}.get(dtype, bool))
        assert_close(run(x), x[1::2])


@pytest.mark.parametrize("target", TARGETS)
def test_sums_down_long_columns(target):
    text = main("v: f32[19], x: f32[19, 1100]", "return v @ x, max(x, (0,))")
    remarks = step_named(tg.trace(tg.parse(text), target), "ScheduleKernels").remarks
    assert sum("'band'" in remark.message for remark in remarks) == 2
    v, x = floats(19), floats(19, 1100)
    assert_close(native(text, target)(v, x), (v @ x, x.max(0)))


@pytest.mark.parametrize("target", TARGETS)
def test_a_large_operand_is_packed_as_the_program_runs(target):
    text = main("q: f32[2, n, 60], k: f32[2, 150, 60]", "return q @ transpose(k, (0, 2, 1))")
    assert "pack_panels" in operators_before_fusion(text)
    q, k = floats(2, 13, 60), floats(2, 150, 60)
    assert_close(native(text, target)(q, k), q @ k.transpose(0, 2, 1))
    assert "pack_panels" not in operators_before_fusion(text.replace(" n,", " 2,"))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("outputs", [128, 256, 40])
def test_groups_of_whole_panels_are_packed(outputs, target):
    text = main("x: f32[1, 12, 9]", 'return conv(x, const("w"), groups=2)')
    x, w = floats(1, 12, 9), floats(outputs, 6, 3)
    assert ("unpack_panels" in operators_before_fusion(text, {"w": w})) == (outputs != 40)
    expected = torch.conv1d(torch.tensor(x), torch.tensor(w), groups=2).numpy()
    assert_close(native(tg.parse(text, {"w": w}), target)(x), expected)


def test_reshapes_and_scales_do_not_cut_a_layer_from_its_epilogue():
    body = """y = reshape(reshape(x, (6, 8)) @ const("w") + const("b"), (2, 3, 4))
        return transpose(tanh(y)) * 0.5 @ z"""
    w, b, x, z = floats(8, 4), floats(4), floats(2, 3, 8), floats(2, 5)
    module = tg.parse(main("x: f32[2, 3, 8], z: f32[2, 5]", body), {"w": w, "b": b})
    assert len(tg.compile(module).kernels) == 2
    assert_close(native(module)(x, z), np.tanh(x @ w + b).T * 0.5 @ z)


def test_a_transpose_is_copied_if_a_tile_would_read_across_it():
    text = main("x: f32[64, 20], w: f32[64, 64]", "return transpose(x) @ w")
    remarks = step_named(tg.trace(tg.parse(text)), "FuseOps").remarks
    assert "would read across its rows" in remarks[0].message


@pytest.fixture
def spare_core(monkeypatch, tmp_path):
    monkeypatch.setattr(cache_filler, "default_thread_count", lambda: 2)
    monkeypatch.setenv("TENSORGLASS_CACHE", str(tmp_path))


def test_the_second_process_fills_the_cache_and_ends(spare_core):
    processor = tg.Target().processor
    texts = [f"define i32 @kernel() {{ ret i32 {number} }}" for number in range(6)]
    with cache_filler.CacheFiller(processor) as filler:
        for text in texts:
            filler.offer(text)
        filler._child.stdin.close()
        assert filler._child.wait(timeout=60) == 0
    found = [object_cache.cache_entry(text, processor).exists() for text in texts]
    assert found == [False] * 3 + [True] * 3
    assert not os.path.exists(filler._folder)


@pytest.mark.parametrize("python", [sys.executable, "no such program"], ids=["starts", "cannot"])
def test_compiling_goes_on_whether_or_not_the_second_process_starts(
    python, spare_core, monkeypatch
):
    monkeypatch.setattr("sys.executable", python)
    results = ", ".join(f"x * {number}.25" for number in range(8))
    x = floats(7)
    expected = tuple(x * (number + 0.25) for number in range(8))
    assert_close(native(main("x: f32[7]", f"return {results}"))(x), expected)


@pytest.mark.parametrize(
    ("batch", "rows", "expected"),
    [
        ("1", "slice(x, (0, -1, 0), (None, None, None))", lambda x: x[:, -1:]),
        (
            "b",
            "transpose(exp(sum_pool(transpose(x, (0, 2, 1)), 11, 1)), (0, 2, 1))",
            lambda x: np.exp(np.lib.stride_tricks.sliding_window_view(x, 11, 1).sum(-1)),
        ),
    ],
)
def test_a_product_keeps_its_tiles_and_threads_with_any_number_of_rows(batch, rows, expected):
    """Its weights outgrow the cache too, so it reads them in two streams."""
    weights = floats(768, 2009) / 28
    text = main(f"x: f32[{batch}, n, 768]", f'return {rows} @ const("w")')
    trace = tg.trace(tg.parse(text, {"w": weights}))
    remarks = step_named(trace, "ScheduleKernels").remarks
    assert all(each.is_taken for each in remarks if each.topic in ("schedule", "threads"))
    assert any("stream" in each.message for each in remarks)
    run = tg.VirtualMachine(trace.executable, tg.cpu(), threads=2)["main"]
    for length in (11, 12, 16, 17):
        x = floats(1 if batch == "1" else 2, length, 768) / 9
        assert_close(run(x), expected(x) @ weights, tolerance=1e-4)
