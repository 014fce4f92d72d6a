"""Numbers that can be laid over the graph. To add one, decorate a function of a node with `metric`.

A group shows the sum over its nodes. A symbolic size counts as 1, and the view says so.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from tensorglass.compiler import te
from tensorglass.compiler.arith.dims import Dim, as_dim, evaluate_dim, substitute_dim, symbols_of
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.calls import bind_sizes
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Constant, TensorType
from tensorglass.compiler.te.operators import tensor_of
from tensorglass.workbench.views.graph.nodes import Node

Measure = Callable[[Node], Dim]


@dataclass(frozen=True)
class Metric:
    title: str
    unit: str  # takes the prefixes k, M, G and so on
    measure: Measure


METRICS: dict[str, Metric] = {}


def metric(title: str, unit: str) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        METRICS[measure.__name__] = Metric(title, unit, measure)
        return measure

    return register


def as_number(amount: Dim) -> int:
    return max(0, evaluate_dim(amount, dict.fromkeys(symbols_of([amount]), 1)))


@metric("Bytes written", "B")
def written(node: Node) -> Dim:
    op = node.binding.op if node.binding else None
    is_view = isinstance(op, Operator) and op.is_view and node.callee is None
    if is_view or not node.is_stored:
        return 0
    return as_dim(sum(result.type.nbytes for result in node.results))


@metric("Bytes of weights", "B")
def weights(node: Node) -> Dim:
    return sum(arg.data.nbytes for arg in node.args if isinstance(arg, Constant))


@metric("Operations", "FLOP")
def operations(node: Node) -> Dim:
    if node.binding and isinstance(node.binding.op, Operator):
        types = tuple(arg.type for arg in node.args)
        return _flops(node.binding.op, types, node.binding.attrs, node.results[0].type)
    if node.binding and isinstance(node.callee, Kernel):
        sizes = bind_sizes(node.callee, [arg.type for arg in node.args], node.binding.attrs)
        return substitute_dim(count_flops(node.callee), sizes)
    return 0


@lru_cache(maxsize=4096)
def _flops(op: Operator, types: tuple[TensorType, ...], attrs: Attrs, result: TensorType) -> Dim:
    """Those of the operator's naive kernel, or of the operators that it decomposes into."""
    if op.compute:
        inputs = [te.placeholder(each.shape, each.dtype) for each in types]
        return count_flops(te.kernel(inputs, tensor_of(op, inputs, attrs, result, "y")))
    if not op.decompose:
        return 0
    builder = GraphBuilder()
    builder.emit(op.decompose(*(builder.new_value("x", each) for each in types), **attrs))
    counts = (
        _flops(each.op, tuple(arg.type for arg in each.args), each.attrs, each.result.type)
        for each in builder.bindings
        if isinstance(each.op, Operator)
    )
    return as_dim(sum(counts))
