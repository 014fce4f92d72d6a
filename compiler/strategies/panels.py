"""Giving a kernel's packed weights another width of panel.

PackWeights chooses a width before there are kernels to measure. A tile is as wide as a panel, so
trying another shape of tile means changing both how the kernel indexes its weights and the weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tensorglass.compiler.arith.expr import Apply, Const, Expr, Load, Var
from tensorglass.compiler.ir.accesses import accesses, map_elements
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ops import packing
from tensorglass.runtime.core.dtypes import Array


@dataclass(frozen=True)
class Panels:
    """An input that is read as `w[..., column // width, ..., column % width]`."""

    position: int
    axis: int
    columns: int
    width: int

    def repacked(self, weights: Array) -> Array:
        """The same weights, which may have any width, in panels of this one."""
        whole = packing.unpack_panels_reference(weights, columns=self.columns, axis=self.axis)
        return packing.pack_panels_reference(whole, width=self.width, axis=self.axis)


def find_panels(kernel: Kernel, positions: Sequence[int]) -> Panels | None:
    """Among the inputs at these positions."""
    touched = accesses(kernel.body)
    for position in positions:
        reads = [each for each in touched if each.buffer == kernel.inputs[position]]
        match reads[0].element.indices if len(reads) == 1 else ():
            case (*others, Apply("mod", (Var() as column, Const(width)))):
                axes = [axis for axis, index in enumerate(others) if column in index.variables]
                [loop] = (each for each in reads[0].place.loops if each.var is column)
                is_packed = [others[axis] for axis in axes] == [column // width]
                is_whole = reads[0].buffer.shape[-1] == width
                if is_packed and is_whole and isinstance(loop.extent, Const):
                    return Panels(position, axes[0], loop.extent.value, width)
    return None


def with_panels(kernel: Kernel, panels: Panels) -> Kernel:
    """The kernel that computes the same from `panels.repacked(weights)`."""
    old, axis, width = kernel.inputs[panels.position], panels.axis, panels.width
    whole = TensorType((*old.shape[:axis], *old.shape[axis + 1 : -1], panels.columns), old.dtype)
    new = replace(old, shape=packing.pack_panels_type(whole, width=width, axis=axis).shape)

    def reindex(element: Load) -> Expr:
        if element.buffer != old:
            return element
        indices = list(element.indices)
        column = indices[-1].operands[0]
        indices[axis], indices[-1] = column // width, column % width
        return Load(new, tuple(indices))

    inputs = tuple(new if each == old else each for each in kernel.inputs)
    return replace(kernel, inputs=inputs, body=map_elements(kernel.body, reindex))
