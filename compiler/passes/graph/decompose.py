"""Write each composite operator out in primitives.

Before:                      After:
    y = sigmoid(x)               negative = negative(x)
                                 exp = exp(negative)
                                 add = add(exp, 1.0)
                                 y = divide(1.0, add)

Only primitives have a formula to make loops from, so code generation depends on this pass. It
costs nothing at run time, because fusion joins the pieces again, and their neighbours with them.

A concat of very many tensors becomes a concat of shorter ones. One kernel for them all would take
minutes to compile.

Runs late, so that the passes before it see the program as its author wrote it.
"""

from tensorglass.compiler import ops
from tensorglass.compiler.diagnostics.errors import located_at
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Operator, Term
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.rewriter import Replacement, Rewriter

MAX_CONCAT_INPUTS = 64
_INPUTS_OF_A_PART = 16


@graph_pass(is_essential=True)
def Decompose(function: GraphFunction) -> GraphFunction:
    """Write each composite operator out in primitives."""
    return Rewriter(function).run(_decomposed, once=False)


def _decomposed(binding: Binding) -> Replacement | None:
    op = binding.op
    if op is ops.concat and len(binding.args) > MAX_CONCAT_INPUTS:
        return Replacement("split-concat", (_concat_in_parts(binding),))
    if not isinstance(op, Operator) or op.decompose is None:
        return None
    with located_at(binding.origins):
        term = op.decompose(*binding.args, **binding.attrs)
    return Replacement(f"decompose-{op.name.replace('_', '-')}", (term,))


def _concat_in_parts(concat: Binding) -> Term:
    starts = range(0, len(concat.args), _INPUTS_OF_A_PART)
    parts = (concat.args[start : start + _INPUTS_OF_A_PART] for start in starts)
    return ops.concat(*(ops.concat(*part, **concat.attrs) for part in parts), **concat.attrs)
