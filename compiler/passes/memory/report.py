"""A plan of memory as plain data, read back from the IR. It prints as a report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.virtual_device import memory_of
from tensorglass.compiler.packing.overflow import PoolOverflowError
from tensorglass.compiler.passes.memory.demand import Demand, Tenant, Unplanned, chains_of
from tensorglass.compiler.passes.memory.leftovers import unplanned_tensors
from tensorglass.compiler.passes.memory.plan_memory import called_functions, demands, plan_memory
from tensorglass.compiler.passes.memory.pools import PoolInfo, Pools, or_host
from tensorglass.compiler.passes.memory.scratch import large_buffers
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.runtime.core.hooks import find_hook


@dataclass(frozen=True)
class PlacedTensor:
    """It is live from the call at position `lower` until just before that at `upper`."""

    name: str
    type: str
    offset: int
    size: int
    lower: int
    upper: int
    origins: Origins
    is_scratch: bool
    replaces: str  # the tensor whose bytes it takes over in place, if any


@dataclass(frozen=True)
class PoolReport:
    info: PoolInfo
    tensors: tuple[PlacedTensor, ...]
    load: tuple[int, ...]  # the bytes that are live at each call

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def size(self) -> int:
        return max((each.offset + each.size for each in self.tensors), default=0)

    @property
    def pressure(self) -> int:
        return max(self.load)

    @property
    def peak(self) -> int:
        """The first call at which the most is live."""
        return self.load.index(self.pressure)

    @property
    def live_at_peak(self) -> list[PlacedTensor]:
        peak = self.peak
        live = [each for each in self.tensors if each.lower <= peak < each.upper]
        # Of two that share their bytes, one is enough.
        replaced = {each.replaces for each in live}
        return sorted((t for t in live if t.name not in replaced), key=lambda each: -each.size)


@dataclass(frozen=True, repr=False)
class FunctionReport:
    name: str
    calls: tuple[str, ...]  # what each binding calls
    pools: tuple[PoolReport, ...]
    unplanned: tuple[Unplanned, ...]
    is_called: bool  # by the program, so that each call has workspaces of its own

    @property
    def size(self) -> int:
        return sum(pool.size for pool in self.pools)

    @property
    def pressure(self) -> int:
        """The largest total size that is live at once. No plan needs less."""
        return max(map(sum, zip(*(pool.load for pool in self.pools), strict=True)), default=0)

    @property
    def ratio(self) -> float:
        """The size over the pressure."""
        return self.size / self.pressure if self.pressure else 1.0

    def __repr__(self) -> str:
        return "\n".join(_lines(self))


@dataclass(frozen=True, repr=False)
class MemoryReport:
    functions: tuple[FunctionReport, ...]  # main first
    algorithm: str
    overflows: tuple[PoolOverflowError, ...] = ()  # if any, this is only the nearest miss

    def __getitem__(self, function: str) -> FunctionReport:
        for each in self.functions:
            if each.name == function:
                return each
        known = ", ".join(each.name for each in self.functions)
        raise UnknownNameError(f"There is no function {function!r}.", remedy=f"There are: {known}.")

    def __repr__(self) -> str:
        return "\n\n".join([*map(str, self.overflows), *map(repr, self.functions)])

    def plot(self, function: str | None = None) -> Any:
        """A matplotlib figure of offset against time, for each pool."""
        return find_hook("memory.plot")(self.functions[0] if function is None else self[function])


def report_of(module: IRModule, pools: Pools) -> MemoryReport:
    """Of a module whose memory is planned."""
    called, wanted = called_functions(module), demands(module, pools)
    functions = [
        _function_report(f, module, wanted[f.name], Pools() if f.name in called else pools)
        for f in module.graphs
        if f.name in wanted
    ]
    functions = [replace(each, is_called=each.name in called) for each in functions]
    functions.sort(key=lambda each: each.name != "main")
    return MemoryReport(tuple(functions), pools.workspace.algorithm)


def report_replanned(module: IRModule, pools: Pools, host: Target) -> MemoryReport:
    planned, overflows = plan_memory(module, pools, host)
    return replace(report_of(planned, pools), overflows=tuple(overflows))


def _function_report(
    function: GraphFunction, module: IRModule, demand: Demand, pools: Pools
) -> FunctionReport:
    placed = [each for each in demand.tenants if each.value.offset is not None]
    unplanned = [*unplanned_tensors(function, module, demand), *_on_the_heap(function, module)]
    chains = chains_of(placed, lambda a, b: _spot(a) == _spot(b))
    reports = []
    for info in pools.workspaces_for(memory_of(each.value.place) for each in demand.tenants):
        own = [
            chain
            for chain in chains
            if or_host(memory_of(chain[0].value.place)) == info.memory
            and (chain[0].value.pool == info.name or not pools.workspace.pools)
        ]
        reports.append(_pool_report(info, own, len(function.bindings) + 1))
    calls = (*(binding.op.name for binding in function.bindings), "return")
    return FunctionReport(function.name, calls, tuple(reports), tuple(unplanned), False)


def _spot(tenant: Tenant) -> tuple[str, int | None]:
    return tenant.value.pool, tenant.value.offset


def _on_the_heap(function: GraphFunction, module: IRModule) -> Iterator[Unplanned]:
    names = {name for binding in function.bindings for name in binding.op.functions}
    for kernel in (each for each in module.kernels if each.name in names):
        for name in dict.fromkeys(each.buffer.name for each in large_buffers(kernel.body)):
            reason = "the kernel takes it from the heap, as it does where a size has no upper bound"
            yield Unplanned(f"{name} in {kernel.name}", reason)


def _pool_report(info: PoolInfo, chains: Sequence[list[Tenant]], duration: int) -> PoolReport:
    changes = [0] * (duration + 1)
    tensors = []
    for chain in chains:
        changes[chain[0].lower] += chain[0].size
        changes[chain[-1].upper] -= chain[0].size
        for before, each in zip([None, *chain], chain, strict=False):
            value, replaced = each.value, before.value.name if before else ""
            where = (value.offset or 0, each.size, each.lower, each.upper)
            about = (each.origins, each.is_scratch, replaced)
            tensors.append(PlacedTensor(value.name, str(value.type), *where, *about))
    tensors.sort(key=lambda each: each.lower)
    return PoolReport(info, tuple(tensors), tuple(accumulate(changes[:-1])))


def _lines(report: FunctionReport) -> Iterator[str]:
    yield (
        f"{report.name}: {report.size:,} bytes{' for each call' if report.is_called else ''}, "
        f"{report.ratio:.3f} times the memory pressure of {report.pressure:,}."
    )
    for pool in report.pools:
        cap = "no cap" if pool.info.size_cap is None else f"cap {pool.info.size_cap:,}"
        yield f"Pool {pool.name!r} on {pool.info.memory}: {pool.size:,} bytes, {cap}."
        if pool.tensors:
            yield f"{'offset':>13} {'bytes':>13} {'live':>11}  tensor"
        for each in pool.tensors:
            note = f", in place of {each.replaces}" if each.replaces else ""
            note += ", scratch" if each.is_scratch else ""
            live = f"{each.lower}-{each.upper - 1}"
            yield f"{each.offset:13,} {each.size:13,} {live:>11}  {each.name}: {each.type}{note}"
    for left in report.unplanned:
        yield f"Left to the runtime allocator: {left.name}, because {left.reason}."
