"""A call is interpreted, then recorded, then replayed, and nobody can tell the three apart."""

import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.bytecode import (
    ADD,
    MULTIPLY,
    TAKE,
    binary_program,
    kernel,
    layer_program,
    parallel_kernel,
    program,
    r0,
    r1,
    r2,
    r3,
    r4,
    r5,
    r6,
    tensor,
)

from tensorglass.runtime.core import errors
from tensorglass.runtime.core.allocators import PooledAllocator
from tensorglass.runtime.core.devices import cpu
from tensorglass.runtime.executable import Builtin, Call, Constant, Failure, Ret
from tensorglass.runtime.vm import VirtualMachine, entry, recording
from tensorglass.runtime.vm.interpreter import Interpreter

WEIGHTS = np.arange(2000, dtype=np.float32)
X = np.random.default_rng(0).standard_normal(2000, np.float32)


@pytest.fixture
def warmed(monkeypatch):
    """Call twice, and from then on fail the test if any bytecode is interpreted."""

    def warm(vm, *calls):
        for arrays in calls * 2:
            vm["main"](*arrays)
        monkeypatch.setattr(Interpreter, "run", lambda *_: pytest.fail("Not replayed."))
        return vm["main"]

    return warm


def chain_program():
    """main(x, y) = (x + y) * x + y, for any length, each tensor being released when done with."""
    return program(
        [tensor("x", "f32", "n"), tensor("y", "f32", "n")],
        [
            Call(r2, Builtin.DIMENSION, (r0, 0)),
            Call(r3, Builtin.ALLOC_TENSOR, ("f32", r2), ("first",)),
            Call(None, "add", (r0, r1, r3, r2)),
            Call(r4, Builtin.ALLOC_TENSOR, ("f32", r2, 2), ("second",)),
            Call(None, "multiply", (r3, r0, r4, r2)),
            Call(None, Builtin.RELEASE, (r3,)),
            Call(r5, Builtin.ALLOC_TENSOR, ("f32", r2)),
            Call(None, "add", (r4, r1, r5, r2)),
            Ret(r5),
        ],
        [kernel("add", ADD), kernel("multiply", MULTIPLY)],
    )


@pytest.mark.parametrize("memory_cfg", ["naive", "pooled"])
def test_results_are_fresh_and_stay_valid(warmed, memory_cfg):
    vm = VirtualMachine(layer_program(WEIGHTS), cpu(), memory_cfg)
    main = warmed(vm, [X])
    results = [main(X + shift)[1:] for shift in range(5)]
    del vm, main
    for shift, result in enumerate(results):
        x = X + shift
        np.testing.assert_array_equal(result, ((x + WEIGHTS) * x + WEIGHTS)[1:], strict=True)
        assert result.flags.writeable


def test_each_shape_has_its_plan_even_if_one_array_was_passed_twice(warmed):
    lengths = [0, 1, 7, 2000]
    main = warmed(VirtualMachine(chain_program()), *([X[:n]] * 2 for n in lengths))
    for n in lengths:
        x, y = X[:n], WEIGHTS[:n]
        for result in (main(x, y), main(y=y, x=x), main(y, x=x)):
            np.testing.assert_array_equal(result, (x + y) * x + y, strict=True)


def test_more_shapes_than_plans():
    main = VirtualMachine(chain_program())["main"]
    for n in np.repeat(np.arange(2 * entry.MAX_PLANS + 5), 3):
        np.testing.assert_array_equal(main(X[:n], X[:n]), 2 * X[:n] * X[:n] + X[:n])


def test_odd_layouts(warmed):
    main = warmed(VirtualMachine(binary_program(kernel("add", ADD))), [X, X])
    read_only = np.frombuffer(X.tobytes(), np.float32)
    unaligned = np.frombuffer(bytearray(b"." + X.tobytes()), np.float32, offset=1)
    repeated = np.broadcast_to(X[0], X.shape)
    broadcast = np.broadcast_arrays(X, X[None])[0][0]
    with warnings.catch_warnings(action="error"):
        for x in (read_only, unaligned, repeated, broadcast, X[::-1], X.astype(">f4")):
            np.testing.assert_array_equal(main(x, WEIGHTS), x + WEIGHTS)


def test_arguments_are_still_checked(warmed):
    main = warmed(VirtualMachine(chain_program()), [X, X])
    for arrays, message in [
        ((X, X[:5]), "must have n = 2000"),
        ((X, X.view(np.int32)), "must have dtype float32"),
        ((X, X[None]), "must have rank 1"),
        ((X, X.tolist()), "must be an array"),
        ((X,), "takes 2 arguments, but got 1"),
        ((X, X, X), "takes 2 arguments, but got 3"),
    ]:
        with pytest.raises(errors.Error, match=message):
            main(*arrays)
    with pytest.warns(match="no parameter 'z'") as caught:
        main(X, X, z=X)
    assert caught[0].filename == __file__


def test_results_alias_nothing(warmed):
    instructions = [
        Call(r1, Builtin.ALLOC_WORKSPACE, (8064,)),
        Call(r2, Builtin.TENSOR_AT, (r1, 64, "f32", 2000)),
        Call(None, "add", (r0, r0, r2, 2000)),
        Call(r3, Builtin.ALLOC_TENSOR, ("f32", 2000)),
        Call(None, "add", (r0, r2, r3, 2000)),
        Call(r4, Builtin.RESHAPE, (r3, 2, 1000)),
        Call(r5, Builtin.RESHAPE, (r0, 1000, 2)),
        Call(r6, Builtin.MAKE_TUPLE, (r2, r3, r4, r5, Constant(0))),
        Ret(r6),
    ]
    executable = program([tensor("x", "f32", 2000)], instructions, [kernel("add", ADD)], [WEIGHTS])
    results = warmed(VirtualMachine(executable), [WEIGHTS])(X)
    expected = [2 * X, 3 * X, 3 * X.reshape(2, 1000), X.reshape(1000, 2), WEIGHTS]
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(result, wanted, strict=True)
        assert not any(np.shares_memory(result, other) for other in [X, WEIGHTS, *results[:index]])


