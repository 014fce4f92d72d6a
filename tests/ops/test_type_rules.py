"""Type rules refuse what computes could not survive, and say what to do about it."""

import itertools

import numpy as np
import pytest
from support.operator_cases import CASES, assert_same, f32, m, module_of, n, tensor

import tensorglass as tg
from tensorglass.compiler import ops, te
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.operator import OPERATORS
from tensorglass.compiler.te.operators import tensor_of

IMAGE = f32(1, 4, 5, 5)

REFUSED = [
    (ops.add, [f32(2, 3), f32(4)], {}, "3 meets 4"),
    (ops.add, [f32(n), f32(m)], {}, "match_shape"),
    (ops.add, [f32(n), f32(3)], {}, "match_shape"),
    (ops.add, [f32(2), tensor("i32", 2)], {}, "f32 with i32"),
    (ops.exp, [tensor("i64", 2)], {}, "needs float"),
    (ops.where, [f32(2), f32(2), f32(2)], {}, "needs bool"),
    (ops.cast, [f32(2)], {"dtype": "f17"}, "one of .*'f32'"),
    (ops.reshape, [f32(7)], {"shape": (-1, 2)}, "with 7"),
    (ops.reshape, [f32(n)], {"shape": (-1, 2)}, "match_shape"),
    (ops.reshape, [f32(4)], {"shape": (-1, -1)}, "at most one -1"),
    (ops.reshape, [f32(4)], {"shape": (-2, -2)}, "not negative"),
    (ops.reshape, [f32(0)], {"shape": (0, -1)}, "no 0"),
    (ops.transpose, [f32(2, 3)], {"axes": (0, -2)}, "only once"),
    (ops.broadcast_to, [f32(2)], {"shape": (1,)}, "size 1"),
    (ops.slice, [f32(2)], {"starts": 0, "stops": 1, "steps": 0}, "other than 0"),
    (ops.slice, [f32(2, 2)], {"starts": 0, "stops": 1}, "each axis"),
    (ops.pad, [f32(n)], {"widths": ((0, n - 1),)}, "never negative"),
    (ops.pad, [tensor("u8", 2)], {"widths": ((0, 1),), "value": 256}, "u8"),
    (ops.concat, [], {}, "nothing to join"),
    (ops.concat, [f32(2, n), f32(2, m)], {}, "match_shape"),
    (ops.gather, [f32(2), f32(2)], {}, "needs integer"),
    (ops.sum, [f32(2)], {"axes": 1}, "from -1 to 0"),
    (ops.softmax, [f32()], {}, "scalar has no axis"),
    (ops.normalize, [f32(2)], {"epsilon": -1}, "not negative"),
    (ops.matmul, [f32(2, 784), f32(10, 784)], {}, "Transpose the right operand"),
    (ops.matmul, [f32(), f32(2)], {}, "multiply"),
    (ops.conv, [IMAGE, f32(2, 3, 1, 1)], {}, "expect 3 channels, not 4"),
    (ops.conv, [IMAGE, f32(3, 2, 1, 1)], {"groups": 2}, "do not divide"),
    (ops.conv, [IMAGE, f32(2, 4, 3, 3)], {"dilations": 3}, "spans 7"),
    (ops.max_pool, [IMAGE], {"window": 6}, "does not fit"),
    (ops.max_pool, [IMAGE], {"window": 2, "layout": "NHWC"}, "channels_last"),
    (ops.layer_norm, [f32(2, 3), f32(2), f32(3)], {}, "cannot broadcast"),
    (ops.batch_norm, [IMAGE, f32(4), f32(4), f32(3), f32(4)], {}, "the mean"),
    (ops.sizes, [], {"values": (1, 2), "shape": (3,)}, "2 element"),
    (ops.match_shape, [f32(n, 2)], {"shape": (n, 3)}, "never succeed"),
    (ops.call_external, [], {"name": "f", "type": "f32"}, "type of the result"),
]


@pytest.mark.parametrize(("op", "types", "attrs", "words"), REFUSED, ids=str)
def test_refusal_has_cause_and_remedy(op, types, attrs, words):
    with pytest.raises(ShapeError, match=words) as caught:
        op.infer(types, attrs)
    assert caught.value.remedy


ODD = [None, True, -1, 0, 10**400, 1.5, np.nan, "", "a b", b"x", {}, len, list, n, f32(2), ()]


