"""The interpreter's loop."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import count
from typing import Any

import numpy as np

from tensorglass.runtime.builtins.closures import Closure
from tensorglass.runtime.builtins.registered import call_driver
from tensorglass.runtime.builtins.table import builtin_functions
from tensorglass.runtime.builtins.tensors import Memory, Tensor, borrow, lent
from tensorglass.runtime.core.devices import HOST, host_memory_bytes
from tensorglass.runtime.core.dtypes import dtype_name
from tensorglass.runtime.core.errors import Error, TooDeepError
from tensorglass.runtime.cpu.call_table import table_walker
from tensorglass.runtime.cpu.kernels import KernelMemory, LoadedKernel
from tensorglass.runtime.cpu.thread_pool import ThreadPool
from tensorglass.runtime.cuda.kernels import CudaKernel
from tensorglass.runtime.executable import Builtin, Executable, Function
from tensorglass.runtime.vm.pools import BoundPools
from tensorglass.runtime.vm.steps import (
    KERNEL_MEMORY,
    RESULT,
    Callee,
    Enter,
    Frame,
    PreparedFunction,
    Step,
    describe_site,
)

MAX_CALL_DEPTH = 25_000

_SHALLOW = 16


class Interpreter:
    """Runs bytecode on arguments that have been checked.

    All that changes during a call lives in that call's frames. That is why threads may call at
    once, and why an exception leaves nothing to repair.
    """

    def __init__(
        self, executable: Executable, memory: Memory, pool: ThreadPool, buffers: object = None
    ) -> None:
        self.memory = memory
        self.pools = pools = BoundPools(executable, memory, buffers)
        external = pools.external_constants()
        constants = [
            external.get(index)
            or self.moved(
                borrow(array, dtype_name(array.dtype)), executable.constant_devices[index]
            )
            for index, array in enumerate(executable.constants)
        ]
        self.executable, self.constants = executable, constants
        native = (k for k in executable.kernels if not k.driver and not k.gpu)
        self.kernels = {k.name: LoadedKernel(k) for k in native}
        for_gpus = {k.name: k for k in executable.kernels if k.gpu}
        functions = {function.name: function for function in executable.functions}
        named: dict[str, Callee] = {
            **{k.name: partial(call_driver, k) for k in executable.kernels if k.driver},
            **self.kernels,
            **functions,
            Builtin.MAKE_CLOSURE: lambda name, *captured: Closure(functions[name], captured),
            Builtin.TICK: partial(next, count()),
        }
        builtins_on = cache(lambda device: builtin_functions(memory.on(device)))
        on_gpu = cache(lambda name, device: CudaKernel(for_gpus[name], memory.on(device).allocator))

        def find_callee(name: str, device: str) -> Callee | None:
            if name in for_gpus:
                return on_gpu(name, device)
            if name == Builtin.OPEN_POOL:
                return partial(pools.open, memory.on(device))
            return named.get(name) or builtins_on(device).get(name)

        self.functions = {
            name: PreparedFunction(function, constants, find_callee)
            for name, function in functions.items()
        }
        self.plain_steps = {name: function.steps for name, function in self.functions.items()}
        self.instrumented: dict[str, list[Step]] | None = None  # these replace the usual steps
        self.pool = pool
        self.walk_table = table_walker()
        calls = [call for function in executable.functions for call in function.calls]
        self._slot_count = max((len(call.args) for call in calls), default=0)

    def moved(self, value: Any, device: str) -> Any:
        """A tensor or a tuple from the host, on its planned device. The host's own are borrowed."""
        if isinstance(value, tuple):
            return tuple(self.moved(field, device) for field in value)
        is_borrowed = isinstance(value, Tensor) and isinstance(value.owner, np.ndarray)
        if not is_borrowed or device in ("", str(HOST)):
            return value
        return lent(self.memory.copy_to_device(value, device))

    def start(self, name: str, arguments: Sequence[Any]) -> Frame:
        """The first frame of a call from outside."""
        self.pool.start_workers()
        function = self.functions[name]
        pairs = zip(arguments, function.function.parameters, strict=True)
        moved = [self.moved(value, each.device) if each.device else value for value, each in pairs]
        return function.new_frame(moved, KernelMemory(self._slot_count, self.pool))

    def enter(self, call: Enter, caller: Frame, depth: int) -> Frame:
        """The frame for a call that bytecode makes, with `depth` others under way."""
        if depth >= _SHALLOW:
            allocators = self.memory.allocators.values()
            require_room(depth, sum(each.counters.live_bytes for each in allocators))
        frame = self.functions[call.name].new_frame(call.fetch(caller), caller[KERNEL_MEMORY])
        for register in call.spent:
            caller[register] = None
        return frame

    def run(
        self, name: str, arguments: Sequence[Any], steps: Mapping[str, list[Step]] | None = None
    ) -> Any:
        """Run a function. The profiler and the recorder pass `steps` that wrap the usual ones."""
        steps = steps or self.instrumented or self.plain_steps
        frame = self.start(name, arguments)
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
                    callers.append((name, frame, position + 1, outcome))
                    frame = self.enter(outcome, frame, len(callers) - 1)
                    name, position = outcome.name, 0
        except Error as error:
            name_site(error, self.functions[name].function, position)
            raise
        finally:
            # A notebook keeps the last traceback, which would keep the workspace from its pool.
            frame.clear()
            callers.clear()


def require_room(depth: int, held_bytes: int) -> None:
    """End a runaway recursion before it takes so much memory that the system ends the process."""
    remedy = "Check that the recursion ends. Each arm of an `if` counts as a call."
    if depth >= MAX_CALL_DEPTH:
        raise TooDeepError(f"Calls are nested more than {MAX_CALL_DEPTH:,} deep.", remedy=remedy)
    if depth >= _SHALLOW and held_bytes > host_memory_bytes() // 2:
        cause = f"Calls are nested {depth:,} deep, and hold over half of the memory."
        raise TooDeepError(cause, remedy=remedy)


def name_site(error: Error, function: Function, position: int) -> None:
    """Make an error say at which instruction it arose, unless it has a place already."""
    error.place = error.place or describe_site(function, position)
    error.args = (error.cause, error.place, error.remedy)
