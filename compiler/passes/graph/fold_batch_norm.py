"""Fold a batch norm into the weights of the convolution or matmul before it.

Before:                                      After:
    a = conv(x, w)                               c = conv(x, w * factor)
    b = add(a, bias)                             y = add(c, bias * factor + shift)
    y = batch_norm(b, scale, ..., variance)

At inference, a batch norm multiplies each channel by one number and adds another. Each output
channel comes from its own slice of the weights, so scaling that slice has the same effect.

It takes small steps, which also serve a scale or shift that was written by hand: the batch norm
becomes a multiply and an add, the multiply moves up into the weights, and the adds merge.
"""

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Call, Term
from tensorglass.compiler.ir.values import Constant
from tensorglass.compiler.ops.windows import is_channels_first
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.constants import derived_name
from tensorglass.compiler.passes.rewriting.patterns import (
    Match,
    any_attributes,
    any_constant,
    wildcards,
)
from tensorglass.compiler.passes.rewriting.rules import Rule, rewrite
from tensorglass.runtime.core.dtypes import Array, is_float

x, epsilon = wildcards("x", "epsilon")
weights, bias, scale, shift = map(any_constant, ("weights", "bias", "scale", "shift"))
mean, variance = map(any_constant, ("mean", "variance"))


def as_scale_and_shift(match: Match) -> Term:
    # In float64, so that each of the two constants is rounded only once.
    with np.errstate(all="ignore"):
        factor = match[scale].data / np.sqrt(match[variance].data.astype(float) + match[epsilon])
        offset = match[shift].data - match[mean].data * factor
    per_channel = factor.shape + (1,) * (match[x].type.rank - 2)
    factors = _derived(match[scale], "factor", factor.reshape(per_channel))
    offsets = _derived(match[shift], "shift", offset.reshape(per_channel))
    return ops.add(ops.multiply(match[x], factors), offsets)


def rules_for(product: Call) -> list[Rule]:
    """The steps for one pattern: a conv or a matmul of `x` with `weights`."""
    biased = ops.add(product, bias)

    def can_fold(match: Match) -> bool:
        layer = match.graph.producer(match[product])
        constants = [match[each] for each in (bias, scale, shift) if each in match.found]
        return (
            layer is not None
            and is_float(layer.result.type.dtype)
            and match[weights].type.rank >= 2
            and not any(map(match.has_other_users, match.inner_calls))
            and all(_is_per_channel(constant, layer) for constant in constants)
        )

    def can_scale(match: Match) -> bool:
        # Scaling weights that other layers share would make a second copy of them.
        return can_fold(match) and not match.has_other_users(weights)

    def scale_weights(match: Match) -> Term:
        layer = match.graph.producer(match[product])
        assert layer is not None
        shape = [1] * match[weights].type.rank
        shape[0 if is_channels_first(layer) else -1] = match[scale].data.size
        scaled = match[weights].data * match[scale].data.reshape(shape)
        return product.op(match[x], _derived(match[weights], "scaled", scaled), **layer.attrs)

    def scale_bias(match: Match) -> Term:
        scaled = _derived(match[bias], "scaled", match[bias].data * match[scale].data)
        return ops.add(ops.multiply(match[product], match[scale]), scaled)

    def merge_shifts(match: Match) -> Term:
        total = _derived(match[bias], "shifted", match[bias].data + match[shift].data)
        return ops.add(match[product], total)

    def add_negated(match: Match) -> Term:
        negated = _derived(match[shift], "negative", -match[shift].data)
        return ops.add(match.root.args[0], negated)

    return [
        Rule("scale-weights", ops.multiply(product, scale), scale_weights, when=can_scale),
        Rule("scale-bias", ops.multiply(biased, scale), scale_bias, when=can_scale),
        Rule("merge-shifts", ops.add(biased, shift), merge_shifts, when=can_fold),
        Rule("subtract-as-add", ops.subtract(product, shift), add_negated, when=can_fold),
        Rule("subtract-as-add", ops.subtract(biased, shift), add_negated, when=can_fold),
    ]


def _is_per_channel(constant: Constant, layer: Binding) -> bool:
    """Whether it is finite, and varies along nothing but the layer's output channels."""
    shape = layer.result.type.shape
    if constant.type.rank > len(shape):
        return False
    channel_axis = 1 if is_channels_first(layer) else len(shape) - 1
    sizes = enumerate(constant.type.shape, start=len(shape) - constant.type.rank)
    fits = all(size == 1 or (axis == channel_axis and size == shape[axis]) for axis, size in sizes)
    return fits and bool(np.isfinite(constant.data).all())


def _derived(source: Constant, step: str, data: Array) -> Constant:
    return Constant(derived_name(source, step), np.asarray(data, source.data.dtype))


RULES = (
    Rule(
        "batch-norm-as-scale-and-shift",
        ops.batch_norm(x, scale, shift, mean, variance, epsilon=epsilon),
        as_scale_and_shift,
    ),
    *rules_for(ops.conv(x, weights, **any_attributes(ops.conv))),
    *rules_for(ops.matmul(x, weights)),
)


@graph_pass(opt_level=2)
def FoldBatchNorm(function: GraphFunction) -> GraphFunction:
    """Fold batch norms, and other scales and shifts per channel, into the weights before them."""
    return rewrite(function, RULES)
