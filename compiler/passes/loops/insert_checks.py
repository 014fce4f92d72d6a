"""Make the user's own kernels safe to run as native code.

Before:                                 After:
    for i in range(n):                      for i in range(n):
        y[i] = x[i] + x[i + 1]                  y[i] = x[i] + x[checked(i + 1, n)]

An index that the loops and conditions around it prove to be in range costs nothing. Any other
is checked when it is used, and a failure stops the kernel with an error, not a crash.

A loop that is marked parallel or vectorized by hand is checked as a schedule step would be.
"""

from dataclasses import dataclass, replace

from tensorglass.compiler.arith.expr import Expr, Load, apply
from tensorglass.compiler.arith.walk import is_op
from tensorglass.compiler.diagnostics.report import emit
from tensorglass.compiler.ir.accesses import Place, map_elements, map_placed
from tensorglass.compiler.ir.hiding import without_hiding
from tensorglass.compiler.ir.loops import For, Kernel, Stmt, expressions, walk
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.simplify_loops import simplify_body
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.schedule.marking import obstacle


@kernel_pass(is_essential=True)
def InsertChecks(kernel: Kernel) -> Kernel:
    """Check the indices of users' kernels, where they cannot be proved to be in range."""
    # A kernel that holds vectors is past scheduling, and has too many accesses to compare in pairs.
    is_lowered = any(expr.lanes > 1 for stmt in walk(kernel.body) for expr in expressions(stmt))
    body = without_hiding(kernel).body
    body = body if is_lowered else map_placed(body, _serial_unless_proved)
    checked = with_checks(replace(kernel, body=body))
    return kernel if checked == kernel else checked


@dataclass(frozen=True)
class RecheckKernels(Pass):
    """Check the indices of the kernels that are no longer as they were in `trusted`."""

    trusted: IRModule
    info = PassInfo("RecheckKernels", is_essential=True)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        changed = (k for k in module.kernels if k != self.trusted.functions.get(k.name))
        # The proof that it may work in place was about the kernel as it was.
        return module.with_functions(with_checks(replace(k, in_place=())) for k in changed)


def with_checks(kernel: Kernel) -> Kernel:
    """Check every index, and let the simplifier take out the checks that cannot fail."""
    checked = map_elements(without_hiding(kernel).body, _checked)
    return replace(kernel, body=simplify_body(checked))


def _checked(element: Load) -> Expr:
    extents = element.buffer.extents_for(element.indices)
    indices = []
    for index, extent in zip(element.indices, extents, strict=True):
        check = apply("checked", index, extent)
        is_checked = is_op(index, "checked") and index.operands[1] is check.operands[1]
        indices.append(index if is_checked else check)
    return Load(element.buffer, tuple(indices))


def _serial_unless_proved(stmt: Stmt, place: Place) -> Stmt:
    if isinstance(stmt, For) and (problem := obstacle(stmt, place)):
        message = f"The loop {stmt.var} runs as a plain loop. It cannot be {stmt.kind}: {problem}."
        emit("warning", message, stmt.origins)
        return replace(stmt, kind="serial")
    return stmt
