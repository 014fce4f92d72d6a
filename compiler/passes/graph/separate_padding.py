"""Take the padding out of each convolution, and make it an operator of its own.

Before:                              After:
    y = conv(x, w, padding=1)            pad = pad(x, widths=((0, 0), (0, 0), (1, 1), (1, 1)))
                                         y = conv(pad, w)

A convolution reads each input element many times. Asking each time whether it lies in the border
would slow the innermost loop, so it is cheaper to write the border out once.
"""

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ops.windows import join_image
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.patterns import Match, any_attributes, wildcards
from tensorglass.compiler.passes.rewriting.rules import Rule, rewrite

x, weights = wildcards("x", "weights")


def has_padding(match: Match) -> bool:
    if match.root.result.place.is_gpu:
        return False  # there, the test is made once for each tile that goes to shared memory
    return any(pair != (0, 0) for pair in match.root.attrs["padding"])


def pad_first(match: Match) -> Term:
    attrs = match.root.attrs
    widths = join_image((0, 0), (0, 0), attrs["padding"], attrs["layout"])
    return ops.conv(ops.pad(match[x], widths=widths), match[weights], **{**attrs, "padding": 0})


any_conv = ops.conv(x, weights, **any_attributes(ops.conv))
RULE = Rule("separate-padding", any_conv, pad_first, when=has_padding)


@graph_pass(opt_level=2)
def SeparatePadding(function: GraphFunction) -> GraphFunction:
    """Turn each padded convolution into a pad and a convolution with no padding."""
    return rewrite(function, RULE)
