"""The virtual machine as users see it: NumPy arrays in, NumPy arrays out."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tensorglass.runtime.builtins.tensors import Memory
from tensorglass.runtime.core.allocators import Allocator
from tensorglass.runtime.core.devices import Device, cpu
from tensorglass.runtime.core.errors import BadValueError, OutOfRangeError, UnknownNameError
from tensorglass.runtime.core.hooks import find_hook
from tensorglass.runtime.cpu.thread_pool import shared_pool
from tensorglass.runtime.executable import Executable, Function
from tensorglass.runtime.vm import options
from tensorglass.runtime.vm.arguments import check_arguments
from tensorglass.runtime.vm.entry import make_entry
from tensorglass.runtime.vm.interpreter import Interpreter


class VirtualMachine:
    """Runs an executable: `vm["main"](*arrays, **arrays_by_name)`.

    `device` is one device, or a list whose first is the primary. `memory_cfg` chooses the
    allocators: "pooled" (the default), "naive", or a dict from devices to those. `threads`
    defaults to the number of processors that the process may use.
    """

    def __init__(
        self,
        executable: Executable,
        device: Device | Sequence[Device] = cpu(),  # noqa: B008 (a device is immutable)
        memory_cfg: str | Mapping[Device, str] | None = None,
        threads: int | None = None,
    ) -> None:
        options.check_executable(executable)
        self.executable = executable
        self.devices = options.device_list(device, executable)
        self._threads = options.thread_count(threads)
        self._memory = Memory(options.make_allocators(self.devices, memory_cfg))
        self._interpreter = Interpreter(executable, self._memory, shared_pool(self._threads))
        self._entries = {
            name: make_entry(self._interpreter, name) for name in self._interpreter.functions
        }

    def __repr__(self) -> str:
        names = ", ".join(self._interpreter.functions)
        return f"<VirtualMachine {names} on {self.devices[0]}, threads={self.threads}>"

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._interpreter.functions

    def __getitem__(self, name: str) -> Callable[..., Any]:
        try:
            return self._entries[name]
        except (KeyError, TypeError):
            raise self._unknown(name) from None

    @property
    def threads(self) -> int:
        return self._threads

    def profile(self, name: str, /, *arrays: object, **arrays_by_name: object) -> Any:
        """Run a function once to warm up, then again timing each call. Return a `Profile`."""
        arguments = check_arguments(self._function(name), arrays, arrays_by_name)
        return find_hook("vm.profile")(self, self._interpreter, name, arguments)

    def allocator(self, device: Device | None = None) -> Allocator:
        """Return the allocator of a device, by default of the primary one."""
        if device is None:
            return self._memory.primary
        if device not in self.devices:
            raise BadValueError(f"{device!r} is not one of the devices {list(self.devices)}.")
        return self._memory.allocators[device]

    def get_function_arity(self, name: str) -> int:
        return len(self._function(name).parameters)

    def get_function_param_name(self, name: str, index: int) -> str:
        parameters = self._function(name).parameters
        if index not in range(len(parameters)):
            raise OutOfRangeError(f"{name} has no parameter {index!r}: it has {len(parameters)}.")
        return parameters[index].name

    def _function(self, name: str) -> Function:
        if name not in self:
            raise self._unknown(name)
        return self._interpreter.functions[name].function

    def _unknown(self, name: object) -> UnknownNameError:
        known = ", ".join(map(repr, self._interpreter.functions)) or "none"
        return UnknownNameError(f"There is no function {name!r}.", f"Functions: {known}.")
