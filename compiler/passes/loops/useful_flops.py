"""Credit the kernels of a Winograd convolution with the operations that a textbook counts.

Winograd's method reaches the same result with fewer multiplications, and with transforms that a
direct convolution lacks. So the matmul in the middle stands for the whole direct convolution, and
the transforms for nothing. Useful operations are then the same whichever method is chosen.
"""

from collections.abc import Sequence

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim, product
from tensorglass.compiler.ir.graph import Binding, GraphFunction


def useful_flops(
    callers: Sequence[GraphFunction], groups: Sequence[GraphFunction]
) -> dict[str, Dim]:
    """By the name of the group, for those whose own arithmetic is not what a textbook counts."""
    steps = {group.name: {each.op: each for each in group.bindings} for group in groups}
    transforms = {ops.winograd_input, ops.winograd_output}
    useful: dict[str, Dim] = {
        name: 0 for name, inside in steps.items() if transforms & inside.keys()
    }
    for caller in callers if useful else ():
        readers = caller.consumers()
        for call in caller.bindings:
            if ops.winograd_input not in steps.get(call.op.name, {}):
                continue
            for middle in readers[call.result]:
                matmul, last, repair = steps.get(middle.op.name, {}).get(ops.matmul), middle, None
                while repair is None and readers[last.results[0]]:
                    last = readers[last.results[0]][0]
                    repair = steps.get(last.op.name, {}).get(ops.repair_conv)
                if matmul and repair:
                    useful[middle.op.name] = _direct_flops(matmul, repair)
    return useful


def _direct_flops(matmul: Binding, repair: Binding) -> Dim:
    """Each group has its own names for sizes, so the batch comes from the matmul's tiles."""
    points, _, tiles, _ = matmul.result.type.shape
    _, height, width, _ = repair.result.type.shape
    _, padded_height, padded_width, _ = repair.args[1].type.shape
    tiles_in_image = ((padded_height - 2) // (points - 2)) * ((padded_width - 2) // (points - 2))
    weights = product(repair.args[2].type.shape)
    return as_dim(2 * (tiles // tiles_in_image) * height * width * weights)
