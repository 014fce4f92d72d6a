"""Write each composite operator out in primitives.

Before:                      After:
    y = sigmoid(x)               negative = negative(x)
                                 exp = exp(negative)
                                 add = add(exp, 1.0)
                                 y = divide(1.0, add)

Only primitives have a formula to make loops from, so code generation depends on this pass. It
costs nothing at run time, because fusion joins the pieces again, and their neighbours with them.

Runs late, so that the passes before it see the program as its author wrote it.
"""

from tensorglass.compiler.diagnostics.errors import located_at
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.rewriter import Replacement, Rewriter


@graph_pass(is_essential=True)
def Decompose(function: GraphFunction) -> GraphFunction:
    """Write each composite operator out in primitives."""
    return Rewriter(function).run(_decomposed, once=False)


def _decomposed(binding: Binding) -> Replacement | None:
    op = binding.op
    if not isinstance(op, Operator) or op.decompose is None:
        return None
    with located_at(binding.origins):
        term = op.decompose(*binding.args, **binding.attrs)
    return Replacement(f"decompose-{op.name.replace('_', '-')}", (term,))
