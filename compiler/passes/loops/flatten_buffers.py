"""Address each buffer by one index, as memory does.

Before:                                 After:
    y[p // 7, p % 7, c] = x[c, p]           y.flat[(p // 7 * 7 + p % 7) * 64 + c] = ...

This only multiplies out the row-major layout. SimplifyIndices then finds `p * 64 + c`.
"""

from dataclasses import replace

from tensorglass.compiler.arith.expr import Expr, Load
from tensorglass.compiler.ir.accesses import flat_index, map_elements
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass


@kernel_pass(is_essential=True)
def FlattenBuffers(kernel: Kernel) -> Kernel:
    """Address each buffer by one index."""
    return replace(kernel, body=map_elements(kernel.body, _flattened))


def _flattened(element: Load) -> Expr:
    return Load(element.buffer, (flat_index(element),)) if element.indices else element
