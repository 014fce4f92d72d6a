"""Find operators that an exporter has spelled out, and put them together again.

Before:                                          After:
    m = mean(x, axes=(1,), keepdims=True)            y = normalize(x, axes=(1,), epsilon=1e-5)
    d = subtract(x, m)
    p = power(d, 2.0)
    v = mean(p, axes=(1,), keepdims=True)
    e = add(v, 1e-5)
    s = sqrt(e)
    y = divide(d, s)

Spelled out, a layer norm goes over the whole tensor three times. As one operator, it finishes each
row while that row is in the cache. Its scale and shift follow, and fusion takes them in.

Runs before `mean` is decomposed, and after common subexpressions are merged.
"""

import math

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.patterns import Match, any_constant, wildcards
from tensorglass.compiler.passes.rewriting.rules import Rule, rewrite

x, axes, axis = wildcards("x", "axes", "axis")
epsilon = any_constant("epsilon")


def is_self_contained(match: Match) -> bool:
    """If something else needs a step on the way, that step would be computed twice."""
    return not any(map(match.has_other_users, match.inner_calls))


def as_normalize(match: Match) -> Term | None:
    added = match[epsilon].data
    if added.size != 1 or added.ndim > match[x].type.rank or not 0 <= added.item() < math.inf:
        return None
    # The shortest digits that give the same number, so that 1e-05 is printed as that.
    return ops.normalize(match[x], axes=match[axes], epsilon=float(str(added.flat[0])))


def normalize_rules() -> list[Rule]:
    """One rule for each way to spell the square, and for each way to spell the division."""
    centred = ops.subtract(x, ops.mean(x, axes=axes, keepdims=True))
    patterns = []
    for square in (ops.power(centred, 2), ops.multiply(centred, centred)):
        deviation = ops.sqrt(ops.add(ops.mean(square, axes=axes, keepdims=True), epsilon))
        patterns.append(ops.divide(centred, deviation))
        patterns.append(ops.multiply(centred, ops.divide(1, deviation)))
    return [Rule("layer-norm", each, as_normalize, when=is_self_contained) for each in patterns]


def softmax_rules() -> list[Rule]:
    shifted = ops.subtract(x, ops.max(x, axes=(axis,), keepdims=True))
    exps = ops.exp(shifted)
    total = ops.sum(exps, axes=(axis,), keepdims=True)
    plain, logarithmic = ops.divide(exps, total), ops.subtract(shifted, ops.log(total))
    return [
        Rule("softmax", plain, ops.softmax(x, axis=axis), when=is_self_contained),
        Rule("log-softmax", logarithmic, ops.log_softmax(x, axis=axis), when=is_self_contained),
    ]


RULES = (*normalize_rules(), *softmax_rules())


@graph_pass(opt_level=2)
def RecognizePatterns(function: GraphFunction) -> GraphFunction:
    """Turn a spelled-out layer norm or softmax into one operator."""
    return rewrite(function, RULES)
