"""`tg.profile` and `tg.profiling`: measuring a program from Python."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real

from tensorglass.compiler.driver import build
from tensorglass.compiler.driver.checking.work import finish
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.allocations import Allocations
from tensorglass.runtime.profiling.ceilings import ceilings
from tensorglass.runtime.profiling.comparison import Comparison, compare_profiles
from tensorglass.runtime.profiling.instruments import (
    Copies,
    Operations,
    Recorder,
    ThreadTime,
    Timer,
    combine,
)
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.arguments import in_order
from tensorglass.runtime.vm.machine import self_contained
from tensorglass.runtime.vm.options import thread_count
from tensorglass.workbench.session.profiling import experiments
from tensorglass.workbench.session.profiling.background import stop_all
from tensorglass.workbench.session.profiling.desk import THREADS, Desk, desk_of, machine_for
from tensorglass.workbench.session.profiling.experiments import Setup, Sweep
from tensorglass.workbench.session.profiling.sizes import main_function
from tensorglass.workbench.session.profiling.values import Values
from tensorglass.workbench.session.random_inputs import random_inputs
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.widgets.profiles import LinkedProfile, Live

__all__ = [
    "Allocations",
    "Copies",
    "Operations",
    "Profile",
    "Recorder",
    "ThreadTime",
    "Timer",
    "Values",
    "ceilings",
    "combine",
    "compare",
    "live",
    "sweep",
]

Program = IRModule | Function | Trace | Executable | VirtualMachine


def profile(
    program: Program,
    /,
    *inputs: object,
    threads: int | None = None,
    seconds: float = 1.0,
    expected: object = None,
    **by_name: object,
) -> Profile:
    """Profile "main" for about `seconds`, on made-up inputs if there are none.

    The profile of a module or a trace shows in a notebook as the linked views. `expected` are the
    results of another framework, with which ours are compared.
    """
    _check_seconds(seconds)
    if isinstance(program, Executable | VirtualMachine):
        setup = _set_up(program, inputs, by_name, threads)
        return finish(experiments.profiling(setup, seconds, expected), "Profiling")
    desk, branch = _prepare_desk(program, inputs, by_name, threads, expected)
    finish(desk.profiling(branch, seconds), "Profiling")
    desk.session.note_measurement()
    return LinkedProfile(**vars(desk.profiles[branch]), session=desk.session, branch=branch)


def live(
    program: IRModule | Function | Trace,
    /,
    *inputs: object,
    threads: int | None = None,
    **by_name: object,
) -> Live:
    """Run "main" again and again in the background, until `stop()`, while the plots follow it."""
    if isinstance(program, Executable | VirtualMachine):
        raise BadTypeError("Live views need the compilation.", remedy="Pass a module or a trace.")
    desk, branch = _prepare_desk(program, inputs, by_name, threads, None)
    desk.start("Live", desk.profiling(branch, math.inf))
    return Live(desk, branch)


def compare(
    before: Program | Profile,
    after: Program | Profile,
    /,
    *inputs: object,
    threads: int | None = None,
    seconds: float = 2.0,
    **by_name: object,
) -> Comparison:
    """Run two programs in turns, and compare them by origin. Or compare two finished profiles."""
    _check_seconds(seconds)
    if isinstance(before, Profile) and isinstance(after, Profile):
        return compare_profiles(before, after)
    if isinstance(before, Profile) or isinstance(after, Profile):
        raise BadTypeError("One is a profile, and one is not.", remedy="Pass two of either.")
    setups = [_set_up(each, inputs, by_name, threads) for each in (before, after)]
    return finish(experiments.comparing(setups[0], setups[1], seconds), "Comparing")


def sweep(
    program: Program,
    /,
    *inputs: object,
    threads: Iterable[int] | None = None,
    sizes: Iterable[int] | None = None,
    seconds: float = 2.0,
    **by_name: object,
) -> Sweep:
    """Profile with each number of `threads`, or at each of `sizes`, in turns.

    With `sizes`, the one input is a function from a size to an array, a tuple or a dict of them.
    """
    _check_seconds(seconds)
    given = threads if sizes is None else sizes
    values = list(given) if isinstance(given, Iterable) else []
    is_whole = all(isinstance(each, Integral) and int(each) >= 1 for each in values)
    if not values or not is_whole or None not in (threads, sizes):
        raise BadValueError(
            "A sweep needs either threads or sizes, as whole numbers from 1 up.",
            remedy="Write sweep(mod, x, threads=[1, 2]) or sweep(mod, make_inputs, sizes=[8, 64]).",
        )
    make = inputs[0] if len(inputs) == 1 and callable(inputs[0]) else None
    if sizes is not None and make is None:
        remedy = "Write sweep(mod, lambda n: np.ones((n, 8), 'f'), sizes=[8, 64])."
        raise BadTypeError("A sweep over sizes needs a function that makes inputs.", remedy=remedy)
    program = _machine(program, None) if sizes is not None else _machine(program, None).executable

    def set_up(value: int) -> Setup:
        if sizes is None or make is None:
            return _set_up(program, inputs, by_name, value)
        made = make(value)
        if isinstance(made, Mapping):
            return _set_up(program, (), made, None)
        return _set_up(program, made if isinstance(made, tuple | list) else [made], by_name, None)

    varied = THREADS if sizes is None else "size"
    work = experiments.sweeping(varied, sorted(set(map(int, values))), set_up, seconds)
    return finish(work, "Sweeping")


def _prepare_desk(
    program: IRModule | Function | Trace,
    inputs: Sequence[object],
    by_name: Mapping[str, object],
    threads: int | None,
    expected: object,
) -> tuple[Desk, int]:
    """With no inputs, those that were given for this compilation before are used again."""
    threads = thread_count(threads)
    trace = program if isinstance(program, Trace) else build.trace(_checked(program))
    session = session_of(trace)
    desk = desk_of(session)
    stop_all()
    desk.announce_end()
    if inputs or by_name:
        vm, ordered = _set_up(trace, inputs, by_name, threads)
        vm.set_input("main", *ordered)  # which checks them
        desk.use(ordered)
    desk.threads, desk.expected = threads, expected
    return desk, session.branches.index(trace)


def _set_up(
    program: Program, inputs: Sequence[object], by_name: Mapping[str, object], threads: int | None
) -> Setup:
    vm = _machine(program, threads)
    if not inputs and not by_name:
        return vm, random_inputs(vm, {}, seed=0)[0]
    return vm, in_order(main_function(vm.executable), inputs, by_name)


def _machine(program: Program, threads: int | None) -> VirtualMachine:
    if isinstance(program, VirtualMachine):
        if threads in (None, program.threads):
            return program
        program = program.executable
    if isinstance(program, Trace):
        return machine_for(program, threads)
    executable = program if isinstance(program, Executable) else build.compile(_checked(program))
    return self_contained(executable, threads)


def _checked(program: object) -> IRModule | Function:
    if not isinstance(program, IRModule | Function):
        raise BadTypeError(
            f"Cannot profile a {type(program).__name__}.",
            remedy="Pass a module, a trace, an executable or a VirtualMachine.",
        )
    return program


def _check_seconds(seconds: object) -> None:
    if not isinstance(seconds, Real) or not 0 <= float(seconds) < math.inf:
        remedy = "For no end, use tg.profiling.live."
        raise BadValueError(f"seconds must be a number from 0 up, not {seconds!r}.", remedy=remedy)
