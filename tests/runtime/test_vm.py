import gc
import operator
import weakref

import numpy as np
import pytest
from support.bytecode import (
    layer_program,
    program,
    r0,
    r1,
    r2,
    r3,
    r4,
    run,
    take_program,
    tensor,
)

from tensorglass.runtime.core import errors
from tensorglass.runtime.core.devices import cpu
from tensorglass.runtime.core.registry import register_func, remove_global_func
from tensorglass.runtime.executable import Builtin, Call, Constant, Goto, If, Ret
from tensorglass.runtime.vm import VirtualMachine

WEIGHTS = np.arange(2000, dtype=np.float32)
X = np.random.default_rng(0).standard_normal(2000, np.float32)
EXPECTED = (X + WEIGHTS) * X + WEIGHTS


def apply(builtin, *operands, x=X):
    """Run one builtin. r0 holds x."""
    parameter = tensor("x", "i64" if x.dtype == np.int64 else "f32", *x.shape)
    return run(program([parameter], [Call(r1, builtin, operands, ("node",)), Ret(r1)]), x)


@pytest.mark.parametrize("memory_cfg", [None, "naive", "pooled", {cpu(): "naive"}])
def test_results_outlive_later_calls_and_the_machine(memory_cfg):
    vm = VirtualMachine(layer_program(WEIGHTS), cpu(), memory_cfg)
    allocator = weakref.ref(vm.allocator())
    result = vm["main"](X)[5:]
    vm["main"](WEIGHTS)
    del vm
    gc.collect()
    assert allocator() is None
    np.testing.assert_array_equal(result, EXPECTED[5:], strict=True)


def test_repeated_call_allocates_nothing_new():
    vm = VirtualMachine(layer_program(WEIGHTS))
    for _ in range(5):
        vm["main"](X)
    counters = vm.allocator().counters
    assert (counters.misses, counters.hits, counters.live_bytes) == (2, 8, 0)


def test_results_alias_nothing():
    instructions = [
        Call(r1, Builtin.RESHAPE, (r0, 2, 1000)),
        Call(r2, Builtin.COPY, (r0,)),
        Call(r3, Builtin.ALLOC_WORKSPACE, (8000,)),
        Call(r3, Builtin.TENSOR_AT, (r3, 0, "f32", 2000)),
        Call(r4, Builtin.MAKE_TUPLE, (r0, r1, r2, r2, r3, r3, Constant(0))),
        Ret(r4),
    ]
    vm = VirtualMachine(program([tensor("x", "f32", 2000)], instructions, (), [WEIGHTS]))
    first, second = vm["main"](X), vm["main"](-X)
    arrays = [X, WEIGHTS, *first, *second]
    for index, array in enumerate(arrays):
        assert array.flags.writeable
        assert not any(np.shares_memory(array, other) for other in arrays[:index])
    np.testing.assert_array_equal(first[1], X.reshape(2, 1000))
    np.testing.assert_array_equal(second[1], -X.reshape(2, 1000))


def test_release_lets_storage_be_reused():
    instructions = [
        Call(r0, Builtin.ALLOC_TENSOR, ("u8", 4096)),
        Call(None, Builtin.RELEASE, (r0,)),
        Call(r1, Builtin.ALLOC_TENSOR, ("u8", 4096)),
        Ret(r1),
    ]
    vm = VirtualMachine(program([], instructions))
    vm["main"]()
    assert vm.allocator().counters.peak_bytes == 4096


def test_loop():
    sum_up_to = [
        Call(r1, Builtin.READ_SIZE, (r0, 0)),
        Call(r2, Builtin.MOVE, (0,)),
        If(r1, 4),
        Call(r2, Builtin.ADD, (r2, r1)),
        Call(r1, Builtin.SUB, (r1, 1)),
        Goto(-3),
        Ret(r2),
    ]
    executable = program([tensor("n", "i64")], sum_up_to)
    assert [run(executable, n) for n in (0, 1, 100)] == [0, 1, 5050]


