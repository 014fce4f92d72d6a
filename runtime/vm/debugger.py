"""A debugger for bytecode. It runs the interpreter's own steps, and may stop between any two."""

import math
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Literal, Self

import numpy as np

from tensorglass.runtime.builtins.tensors import Tensor, borrow
from tensorglass.runtime.core.allocators import Counters
from tensorglass.runtime.core.errors import BadValueError, Error, OutOfRangeError, UnknownNameError
from tensorglass.runtime.core.interrupts import deferred_interrupt
from tensorglass.runtime.vm.debugging.execution import Execution
from tensorglass.runtime.vm.debugging.nans import NanReport
from tensorglass.runtime.vm.debugging.places import Site, find_sites, find_value
from tensorglass.runtime.vm.debugging.text import excerpt, headline, operand_names
from tensorglass.runtime.vm.debugging.values import Snapshot, snapshot
from tensorglass.runtime.vm.interpreter import Interpreter, name_site

Status = Literal["start", "step", "breakpoint", "nan", "paused", "error", "finished"]


class Debugger:
    """Made by `vm.debug`. Commands return the debugger, which prints where it stands.

    A command that is given `seconds` pauses after about that long, and `resume` carries it on.
    """

    def __init__(self, interpreter: Interpreter, name: str, arguments: Sequence[Any]) -> None:
        self._interpreter, self._name = interpreter, name
        self._arguments = _own(tuple(arguments))
        self.breakpoints: set[Site] = set()
        self.stop_at_nan = False
        self.restart()

    def restart(self) -> Self:
        """Go back to before the first instruction. Breakpoints and `stop_at_nan` stay."""
        self.status: Status = "start"
        self.error: BaseException | None = None
        self.nan: NanReport | None = None  # the latest that it stopped at
        self._goal_depth: float = 0
        # The old run goes first, so that the new one can have its memory.
        self._run = Execution(self._interpreter)
        try:
            self._run.start(self._name, self._arguments)
        except Error as error:
            self._fail(error)
        return self

    def step(self) -> Self:
        """Run one instruction, and so go into a function that it calls."""
        return self._go(math.inf, None)

    def step_over(self, seconds: float | None = None) -> Self:
        """Run one instruction, and the whole of any function that it calls."""
        return self._go(len(self._run.stack), seconds)

    def step_out(self, seconds: float | None = None) -> Self:
        """Run until the current function has returned."""
        return self._go(len(self._run.stack) - 1, seconds)

    def run(self, seconds: float | None = None) -> Self:
        """Run to the next breakpoint or the end, or pause after `seconds`."""
        return self._go(0, seconds)

    def resume(self, seconds: float | None = None) -> Self:
        """Carry on with the command that was paused, if one was."""
        return self._go(self._goal_depth, seconds) if self.status == "paused" else self

    def break_at(self, where: int | str, function: str | None = None) -> Self:
        """Stop before a position, at the start of a function, or before each call of a kernel."""
        self.breakpoints |= find_sites(self._interpreter.executable, where, function or self._name)
        return self

    def remove_break(self, where: int | str, function: str | None = None) -> Self:
        """Undo `break_at`."""
        self.breakpoints -= find_sites(self._interpreter.executable, where, function or self._name)
        return self

    @property
    def stack(self) -> list[Site]:
        """The next instruction, then the calls that led to it. Empty once the run has finished."""
        return [Site(each.code.function.name, each.position) for each in self._run.stack[::-1]]

    @property
    def executed(self) -> int:
        """The number of instructions that have run."""
        return self._run.executed

    @property
    def allocators(self) -> dict[str, Counters]:
        """A copy of the counters of each memory, under a name such as "cpu:0" or "cpu:1/A"."""
        allocators = self._interpreter.memory.allocators
        return {str(location): replace(each.counters) for location, each in allocators.items()}

    @property
    def result(self) -> Any:
        if self.status != "finished":
            remedy = "See `error`." if self.error else 'Call run() until status is "finished".'
            raise BadValueError(f"{self._name} has not returned.", remedy=remedy)
        return self._run.result

    def registers(self, frame: int = 0) -> dict[str, Snapshot]:
        """Copies of what the registers hold, in the call `stack[frame]`."""
        values = enumerate(self._registers(frame))
        ledger = self._run.ledger
        return {f"r{at}": snapshot(value, ledger) for at, value in values if value is not None}

    def inspect(self, name: str, frame: int = 0) -> Snapshot:
        """A copy of one register ("r3"), constant ("c0") or field ("r3[1]")."""
        value = find_value(name, self._registers(frame), self._interpreter.constants)
        return snapshot(value, self._run.ledger)

    def __repr__(self) -> str:
        lines = [headline(self.status, self.stack, self.executed, self.error or self.nan)]
        if self._run.stack:
            top = self._run.stack[-1]
            lines += excerpt(top.code.function, top.position, self.breakpoints)
            for name in dict.fromkeys(operand_names(top.code.function.instructions[top.position])):
                with suppress(UnknownNameError):  # an empty register
                    lines.append(f"{name} = {self.inspect(name)!r}")
        return "\n".join(lines)

    def _registers(self, frame: int) -> list[Any]:
        stack = self._run.stack
        if not stack and frame == 0:
            return []
        if not isinstance(frame, Integral) or not 0 <= frame < len(stack):
            cause = f"There is no frame {frame!r}: the stack has {len(stack)}."
            raise OutOfRangeError(cause, remedy="Give an index into `stack`.")
        return stack[~frame].frame[: stack[~frame].code.function.register_count]

    def _go(self, goal_depth: float, seconds: float | None) -> Self:
        """Run at least one instruction, and on until the stack is no deeper than `goal_depth`."""
        given: object = seconds
        if given is not None and not (isinstance(given, Real) and float(given) >= 0):
            raise BadValueError(f"Cannot run for {given!r} seconds.", remedy="Give 0 or more.")
        if self.status in ("error", "finished"):
            cause = f"{self._name} has {'failed' if self.error else 'finished'}, and cannot go on."
            raise BadValueError(cause, remedy="Call restart().")
        deadline = math.inf if seconds is None else time.monotonic() + seconds
        self._goal_depth = goal_depth
        # Raised between a step and the update of the position, Ctrl-C would repeat that step.
        with deferred_interrupt() as is_interrupted:
            try:
                self.status = self._advance()
                while self.status == "paused" and time.monotonic() < deadline:
                    if is_interrupted():
                        break
                    self.status = self._advance()
            except BaseException as error:  # A registered function may raise anything.
                self._fail(error)
                if isinstance(error, KeyboardInterrupt):
                    raise
        return self

    def _advance(self) -> Status:
        """Run one instruction. "paused" means that there is no reason to stop after it."""
        run = self._run
        if self.stop_at_nan and self.status == "start" and (report := run.nan_in_arguments()):
            self.nan = report
            return "nan"
        report = run.advance(self.stop_at_nan)
        # NaNs spread. Once a call has been reported, those that only pass one on are no news.
        if report and not (report.inherited and self.nan and self.nan.kernel):
            self.nan = report
            return "nan"
        if not run.stack:
            return "finished"
        top = run.stack[-1]
        if (top.code.function.name, top.position) in self.breakpoints:
            return "breakpoint"
        return "step" if len(run.stack) <= self._goal_depth else "paused"

    def _fail(self, error: BaseException) -> None:
        if isinstance(error, Error) and self._run.stack:
            name_site(error, self._run.stack[-1].code.function, self._run.stack[-1].position)
        # The traceback's variables would keep tensors from their pool.
        traceback.clear_frames(error.__traceback__)
        self.status, self.error = "error", error


def _own(value: Any) -> Any:
    """Copy the arrays that were borrowed: the user may change them between two steps."""
    if isinstance(value, tuple):
        return tuple(map(_own, value))
    if isinstance(value, Tensor) and isinstance(value.owner, np.ndarray):
        return borrow(value.owner.copy(), value.dtype)
    return value