@pytest.mark.parametrize("case", {case.op: case for case in CASES}.values(), ids=str)
def test_any_attribute_is_accepted_in_standard_form_or_refused(case):
    values = [*ODD, *((item,) for item in ODD), *((item, item) for item in ODD)]
    for name, value in itertools.product(case.op.defaults, [*values, *((v, v) for v in values)]):
        try:
            result, attrs = case.op.infer(case.types, case.attrs | {name: value})
        except ShapeError as error:
            assert error.remedy
        else:
            assert case.op.infer(case.types, dict(attrs)) == (result, attrs)


def call_of(op, inputs, **attrs):
    result, attrs = op.infer([x.type for x in inputs], attrs)
    return tensor_of(op, inputs, attrs, result, op.name)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_of_a_symbolic_axis_follows_python_at_every_size(step):
    bounds = [None, 0, 2, -1, -3, n, n - 3, 2 - n]
    for start, stop in itertools.product(bounds, bounds):
        x = te.placeholder((n,), "i64")
        kernel = te.kernel([x], call_of(ops.slice, [x], starts=(start,), stops=(stop,), steps=step))
        for size in range(6):
            ends = [None if b is None else evaluate_dim(b, {n: size}) for b in (start, stop)]
            data = np.arange(size)
            assert_same(tg.interpret(kernel, data), data[slice(*ends, step)])


def test_slices_of_equal_length_have_equal_types():
    head, _ = ops.slice.infer([f32(n)], {"starts": 0, "stops": -1})
    tail, _ = ops.slice.infer([f32(n)], {"starts": 1, "stops": 2**63 - 1})
    assert head == tail


def test_minus_one_is_divided_out_exactly():
    assert ops.reshape.infer([f32(n * 2, 1, m)], {"shape": (n, 2, -1, m)})[0] == f32(n, 2, 1, m)
    assert ops.reshape.infer([f32(n + 1, 6)], {"shape": (n + 1, -1, 2)})[0] == f32(n + 1, 3, 2)


def run_compiled(module, *arrays):
    return tg.VirtualMachine(tg.compile(module), tg.cpu())["main"](*arrays)


RUNNERS = pytest.mark.parametrize("run", [tg.interpret, run_compiled])


@RUNNERS
def test_window_wider_than_a_symbolic_input(run):
    module = module_of(ops.max_pool, [f32(1, 1, n)], {"window": 4, "strides": 1})
    assert run(module, np.ones((1, 1, 3), np.float32)).shape == (1, 1, 0)
    with pytest.raises(tg.Error):
        run(module, np.ones((1, 1, 2), np.float32))


@RUNNERS
def test_two_negative_sizes_do_not_make_a_positive_one(run):
    module = tg.parse(
        "@graph\n"
        "def main(x: f32[1, 1, n, m]):\n"
        "    return relu(reshape(max_pool(x, window=900, strides=1), shape=(-1,)))"
    )
    with pytest.raises(tg.Error):
        run(module, np.ones((1, 1, 2, 2), np.float32))


@RUNNERS
@pytest.mark.parametrize("index", [np.int64([3]), np.int8([-4]), np.uint64([2**64 - 1])], ids=str)
def test_gather_refuses_an_index_out_of_range(run, index):
    module = module_of(ops.gather, [f32(3), tensor(index.dtype, 1)], {})
    with pytest.raises(IndexError):
        run(module, np.ones(3, np.float32), index)


@RUNNERS
def test_integer_division_by_zero_is_an_error(run):
    module = module_of(ops.divide, [tensor("i32", 2)] * 2, {})
    with pytest.raises(ZeroDivisionError):
        run(module, np.int32([1, 2]), np.int32([1, 0]))


def test_references_that_only_move_elements_return_views():
    x = np.zeros((2, 3), np.float32)
    assert np.shares_memory(ops.transpose.reference(x, axes=(1, 0)), x)
    assert np.shares_memory(ops.reshape.reference(x, shape=(6,)), x)
    assert np.shares_memory(ops.slice.reference(x, starts=(0, 1), stops=(2, 3), steps=(1, 1)), x)


def test_every_operator_is_registered_under_its_name():
    assert all(getattr(ops, name) is OPERATORS[name] for name in ops.__all__)