def test_recursion():
    depth = [
        Call(r1, Builtin.DIMENSION, (r0, 0)),
        If(r1, 5),
        Call(r1, Builtin.SUB, (r1, 1)),
        Call(r2, Builtin.ALLOC_TENSOR, ("u8", r1, 0)),
        Call(r1, "main", (r2,)),
        Call(r1, Builtin.ADD, (r1, 1)),
        Ret(r1),
    ]
    main = VirtualMachine(program([tensor("x", "u8", "n", 0)], depth), cpu(), "naive")["main"]
    assert main(np.zeros((2000, 0), np.uint8)) == 2000
    with pytest.raises(errors.BadValueError, match="nested"):
        main(np.zeros((30_000, 0), np.uint8))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "min", "max"])
def test_size_arithmetic(name):
    reference = {"min": min, "max": max}.get(name) or getattr(operator, name)
    for left, right in [(7, 2), (-7, 2), (7, -2), (0, 5)]:
        assert apply(f"vm.{name}", left, right) == reference(left, right)


@pytest.mark.parametrize(
    ("builtin", "operands", "error", "message"),
    [
        (Builtin.FLOORDIV, (1, 0), ZeroDivisionError, "divided by zero"),
        (Builtin.MOD, (1, 0), ZeroDivisionError, "divided by zero"),
        (Builtin.MUL, (2**40, 2**40), ValueError, "64 bits"),
        (Builtin.ALLOC_TENSOR, ("f32", -2, -3), ValueError, "negative"),
        (Builtin.ALLOC_TENSOR, ("f32", 2**50), MemoryError, "cannot allocate"),
        (Builtin.ALLOC_TENSOR, ("f32", 0, 2**40, 2**40), MemoryError, "as large as"),
        (Builtin.ALLOC_WORKSPACE, (-1,), ValueError, "-1 bytes"),
        (Builtin.RESHAPE, (r0, 3, 3), ValueError, "2000 elements are not 9"),
        (Builtin.DIMENSION, (r0, 1), IndexError, "no axis 1"),
        (Builtin.READ_SIZE, (r0, 0), TypeError, "f32"),
        (Builtin.CHECK_SIZE, (3, "==", 4, "{x}: {actual}, {expected}"), ValueError, "{x}: 3, 4"),
        (Builtin.CHECK_SIZE, (3, ">", 3, "Too few."), ValueError, "size > 3, but it is 3"),
    ],
)
def test_builtin_errors_name_their_origin(builtin, operands, error, message):
    with pytest.raises(error) as caught:
        apply(builtin, *operands)
    assert isinstance(caught.value, errors.Error)
    assert message in caught.value.cause
    assert caught.value.place == f"in main, calling {builtin}, from node"


def test_sizes_are_read_and_checked():
    x = np.array([[5, 6], [7, 8]])
    assert apply(Builtin.READ_SIZE, r0, 2, x=x) == 7
    assert apply(Builtin.CHECK_SIZE, 3, "<=", 3, "Too many.") is None
    with pytest.raises(errors.OutOfRangeError):
        apply(Builtin.READ_SIZE, r0, 4, x=x)


def test_tensor_must_lie_within_its_workspace():
    instructions = [
        Call(r0, Builtin.ALLOC_WORKSPACE, (64,)),
        Call(r1, Builtin.TENSOR_AT, (r0, 32, "f32", 9)),
        Ret(r1),
    ]
    with pytest.raises(errors.BadValueError, match="Bytes 32 to 68"):
        run(program([], instructions))


