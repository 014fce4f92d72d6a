"""Winograd's convolution, against PyTorch's direct one."""

import numpy as np
import pytest
import torch
from support.native import TARGETS, after_pass, assert_close, floats, native

import tensorglass as tg
from tensorglass.compiler.ops.winograd import POINTS, transform_weights


def layer(shape, w, options="padding=1"):
    text = f'@graph\ndef main(x: f32[{shape}]):\n    return conv(x, const("w"), {options}) + 1.0'
    return tg.parse(text, {"w": w})


def direct(x, w, padding=1):
    return torch.conv2d(*(torch.tensor(a).double() for a in (x, w)), padding=padding).numpy() + 1


def tiles_of(module):
    lowered = after_pass(module, "UseWinograd")
    return [b.attrs["tile"] for b in lowered["main"].bindings if b.op is tg.ops.winograd_input]


@pytest.mark.parametrize("tile", POINTS)
def test_the_three_steps_make_a_convolution(tile):
    x, w = floats(1, tile + 2, tile + 2, 3), floats(3, 3, 3, 5)
    text = f"""@graph\ndef main(x: f32{list(x.shape)}):
    return winograd_output(winograd_input(x, tile={tile}) @ const("u"))"""
    result = tg.interpret(tg.parse(text, {"u": transform_weights(w, tile)}), x)
    expected = direct(x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1), padding=0) - 1
    assert_close(result, expected.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("channels", "size", "tile"), [(50, (17, 22), 4), (150, (7, 8), 2)])
def test_ragged_sizes_and_a_symbolic_batch(channels, size, tile, target):
    w = floats(channels + 3, channels, 3, 3)
    module = layer(f"n, {channels}, {size[0]}, {size[1]}", w)
    assert tiles_of(module) == [tile]
    x = floats(3, channels, *size)
    assert_close(native(module, target)(x), direct(x, w))


def test_nan_and_infinity_reach_only_the_windows_that_hold_them():
    x, w = floats(1, 48, 16, 16), floats(48, 48, 3, 3)
    x[0, 0, 4, 4], x[0, 1, 9, 3], x[0, 2, 0, 15], x[0, 3, 10, 4] = np.nan, np.inf, -np.inf, np.inf
    module, expected = layer("1, 48, 16, 16", w), direct(x, w)
    assert tiles_of(module) == [4] and np.isinf(expected).any()
    assert_close(native(module)(x), expected)
    assert_close(tg.interpret(tg.lower(module), x), expected)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ("1, 3, 32, 32", "padding=1"),
        ("1, 64, 3, 3", "padding=1"),
        ("1, 64, h, w", "padding=1"),
        ("1, 64, 32, 32", "strides=2"),
        ("1, 64, 32, 32", "dilations=2"),
    ],
)
def test_other_convolutions_stay_direct(shape, options):
    assert tiles_of(layer(shape, floats(64, int(shape.split(",")[1]), 3, 3), options)) == []


@pytest.mark.parametrize("disabled", [[], ["FuseOps"]])
def test_useful_operations_are_the_direct_ones_and_fewer_are_executed(disabled):
    with tg.PassContext(disabled=disabled):
        executable = tg.compile(layer("n, 48, 17, 22", floats(48, 48, 3, 3)))
    rows = tg.VirtualMachine(executable).profile("main", floats(2, 48, 17, 22)).rows
    direct_flops = 2 * 17 * 22 * 48 * (2 * 48 * 9 + 1)
    assert sum(row.flops for row in rows) == pytest.approx(direct_flops, rel=0.002)
    assert 0 < sum(row.executed_flops for row in rows) < 0.7 * direct_flops
