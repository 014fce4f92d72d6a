"""Let a user's function watch every call of the bytecode, and skip some."""

from collections.abc import Callable
from dataclasses import replace
from enum import Enum
from typing import Any

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.executable import Builtin, Call
from tensorglass.runtime.vm.steps import RESULT, Enter, Frame, PreparedFunction, Step


class Verdict(Enum):
    """What an instrument may answer before a call."""

    NO_OP = "go on"
    SKIP_RUN = "leave this call out"


NO_OP, SKIP_RUN = Verdict.NO_OP, Verdict.SKIP_RUN

# (func, symbol, before_run, ret, *args)
Instrument = Callable[..., Verdict | None]


def instrumented_steps(function: PreparedFunction, instrument: Instrument) -> list[Step]:
    pairs = zip(function.steps, function.function.instructions, strict=True)
    return [
        _watched(step, each, function, instrument) if isinstance(each, Call) else step
        for step, each in pairs
    ]


def _watched(step: Step, call: Call, function: PreparedFunction, instrument: Instrument) -> Step:
    fetch, symbol = function.fetcher(call.args), str(call.function)
    callee = function.find_callee(symbol, call.device)
    destination = RESULT if call.dst is None else call.dst.index

    def watched_step(frame: Frame) -> Enter | None:
        args = list(map(_shown, fetch(frame)))

        def finished(result: Any) -> None:
            instrument(callee, symbol, False, _shown(result), *args)

        verdict = instrument(callee, symbol, True, None, *args)
        if verdict is not None and not isinstance(verdict, Verdict):
            raise BadTypeError(
                f"The instrument returned {verdict!r}.",
                remedy="Return None, tg.NO_OP or tg.SKIP_RUN.",
            )
        if verdict is SKIP_RUN:
            if symbol == Builtin.CHECK_SIZE:
                cause = "An instrument cannot skip a check, on which the kernels rely."
                raise BadValueError(cause, remedy=f"Return None for {symbol}.")
            frame[destination] = None
            return None
        if symbol != Builtin.RELEASE and any(arg is None for arg in args):
            cause = f"{symbol} needs the result of a call that the instrument skipped."
            raise BadValueError(cause, remedy="Skip this call too, or neither.")
        frame[RESULT] = None  # which a kernel leaves as it is
        if isinstance(outcome := step(frame), Enter):
            return replace(outcome, on_return=finished)
        finished(frame[destination])
        return None

    return watched_step


def _shown(value: Any) -> Any:
    """A tensor as a read-only view: it may be a weight, or the caller's own array."""
    if isinstance(value, tuple):
        return tuple(map(_shown, value))
    if not isinstance(value, Tensor):
        return value
    view = value.numpy()
    view.flags.writeable = False
    return view
