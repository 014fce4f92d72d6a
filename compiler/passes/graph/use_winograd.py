"""Compute 3x3 convolutions by Winograd's method, where that is cheaper.

Before:                              After:
    y = conv(x, const("w"))              a = winograd_input(x, tile=4)
                                         b = matmul(a, const("w.winograd"))
                                         c = winograd_output(b)
                                         d = ...            # the tiles, put together again
                                         y = repair_conv(d, x, const("w"))

The method mixes all the pixels of a tile, so one NaN or infinity would spoil results whose windows
do not hold it. A spoilt result is never finite, so `repair_conv` computes just those directly.

Runs once the channels are last, the padding is separate, and the weights are plain constants.
"""

from math import ceil

from tensorglass.compiler import ops
from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.operator import Term
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.ops.winograd import PLAIN, POINTS, transform_weights
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.rewriting.constants import derived_name
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings

# Costs, in multiply-adds of a register tile.
_FETCHING_A_WEIGHT = 18  # from main memory, while the multiplications go on
_TRANSFORMING_AN_ELEMENT = 24
_WORTHWHILE = 0.8  # it takes more memory and more kernels, so it has to win clearly


@graph_pass(opt_level=2)
def UseWinograd(function: GraphFunction) -> GraphFunction:
    """Compute 3x3 convolutions with fewer multiplications, where that is cheaper."""
    return rewrite_bindings(function, winograd)


def winograd(binding: Binding, graph: Rewriter) -> Term | None:
    if binding.op is not ops.conv or dict(binding.attrs) != PLAIN:
        return None
    if binding.result.place.is_gpu:
        return None  # the costs below are a CPU's
    x, w = binding.args
    if not isinstance(w, Constant) or w.type.shape[:2] != (3, 3) or w.type.dtype != "f32":
        return None
    _, height, width, _ = binding.result.type.shape
    if not isinstance(height, int) or not isinstance(width, int) or w.data.size == 0:
        return None
    costs = {tile: relative_cost(tile, height, width, *w.data.shape[2:]) for tile in POINTS}
    tile = min(costs, key=costs.__getitem__)
    is_cheaper = costs[tile] < _WORTHWHILE
    verdict = "uses Winograd's method" if is_cheaper else "stays direct"
    estimate = f"tiles of {tile} by {tile} are estimated at {costs[tile]:.0%} of the direct cost"
    remark(f"{binding.result.name} {verdict}: {estimate}.", binding.origins)
    return in_tiles(x, w, tile, height, width) if is_cheaper else None


def relative_cost(tile: int, height: int, width: int, channels: int, outputs: int) -> float:
    patches, points = ceil(height / tile) * ceil(width / tile), (tile + 2) ** 2
    products = points * channels * outputs * max(patches, _FETCHING_A_WEIGHT)
    transforms = points * patches * (channels + outputs) * _TRANSFORMING_AN_ELEMENT
    direct = 9 * channels * outputs * max(height * width, _FETCHING_A_WEIGHT)
    return (products + transforms) / direct


def in_tiles(x: Operand, w: Constant, tile: int, height: int, width: int) -> Term:
    batch, outputs = x.type.shape[0], w.type.shape[3]
    down, across = ceil(height / tile), ceil(width / tile)
    whole = ops.pad(x, widths=((0, 0), (0, -height % tile), (0, -width % tile), (0, 0)))
    weights = Constant(derived_name(w, "winograd"), transform_weights(w.data, tile))
    tiles = ops.winograd_output(ops.matmul(ops.winograd_input(whole, tile=tile), weights))
    grid = ops.reshape(tiles, shape=(batch, down, across, tile, tile, outputs))
    in_order = ops.transpose(grid, axes=(0, 1, 3, 2, 4, 5))
    image = ops.reshape(in_order, shape=(batch, down * tile, across * tile, outputs))
    estimate = ops.slice(image, starts=(0, 0, 0, 0), stops=(None, height, width, None))
    return ops.repair_conv(estimate, whole, w)
