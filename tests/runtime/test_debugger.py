import signal

import numpy as np
import pytest
from support.bytecode import (
    ADD,
    MULTIPLY,
    kernel,
    layer_program,
    program,
    r0,
    r1,
    r2,
    r3,
    r4,
    r5,
    take_program,
    tensor,
)

import tensorglass as tg
from tensorglass.runtime.cpu.llvm import host_processor
from tensorglass.runtime.executable import (
    Builtin,
    Call,
    Constant,
    Executable,
    Function,
    Goto,
    If,
    Parameter,
    PlainSpec,
    Ret,
)

X = np.arange(1, 5, dtype="f4")
WEIGHTS = np.full(4, 2, "f4")
N = Parameter("n", PlainSpec.SIZE)


def floats(*values):
    return np.array(values, "f4")


def debug(executable, *arrays):
    return tg.VirtualMachine(executable, executable.devices).debug("main", *arrays)


def doubling_program():
    """main(x, n) doubles x n times, by recursion, and is entered through a closure."""
    double = [
        If(r1, 8),
        Call(r2, Builtin.ALLOC_TENSOR, ("f32", 4)),
        Call(None, "add", (r0, r0, r2, 4)),
        Call(None, Builtin.RELEASE, (r0,)),
        Call(r3, Builtin.SUB, (r1, 1)),
        Call(r0, "double", (r2, r3)),
        Call(None, Builtin.RELEASE, (r2,)),
        Goto(1),
        Ret(r0),
    ]
    main = [
        Call(r2, Builtin.MAKE_CLOSURE, ("double", r0)),
        Call(r3, Builtin.INVOKE_CLOSURE, (r2, r1)),
        Call(r4, Builtin.MAKE_TUPLE, (r3, r1)),
        Ret(r4),
    ]
    parameters = (tensor("x", "f32", 4), N)
    functions = [
        Function("main", parameters, tuple(main)),
        Function("double", parameters, tuple(double)),
    ]
    return Executable(functions, [], [kernel("add", ADD)], host_processor())


def calling(name, function):
    tg.register_func(name, function, override=True)
    call = Call(r1, Builtin.CALL_REGISTERED, (name, "f32", 1, r0))
    return program([tensor("x", "f32", 4)], [call, Ret(r1)])


def test_stepping_gives_the_result_of_a_call_on_the_arguments_as_they_were():
    x = X.copy()
    debugger = debug(layer_program(WEIGHTS), x)
    x[:] = 0
    with pytest.raises(tg.Error, match="has not returned"):
        _ = debugger.result
    for position in range(8):
        assert debugger.stack == [("main", position)]
        debugger.step()
    np.testing.assert_array_equal(debugger.result, (X + 2) * X + 2)
    assert (debugger.stack, debugger.registers(), debugger.executed) == ([], {}, 8)
    with pytest.raises(tg.Error, match="restart"):
        debugger.step()
    np.testing.assert_array_equal(debugger.restart().run().result, (X + 2) * X + 2)


def test_into_over_and_out():
    debugger = debug(doubling_program(), X, 3).step()
    closure = debugger.inspect("r2")
    assert (closure.function, closure.captured[0].max) == ("double", 4)
    assert debugger.step().stack == [("double", 0), ("main", 1)]
    for _ in range(6):
        debugger.step_over()
    assert debugger.stack == [("double", 6), ("main", 1)]
    assert debugger.step_out().stack == [("main", 2)]
    tensor_value, size = debugger.step().inspect("r4")
    assert (tensor_value.min, size, debugger.inspect("r4[0]").max) == (8, 3, 32)
    np.testing.assert_array_equal(debugger.step_out().result[0], 8 * X)


