"""The exercises of lesson 7: SSA, control flow and assembly."""

from tensorglass.workbench.course.catalog.assembly import MultiplyAdds, Tile, random_tile
from tensorglass.workbench.course.catalog.dominance import (
    Dominators,
    PhiPlacement,
    random_assignments,
)
from tensorglass.workbench.course.catalog.handwritten_llvm import Argmax, arrays_to_search
from tensorglass.workbench.course.catalog.kernel_flow import KERNELS

multiply_adds = MultiplyAdds(
    "llvm.multiply_adds",
    cases=[
        Tile((16, 8)),
        Tile((8, 4, 1), has_epilogue=True),
        Tile((8, 4, 2, 1), "f64", "x86-64-v4"),
    ],
    generate=random_tile,
    generated=3,
    hints=(
        "First find the loop. `line.split()` gives an instruction's name and its operands, and a "
        "label ends with a colon.",
        "Remember the last label and the lines since. The loop ends at the first jump whose "
        "operand is that label.",
        "An FMA that ends in `ss` or `sd` counts 1. Otherwise divide the bytes of its last "
        "operand's register by 4 for `ps`, or by 8 for `pd`.",
    ),
)

dominators = Dominators(
    "llvm.dominators",
    cases=KERNELS,
    generate=random_assignments,
    points=2,
    hints=(
        "Find the predecessors of each block, and sweep until nothing changes, as in lesson 4.",
        "An intersection can only take blocks away. If a loop's sets start empty, the back edge "
        "takes everything away from its header.",
        "Start the entry with just itself, and every other block with all the blocks. Then set "
        "each block to itself and the intersection of its predecessors' sets.",
    ),
)

argmax = Argmax(
    "llvm.argmax",
    generate=arrays_to_search,
    generated=1,
    points=2,
    seconds=0.5,
    hints=(
        "For each variable, mark the blocks that store to it. Where do paths from two stores meet?",
        "All three variables need a phi in `test`. Two of them need another in `step`, where the "
        "edges from `body` and `update` meet.",
        "One of those is `%where_next = phi i64 [%i, %update], [%where, %body]`. Then delete the "
        "stores, and the loads from the three slots. `update` is left with only its jump.",
    ),
)

place_phis = PhiPlacement(
    "llvm.place_phis",
    cases=KERNELS,
    generate=random_assignments,
    points=3,
    hints=(
        "Write a function for the dominance frontier of one block, straight from its definition.",
        "A loop's header can be in its own frontier, since it does not strictly dominate itself.",
        "Keep a worklist that starts with `assigned`. Each block in the frontier of one of them "
        "gets a phi and, if that is new, goes on the worklist.",
    ),
)
