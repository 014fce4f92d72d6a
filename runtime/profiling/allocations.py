"""An instrument that follows memory: what the allocators hand out, and which tensors are live."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensorglass.runtime.core.dtypes import Array, dtype_name
from tensorglass.runtime.cuda.arrays import start_of
from tensorglass.runtime.executable import Builtin, TensorSpec
from tensorglass.runtime.profiling.instruments import Recorder, arrays_in
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.instrument import Symbol


class MemoryUse(NamedTuple):
    name: str
    allocated_bytes: int  # held after the call, beyond what was held before the first
    new_blocks: int  # that it took from a device, because no idle block would do


@dataclass(frozen=True)
class Lifetime:
    """A tensor, from the call that fills it to the last that uses it. Calls are counted from 0."""

    type: str
    bytes: int
    first: int
    last: int


class Allocations(Recorder[MemoryUse]):
    """The memory that is held after each call, and the lifetime of each tensor.

    `records` has the allocators' counters after each call, and `tensors` what was in them.
    """

    def __init__(self, vm: VirtualMachine) -> None:
        super().__init__()
        self.tensors: list[Lifetime] = []
        places = [(device, "") for device in vm.devices]
        places += [(each.device, each.scope) for each in vm.executable.locations]
        self._counters = [each.counters for each in {vm.allocator(*place) for place in places}]
        self._at_address: dict[int, int] = {}  # indices into `tensors`
        self._unfilled: dict[int, int | None] = {}  # each with the last one at its address

    def before(self, symbol: Symbol, args: Sequence[Any]) -> None:
        if not self.records:
            self._held = sum(each.live_bytes for each in self._counters)
        self._misses = sum(each.misses for each in self._counters)

    def after(self, symbol: Symbol, ret: Any, args: Sequence[Any]) -> MemoryUse:
        if str(symbol) != Builtin.RELEASE:
            self.note_use(args, len(self.records))
        given = list(arrays_in(args))
        for array in arrays_in([ret]):
            if array.size and not any(_is_within(array, each) for each in given):
                self._note_birth(array, is_filled=bool(given))
        held = sum(each.live_bytes for each in self._counters) - self._held
        misses = sum(each.misses for each in self._counters) - self._misses
        return MemoryUse(str(symbol), max(held, 0), misses)

    def note_use(self, values: Sequence[Any], call: int) -> None:
        """A view has the address of its tensor, so it counts as that tensor."""
        uses = Counter(start_of(array) for array in arrays_in(values) if array.size)
        for address, count in uses.items():
            if (index := self._at_address.get(address)) is None:
                continue
            first = call if index in self._unfilled else self.tensors[index].first
            self.tensors[index] = replace(self.tensors[index], first=first, last=call)
            # A kernel that works in place is given the address twice. Its input lived until now.
            if (former := self._unfilled.pop(index, None)) is not None and count > 1:
                self.tensors[former] = replace(self.tensors[former], last=call - 1)

    def _note_birth(self, array: Array, is_filled: bool) -> None:
        if not is_filled:
            self._unfilled[len(self.tensors)] = self._at_address.get(start_of(array))
        self._at_address[start_of(array)] = len(self.tensors)
        type_, call = str(TensorSpec(dtype_name(array.dtype), array.shape)), len(self.records)
        self.tensors.append(Lifetime(type_, array.nbytes, call, call))


def _is_within(inner: Array, outer: Array) -> bool:
    return bool(0 <= start_of(inner) - start_of(outer) < outer.nbytes)
