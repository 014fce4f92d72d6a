"""The checks at entry."""

import numpy as np
import pytest
from support.bytecode import ADD, binary_program, kernel, program, r0, r1, r2, run, tensor

from tensorglass.runtime.core.errors import BadTypeError, BadValueError, OutOfMemoryError
from tensorglass.runtime.executable import (
    Bound,
    Builtin,
    Call,
    Parameter,
    Ret,
    TensorSpec,
    TupleSpec,
)
from tensorglass.runtime.vm import VirtualMachine


def ones(*shape):
    return np.ones(shape, np.float32)


def identity(dtype, *shape):
    return program([tensor("x", dtype, *shape)], [Ret(r0)])


@pytest.fixture(scope="module")
def main():
    parameters = [tensor("x", "f32", "n", 4), tensor("input.1:0", "f32", "n")]
    instructions = [Call(r2, Builtin.MAKE_TUPLE, (r0, r1)), Ret(r2)]
    return VirtualMachine(program(parameters, instructions, bounds=[Bound("n", 1, 8)]))["main"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((ones(3, 4),), BadTypeError, "main takes 2 arguments, but got 1. Missing: 'input.1:0'"),
        ((ones(3, 4),) * 3, BadTypeError, "main takes 2 arguments, but got 3"),
        ((ones(4), ones(3)), BadValueError, "'x' of main must have rank 2, but has rank 1"),
        ((ones(3, 5), ones(3)), BadValueError, "'x' of main has size 5 on axis 1, but must have 4"),
        ((ones(3, 5), ones(3)), BadValueError, "Expected shape (n, 4), but got (3, 5)"),
        ((ones(3, 4), ones(5)), BadValueError, "size 5 on axis 0, but must have n = 3, as on axis"),
        ((ones(9, 4), ones(9)), BadValueError, "size 9 on axis 0, but must have 1 <= n <= 8"),
        ((ones(0, 4), ones(0)), BadValueError, "size 0 on axis 0, but must have 1 <= n <= 8"),
        ((ones(3, 4), np.ones(3)), BadTypeError, "dtype float32 (f32), but has float64"),
        ((ones(3, 4), np.array(["a"])), BadTypeError, "'input.1:0' of main must have dtype"),
        ((None, ones(3)), BadTypeError, "must be an array, f32[n, 4], but got NoneType"),
        (([[1.0] * 4], ones(1)), BadTypeError, "but got list"),
    ],
)
def test_wrong_argument(main, arguments, error, message):
    with pytest.raises(error) as caught:
        main(*arguments)
    assert message in str(caught.value)


def test_keywords_claim_their_parameters(main):
    x, y = ones(2, 4), ones(2)
    for results in (main(y, x=x), main(x, **{"input.1:0": y}), main(**{"input.1:0": y, "x": x})):
        assert [result.shape for result in results] == [(2, 4), (2,)]
    with pytest.raises(BadTypeError, match=r"Missing: 'input\.1:0'. It has no parameter 'y'"):
        main(x, y=y)
    with pytest.warns(UserWarning, match="no parameter 'mask'") as warnings:
        main(x, y, mask=y)
    assert warnings[0].filename == __file__


@pytest.mark.parametrize("name", ["self", "name", "arrays", ""])
def test_any_name_can_be_a_keyword(name):
    vm = VirtualMachine(program([tensor(name, "f32")], [Ret(r0)]))
    assert vm["main"](**{name: np.float32(2)}) == 2
    assert vm.profile("main", **{name: np.float32(2)}).function == "main"


def test_tuples():
    spec = TupleSpec((TensorSpec("f32", ("n",)), TupleSpec((TensorSpec("f32", ("n", None)),))))
    executable = program([Parameter("pair", spec)], [Ret(r0)])
    first, (second,) = run(executable, (ones(2), [ones(2, 7)]))
    assert (first.shape, second.shape) == ((2,), (2, 7))
    with pytest.raises(BadTypeError, match=r"'pair'\[1\] of main must be a tuple of 1"):
        run(executable, (ones(2), ones(1, 7)))
    with pytest.raises(BadValueError, match=r"'pair'\[1\]\[0\] of main has size 3"):
        run(executable, (ones(2), (ones(3, 7),)))


def awkward_arrays():
    values = np.arange(8, dtype=np.float32)
    yield "strided", values[::2]
    yield "reversed", values[::-1]
    yield "broadcast", np.broadcast_to(np.float32(3), 5)
    yield "read-only", np.frombuffer(values.tobytes(), np.float32)
    yield "byte-swapped", values.astype(">f4")
    yield "unaligned", np.frombuffer(b"\0" + values.tobytes(), np.float32, offset=1)
    yield "empty", values[:0]


@pytest.mark.parametrize(("name", "x"), list(awkward_arrays()))
def test_any_layout_is_accepted(name, x):
    result = run(binary_program(kernel("add", ADD)), x, x)
    np.testing.assert_array_equal(result, x + x, strict=True)


def test_column_major_input():
    x = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3))
    np.testing.assert_array_equal(run(identity("f32", 2, 3), x), x)


def test_view_larger_than_memory_is_refused():
    with pytest.raises(OutOfMemoryError):
        run(identity("f32", "n"), np.broadcast_to(np.float32(1), 2**50))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("bool", np.array(True)),
        ("bool", np.True_),
        ("bool", False),
        ("f32", np.float32(1.5)),
        ("f32", 1.5),
        ("f32", 2),
        ("i8", -128),
    ],
)
def test_scalars(dtype, value):
    result = run(identity(dtype), value)
    assert (result.shape, result) == ((), value)


@pytest.mark.parametrize(("dtype", "value"), [("i8", 128), ("i64", 1.5), ("f32", np.float64(1))])
def test_scalars_are_not_forced_to_fit(dtype, value):
    with pytest.raises(BadTypeError, match="'x' of main"):
        run(identity(dtype), value)
