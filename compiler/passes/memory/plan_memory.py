"""Give each intermediate tensor a pool and an offset, reusing the bytes of dead ones.

Before:                         After:
    a = softmax_kernel(x)           a: f32[16] @ workspace(0) = softmax_kernel(x)
    b = softmax_kernel(a)           b: f32[16] @ workspace(64) = softmax_kernel(a)
    c = softmax_kernel(b)           c: f32[16] @ workspace(0) = softmax_kernel(b)
    y = softmax_kernel(c)           y = softmax_kernel(c)

This pass says what the buffers are and where each may go. compiler/packing finds the offsets.
Results get storage of their own, since they outlive the call.

Only the functions that the application calls use the pools. One that the program calls may be
active many times at once, so each call of it takes a workspace of its own from the allocator.

Any earlier plan is replaced.
"""

from dataclasses import replace

from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.offsets import values_of, with_offsets
from tensorglass.compiler.ir.virtual_device import memory_of
from tensorglass.compiler.packing.overflow import PoolOverflowError
from tensorglass.compiler.packing.packers import pack
from tensorglass.compiler.packing.problem import Buffer, Placement, Pool, Problem
from tensorglass.compiler.passes.infrastructure.call_graph import callees_of
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.passes.memory.candidates import candidates, require_pinned_exist
from tensorglass.compiler.passes.memory.demand import Demand, Tenant, chains_of, demand_of
from tensorglass.compiler.passes.memory.mapped_io import with_mappable_results
from tensorglass.compiler.passes.memory.pool_pass import PoolPass
from tensorglass.compiler.passes.memory.pools import PoolInfo, Pools, or_host
from tensorglass.compiler.target import Target, as_target
from tensorglass.runtime.core.dtypes import size_in_bytes


class MemoryPlanner(PoolPass):
    """Give each tensor of known size a pool and an offset, reusing the places of dead ones."""

    info = PassInfo("PlanMemory", opt_level=1)

    def when_asked_for(self) -> PassInfo:
        return replace(self.info, opt_level=0, is_essential=True)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        planned, overflows = plan_memory(module, self.pools, as_target(self.target))
        if overflows:
            raise overflows[0]
        return planned


PlanMemory = MemoryPlanner()


def called_functions(module: IRModule) -> set[str]:
    return {name for function in module.graphs for name in callees_of(function)}


def memories_of(module: IRModule) -> list[str]:
    places = {value.place for function in module.graphs for value in values_of(function)}
    return sorted({or_host(memory_of(place)) for place in places})


def demands(module: IRModule, pools: Pools) -> dict[str, Demand]:
    called, with_io = called_functions(module), pools.workspace.io_in_workspace
    return {
        f.name: demand_of(f, module, f.name in called, with_io and f.name == "main")
        for f in module.graphs
        if not f.is_fused
    }


def plan_memory(
    module: IRModule, pools: Pools, host: Target
) -> tuple[IRModule, list[PoolOverflowError]]:
    """Where buffers do not fit, the module gets the nearest miss."""
    if pools.workspace.io_in_workspace:
        module = with_mappable_results(module)
    wanted, called = demands(module, pools), called_functions(module)
    pooled = (t.value.name for name, d in wanted.items() if name not in called for t in d.tenants)
    require_pinned_exist(pools.workspace.pins, dict.fromkeys(pooled), "planned buffer")
    own = Pools(replace(pools.workspace, pools=(), pins={}, io_in_workspace=False))
    overflows: list[PoolOverflowError] = []
    planned = [
        _plan(f, wanted[f.name], own if f.name in called else pools, host, overflows)
        for f in module.graphs
        if f.name in wanted
    ]
    return module.with_functions(planned), overflows


def _plan(
    function: GraphFunction,
    demand: Demand,
    pools: Pools,
    host: Target,
    overflows: list[PoolOverflowError],
) -> GraphFunction:
    options = pools.workspace
    available = pools.workspaces_for(memory_of(each.value.place) for each in demand.tenants)

    def choices(tenant: Tenant) -> tuple[str, ...]:
        name, memory = tenant.value.name, memory_of(tenant.value.place)
        return candidates(name, memory, tenant.access, available, options.pins.get(name), host)

    allowed = {tenant: choices(tenant) for tenant in demand.tenants}
    chains = chains_of(demand.tenants, lambda before, after: allowed[before] == allowed[after])
    spots: dict[str, Placement] = {}
    # Pools in different memories share no buffers, so each memory is a problem of its own.
    for memory in dict.fromkeys(pool.memory for pool in available):
        here = [c for c in chains if or_host(memory_of(c[0].value.place)) == memory]
        if not here:
            continue
        problem = Problem(
            [_buffer(chain, allowed[chain[0]]) for chain in here],
            [_pool(pool) for pool in available if pool.memory == memory],
        )
        try:
            plan = pack(problem, options.algorithm, options.seconds, options.random_state)
        except PoolOverflowError as overflow:
            overflows.append(overflow)
            plan = overflow.plan
        for chain in here:
            pool, offset = plan.placements[chain[0].value.name]
            is_named = options.pools or options.io_in_workspace
            spots |= {each.value.name: (pool if is_named else "", offset) for each in chain}
        tensors = [each for chain in here for each in chain]
        remark(
            f"{len(tensors)} tensors of {sum(each.size for each in tensors):,} bytes in all share "
            f"{plan.total:,} bytes on {memory}. The memory pressure is {plan.pressure:,}."
        )
    if demand.unplanned:
        first = demand.unplanned[0]
        remark(
            f"{len(demand.unplanned)} tensor(s) of {function.name} are left to the allocator, "
            f"such as {first.name}: {first.reason}."
        )
    return with_offsets(function, spots)


def _buffer(chain: list[Tenant], choices: tuple[str, ...]) -> Buffer:
    first = chain[0]
    alignment = size_in_bytes(first.value.type.dtype)
    return Buffer(first.value.name, first.size, first.lower, chain[-1].upper, alignment, choices)


def _pool(info: PoolInfo) -> Pool:
    return Pool(info.name, info.size_cap, info.alignment)
