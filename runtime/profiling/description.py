"""All that a profile says of a run apart from its times. One run with instruments finds it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tensorglass.runtime.core.devices import gpusim
from tensorglass.runtime.core.dtypes import dtype_name
from tensorglass.runtime.executable import TensorSpec
from tensorglass.runtime.profiling.allocations import Allocations, Lifetime
from tensorglass.runtime.profiling.instruments import Operations, Recorder, arrays_in, combine
from tensorglass.runtime.profiling.rows import SIMULATED, Row
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.instrument import Symbol, as_shown

Scope = tuple[str, ...]


class Description(Recorder[Row]):
    def __init__(self, vm: VirtualMachine) -> None:
        super().__init__()
        self._vm = vm
        self._kernels = {kernel.name for kernel in vm.executable.kernels}
        self._operations, self._allocations = Operations(vm), Allocations(vm)
        self.instrument = combine(self, self._operations, self._allocations)

    def after(self, symbol: Symbol, ret: Any, args: Sequence[Any]) -> Row:
        call, work = symbol.call, self._operations.records.pop()
        specs = (TensorSpec(dtype_name(each.dtype), each.shape) for each in arrays_in(args))
        device = call.device.partition("/")[0] or str(self._vm.devices[0])
        return Row(
            **work._asdict(),
            kind="kernel" if symbol in self._kernels else "builtin",
            device=device + SIMULATED * device.startswith(f"{gpusim.name}:"),
            duration_us=0.0,
            shapes=", ".join(map(str, specs)),
            origins=call.origins,
            allocated_bytes=self._allocations.records[-1].allocated_bytes,
            scope=scope_of(call.origins, self._vm.executable.scopes),
            site=symbol.site,
        )

    def tensors(self, result: object) -> tuple[Lifetime, ...]:
        """Those in the run's result last to its end."""
        self._allocations.note_use([as_shown(result)], len(self.records) - 1)
        return tuple(self._allocations.tensors)


def scope_of(origins: Sequence[str], scopes: Mapping[str, Scope]) -> Scope:
    """The innermost module that holds most of the origins."""
    known = [scopes[origin] for origin in origins if origin in scopes]
    holders = Counter(scope[:depth] for scope in known for depth in range(1, len(scope) + 1))
    return max((s for s, count in holders.items() if 2 * count > len(known)), key=len, default=())
