"""The pools that a build may use, as the user describes them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from tensorglass.compiler.ir.virtual_device import VirtualDevice, memory_of
from tensorglass.compiler.packing.arguments import duration, whole_number
from tensorglass.compiler.packing.packers import require_algorithm
from tensorglass.compiler.packing.problem import Pool
from tensorglass.compiler.target import Target, as_target
from tensorglass.runtime.core.devices import HOST, device_kind
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, UnknownNameError

MOST_ALIGNMENT = 2**30
_ACCESS = {"rw": "rw", "read-write": "rw", "ro": "ro", "read-only": "ro"}


@dataclass(frozen=True)
class PoolInfo:
    """One pool of memory, in which buffers are planned.

    `targets` lists those that may use the pool, or maps each to "rw" or "ro". None means all.
    """

    name: str
    targets: Any = None
    device: Any = None  # a device, a name such as "cpu:1/A", or a VirtualDevice; else the host
    size_cap: int | None = None
    alignment: int = 64
    external: bool = False
    _: KW_ONLY
    scope: str = ""

    def __post_init__(self) -> None:
        checked = Pool(self.name, self.size_cap, self.alignment)
        if checked.alignment > MOST_ALIGNMENT:
            cause = f"The alignment of pool {self.name!r} is {checked.alignment:,}."
            raise BadValueError(cause, remedy=f"Give at most {MOST_ALIGNMENT:,}.")
        if self.external not in (True, False):
            cause = f"external is {self.external!r} for pool {self.name!r}."
            raise BadTypeError(cause, remedy="Give True or False.")
        place = VirtualDevice(self.device, memory_scope=self.scope).default(_HOST)
        if problem := device_kind(place.location.device.kind).why_no_scope(place.memory_scope):
            raise BadValueError(problem, f"in pool {self.name!r}", "Choose one of those.")
        _fill(self, size_cap=checked.cap, alignment=checked.alignment, scope=place.memory_scope)
        _fill(self, device=str(place.location.device), targets=self._access_by_target())
        _fill(self, external=bool(self.external))

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def memory(self) -> str:
        return memory_of(VirtualDevice(self.device, memory_scope=self.scope))

    def allows(self, target: Target, writes: bool) -> bool:
        """A bare kind, such as "cpu", stands for every target of that kind."""
        if self.targets is None:
            return True
        access = self.targets.get(target.description) or self.targets.get(target.kind)
        return access == "rw" or (access == "ro" and not writes)

    def _access_by_target(self) -> dict[str, str] | None:
        given = self.targets
        if given is None:
            return None
        if not isinstance(given, Mapping):
            listed = given if isinstance(given, list | tuple | set) else [given]
            given = {as_target(each): "rw" for each in listed}
        for access in given.values():
            if not isinstance(access, str) or access not in _ACCESS:
                cause = f"Pool {self.name!r} gives a target the access {access!r}."
                raise BadValueError(cause, remedy='Use "rw" or "ro".')
        return {as_target(each).description: _ACCESS[access] for each, access in given.items()}


@dataclass(frozen=True)
class _PoolList:
    pools: Sequence[PoolInfo] = ()  # in order of preference
    _: KW_ONLY
    pins: Mapping[str, Any] = field(default_factory=dict)  # from a buffer's name to a pool's

    def __post_init__(self) -> None:
        given: Any = self.pools
        pools = tuple(given) if isinstance(given, Iterable) else (given,)
        if not all(isinstance(pool, PoolInfo) for pool in pools):
            cause = f"{type(self).__name__} takes a list of PoolInfo, but got {given!r}."
            raise BadTypeError(cause, remedy='Write [tg.PoolInfo("sram", size_cap=65536)].')
        _require_unique(pools)
        wanted: object = self.pins or {}
        if not isinstance(wanted, Mapping):
            raise BadTypeError(f"pins is {wanted!r}.", remedy='Write pins={"hidden": "sram"}.')
        pins = {str(key): str(getattr(pool, "name", pool)) for key, pool in wanted.items()}
        names = [pool.name for pool in pools]
        for buffer, pool in pins.items():
            if pool not in names:
                cause = f"{buffer!r} is pinned to {pool!r}, which is not in this list of pools."
                raise UnknownNameError(cause, remedy=f"Choose among {names}.")
        _fill(self, pools=pools, pins=pins)

    def __iter__(self) -> Iterator[PoolInfo]:
        return iter(self.pools)


@dataclass(frozen=True)
class ConstantMemoryPools(_PoolList):
    """Read-only pools for the weights. `pins` goes by the names of `module.constants`."""


@dataclass(frozen=True, kw_only=True)
class WorkspaceMemoryPools(_PoolList):
    """Writable pools for the intermediates. `pins` goes by the names of values."""

    algorithm: str = "hill_climb"
    io_in_workspace: bool = False
    seconds: float = 10  # for the algorithm "best"
    random_state: int = 0
    threads: int | None = None  # how many get scratch space; by default, this machine's number

    def __post_init__(self) -> None:
        super().__post_init__()
        require_algorithm(self.algorithm)
        if self.io_in_workspace not in (True, False):
            cause = f"io_in_workspace is {self.io_in_workspace!r}."
            raise BadTypeError(cause, remedy="Give True or False.")
        duration(self.seconds)
        whole_number(self.random_state, "random_state")
        if self.threads is not None:
            _fill(self, threads=whole_number(self.threads, "threads", least=1))


@dataclass(frozen=True)
class Pools:
    """Those of one build. An empty list stands for one unbounded pool in each memory."""

    workspace: WorkspaceMemoryPools = field(default_factory=WorkspaceMemoryPools)
    constants: ConstantMemoryPools = field(default_factory=ConstantMemoryPools)

    def __post_init__(self) -> None:
        _require_unique([*self.workspace, *self.constants])

    def workspaces_for(self, memories: Iterable[str]) -> Sequence[PoolInfo]:
        return self.workspace.pools or self._defaults("workspace", memories)

    def constants_for(self, memories: Iterable[str]) -> Sequence[PoolInfo]:
        return self.constants.pools or self._defaults("constants", memories)

    def _defaults(self, stem: str, memories: Iterable[str]) -> list[PoolInfo]:
        taken = {pool.name for pool in (*self.workspace, *self.constants)}
        pools = []
        for memory in dict.fromkeys(map(or_host, memories)):
            name = stem if memory == str(HOST) else f"{stem} on {memory}"
            while name in taken:
                name += "_"
            place = VirtualDevice(memory).default(_HOST)
            pools.append(PoolInfo(name, device=place.location.device))
            # Code generation refuses an unknown scope, and can name the line that asked for it.
            _fill(pools[-1], scope=place.memory_scope)
        return pools


PoolsLike: TypeAlias = "Pools | _PoolList | PoolInfo | Iterable[Any] | Mapping[str, Any] | None"


def as_pools(given: PoolsLike) -> Pools:
    """Take one list or both, in any order. Pools that are in no such list are workspaces."""
    if isinstance(given, Pools):
        return given
    if isinstance(given, Mapping):
        given = list(given.values())
    listed: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    kinds: Any = (WorkspaceMemoryPools, ConstantMemoryPools, PoolInfo, type(None))
    workspaces, constants, loose, absent = ([x for x in listed if type(x) is k] for k in kinds)
    is_known = sum(map(len, (workspaces, constants, loose, absent))) == len(listed)
    if not is_known or len(workspaces) + bool(loose) > 1 or len(constants) > 1:
        raise BadTypeError(
            f"pools cannot be {given!r}.",
            remedy="Pass a tg.WorkspaceMemoryPools, a tg.ConstantMemoryPools, or one of each.",
        )
    return Pools(workspaces[0] if workspaces else WorkspaceMemoryPools(loose), *constants)


def or_host(memory: str) -> str:
    """A program that names no device is planned as if it were on the host."""
    return memory or str(HOST)


def _require_unique(pools: Iterable[PoolInfo]) -> None:
    for name, count in Counter(pool.name for pool in pools).items():
        if count > 1:
            cause = f"{count} pools are called {name!r}."
            raise BadValueError(cause, remedy="Give each pool a unique name.")


def _fill(frozen: object, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(frozen, name, value)


_HOST = VirtualDevice(HOST.device)
NO_POOLS = Pools()
