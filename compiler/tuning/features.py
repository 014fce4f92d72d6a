"""What the cost model sees of a candidate: numbers read from its scheduled loops.

They describe the statement that runs most often, and name no knob and no operator. So what a model
learns of them carries over to other sizes, and to other kernels.
"""

from collections.abc import Mapping, Sequence
from math import log2, prod

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Const, Var
from tensorglass.compiler.ir.accesses import Access, accesses, allocated_buffers, stride_along
from tensorglass.compiler.ir.loops import For, Kernel, Prefetch, walk
from tensorglass.runtime.core.dtypes import size_in_bytes

_CAPACITIES = {"registers": 512, "l1": 32 << 10, "l2": 512 << 10}  # roughly, in bytes
_KINDS = ("vectorized", "unrolled", "parallel", "thread", "block")
_LEVELS = 6
_UNKNOWN_EXTENT = 64


def loop_features(kernel: Kernel, sizes: Mapping[Var, int]) -> dict[str, float]:
    def extent(loop: For) -> int:
        is_known = not loop.extent.reads_memory and loop.extent.variables <= sizes.keys()
        return max(evaluate_dim(loop.extent, sizes), 1) if is_known else _UNKNOWN_EXTENT

    def trips(loops: Sequence[For]) -> int:
        return prod(map(extent, loops))

    touched = accesses(kernel.body)
    stores = [each for each in touched if each.is_write]
    if not stores:
        return {}
    hottest = max(stores, key=lambda each: trips(each.place.loops))
    loops = hottest.place.loops
    inside = {each.element: each for each in touched if each.place.loops == loops}.values()

    def footprint(access: Access, inner: Sequence[For]) -> int:
        moving = [loop for loop in inner if loop.var in access.element.variables]
        return trips(moving) * size_in_bytes(access.buffer.dtype)

    found: dict[str, float] = {
        "guards": len(hottest.place.conditions),
        "prefetches": sum(isinstance(stmt, Prefetch) for stmt in walk(kernel.body)),
        "other_stores": sum(trips(each.place.loops) for each in stores) / trips(loops) - 1,
        "local_bytes": sum(
            each.size * size_in_bytes(each.dtype)
            for each in allocated_buffers(kernel.body)
            if isinstance(each.size, int)
        ),
    }
    for kind in _KINDS:
        found[kind] = trips([loop for loop in loops if loop.kind.startswith(kind)])
    if isinstance(kernel.flops, int) and kernel.flops:
        found["padding"] = trips(loops) / kernel.flops  # partial tiles add to this

    # The bytes moved for each iteration, if a cache holds what the loops from some level in touch.
    nests = [loops[level:] for level in range(len(loops) + 1)]
    touches = [(sum(footprint(each, nest) for each in inside), nest) for nest in nests]
    for name, capacity in _CAPACITIES.items():
        held, nest = next((each for each in touches if each[0] <= capacity), touches[-1])
        found[f"{name}_held"], found[f"{name}_traffic"] = held, held / trips(nest)

    # What runs between two jumps of the innermost real loop, and what the sums then cost.
    serial = [at for at, loop in enumerate(loops) if loop.kind == "serial" and extent(loop) > 1]
    straight = loops[serial[-1] + 1 :] if serial else loops
    found["straight_work"] = trips(straight)
    found["straight_traffic"] = sum(footprint(each, straight) for each in inside) / trips(straight)
    found["live_result"] = footprint(hottest, straight)
    for level, at in enumerate(serial[::-1][:_LEVELS]):
        found[f"loop{level}_extent"] = extent(loops[at])
        found[f"loop{level}_reduces"] = loops[at].var not in hottest.element.variables
    if loops and isinstance(loops[-1].extent, Const):
        strides = [stride_along(each, loops[-1].var) for each in inside]
        steps = [each.offset if each is not None and each.is_constant else -1 for each in strides]
        found["scattered"] = sum(step not in (0, 1) for step in steps)
    return {name: round(log2(1 + value), 3) for name, value in found.items()}