def test_breakpoints_by_kernel_function_and_position():
    debugger = debug(doubling_program(), X, 2).break_at("add")
    assert debugger.run().stack == [("double", 2), ("main", 1)]
    assert debugger.step_out().stack == [("double", 2), ("double", 5), ("main", 1)]
    assert debugger.status == "breakpoint"
    assert [debugger.inspect("r1", frame) for frame in range(3)] == [1, 2, 2]
    debugger.remove_break("add").break_at("double").break_at(8, "double").break_at(3)
    stops = [debugger.run().stack[0] for _ in range(5)]
    assert stops == [("double", 0), *[("double", 8)] * 3, ("main", 3)]
    assert debugger.restart().run().stack[0] == ("double", 0)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda d: d.break_at(8), "from 0 to 7"),
        (lambda d: d.break_at("mult"), "Choose from multiply"),
        (lambda d: d.break_at(1.5), "cannot be at 1.5"),
        (lambda d: d.break_at(0, "other"), "no function 'other'"),
        (lambda d: d.inspect("x"), "names no register"),
        (lambda d: d.inspect("r4"), "holds nothing"),
        (lambda d: d.inspect("r0[1]"), "holds nothing"),
        (lambda d: d.registers(1), "no frame 1"),
        (lambda d: d.run("long"), "Cannot run for"),
    ],
)
def test_mistakes_are_explained(mistake, words):
    with pytest.raises(tg.Error, match=words):
        mistake(debug(layer_program(WEIGHTS), X))


def test_a_loop_without_end_runs_in_slices():
    count_up = [Call(r0, Builtin.ADD, (r0, 1)), If(r0, 2), Goto(-2), Ret(r0)]
    debugger = debug(program([N], count_up), 0)
    assert (debugger.run(seconds=0).status, debugger.executed) == ("paused", 1)
    assert debugger.resume(seconds=0.01).status == "paused"
    assert debugger.inspect("r0") == (debugger.executed + 2) // 3


def test_resume_keeps_the_goal():
    debugger = debug(doubling_program(), X, 3).step().step_over(seconds=0)
    while debugger.status == "paused":
        debugger.resume(seconds=0)
    assert debugger.stack == [("main", 2)]


def test_ctrl_c_lets_the_instruction_finish():
    debugger = debug(calling("press", lambda x: signal.raise_signal(signal.SIGINT) or -x), X)
    with pytest.raises(KeyboardInterrupt):
        debugger.run()
    assert (debugger.status, debugger.stack) == ("paused", [("main", 1)])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    np.testing.assert_array_equal(debugger.run().result, -X)


def test_memory_that_holds_other_values_is_not_shown_and_is_no_nan():
    instructions = [
        Call(r1, Builtin.ALLOC_WORKSPACE, (128,)),
        Call(r2, Builtin.TENSOR_AT, (r1, 64, "f32", 4)),
        Call(r3, Builtin.RESHAPE, (r2, 2, 2)),
        Call(r5, Builtin.COPY, (r2,)),
        Call(None, "add", (r0, r0, r2, 4)),
        Call(r4, Builtin.TENSOR_AT, (r1, 64, "f32", 4)),
        Call(None, "multiply", (r0, r0, r4, 4)),
        Ret(r4),
    ]
    kernels = [kernel("add", ADD), kernel("multiply", MULTIPLY)]
    vm = tg.VirtualMachine(program([tensor("x", "f32", 4)], instructions, kernels))
    vm["main"](X * np.nan)  # leaves NaNs in the pool
    debugger = vm.debug("main", x=X).break_at("add").break_at("multiply").break_at(7)
    debugger.stop_at_nan = True

    def states():
        return [debugger.inspect(name).state for name in ("r2", "r3", "r5")]

    fresh = debugger.run().inspect("r3")
    assert states() == ["not yet written"] * 3
    assert (fresh.min, fresh.nan_count, fresh.workspace_offset) == (None, 0, 64)
    with pytest.raises(tg.Error, match="not yet written"):
        fresh.numpy()
    np.testing.assert_array_equal(debugger.run().inspect("r3").numpy(), [[2, 4], [6, 8]])
    assert debugger.inspect("r4").state == "not yet written"
    assert debugger.run().inspect("r4").max == 16
    assert states() == ["overwritten", "overwritten", "not yet written"]
    assert (debugger.run().status, debugger.nan) == ("finished", None)


