"""Operators that fold whole axes."""

from collections.abc import Callable

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import product
from tensorglass.compiler.frontends.onnx.node import Node, Setting
from tensorglass.compiler.frontends.onnx.registry import converter
from tensorglass.compiler.ir.operator import Operator, Term
from tensorglass.compiler.ir.values import MAX_ELEMENTS, Operand
from tensorglass.compiler.ops.checks import as_axis

REDUCTIONS: dict[str, Callable[..., Term]] = {
    "ReduceL1": lambda x, **attrs: ops.sum(ops.abs(x), **attrs),
    "ReduceL2": lambda x, **attrs: ops.sqrt(ops.sum(ops.multiply(x, x), **attrs)),
    "ReduceLogSum": lambda x, **attrs: ops.log(ops.sum(x, **attrs)),
    "ReduceMax": ops.max,
    "ReduceMean": ops.mean,
    "ReduceMin": ops.min,
    "ReduceProd": ops.prod,
    "ReduceSum": ops.sum,
    "ReduceSumSquare": lambda x, **attrs: ops.sum(ops.multiply(x, x), **attrs),
}
EXTREMES = {"ArgMax": ops.max, "ArgMin": ops.min}
GLOBAL_POOLS = {"GlobalAveragePool": ops.mean, "GlobalMaxPool": ops.max}
SOFTMAXES = {"LogSoftmax": ops.log_softmax, "Softmax": ops.softmax}


def reducing(formula: Callable[..., Term]) -> Callable[..., Term]:
    def convert(
        node: Node,
        x: Operand,
        axes: Setting | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Term:
        given = [] if axes is None else node.integers(axes, "axes")
        chosen = given if given or noop_with_empty_axes else None
        return formula(x, axes=chosen, keepdims=bool(keepdims))

    return convert


def locating(extreme: Operator) -> Callable[..., Term]:
    """Find the extreme, and then its first or last place. As in NumPy, NaN beats any number."""

    def convert(
        node: Node, x: Operand, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Term:
        axis = as_axis(axis, x.type.rank)
        size, trailing = x.type.shape[axis], (1,) * (x.type.rank - 1 - axis)
        is_extreme = ops.equal(x, extreme(x, axes=axis, keepdims=True))
        is_found = ops.logical_or(is_extreme, ops.logical_not(ops.equal(x, x)))
        places = ops.reshape(ops.arange(size=size), shape=(size, *trailing))
        choose, never = (ops.max, 0) if select_last_index else (ops.min, MAX_ELEMENTS)
        return choose(ops.where(is_found, places, never), axes=axis, keepdims=bool(keepdims))

    return convert


def pooling_globally(op: Operator) -> Callable[..., Term]:
    return lambda node, x: op(x, axes=tuple(range(2, x.type.rank)), keepdims=True)


def along_one_axis(op: Operator) -> Callable[..., Term]:
    return lambda node, x, *, axis=-1: op(x, axis=axis)


def along_trailing_axes(op: Operator) -> Callable[..., Term]:
    """Before opset 13, a softmax took all the axes from `axis` on as one row."""

    def convert(node: Node, x: Operand, *, axis: int = 1) -> Term:
        shape, axis = x.type.shape, as_axis(axis, x.type.rank)
        if axis == x.type.rank - 1:
            return op(x, axis=axis)
        rows = ops.reshape(x, shape=(*shape[:axis], product(shape[axis:])))
        return ops.reshape(op(rows, axis=axis), shape=shape)

    return convert


for op_type, formula in REDUCTIONS.items():
    converter(op_type)(reducing(formula))
for op_type, op in EXTREMES.items():
    converter(op_type)(locating(op))
for op_type, op in GLOBAL_POOLS.items():
    converter(op_type)(pooling_globally(op))
for op_type, op in SOFTMAXES.items():
    converter(op_type, since=1)(along_trailing_axes(op))
    converter(op_type, since=13)(along_one_axis(op))


@converter("CumSum")
def cumulative_sum(
    node: Node, x: Operand, axis: Operand, *, exclusive: int = 0, reverse: int = 0
) -> Term:
    """y[i] is the sum of the x[j] with j <= i. That is quadratic, which suits position numbers."""
    along = as_axis(node.scalar(axis, "axis"), x.type.rank)
    shape = x.type.shape
    counter, trailing = ops.arange(size=shape[along]), (1,) * (len(shape) - 1 - along)
    i = ops.reshape(counter, shape=(shape[along], 1, *trailing))
    j = ops.reshape(counter, shape=(shape[along], *trailing))
    precedes = ops.less if exclusive else ops.less_equal
    is_included = precedes(i, j) if reverse else precedes(j, i)
    terms = ops.reshape(x, shape=(*shape[:along], 1, *shape[along:]))
    return ops.sum(ops.where(is_included, terms, 0), axes=along + 1)