@pytest.mark.parametrize(
    ("kind", "error", "message"),
    [
        ("index", errors.OutOfRangeError, "Index 12 is out of range for axis 0 of x, of size 10"),
        ("division", errors.DivisionByZeroError, "division by zero in axis 0 of x"),
        ("memory", errors.OutOfMemoryError, "12 bytes for axis 0 of x"),
        ("assertion", errors.BadValueError, "failed: axis 0 of x"),
    ],
)
def test_kernel_failure_is_an_error_and_the_machine_goes_on(kind, error, message):
    vm = VirtualMachine(take_program(kind))
    with pytest.raises(error, match=message) as caught:
        vm["main"](WEIGHTS[:10], np.array([1, 12]))
    assert caught.value.place == "in main, calling take, from node/one; node/two"
    assert vm.allocator().counters.live_bytes == 0
    assert vm["main"](WEIGHTS[:10], np.array([9, 1])).tolist() == [9, 1]


@pytest.fixture
def call_python():
    instructions = [
        Call(r1, Builtin.CALL_REGISTERED, ("test.function", "f32", 1, r0, 2)),
        Ret(r1),
    ]
    main = VirtualMachine(program([tensor("x", "f32", 3)], instructions))["main"]

    def call(function, x=X[:3]):
        register_func("test.function", function, override=True)
        return main(x)

    yield call
    remove_global_func("test.function")


def test_registered_function_cannot_damage_its_input(call_python):
    x = np.float32([1, 2, 3])
    assert call_python(operator.imul, x).tolist() == [2, 4, 6]
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("result", "message"),
    [(None, "NoneType"), (np.ones(3), "returned float64"), (X[None, :3], r"shape \(1, 3\)")],
)
def test_registered_function_result_is_checked(call_python, result, message):
    with pytest.raises(errors.Error, match=message):
        call_python(lambda x, n: result)


@pytest.mark.parametrize("error", [LookupError, KeyboardInterrupt])
def test_exceptions_keep_their_type(call_python, error):
    def fail(x, n):
        raise error

    with pytest.raises(error):
        call_python(fail)
    np.testing.assert_array_equal(call_python(operator.mul), X[:3] * 2)


def test_devices_have_their_own_allocators():
    instructions = [Call(r1, Builtin.COPY_TO_DEVICE, (r0, "cpu:1")), Ret(r1)]
    executable = program([tensor("x", "f32", 2000)], instructions)
    assert executable.stats()["device_copies"] == 1
    with pytest.raises(errors.BadValueError, match="needs the device cpu:1"):
        VirtualMachine(executable, cpu())
    vm = VirtualMachine(executable, [cpu(2), cpu(1)], {cpu(1): "naive"})
    assert vm.devices == (cpu(2), cpu(1), cpu(0))
    result = vm["main"](X)
    np.testing.assert_array_equal(result, X)
    assert [vm.allocator(device).counters.live_bytes for device in vm.devices] == [0, 8000, 0]
    assert [vm.allocator(device).kind for device in vm.devices] == ["pooled", "naive", "pooled"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"executable": "model.tgx"}, errors.BadTypeError),
        ({"device": []}, errors.BadValueError),
        ({"device": "cpu"}, errors.BadTypeError),
        ({"memory_cfg": "clever"}, errors.BadValueError),
        ({"memory_cfg": {cpu(): "clever"}}, errors.BadValueError),
        ({"memory_cfg": {cpu(1): "naive"}}, errors.BadValueError),
        ({"memory_cfg": ["naive"]}, errors.BadTypeError),
        ({"threads": 0}, errors.BadValueError),
        ({"threads": 10**6}, errors.BadValueError),
        ({"threads": 1.5}, errors.BadTypeError),
    ],
)
def test_bad_construction(options, error):
    with pytest.raises(error):
        VirtualMachine(**{"executable": layer_program(WEIGHTS), **options})


def test_functions_are_described():
    vm = VirtualMachine(take_program())
    assert (vm.get_function_arity("main"), vm.get_function_param_name("main", 1)) == (2, "y")
    with pytest.raises(errors.OutOfRangeError):
        vm.get_function_param_name("main", 2)
    with pytest.raises(errors.UnknownNameError, match="Functions: 'main'"):
        vm["forward"]
