"""The interpreter's loop."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorglass.runtime.builtins.table import builtin_functions
from tensorglass.runtime.builtins.tensors import Memory, borrow
from tensorglass.runtime.core.dtypes import dtype_name
from tensorglass.runtime.core.errors import BadValueError, Error
from tensorglass.runtime.cpu.call_table import table_walker
from tensorglass.runtime.cpu.kernels import KernelMemory, LoadedKernel
from tensorglass.runtime.cpu.thread_pool import ThreadPool
from tensorglass.runtime.executable import Call, Executable, Function
from tensorglass.runtime.vm.steps import RESULT, Callee, Enter, Frame, PreparedFunction, Step

MAX_CALL_DEPTH = 10_000

_ORIGINS_SHOWN = 8


class Interpreter:
    """Runs bytecode on arguments that have been checked.

    All that changes during a call lives in that call's frames. That is why threads may call at
    once, and why an exception leaves nothing to repair.
    """

    def __init__(self, executable: Executable, memory: Memory, pool: ThreadPool) -> None:
        constants = [borrow(array, dtype_name(array.dtype)) for array in executable.constants]
        self.kernels = {kernel.name: LoadedKernel(kernel) for kernel in executable.kernels}
        callees: dict[str, Callee] = {
            **builtin_functions(memory),
            **self.kernels,
            **{function.name: function for function in executable.functions},
        }
        self.functions = {
            function.name: PreparedFunction(function, constants, callees)
            for function in executable.functions
        }
        self._steps = {name: function.steps for name, function in self.functions.items()}
        self.instrumented: dict[str, list[Step]] | None = None  # these replace the usual steps
        self.memory = memory
        self.pool = pool
        self.walk_table = table_walker()
        calls = [call for function in executable.functions for call in function.calls]
        self._slot_count = max((len(call.args) for call in calls), default=0)

    def run(
        self, name: str, arguments: Sequence[Any], steps: Mapping[str, list[Step]] | None = None
    ) -> Any:
        """Run a function. The profiler and the recorder pass `steps` that wrap the usual ones."""
        steps = steps or self.instrumented or self._steps
        self.pool.start_workers()
        memory = KernelMemory(self._slot_count, self.pool)
        frame = self.functions[name].new_frame(arguments, memory)
        callers: list[tuple[str, Frame, int, Enter]] = []
        position = 0
        try:
            while True:
                current = steps[name]
                end = len(current)
                # Nearly all the time goes here, in runs of steps that simply follow each other.
                while position < end and (outcome := current[position](frame)) is None:
                    position += 1
                if position == end:
                    result = frame[RESULT]
                    if not callers:
                        return result
                    name, frame, position, entered = callers.pop()
                    frame[entered.destination] = result
                    if entered.on_return:
                        entered.on_return(result)
                elif isinstance(outcome, int):
                    position = outcome
                elif outcome is not None:
                    if len(callers) == MAX_CALL_DEPTH:
                        raise BadValueError(f"Calls are nested more than {MAX_CALL_DEPTH} deep.")
                    callers.append((name, frame, position + 1, outcome))
                    name, position = outcome.name, 0
                    frame = self.functions[name].new_frame(outcome.fetch(frame), memory)
        except Error as error:
            name_site(error, self.functions[name].function, position)
            raise
        finally:
            # A notebook keeps the last traceback, which would keep the workspace from its pool.
            frame.clear()
            callers.clear()


def name_site(error: Error, function: Function, position: int) -> None:
    """Make an error say at which instruction it arose, unless it has a place already."""
    error.place = error.place or _describe_site(function, position)
    error.args = (error.cause, error.place, error.remedy)


def _describe_site(function: Function, position: int) -> str:
    call = function.instructions[position]
    if not isinstance(call, Call):
        return f"in {function.name}"
    place = f"in {function.name}, calling {call.function}"
    if call.origins:
        place += f", from {'; '.join(call.origins[:_ORIGINS_SHOWN])}"
    if len(call.origins) > _ORIGINS_SHOWN:
        place += f" and {len(call.origins) - _ORIGINS_SHOWN} more"
    return place
