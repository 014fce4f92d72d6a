"""What a function needs of memory: each buffer's size, its lifetime, and who touches it.

Time is counted in bindings. A buffer is live from the call that writes it to the last call that
reads it, both included, so a kernel never writes over what it is still reading. The exception is
a result that works in place, which simply continues its input's buffer.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from tensorglass.compiler import ops
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.handles import Handle
from tensorglass.compiler.ir.liveness import escaping, needed_until, storage_owners
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.offsets import most_bytes
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Operand, TensorType, Value
from tensorglass.compiler.ir.virtual_device import memory_of
from tensorglass.compiler.passes.infrastructure.call_graph import callees_of

# A bound that is far above any real input should not make every call pay for it.
MOST_BYTES_AT_A_BOUND = 2**32


@dataclass(eq=False)
class Tenant:
    """One tensor. It is live from `lower` until just before `upper`."""

    value: Value
    size: int
    lower: int
    upper: int
    origins: Origins = ()
    is_scratch: bool = False
    # The targets of the kernels that touch it, "" for the host's, and whether each writes it.
    access: dict[str, bool] = field(default_factory=dict)
    may_replace: tuple["Tenant", ...] = ()  # the inputs whose bytes it could take over


@dataclass(frozen=True)
class Unplanned:
    name: str
    reason: str


@dataclass(frozen=True)
class Demand:
    tenants: list[Tenant]
    unplanned: list[Unplanned]  # left to the runtime's allocator


def planned_size(type_: TensorType, function: GraphFunction) -> int | None:
    size = most_bytes(type_, function)
    return None if size is None or (size > MOST_BYTES_AT_A_BOUND and not type_.is_static) else size


def demand_of(
    function: GraphFunction, module: IRModule, is_called: bool, with_io: bool = False
) -> Demand:
    """`with_io` also counts the parameters and the results."""
    kernels = {name for name in callees_of(function) if getattr(module[name], "is_fused", True)}
    last, end = needed_until(function, kernels), len(function.bindings)
    owners = storage_owners(function)
    # A tensor at an offset within another does not line up with it.
    shifted = any(binding.op is ops.alloc_tensor for binding in function.bindings)
    # A recursion would hold the whole workspace of each call for the sake of one argument.
    handed_on = escaping(function, kernels) if is_called else set()
    tenants: dict[Operand, Tenant] = {}
    unplanned = []
    # What comes out of a tuple or of another function may be any of the tensors that went in.
    opaque: set[Operand] = set()

    def add(value: Value, position: int, origins: Origins) -> Tenant | None:
        if (size := planned_size(value.type, function)) is None:
            is_bounded = most_bytes(value.type, function) is not None
            why = "an upper bound beyond 4 GiB" if is_bounded else "no upper bound"
            unplanned.append(Unplanned(value.name, f"its size, {value.type}, has {why}"))
            return None
        tenants[value] = Tenant(value, size, position, last.get(value, 0) + 1, origins)
        return tenants[value]

    for param in function.params if with_io else ():
        add(param, 0, function.origins)
    for position, binding in enumerate(function.bindings):
        if binding.op is ops.device_copy and _makes_a_tensor(binding):
            if last[binding.result] < end and binding.result not in handed_on:
                add(binding.result, position, binding.origins)
            continue
        if not isinstance(binding.op, FunctionRef) or binding.op.name not in kernels:
            if _makes_a_tensor(binding) and last[binding.result] < end:
                unplanned.append(Unplanned(binding.result.name, f"{binding.op.name} allocates it"))
            opaque.update(binding.results)
            continue
        callee = module[binding.op.name]
        kernel = callee if isinstance(callee, Kernel) else Kernel("", (), (), ())
        sources = [owners.get(arg, arg) for arg in binding.args]
        read = list(map(tenants.get, sources))
        for tenant in filter(None, read):
            tenant.access.setdefault(kernel.target, False)
        for at, value in enumerate(binding.results):
            if last[value] == end and not with_io:
                continue  # it outlives the call
            if value in handed_on:
                unplanned.append(Unplanned(value.name, "it is passed on to another function"))
            elif made := add(value, position, binding.origins):
                made.access[kernel.target] = True
                made.is_scratch = at >= len(binding.results) - kernel.scratch
                if at == 0 and not shifted and opaque.isdisjoint(sources):
                    made.may_replace = _replaceable(made, kernel, read)
    return Demand(list(tenants.values()), unplanned)


def _makes_a_tensor(binding: Binding) -> bool:
    op = binding.op
    if not isinstance(op, Operator) or op.is_view or isinstance(binding.result.type, Handle):
        return False
    return op is not ops.tuple_item


def _replaceable(result: Tenant, kernel: Kernel, read: list[Tenant | None]) -> tuple[Tenant, ...]:
    others = [each for at, each in enumerate(read) if at not in kernel.in_place]
    return tuple(
        each
        for each in (read[at] for at in kernel.in_place)
        if each and each not in others and each.upper == result.lower + 1
        if each.size == result.size and memory_of(each.value.place) == memory_of(result.value.place)
    )


def chains_of(
    tenants: list[Tenant], can_share: Callable[[Tenant, Tenant], bool]
) -> list[list[Tenant]]:
    """The buffers. Each is a tensor, and those that take over its bytes one after the other."""
    chains: list[list[Tenant]] = []
    chain_of: dict[Tenant, list[Tenant]] = {}
    for tenant in tenants:
        before = next((each for each in tenant.may_replace if can_share(each, tenant)), None)
        if before is None:
            chains.append([])
        chain_of[tenant] = chain_of[before] if before else chains[-1]
        chain_of[tenant].append(tenant)
    return chains