def test_the_first_nan_is_named_and_its_spread_is_not():
    debugger = debug(layer_program(floats(1, 1, np.inf, 1)), floats(1, 2, 0, 4))
    debugger.stop_at_nan = True
    nan = debugger.run().nan
    assert (nan.kernel, nan.origins, nan.tensor, nan.index) == ("multiply", ("second",), "r3", (2,))
    assert (nan.position, nan.inherited, debugger.stack) == (4, (), [("main", 5)])
    assert repr(debugger.inspect("r3")) == "<f32[4] on cpu:0 at workspace+16: 2 to 20, 1 NaN>"
    assert "multiply wrote a NaN to r3 at index [2]" in repr(debugger)
    assert debugger.run().status == "finished"


def test_nans_from_arguments_constants_and_registered_functions():
    def stopped(executable, x):
        debugger = debug(executable, x)
        debugger.stop_at_nan = True
        return debugger.run()

    debugger = stopped(layer_program(WEIGHTS), floats(1, np.nan, 3, 4))
    assert str(debugger.nan) == "The argument 'x' already holds a NaN: r0 at index [1]."
    assert debugger.executed == 0 and debugger.run().nan.kernel == "add"
    from_weights = stopped(layer_program(floats(1, 1, 1, np.nan)), X).nan
    assert "It was given one: c0 at index [3]" in str(from_weights)
    assert stopped(calling("spoil", lambda x: x * np.nan), X).nan.kernel == "spoil"


def test_an_error_stops_at_its_instruction_and_the_vm_goes_on():
    vm = tg.VirtualMachine(take_program())
    table = np.arange(10, dtype="f4")
    debugger = vm.debug("main", table, np.array([1, 77])).run()
    assert (debugger.status, debugger.stack) == ("error", [("main", 2)])
    assert isinstance(debugger.error, IndexError) and "node/one" in repr(debugger)
    assert (debugger.inspect("r1").max, debugger.inspect("r3").state) == (77, "not yet written")
    kept = debugger.error
    assert debugger.restart().allocators["cpu:0"].live_bytes == 0 and kept.__traceback__
    assert vm["main"](table, np.array([3])) == [3]
    assert "SystemExit" in repr(debug(calling("leave", lambda x: exit()), X).run())


def test_inspecting_leaves_the_reuse_of_memory_alone():
    plain, watched = (tg.VirtualMachine(doubling_program()) for _ in range(2))
    result = plain["main"](X, 20)
    debugger, kept = watched.debug("main", X, 20), []
    while debugger.status != "finished":
        kept.append((debugger.registers(), repr(debugger.step())))
    np.testing.assert_array_equal(debugger.result[0], result[0])
    assert debugger.allocators["cpu:0"] == plain.allocator().counters
    assert debugger.allocators["cpu:0"].hits == 18


def test_devices_and_scopes():
    instructions = [
        Call(r1, Builtin.COPY_TO_DEVICE, (Constant(0), "cpu:1/A")),
        Call(r2, Builtin.ALLOC_WORKSPACE, (100,), device="cpu:1"),
        Ret(r1),
    ]
    x = Parameter("x", tensor("x", "f32", 4).spec, "cpu:0/B")
    debugger = debug(program([x], instructions, constants=[WEIGHTS]), X).step().step()
    given, copy, workspace = debugger.registers().values()
    assert (given.scope, given.workspace_offset) == ("B", None)
    assert (copy.device, copy.scope, copy.max) == (tg.cpu(1), "A", 2)
    assert repr(workspace) == "<workspace of 100 bytes on cpu:1>"
    used = {name for name, each in debugger.allocators.items() if each.live_bytes}
    assert used == {"cpu:0/B", "cpu:1", "cpu:1/A"}


def test_the_text_shows_the_place_and_the_operands():
    lines = repr(debug(layer_program(WEIGHTS), X).break_at("multiply").run()).splitlines()
    assert lines[0] == "Stopped at a breakpoint, before main:4."
    assert lines[4] == "*->    4  call  multiply(r2, r0, r3, 4)  # second"
    assert lines[-2:] == [
        "r0 = <f32[4] on cpu:0: 1 to 4>",
        "r3 = <f32[4] on cpu:0 at workspace+16: not yet written>",
    ]
