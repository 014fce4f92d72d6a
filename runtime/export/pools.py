"""The executable's pools as regions, with each constant in its place."""

from tensorglass.runtime.core.allocators import ALIGNMENT
from tensorglass.runtime.core.devices import HOST
from tensorglass.runtime.core.dtypes import dtype_name
from tensorglass.runtime.executable import Builtin, Executable, Function, MappedTensor
from tensorglass.runtime.export.program import Region, Tensor, whole_region
from tensorglass.runtime.export.storage import round_up

_WIDEST_ELEMENT = 8


class PoolRegions:
    def __init__(self, executable: Executable, function: Function) -> None:
        self.by_name = {
            pool.name: Region(pool.name, pool.kind, pool.size, max(pool.alignment, _WIDEST_ELEMENT))
            for pool in executable.pools
        }
        # For what the plan leaves out, and the VM would therefore allocate.
        self.extra_workspace = Region("extra", "workspace", 0, ALIGNMENT)
        self.extra_constants = Region("extra constants", "constant", 0, ALIGNMENT)
        opened = {call.args[0] for call in function.calls if call.function == Builtin.OPEN_POOL}
        self.unopened = [
            pool
            for pool in executable.pools
            if pool.kind == "workspace" and pool.name not in opened
        ]
        self.constants = self._place_constants(executable)

    @property
    def regions(self) -> list[Region]:
        extras = (self.extra_workspace, self.extra_constants)
        return [*self.by_name.values(), *(each for each in extras if each.size)]

    def open(self, name: str) -> Tensor:
        region = self.by_name[name]
        return Tensor(region, 0, "u8", (region.size,))

    def default_workspace(self, size: int, memory: str) -> Tensor:
        """Bytecode that was compiled without pools asks for its workspace by size, not by name."""
        for pool in self.unopened:
            if pool.memory == (memory or str(HOST)) and size <= pool.size:
                self.unopened.remove(pool)
                return self.open(pool.name)
        return whole_region("", "loose", "u8", (size,))

    def tensor_of(self, mapped: MappedTensor) -> Tensor:
        return Tensor(self.by_name[mapped.pool], mapped.offset, mapped.dtype, mapped.shape)

    def _place_constants(self, executable: Executable) -> list[Tensor]:
        places = {
            index: (self.by_name[pool.name], offset)
            for pool in executable.pools
            for index, offset in pool.constants
        }
        tensors, extra = [], self.extra_constants
        for index, array in enumerate(executable.constants):
            region, offset = places.get(index, (extra, round_up(extra.size, ALIGNMENT)))
            if array.size:  # an empty one may share its offset with another
                region.contents[offset] = array
                region.size = max(region.size, offset + array.nbytes)
            tensors.append(Tensor(region, offset, dtype_name(array.dtype), array.shape))
        return tensors
