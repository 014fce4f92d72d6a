"""The memory behind an executable's pools, in one machine.

Most pools come from the allocator anew for each call, so threads may call at once. A workspace
that the application owns, or that holds inputs and outputs, stays in place. One run at a time
may use it.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from typing import Any

import numpy as np

from tensorglass.runtime.builtins.tensors import Memory, Tensor, Workspace, tensor_at
from tensorglass.runtime.core.allocators import ALIGNMENT, Block, BorrowedStorage
from tensorglass.runtime.core.dtypes import Array, dtype_name
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError
from tensorglass.runtime.cuda.allocators import GpuBlock
from tensorglass.runtime.cuda.arrays import as_cupy, cuda_device_of, dense_copy, start_of
from tensorglass.runtime.executable import Builtin, Executable, Function, MappedTensor, Pool
from tensorglass.runtime.vm.claims import run_claiming
from tensorglass.runtime.vm.pool_buffers import external_buffers


class BoundPools:
    def __init__(self, executable: Executable, memory: Memory, given: object = None) -> None:
        self.executable = executable
        buffers = external_buffers(executable.pools, given)
        self.fixed: dict[str, Workspace] = {}  # those that stay in place
        holding_io = {each.pool for each in executable.mapped}
        for pool in executable.pools:
            if pool.external:
                allocator = memory.on(pool.memory).allocator
                buffer, gpu = buffers[pool.name], allocator.gpu
                block = GpuBlock(gpu, start_of(buffer), pool.size, buffer) if gpu else Block(buffer)
                storage = BorrowedStorage(block, allocator)
                self.fixed[pool.name] = Workspace(storage, pool.size)
            elif pool.name in holding_io:
                self.fixed[pool.name] = self.open_private(memory.on(pool.memory), pool.name)
        self._written = {
            name: tensor_at(workspace, 0, "u8", workspace.size).view()
            for name, workspace in self.fixed.items()
            if executable.pools[name].kind == "workspace"
        }
        self._extents = {
            name: range(self.fixed[name].address, self.fixed[name].address + array.size)
            for name, array in self._written.items()
        }

    def open(self, memory: Memory, name: str) -> Workspace:
        return self.fixed.get(name) or self.open_private(memory, name)

    def open_private(self, memory: Memory, name: str) -> Workspace:
        pool: Pool = self.executable.pools[name]
        slack = max(pool.alignment - ALIGNMENT, 0)
        storage = memory.allocator.allocate(pool.size + slack)
        return Workspace(storage, pool.size, pool.alignment if slack else 1)

    def external_constants(self) -> dict[int, Tensor]:
        """By their index in the executable."""
        placed = {}
        for pool in (pool for pool in self.executable.pools if pool.external):
            for index, offset in pool.constants:
                own = self.executable.constants[index]
                dtype = dtype_name(own.dtype)
                placed[index] = tensor_at(self.fixed[pool.name], offset, dtype, *own.shape)
        return placed

    def mapped(self, are_inputs: bool) -> dict[str, Array]:
        if not self.executable.mapped:
            raise BadValueError(
                "The inputs and outputs of this executable are not in a workspace.",
                remedy="Compile with pools=tg.WorkspaceMemoryPools([...], io_in_workspace=True).",
            )
        return Views(
            (each.name, self._view(each))
            for each in self.executable.mapped
            if each.is_input == are_inputs
        )

    def _view(self, mapped: MappedTensor) -> Array:
        return tensor_at(self.fixed[mapped.pool], mapped.offset, mapped.dtype, *mapped.shape).view()

    def guarded(self, function: Function, call: Callable[..., Any]) -> Callable[..., Any]:
        """`call`, made to hold the fixed workspaces while it runs, if `function` uses any."""
        opened = {each.args[0] for each in function.calls if each.function == Builtin.OPEN_POOL}
        if opened.isdisjoint(self._written):
            return call

        @wraps(call)
        def call_guarded(*arrays: Any, **arrays_by_name: Any) -> Any:
            named = {name: self.outside(each) for name, each in arrays_by_name.items()}
            return self.claiming(partial(call, *map(self.outside, arrays), **named))

        return call_guarded

    def claiming(self, run: Callable[[], Any]) -> Any:
        return run_claiming(self._extents, run)

    def outside(self, argument: Any) -> Any:
        """An argument that lies in a workspace, as another model's result may, is copied out."""
        if isinstance(argument, tuple | list):
            return tuple(map(self.outside, argument))
        if isinstance(argument, np.ndarray):
            for workspace in self._written.values():
                if isinstance(workspace, np.ndarray) and np.may_share_memory(argument, workspace):
                    return argument.copy()
        elif (device := cuda_device_of(argument)) and device in self.executable.devices:
            with suppress(BufferError, RuntimeError, TypeError, ValueError):  # The checks say why.
                array = as_cupy(argument, device)
                if any(start_of(array) in extent for extent in self._extents.values()):
                    return dense_copy(array)
        return argument


class Views(dict[str, Array]):
    """Arrays by name. They may also be indexed by position."""

    def __missing__(self, key: object) -> Array:
        if isinstance(key, int) and -len(self) <= key < len(self):
            return list(self.values())[key]
        raise UnknownNameError(f"There is no tensor {key!r}.", remedy=f"There are: {list(self)}.")
