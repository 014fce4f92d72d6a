"""Put every index in normal form, and delete the branches that the loop bounds decide.

Before:                                 After:
    for i in range(8):                      for i in range(8):
        if i < 10:                              y[i * 3 + 4] = 0.0
            y[(i + 1) * 4 - i % 8] = 0.0

The algebra is in compiler/arith. This runs after flattening, and again after unrolling, which
turns counters into constants.
"""

from dataclasses import replace

from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.simplify_loops import simplify_body
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass


@kernel_pass(opt_level=1)
def SimplifyIndices(kernel: Kernel) -> Kernel:
    """Put indices in normal form, and delete the branches that loop bounds decide."""
    return replace(kernel, body=simplify_body(kernel.body))
