"""Let a user's function watch every call of the bytecode, and skip some."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from typing import Any

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.executable import Builtin, Call, Register
from tensorglass.runtime.executable.kernel import Words
from tensorglass.runtime.vm.steps import KERNEL_MEMORY, RESULT, Enter, Frame, PreparedFunction, Step


class Verdict(Enum):
    """What an instrument may answer before a call."""

    NO_OP = "go on"
    SKIP_RUN = "leave this call out"


NO_OP, SKIP_RUN = Verdict.NO_OP, Verdict.SKIP_RUN

# (func, symbol, before_run, ret, *args)
Instrument = Callable[..., Verdict | None]


class Symbol(str):
    """The name that an instrument is given. It also knows about this one call."""

    call: Call  # the instruction, with its origins and its device
    site: str  # the function and the position of the instruction, as in "main:12"
    flops: int  # useful operations, with the sizes of this call
    context: Words  # what a kernel is passed: see executable/kernel.py


def instrumented_steps(function: PreparedFunction, instrument: Instrument) -> list[Step]:
    pairs = zip(function.steps, function.function.instructions, strict=True)
    return [
        _watched(step, each, position, function, instrument) if isinstance(each, Call) else step
        for position, (step, each) in enumerate(pairs)
    ]


def _watched(
    step: Step, call: Call, position: int, function: PreparedFunction, instrument: Instrument
) -> Step:
    fetch, name = function.fetcher(call.args), str(call.function)
    callee, site = function.find_callee(name, call.device), f"{function.function.name}:{position}"
    destination = RESULT if call.dst is None else call.dst.index

    def watched_step(frame: Frame) -> Enter | None:
        args = list(map(as_shown, fetch(frame)))
        symbol = Symbol(name)
        symbol.call, symbol.site, symbol.context = call, site, frame[KERNEL_MEMORY].context
        symbol.flops = frame[call.flops.index] if isinstance(call.flops, Register) else call.flops

        def finished(result: Any) -> None:
            instrument(callee, symbol, False, as_shown(result), *args)

        verdict = instrument(callee, symbol, True, None, *args)
        if verdict is not None and not isinstance(verdict, Verdict):
            raise BadTypeError(
                f"The instrument returned {verdict!r}.",
                remedy="Return None, tg.NO_OP or tg.SKIP_RUN.",
            )
        if verdict is SKIP_RUN:
            if name == Builtin.CHECK_SIZE:
                cause = "An instrument cannot skip a check, on which the kernels rely."
                raise BadValueError(cause, remedy=f"Return None for {symbol}.")
            frame[destination] = None
            return None
        if name != Builtin.RELEASE and any(arg is None for arg in args):
            cause = f"{symbol} needs the result of a call that the instrument skipped."
            raise BadValueError(cause, remedy="Skip this call too, or neither.")
        frame[RESULT] = None  # which a kernel leaves as it is
        if isinstance(outcome := step(frame), Enter):
            return replace(outcome, on_return=finished)
        finished(frame[destination])
        return None

    return watched_step


def as_shown(value: Any) -> Any:
    """A tensor as a read-only view: it may be a weight, or the caller's own array."""
    if isinstance(value, tuple):
        return tuple(map(as_shown, value))
    if not isinstance(value, Tensor):
        return value
    view = value.view()
    if not value.gpu:  # CuPy has no read-only arrays
        view.flags.writeable = False
    return view
