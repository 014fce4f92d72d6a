"""What a plan leaves to the runtime's allocator, and why. No pool's cap limits that memory."""

from collections.abc import Iterator, Sequence

from tensorglass.compiler.diagnostics.report import emit
from tensorglass.compiler.ir.graph import Binding, Closure, FunctionRef, GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.offsets import workspace_sizes
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Operand
from tensorglass.compiler.passes.memory.demand import Demand, Unplanned
from tensorglass.compiler.passes.memory.plan_memory import called_functions, demands
from tensorglass.compiler.passes.memory.pools import Pools
from tensorglass.runtime import executable as vm

_MOST_LISTED = 4


def unplanned_tensors(function: GraphFunction, module: IRModule, demand: Demand) -> list[Unplanned]:
    """Every intermediate that has no offset. The function's own results are not intermediates."""
    skipped = (each.value.name for each in demand.tenants if each.value.offset is None)
    return [
        *demand.unplanned,
        *(Unplanned(name, "PlanMemory has not planned it") for name in skipped),
        *_around_calls(function, module, demand),
    ]


def _around_calls(function: GraphFunction, module: IRModule, demand: Demand) -> Iterator[Unplanned]:
    known = {each.value.name for each in demand.tenants} | {each.name for each in demand.unplanned}
    returned = _returned(function)
    for binding in (each for each in function.bindings if not _only_holds(each)):
        if _calls_a_graph(binding, module):
            reason = "the branch or the function that computes it allocates it"
        else:
            reason = "a branch or a function that it is passed to may return it"
        for value in binding.results:
            if value not in returned and value.name not in known:
                yield Unplanned(value.name, reason)


def _returned(function: GraphFunction) -> set[Operand]:
    returned = set(function.results)
    for binding in reversed(function.bindings):
        if _only_holds(binding) and not returned.isdisjoint(binding.results):
            returned.update(binding.args)
    return returned


def _only_holds(binding: Binding) -> bool:
    """Views, tuples and closures have no bytes of their own."""
    if isinstance(op := binding.op, Operator):
        return op.is_view or (op.takes_handles and not op.is_copy)
    return isinstance(op, Closure)


def _calls_a_graph(binding: Binding, module: IRModule) -> bool:
    if isinstance(op := binding.op, FunctionRef):
        return isinstance(callee := module[op.name], GraphFunction) and not callee.is_fused
    return not isinstance(op, Operator)


def warn_of_leftovers(module: IRModule, pools: Pools, kernels: Sequence[vm.Kernel]) -> None:
    """Whoever caps or supplies all the pools of a memory expects a run to allocate no more."""
    memories = {pool.memory for pool in pools.workspace}
    unlimited = {p.memory for p in pools.workspace if p.size_cap is None and not p.external}
    if memories == unlimited or not (left := list(_leftovers(module, pools, kernels))):
        return
    more = [f"and {len(left) - _MOST_LISTED:,} more"] * (len(left) > _MOST_LISTED)
    emit(
        "warning",
        "\n    ".join(["The program needs memory outside its pools:", *left[:_MOST_LISTED], *more]),
        remedy="Allow for that memory, or give each size an upper bound and do without branches "
        "and recursion. The memory report lists it all.",
    )


def _leftovers(module: IRModule, pools: Pools, kernels: Sequence[vm.Kernel]) -> Iterator[str]:
    called, wanted = called_functions(module), demands(module, pools)
    for function in (each for each in module.graphs if each.name in wanted):
        if function.name in called and (size := sum(workspace_sizes(function).values())):
            yield f"{size:,} bytes for each call of {function.name}"
        for each in unplanned_tensors(function, module, wanted[function.name]):
            yield f"{each.name} in {function.name}, because {each.reason}"
    # The built kernels are asked, since one that comes from the cache has no body in the module.
    for kernel in kernels:
        for failure in (each for each in kernel.failures if each.kind == "memory"):
            yield f"{failure.description} of {kernel.name}, which takes it from the heap"
