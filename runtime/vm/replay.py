"""Repeat a recorded call of a function, without its bytecode.

With the same input shapes, a function computes the same sizes, passes the same checks, and asks
for the same memory and kernels. Only the addresses differ. A plan keeps what is left to do:

    allocate the workspace and the result           a piece: Python,
    dense(w0, x, workspace + 0)                       then one native call
    dense(w1, workspace + 0, workspace + 128)
    dense(w2, workspace + 128, result)
    release what is no longer needed                  then Python again

A plan owns no memory and never changes, so threads may replay it at once.
"""

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorglass.runtime.builtins.tensors import Tensor, address_of
from tensorglass.runtime.core.allocators import Allocator, Block, Storage
from tensorglass.runtime.core.dtypes import Array, to_numpy
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.cpu.call_table import FIRST_REGION, KernelCall, Slot
from tensorglass.runtime.cpu.long_calls import call_stoppably
from tensorglass.runtime.executable import Function
from tensorglass.runtime.executable.kernel import Words
from tensorglass.runtime.vm.interpreter import name_site

# Plain tuples, because Python unpacks those fastest, and a small model's call takes microseconds.
# A region, its bytes, the low bits that its address must not have, and the position in the
# bytecode, for the message if memory runs out.
Allocation = tuple[int, int, int, int]
# What to allocate, the calls, their table for the native loop, whether one of them may take long,
# and the regions to release.
Piece = tuple[Sequence[Allocation], Sequence[KernelCall], Words, bool, Sequence[int]]


class Result:
    """Where a result lies. If it shares its region with anything else, the user gets a copy."""

    def __init__(self, tensor: Tensor, slot: Slot, is_shared: bool) -> None:
        self.region, self.offset = slot
        self.is_shared = is_shared
        self.shape = tensor.shape
        self.dtype = to_numpy(tensor.dtype)
        self.size = tensor.nbytes
        self.view_at = (ctypes.c_char * tensor.nbytes).from_address


@dataclass(frozen=True, slots=True)
class Plan:
    function: Function
    allocator: Allocator
    walk: Callable[[Words, Words], int]
    new_state: Callable[[], Words]
    pieces: Sequence[Piece]
    results: Sequence[Result]
    returns_tuple: bool

    def replay(self, inputs: Sequence[Array]) -> Any:
        """Run on dense arrays, with the shapes and dtypes of the recorded call."""
        state = self.new_state()
        region = FIRST_REGION
        for array in inputs:
            state[region] = address_of(array)
            region += 1
        allocator, walk = self.allocator, self.walk
        blocks: dict[int, Block] = {}
        position = 0
        try:
            for allocations, calls, table, is_long, releases in self.pieces:
                for region, size, low_bits, position in allocations:  # noqa: B007 (for errors)
                    block = blocks[region] = allocator.lend(size)
                    state[region] = (
                        (block.address + low_bits) & ~low_bits if low_bits else block.address
                    )
                if failed := call_stoppably(walk, table, state) if is_long else walk(table, state):
                    kernel, _, position = calls[failed - 1]
                    raise kernel.explain_failure(state)
                for region in releases:
                    allocator.take_back(blocks.pop(region))
            arrays = []
            for result in self.results:
                if result.is_shared:
                    storage = allocator.allocate(result.size)
                    source = state[result.region] + result.offset
                    ctypes.memmove(storage.address, source, result.size)
                else:
                    storage = Storage(blocks.pop(result.region), allocator)
                # Like `Tensor.numpy`, in a third of the time. The array keeps its storage alive.
                memory: Any = result.view_at(storage.address)
                memory.storage = storage
                arrays.append(np.ndarray(result.shape, result.dtype, memory))
        except Error as error:
            name_site(error, self.function, position)
            raise
        finally:
            while blocks:
                allocator.take_back(blocks.popitem()[1])
        return tuple(arrays) if self.returns_tuple else arrays[0]
