"""The virtual machine as users see it: arrays in, arrays out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tensorglass.runtime.builtins.closures import Closure
from tensorglass.runtime.builtins.tensors import Memory, Tensor, borrow, lent
from tensorglass.runtime.core.allocators import Allocator
from tensorglass.runtime.core.devices import GLOBAL, Device, Location, cpu
from tensorglass.runtime.core.dtypes import Array, dtype_name
from tensorglass.runtime.core.errors import (
    BadTypeError,
    BadValueError,
    OutOfRangeError,
    UnknownNameError,
)
from tensorglass.runtime.core.hooks import find_hook
from tensorglass.runtime.cpu.thread_pool import shared_pool
from tensorglass.runtime.cuda.arrays import dense_copy
from tensorglass.runtime.executable import Executable, Function
from tensorglass.runtime.vm import options
from tensorglass.runtime.vm.arguments import check_arguments
from tensorglass.runtime.vm.debugger import Debugger
from tensorglass.runtime.vm.device_tensor import DeviceTensor
from tensorglass.runtime.vm.entry import make_entry
from tensorglass.runtime.vm.instrument import Instrument, instrumented_steps
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.results import export
from tensorglass.runtime.vm.timing import Timing, make_timer

# The last of these is given (vm, name, function) by each `vm[name]`, and returns what that gives.
wrappers: list[Callable[..., Callable[..., Any]]] = []


class VirtualMachine:
    """Runs an executable: `vm["main"](*arrays, **arrays_by_name)`.

    `device` is one device, or a list whose first is the primary. `memory_cfg` chooses the
    allocators: "pooled" (the default), "naive", or a dict from devices to those. `threads`
    defaults to the number of processors that the process may use. `pools` gives a buffer for each
    external pool, by name.
    """

    def __init__(
        self,
        executable: Executable,
        device: Device | Sequence[Device] = cpu(),  # noqa: B008 (a device is immutable)
        memory_cfg: str | Mapping[Device, str] | None = None,
        threads: int | None = None,
        pools: object = None,
    ) -> None:
        options.check_executable(executable)
        self.executable = executable
        self.devices = options.device_list(device, executable)
        self._threads = options.thread_count(threads)
        self._memory = Memory(options.make_allocators(self.devices, executable, memory_cfg))
        self._interpreter = Interpreter(executable, self._memory, shared_pool(self._threads), pools)
        self._entries = {
            name: make_entry(self._interpreter, name) for name in self._interpreter.functions
        }
        self._inputs: dict[str, list[Any]] = {}
        self._outputs: dict[str, Any] = {}

    def __repr__(self) -> str:
        names = ", ".join(self._entries)
        return f"<VirtualMachine {names} on {self.devices[0]}, threads={self.threads}>"

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._entries

    def __getitem__(self, name: str) -> Callable[..., Any]:
        try:
            entry = self._entries[name]
        except (KeyError, TypeError):
            raise _unknown(name, self._entries) from None
        return wrappers[-1](self, name, entry) if wrappers else entry

    @property
    def threads(self) -> int:
        """How many share a parallel loop, the caller included."""
        return self._threads

    def map_inputs(self) -> dict[str, Array]:
        """Views of main's inputs in the workspace. Fill them before each `vm["main"]()`."""
        return self._interpreter.pools.mapped(are_inputs=True)

    def map_outputs(self) -> dict[str, Array]:
        """Views of main's results in the workspace. They last until that is next written."""
        return self._interpreter.pools.mapped(are_inputs=False)

    def invoke_closure(self, closure: Closure, /, *arrays: object, **by_name: object) -> Any:
        """Run a closure that the program returned, with the values that it captured."""
        given: object = closure
        if not isinstance(given, Closure) or not any(
            closure.function is each for each in self.executable.functions
        ):
            remedy = "Pass one that a function of this executable returned."
            raise BadTypeError(f"{closure!r} is not one of the program's closures.", remedy=remedy)
        function = closure.function
        arguments = check_arguments(function, arrays, by_name, self._memory, closure.captured)
        return export(self._interpreter.run(function.name, arguments), self._memory)

    def save_function(
        self,
        name: str,
        saved: str,
        /,
        *arrays: object,
        include_return: bool = True,
        **arrays_by_name: object,
    ) -> None:
        """Bind copies of the arguments now, so that `vm[saved]()` runs on them later."""
        if not isinstance(saved, str) or saved in self._interpreter.functions:
            raise BadValueError(
                f"{saved!r} cannot name a saved function.",
                remedy="Choose a string that names none of the program's functions.",
            )
        arguments = _copies(self._checked(name, arrays, arrays_by_name))
        entry = self._entries[name]

        def call_saved() -> Any:
            result = entry(*arguments)
            return result if include_return else None

        self._entries[saved] = call_saved

    def set_input(self, name: str, /, *arrays: object, **arrays_by_name: object) -> None:
        """Keep copies of a function's arguments, for `invoke_stateful` and `profile`."""
        self._inputs[name] = _copies(self._checked(name, arrays, arrays_by_name))

    def invoke_stateful(self, name: str) -> None:
        """Run a function on the arguments of `set_input`, and keep its result."""
        self._outputs[name] = self[name](*self._stored(self._inputs, name, "set_input"))

    def get_outputs(self, name: str) -> Any:
        """The result of the latest `invoke_stateful`, with its tuples intact."""
        return self._stored(self._outputs, name, "invoke_stateful")

    def get_output_arity(self, name: str, *path: int) -> int:
        """The length of the tuple that `path` leads to in the result, or -1 for an array."""
        field = self._output_at(name, path)
        return len(field) if isinstance(field, tuple) else -1

    def get_output(self, name: str, *path: int) -> Any:
        """The array at `path` in the result of the latest `invoke_stateful`."""
        if isinstance(field := self._output_at(name, path), tuple):
            cause = f"The result of {name} has a tuple of {len(field)} at {list(path)}."
            raise BadValueError(cause, remedy="Add an index, or call get_outputs.")
        return field

    def set_instrument(self, instrument: Instrument | None) -> None:
        """Call `instrument(func, symbol, before_run, ret, *args)` around every call, or stop."""
        if instrument is None:
            self._interpreter.instrumented = None
        elif callable(instrument):
            self._interpreter.instrumented = {
                name: instrumented_steps(function, instrument)
                for name, function in self._interpreter.functions.items()
            }
        else:
            raise BadTypeError(f"An instrument is a function or None, not {instrument!r}.")

    def synchronize(self) -> None:
        """Wait until the GPUs have done all that this machine has given them."""
        for gpu in self._memory.gpus.values():
            gpu.wait()

    def time_evaluator(
        self,
        name: str,
        device: Device,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
    ) -> Callable[..., Timing]:
        """Return a function that takes the arguments of `name`, and times calls with them."""
        self.allocator(device)  # refuses one that is not ours
        return make_timer(self[name], number, repeat, min_repeat_ms, self.synchronize)

    def profile(self, name: str, /, *arrays: object, **arrays_by_name: object) -> Any:
        """Warm a function up, then time each call for a moment. Return a `Profile`."""
        return self.sampler(name, *arrays, **arrays_by_name).measure()

    def sampler(self, name: str, /, *arrays: object, **arrays_by_name: object) -> Any:
        """Warm a function up, and return a `Sampler`, which profiles it one run at a time."""
        if not arrays and not arrays_by_name:
            arrays = tuple(self._inputs.get(self._function(name).name, ()))
        arguments = self._checked(name, arrays, arrays_by_name)
        warm_up = partial(find_hook("vm.sampler"), self, self._interpreter, name, arguments)
        return self._interpreter.pools.claiming(warm_up)

    def debug(self, name: str, /, *arrays: object, **arrays_by_name: object) -> Debugger:
        """Return a debugger that stands before the first instruction of a function."""
        return Debugger(self._interpreter, name, self._checked(name, arrays, arrays_by_name))

    def allocator(self, device: Device | None = None, scope: str = GLOBAL) -> Allocator:
        """Return the allocator of one of a device's memories, by default of the primary device."""
        device = self.devices[0] if device is None else device
        if device not in self.devices:
            raise BadValueError(
                f"{device!r} is not one of the devices {list(self.devices)}.",
                remedy="Choose one of those, or give it to the VirtualMachine too.",
            )
        location = Location(device, scope or GLOBAL)
        if location not in self._memory.allocators:
            raise BadValueError(
                f"The device {device} has no memory scope {scope!r}.",
                remedy="Leave the scope out, for the global memory.",
            )
        return self._memory.allocators[location]

    def to_device(self, array: ArrayLike, device: Device, scope: str = GLOBAL) -> DeviceTensor:
        """Copy an array to a device once, for calls that would otherwise move it each time."""
        location, dense = self.allocator(device, scope).location, np.asarray(array)
        tensor = self._memory.on(str(location)).copy(borrow(dense, dtype_name(dense.dtype)))
        return DeviceTensor(location, lent(tensor))

    def get_function_arity(self, name: str) -> int:
        """The number of a function's parameters."""
        return len(self._function(name).parameters)

    def get_function_param_name(self, name: str, index: int) -> str:
        """The name by which a caller may pass that parameter."""
        parameters = self._function(name).parameters
        if index not in range(len(parameters)):
            raise OutOfRangeError(f"{name} has no parameter {index!r}: it has {len(parameters)}.")
        return parameters[index].name

    def _function(self, name: str) -> Function:
        if not isinstance(name, str) or name not in self._interpreter.functions:
            raise _unknown(name, self._interpreter.functions)
        return self._interpreter.functions[name].function

    def _checked(self, name: str, arrays: Sequence[object], by_name: Mapping[str, object]) -> Any:
        if name == "main" and self.executable.mapped and not by_name:
            # Copies, since the run may write over the inputs that are in the workspace.
            arrays = [*map(self._interpreter.pools.outside, arrays or self.map_inputs().values())]
        return check_arguments(self._function(name), arrays, by_name, self._memory)

    def _stored(self, store: dict[str, Any], name: str, first: str) -> Any:
        if self._function(name).name not in store:
            cause = f"{first} has not been called for {name}."
            raise BadValueError(cause, remedy=f"Call vm.{first} first.")
        return store[name]

    def _output_at(self, name: str, path: Sequence[int]) -> Any:
        field = self.get_outputs(name)
        for index in path:
            length = len(field) if isinstance(field, tuple) else 0
            if not isinstance(index, Integral) or index not in range(length):
                cause = f"The result of {name} has nothing at {list(path)}."
                raise OutOfRangeError(cause, remedy="get_output_arity gives a tuple's length.")
            field = field[index]
        return field


def self_contained(executable: Executable, threads: int | None = None) -> VirtualMachine:
    """A machine for a tool: it has every device that the executable names, and its own pools."""
    pools = executable.allocate_pools()
    return VirtualMachine(executable, executable.devices, threads=threads, pools=pools)


def _copies(arguments: Iterable[Any]) -> list[Any]:
    def copy(each: Any) -> Any:
        if not isinstance(each, Tensor):
            return each
        return dense_copy(each.view()) if each.gpu else each.numpy().copy()

    return [_copies(each) if isinstance(each, tuple) else copy(each) for each in arguments]


def _unknown(name: object, names: Iterable[str]) -> UnknownNameError:
    known = ", ".join(map(repr, names)) or "none"
    return UnknownNameError(f"There is no function {name!r}.", f"Functions: {known}.")