def test_sizes_that_come_from_data_are_read_every_time():
    instructions = [
        Call(r1, Builtin.READ_SIZE, (r0, 0)),
        Call(r2, Builtin.ALLOC_TENSOR, ("u8", r1)),
        Ret(r2),
    ]
    main = VirtualMachine(program([tensor("n", "i64", 1)], instructions))["main"]
    assert [main(np.array([n])).size for n in range(5)] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("memory_cfg", ["naive", "pooled"])
def test_counters_are_those_of_the_interpreter(monkeypatch, memory_cfg):
    def history():
        vm = VirtualMachine(chain_program(), cpu(), memory_cfg)
        for n in [2000] * 4 + [3] * 4:
            kept = vm["main"](X[:n], X[:n])
            yield replace(vm.allocator().counters), kept.size

    replayed = list(history())
    monkeypatch.setattr(entry, "can_record", lambda *_: False)
    assert replayed == list(history())


def test_lack_of_memory_names_its_site(warmed):
    vm = VirtualMachine(chain_program(), cpu(), "naive")
    main = warmed(vm, [X, X])
    vm.allocator().limit = 10_000
    with pytest.raises(errors.OutOfMemoryError) as caught:
        main(X, X)
    assert caught.value.place == "in main, calling vm.alloc_tensor, from second"
    assert vm.allocator().counters.live_bytes == 0


@pytest.mark.parametrize("piece_seconds", [0, 1000])
def test_kernel_failure_names_its_site(warmed, monkeypatch, piece_seconds):
    monkeypatch.setattr(recording, "PIECE_SECONDS", piece_seconds)
    executable = program(
        [tensor("x", "f32", 10), tensor("i", "i64", 10), tensor("j", "i64", 10)],
        [
            Call(r3, Builtin.ALLOC_TENSOR, ("f32", 10)),
            Call(r4, Builtin.ALLOC_TENSOR, ("f32", 10)),
            Call(None, "take", (r0, r1, r3, 10), ("first",)),
            Call(None, "take", (r3, r2, r4, 10), ("second",)),
            Ret(r4),
        ],
        [kernel("take", TAKE, (Failure("index", "axis 0 of x"),))],
    )
    vm, good = VirtualMachine(executable), np.arange(10)
    main = warmed(vm, [X[:10], good, good])
    for site, indices in [("first", (good + 1, good)), ("second", (good, good + 1))]:
        with pytest.raises(errors.OutOfRangeError, match=r"Index 10 .* size 10") as caught:
            main(X[:10], *indices)
        assert caught.value.place == f"in main, calling take, from {site}"
        assert vm.allocator().counters.live_bytes == 0
    np.testing.assert_array_equal(main(X[:10], good, 9 - good), X[9::-1])


def test_threads_replay_at_once(warmed):
    vm = VirtualMachine(chain_program(), threads=2)
    main = warmed(vm, [X, X])

    def check(shift):
        x = X + shift
        return np.array_equal(main(x, WEIGHTS), (x + WEIGHTS) * x + WEIGHTS)

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(check, range(500)))
    assert vm.allocator().counters.live_bytes == 0


@pytest.fixture
def ctrl_c_raises():
    """A process started in the background ignores Ctrl-C."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_interrupt_does_not_wait_for_the_whole_run(warmed, ctrl_c_raises):
    # Each call outlasts a piece, counts itself in a[0], and raises the signal b[0], if any.
    slow = parallel_kernel(
        f"""
  call i32 @usleep(i32 {round(recording.PIECE_SECONDS * 1.1e6)})
  atomicrmw add ptr %a, i64 1 monotonic
  %signal = load i32, ptr %b
  call i32 @raise(i32 %signal)""",
        "declare i32 @usleep(i32)\ndeclare i32 @raise(i32)",
    )
    instructions = [Call(r2, Builtin.ALLOC_TENSOR, ("f32", 1))]
    instructions += [Call(None, "slow", (r0, r1, r2, 1))] * 5 + [Ret(r2)]
    parameters = [tensor("count", "i64", 1), tensor("signal", "i32", 1)]
    vm = VirtualMachine(program(parameters, instructions, [kernel("slow", slow)]))
    count = np.zeros(1, np.int64)
    main = warmed(vm, [count, np.int32([0])])
    count[0] = 0
    with pytest.raises(KeyboardInterrupt):
        main(count, np.int32([signal.SIGINT]))
    assert (count[0], vm.allocator().counters.live_bytes) == (1, 0)


def test_interrupt_while_a_result_is_dropped_is_not_lost(ctrl_c_raises):
    class Interrupted(PooledAllocator):
        def take_back(self, block):
            raise KeyboardInterrupt

    def drop_and_wait():
        allocator.allocate(1)
        for _ in range(2000):
            time.sleep(0.01)

    allocator = Interrupted(cpu())
    with pytest.raises(KeyboardInterrupt):
        drop_and_wait()


def test_profile_still_times_each_call():
    vm = VirtualMachine(layer_program(WEIGHTS))
    for _ in range(3):
        vm["main"](X)
    names = [row.name for row in vm.profile("main", X).rows if row.kind == "kernel"]
    assert names == ["add", "multiply", "add"]
