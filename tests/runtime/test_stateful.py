"""Stored arguments, instruments and timing."""

import numpy as np
import pytest
from support.native import floats

import tensorglass as tg
from tensorglass.runtime.executable import Builtin, Call, Executable, Function, Register, Ret
from tensorglass.runtime.vm import timing

TEXT = """
@graph
def main(x: f32[n], y: f32[n]):
    difference = x - y
    return difference, softmax(difference)

@graph
def seven():
    return i64(7)
"""
X, Y = floats(5), floats(5, seed=1)


@pytest.fixture(scope="module")
def executable():
    return tg.compile(tg.parse(TEXT))


@pytest.fixture
def vm(executable):
    return tg.VirtualMachine(executable, tg.cpu())


def test_stored_inputs_are_copies_that_direct_calls_leave_alone(vm):
    x = X.copy()
    vm.set_input("main", Y, x=x)
    x[:] = 0
    for _ in range(3):
        vm.invoke_stateful("main")
        vm["main"](Y, X)
        np.testing.assert_array_equal(vm.get_outputs("main")[0], X - Y)
    assert (vm.get_output_arity("main"), vm.get_output_arity("main", 1)) == (2, -1)
    np.testing.assert_array_equal(vm.get_output("main", 0), X - Y)
    assert any(row.shapes.startswith("f32[5]") for row in vm.profile("main").rows)


def test_each_step_needs_the_one_before(vm):
    with pytest.raises(ValueError, match="set_input has not been called for seven"):
        vm.invoke_stateful("seven")
    vm.set_input("seven")
    with pytest.raises(ValueError, match="invoke_stateful has not been called"):
        vm.get_outputs("seven")
    vm.invoke_stateful("seven")
    assert vm.get_output("seven") == 7
    with pytest.raises(tg.Error, match="no function 'eight'"):
        vm.get_outputs("eight")


def test_bad_inputs_and_paths(vm):
    with pytest.raises(TypeError, match="takes 2 arguments"):
        vm.set_input("main", X)
    with pytest.warns(match="no parameter 'z'"):
        vm.set_input("main", X, Y, z=X)
    vm.invoke_stateful("main")
    with pytest.raises(ValueError, match="a tuple of 2"):
        vm.get_output("main")
    for path in [(2,), (-1,), (0, 0), (1.0,)]:
        with pytest.raises(IndexError, match="nothing at"):
            vm.get_output("main", *path)


def test_saved_functions(vm):
    vm.save_function("main", "later", X, y=Y)
    np.testing.assert_array_equal(vm["later"]()[0], X - Y)
    vm.save_function("main", "later", Y, X, include_return=False)
    assert "later" in vm and vm["later"]() is None
    with pytest.raises(ValueError, match="cannot name a saved function"):
        vm.save_function("main", "seven", X, Y)
    with pytest.raises(ValueError, match="has size 4"):
        vm.save_function("main", "other", X, Y[:4])


def test_an_instrument_sees_every_call_even_of_shapes_that_were_replayed(vm, executable):
    for _ in range(3):
        vm["main"](X, Y)
    seen = []
    vm.set_instrument(lambda func, *rest: seen.append(rest))
    vm["main"](X, Y)
    calls = [call.function for call in executable.functions[0].calls]
    assert [each[:2] for each in seen] == [(c, early) for c in calls for early in (True, False)]
    assert all(ret is None for _, early, ret, *_ in seen if early)
    assert seen[1][2] == 5  # vm.dimension
    *_, output, _ = next(each for each in seen if each[:2] == ("subtract_kernel", False))
    np.testing.assert_array_equal(output, X - Y)
    assert not output.flags.writeable
    vm.set_instrument(None)
    vm["main"](X, Y)
    assert len(seen) == 2 * len(calls)


def skipping(name, seen):
    def instrument(func, symbol, before_run, ret, *args):
        seen.append((symbol, before_run))
        return tg.SKIP_RUN if symbol == name else tg.NO_OP

    return instrument


def test_skipping(vm):
    seen = []
    vm.set_instrument(skipping("vm.make_tuple", seen))
    assert vm["main"](X, Y) is None
    assert seen[-1] == ("vm.make_tuple", True)
    vm.set_instrument(skipping("vm.alloc_tensor", seen))
    with pytest.raises(ValueError, match="subtract_kernel needs the result of a call that"):
        vm["main"](X, Y)


def test_a_size_check_cannot_be_skipped():
    module = tg.parse("@graph\ndef main(x: f32[n]):\n    return exp(match_shape(x, (99999,)))")
    vm = tg.VirtualMachine(tg.compile(module), tg.cpu())
    vm.set_instrument(skipping("vm.check_size", []))
    with pytest.raises(ValueError, match="cannot skip a check"):
        vm["main"](X)


def test_an_instruments_mistakes_reach_the_caller(vm):
    vm.set_instrument(lambda *args: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        vm["seven"]()
    vm.set_instrument(lambda *args: "skip")
    with pytest.raises(TypeError, match="returned 'skip'"):
        vm["seven"]()
    vm.set_instrument(None)
    assert vm["seven"]() == 7


def test_a_bytecode_function_is_reported_around_its_own_calls():
    def returning(name, *call):
        return Function(name, (), (Call(Register(0), *call), Ret(Register(0))))

    functions = [returning("main", "inner"), returning("inner", Builtin.ADD, (3, 4))]
    vm = tg.VirtualMachine(Executable(functions, [], [], tg.Target().processor), tg.cpu())
    seen = []
    vm.set_instrument(lambda func, symbol, before_run, ret, *args: seen.append((symbol, ret)))
    vm["main"]()
    assert seen == [("inner", None), ("vm.add", None), ("vm.add", 7), ("inner", 7)]


@pytest.fixture
def calls(vm, monkeypatch):
    """One item for each call of main, each of which takes a millisecond on the timer's clock."""
    made = []
    vm.set_instrument(lambda _, name, early, *rest: made.extend([0] * (early and "tuple" in name)))
    monkeypatch.setattr(timing, "perf_counter", lambda: len(made) / 1000)
    return made


def test_timing_counts_its_calls(vm, calls):
    result = vm.time_evaluator("main", tg.cpu(), number=4, repeat=3)(X, y=Y)
    assert len(calls) == 1 + 4 * 3
    figures = (*result.results, result.mean, result.median, result.min, result.max, result.std)
    assert figures == pytest.approx([0.001] * 7 + [0])


def test_a_short_run_is_made_longer(vm, calls):
    vm.save_function("main", "later", X, Y)
    result = vm.time_evaluator("later", tg.cpu(), number=1, repeat=2, min_repeat_ms=20)()
    assert len(result.results) == 2 and 42 <= len(calls) <= 60


@pytest.mark.parametrize(
    "options", [{"number": 0}, {"repeat": 1.5}, {"min_repeat_ms": np.nan}, {"device": tg.cpu(1)}]
)
def test_bad_timing_options(vm, options):
    with pytest.raises(ValueError, match=r"must be|not one of"):
        vm.time_evaluator("main", **{"device": tg.cpu()} | options)
