"""Exported models, linked with gcc, agree with the interpreter."""

import numpy as np
import pytest
from compile.test_control_flow import PROGRAMS, X, Y
from support import aarch64
from support.exported import Exported, RunError, conv_net
from support.native import floats
from support.placed import program

import tensorglass as tg

TARGETS = ["cpu", aarch64.TARGET]


@pytest.mark.parametrize("target", TARGETS)
def test_conv_net(target, tmp_path):
    module = conv_net()
    executable = tg.compile(module, target)
    assert "parallel_for" in executable.source()
    Exported(executable, tmp_path).assert_agrees(module, floats(1, 3, 20, 20))


def test_results_that_no_kernel_of_their_own_writes(tmp_path):
    module = program("""
        def main(x, pair: tuple[T, i8[3]], unused: f64[2], nothing: f32[0, 4]):
            e = exp(x)
            flat = reshape(e + pair[0], (16,))
            table = i16([7, -8, 9])
            return x, table, e, (e, exp(x), pair), flat, reshape(e, (2, 8)), x > 0, -nothing
    """)
    inputs = (X, (Y, np.int8([1, -2, 3])), np.zeros(2), np.zeros((0, 4), "f"))
    Exported(tg.compile(module), tmp_path).assert_agrees(module, *inputs)


def test_copies_between_devices(tmp_path):
    module = program("""
        def main(x, y):
            a = on_device(exp(x), C1)
            b = on_device(a @ y, C)
            c = on_device(b @ a + f32([1, 2, 3, 4]), G)
            return on_device(c @ b, C), a
    """)
    executable = tg.compile(module)
    assert executable.stats()["device_copies"] >= 3
    Exported(executable, tmp_path).assert_agrees(module, X, Y)


@pytest.mark.parametrize("name", ["assigning arms", "an arm that is not taken does not fail"])
def test_branches(name, tmp_path):
    module = program(PROGRAMS[name][0])
    exported = Exported(tg.compile(module), tmp_path)
    for n in (0, 1, 5):
        exported.assert_agrees(module, np.int64(n), X, Y)


def test_calls_closures_and_storage(tmp_path):
    module = program("""
        def twice(g: Callable[[f32[m, 4]], f32[m, 4]], a: f32[m, 4]):
            return g(g(a))
        def main(x, y):
            def add(a):
                return tanh(a @ y) + x
            zeros = alloc_tensor(alloc_storage(i64(80)), i64(16), i64([4, 4]), dtype="f32")
            return twice(add, x), zeros
    """)
    with tg.PassContext(opt_level=0):
        executable = tg.compile(module)
    assert "invoke_closure" in executable.as_text()
    Exported(executable, tmp_path).assert_agrees(module, X, Y)


@pytest.mark.parametrize("target", TARGETS)
def test_failures_come_back_as_a_status(target, tmp_path):
    text = "def main(x: f32[50, 42], at: i64[3001], a: i32[3]):\n return gather(x, at), i32(6) / a"
    module = program(text)
    exported = Exported(tg.compile(module, target), tmp_path)
    x, at, a = floats(50, 42), np.arange(3001) % 100 - 50, np.int32([1, -2, 4])
    exported.assert_agrees(module, x, at, a)
    with pytest.raises(RunError, match="division by zero") as caught:
        exported.run(x, at, np.int32([1, 0, 4]))
    assert f"MODEL_DIVISION_BY_ZERO = {caught.value.args[0]}," in exported.header
    at[2999] = 77
    with pytest.raises(RunError, match=r"out of range.*line 3") as caught:
        exported.run(x, at, a)
    assert f"MODEL_BAD_INDEX = {caught.value.args[0]}," in exported.header
    assert caught.value.args[1:3] == (77, 50)
