"""The types of a graph's inputs, and the bounds of their symbolic sizes."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.frontends.pytorch.sizes import Sizes, expression_of
from tensorglass.compiler.frontends.pytorch.tensors import dtype_of
from tensorglass.compiler.ir.graph import SizeRange
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.values import MAX_ELEMENTS, TensorType

SizeNames = Mapping[tuple[str, int], str]  # by input and axis: what the user called that size


def _shape(node: torch.fx.Node) -> tuple[Any, ...]:
    return tuple(getattr(node.meta["val"], "shape", ()))


def input_types(
    inputs: Sequence[torch.fx.Node], given: SizeNames, sizes: Sizes, names: NameSupply
) -> list[TensorType]:
    """Each symbolic size is a symbol. One such as 2 * n has its own, and is checked later."""
    axes = [(node.name, axis, size) for node in inputs for axis, size in enumerate(_shape(node))]
    symbolic = [each for each in axes if getattr(expression_of(each[2]), "free_symbols", None)]
    symbols: dict[Any, Var] = {}
    for name, axis, size in sorted(symbolic, key=lambda each: not expression_of(each[2]).is_Symbol):
        if (expression := expression_of(size)) not in symbols:
            symbols[expression] = Var(names.fresh(given.get((name, axis), f"{name}_size{axis}")))
            sizes.learn(size, symbols[expression])

    def dimension(size: Any) -> Dim:
        return symbols[expression_of(size)] if expression_of(size) in symbols else int(size)

    return [TensorType(map(dimension, _shape(n)), dtype_of(n.meta["val"])) for n in inputs]


def input_bounds(
    inputs: Sequence[torch.fx.Node],
    types: Sequence[TensorType],
    given: SizeNames,
    ranges: Mapping[Any, Any],
) -> list[SizeRange]:
    bounds: dict[Var, SizeRange] = {}
    for node, type_ in zip(inputs, types, strict=True):
        for axis, (size, dim) in enumerate(zip(_shape(node), type_.shape, strict=True)):
            if isinstance(dim, Var) and (allowed := ranges.get(expression_of(size))):
                lowest, highest = max(allowed.lower, 0), min(allowed.upper, MAX_ELEMENTS)
                # Tracing supposes that a size is at least 2, but PyTorch lets 1 through later.
                if lowest == 2 and (node.name, axis) not in given:
                    lowest = 1
                bounds.setdefault(dim, SizeRange(dim, int(lowest), int(highest)))
    return [each for each in bounds.values() if (each.lowest, each.highest) != (0, MAX_ELEMENTS)]


def assumptions(inputs: Sequence[torch.fx.Node]) -> list[Any]:
    """What tracing took for granted about the inputs' sizes, as at each `if x.shape[0] % 2`."""
    values = [each for node in inputs for each in (node.meta["val"], *_shape(node))]
    symbolic = [each for each in values if isinstance(each, torch.SymInt)]
    if not symbolic:
        return []
    symbols = set().union(*(expression_of(each).free_symbols for each in symbolic))
    environment = symbolic[0].node.shape_env
    conditions = dict.fromkeys(environment.replace(guard.expr) for guard in environment.guards)
    return [each for each in conditions if each.free_symbols and each.free_symbols <= symbols]
