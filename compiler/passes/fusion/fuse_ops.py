"""Group operators, so that each group becomes one kernel.

Before:                         After:
    a = matmul(x, w)                y = fused_matmul_add_relu(x, w, b)
    c = add(a, b)
    y = relu(c)                     @graph(fused=True)
                                    def fused_matmul_add_relu(x0, x1, x2): ...

Unfused, `a` and `c` are each written to memory and read back. Fused, they only ever exist in
registers. grouping.py has the rules, and leaves a remark on every edge that it decides.
"""

from dataclasses import replace

from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.fusion.grouping import find_groups
from tensorglass.compiler.passes.fusion.outlining import Outliner
from tensorglass.compiler.passes.infrastructure.config import register_config
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import module_pass
from tensorglass.compiler.passes.rewriting.rewriter import is_planned

UNFUSED = "unfused_values"
register_config(
    UNFUSED, list, (), "The names of values that FuseOps must leave in memory.", read=tuple
)


@module_pass(opt_level=1)
def FuseOps(module: IRModule, context: PassContext) -> IRModule:
    """Group operators, so that each group becomes one kernel."""
    outliner = Outliner(module)
    changed = []
    for function in module.graphs:
        if function.is_fused or is_planned(function):
            continue
        groups = find_groups(function, context.config[UNFUSED])
        if len(groups) < len(function.bindings):
            calls = (outliner.outline(group) if len(group) > 1 else group[0] for group in groups)
            changed.append(replace(function, bindings=tuple(calls)))
    return module.with_functions([*changed, *outliner.functions()])
