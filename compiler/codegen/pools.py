"""The pools that the executable publishes: their sizes, and the places of the constants."""

from collections import defaultdict
from collections.abc import Sequence

from tensorglass.compiler.ir.graph import FunctionRef
from tensorglass.compiler.ir.liveness import storage_owners
from tensorglass.compiler.ir.module import IRModule, main_of
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.offsets import workspace_sizes
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.ir.virtual_device import memory_of
from tensorglass.compiler.packing.checker import check_plan
from tensorglass.compiler.packing.pressure import align
from tensorglass.compiler.packing.problem import Buffer, Placement, Plan, Pool, Problem
from tensorglass.compiler.passes.memory.candidates import candidates, require_pinned_exist
from tensorglass.compiler.passes.memory.plan_memory import called_functions
from tensorglass.compiler.passes.memory.pools import PoolInfo, Pools, or_host
from tensorglass.compiler.target import Target
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.errors import BadValueError


def workspace_pools(module: IRModule, pools: Pools) -> list[vm.Pool]:
    """The functions that the application calls take turns, so they share each pool."""
    called = called_functions(module)
    known = {pool.name: pool for pool in pools.workspace}
    sizes = dict.fromkeys(known, 0)
    for function in (each for each in module.graphs if each.name not in called):
        for (memory, name), size in workspace_sizes(function).items():
            info = known.get(name) or (
                PoolInfo(name, device=or_host(memory))
                if name
                else Pools(constants=pools.constants).workspaces_for([memory])[0]
            )
            if info.memory != or_host(memory) or size > (info.size_cap or size):
                cause = f"The offsets in {function.name} do not fit the pool {name!r}."
                raise BadValueError(cause, remedy="Let PlanMemory be the last pass.")
            known[info.name], sizes[info.name] = info, max(size, sizes.get(info.name, 0))
    return [
        vm.Pool(name, "workspace", sizes[name], info.alignment, info.memory, info.external)
        for name, info in known.items()
    ]


def constant_pools(
    module: IRModule, constants: Sequence[tuple[Constant, str]], pools: Pools, host: Target
) -> list[vm.Pool]:
    """Constants are all live together, so each goes on top of a pool, the largest first.

    These are only offsets. No weight is copied until the application asks for a pool's bytes.
    """
    available = pools.constants_for(memory for _, memory in constants)
    pins, names, readers = pools.constants.pins, module.constant_names, _readers(module)
    require_pinned_exist(pins, list(names.values()), "constant")
    buffers, taken = [], set()
    for constant, memory in constants:
        name = names[constant]
        targets = readers[constant, memory.partition("/")[0]]
        choices = candidates(name, memory, targets, available, pins.get(name), host)
        name = f"{name} on {memory}" if name in taken else name
        taken.add(name)
        buffers.append(Buffer(name, constant.data.nbytes, 0, 1, constant.data.itemsize, choices))
    problem = Problem(buffers, [Pool(p.name, p.size_cap, p.alignment) for p in available])
    plan = Plan.of(problem, _stacked(problem))
    check_plan(problem, plan, "for constants")
    spots = list(enumerate(plan.placements.values()))
    return [
        vm.Pool(
            *(info.name, "constant", plan.pool_sizes[info.name], info.alignment, info.memory),
            external=info.external,
            constants=tuple((at, offset) for at, (pool, offset) in spots if pool == info.name),
        )
        for info in available
    ]


def _readers(module: IRModule) -> dict[tuple[Operand, str], dict[str, bool]]:
    """For each constant and device, the targets of the kernels that read it there."""
    readers: dict[tuple[Operand, str], dict[str, bool]] = defaultdict(dict)
    targets = {kernel.name: kernel.target for kernel in module.kernels}
    for function in module.graphs:
        owners = storage_owners(function)
        for call in (b for b in function.bindings if isinstance(b.op, FunctionRef)):
            device = memory_of(call.results[0].place.device_only()) if call.results else ""
            for arg in call.args if call.op.name in targets else ():
                readers[owners.get(arg, arg), device][targets[call.op.name]] = False
    return readers


def _stacked(problem: Problem) -> list[Placement]:
    tops = {pool.name: 0 for pool in problem.pools}
    spots = {}
    for buffer in sorted(problem.buffers, key=lambda each: (len(each.candidates), -each.size)):
        options = []
        for pool in problem.candidates_of(buffer):
            offset = align(tops[pool.name], max(pool.alignment, buffer.alignment))
            excess = 0 if pool.cap is None else max(offset + buffer.size - pool.cap, 0)
            options.append((excess, pool.name, offset))
        _, name, offset = min(options, key=lambda option: option[0])
        spots[buffer.name], tops[name] = (name, offset), offset + buffer.size
    return [spots[buffer.name] for buffer in problem.buffers]


def mapped_tensors(module: IRModule) -> list[vm.MappedTensor]:
    """The inputs and the results of a main that has them in the workspace."""
    main = main_of(module)
    owners, names = storage_owners(main), NameSupply()

    def mapped(name: str, is_input: bool, operand: Operand) -> vm.MappedTensor:
        owner = owners.get(operand, operand)
        if not isinstance(owner, Value) or owner.offset is None or not owner.pool:
            cause = f"{name} is not in a pool, as io_in_workspace requires."
            raise BadValueError(cause, remedy="Let PlanMemory be the last pass.")
        shape = tuple(dim for dim in operand.type.shape if isinstance(dim, int))
        return vm.MappedTensor(name, is_input, operand.type.dtype, shape, owner.pool, owner.offset)

    inputs = zip(main.input_names or [each.name for each in main.params], main.params, strict=True)
    return [
        *(mapped(name, True, param) for name, param in inputs),
        *(mapped(names.fresh(result.name), False, result) for result in main.results),
    ]
