"""The memory pools that an executable publishes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any, Literal, get_args

from tensorglass.runtime.core.allocators import ALIGNMENT, aligned_empty
from tensorglass.runtime.core.devices import Device, Location, host_memory_bytes, parse_location
from tensorglass.runtime.core.dtypes import DTYPES, Array, size_in_bytes
from tensorglass.runtime.core.errors import BadValueError, OutOfMemoryError, UnknownNameError

PoolKind = Literal["workspace", "constant"]


@dataclass(frozen=True)
class Pool:
    name: str
    kind: PoolKind
    size: int
    alignment: int = ALIGNMENT
    memory: str = "cpu:0"  # its device and scope, as in a Call
    external: bool = False  # whether the application supplies the bytes
    # Of a constant pool: the index and the offset of each constant in it.
    constants: tuple[tuple[int, int], ...] = field(default=(), repr=False)

    @property
    def location(self) -> Location:
        return parse_location(self.memory)

    @property
    def device(self) -> Device:
        return self.location.device

    @property
    def scope(self) -> str:
        return self.location.scope

    def new_buffer(self) -> Array:
        """Uninitialised bytes of this pool's size and alignment."""
        if self.size + self.alignment > host_memory_bytes():
            cause = f"The pool {self.name!r} of {self.size:,} bytes does not fit in memory."
            raise OutOfMemoryError(cause, remedy="Compile for smaller sizes.")
        padded = aligned_empty((self.size + self.alignment,), "u8")
        return padded[-padded.ctypes.data % self.alignment :][: self.size]


class Pools(tuple[Pool, ...]):
    """Indexed by position, or by name."""

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        for pool in self:
            if pool.name == key:
                return pool
        known = ", ".join(repr(pool.name) for pool in self) or "none"
        raise UnknownNameError(f"There is no pool {key!r}.", remedy=f"The pools are: {known}.")


@dataclass(frozen=True)
class MappedTensor:
    """An input or a result of main that lies in a workspace pool."""

    name: str
    is_input: bool
    dtype: str
    shape: tuple[int, ...]
    pool: str
    offset: int


def check_pools(pools: Pools, mapped: Iterable[MappedTensor], constants: Sequence[Array]) -> None:
    """Kernels will trust these offsets."""
    for name, count in Counter(pool.name for pool in pools).items():
        if count > 1:
            raise BadValueError(f"{count} pools are named {name!r}.")
    for pool in pools:
        parse_location(pool.memory)
        is_aligned = type(pool.alignment) is int and pool.alignment.bit_count() == 1
        is_sized = type(pool.size) is int and pool.size >= 0 and pool.alignment > 0
        if pool.kind not in get_args(PoolKind) or not (is_aligned and is_sized):
            raise BadValueError(f"{pool} is not a valid pool.")
        for index, offset in pool.constants:
            if not 0 <= index < len(constants):
                raise BadValueError(f"The pool {pool.name!r} holds no such constant: {index}.")
            _require_inside(pool, offset, constants[index].nbytes, f"Constant {index}")
    for each in mapped:
        if each.dtype not in DTYPES or min(each.shape, default=0) < 0:
            raise BadValueError(f"{each.name!r} cannot be {each.dtype}{list(each.shape)}.")
        size = size_in_bytes(each.dtype) * prod(each.shape)
        _require_inside(pools[each.pool], each.offset, size, repr(each.name))


def _require_inside(pool: Pool, offset: int, size: int, subject: str) -> None:
    if not 0 <= offset <= offset + size <= pool.size:
        raise BadValueError(f"{subject} lies outside the pool {pool.name!r}.")
