"""From a graph of ATen operators to a module, one node at a time.

PyTorch has traced the dtype and the shape of every node. Each of our results is held to those, so
a converter need not know how dtypes are promoted, and equal sizes are spelled alike.
"""

import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import symbols_of
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.pytorch.converters.creation import require
from tensorglass.compiler.frontends.pytorch.inputs import (
    SizeNames,
    assumptions,
    input_bounds,
    input_types,
)
from tensorglass.compiler.frontends.pytorch.node import Node
from tensorglass.compiler.frontends.pytorch.origins import Locator
from tensorglass.compiler.frontends.pytorch.refusals import (
    arguments_by_name,
    refuse_training,
    refuse_unsupported,
)
from tensorglass.compiler.frontends.pytorch.registry import find_converter
from tensorglass.compiler.frontends.pytorch.sizes import Sizes, expression_of
from tensorglass.compiler.frontends.pytorch.tensors import (
    Complex,
    dtype_of,
    held_by_model,
    is_complex,
    real_dtype_of,
)
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.graph import Branch, GraphFunction, SizeRange
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.runtime.core.resources import within_resources

# These say where and how a result is stored, or give its dtype, which the trace does too.
_STORAGE_OPTIONS = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
TRACED = (torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool)
_COND = torch.ops.higher_order.cond


@within_resources("import the model")
def import_graph(
    graph: torch.fx.GraphModule,
    title: str,
    weights: Mapping[str, Constant | Complex | None],
    size_names: SizeNames,
    ranges: Mapping[Any, Any] | None,
) -> IRModule:
    """The inputs that are not `weights` or plain values become the parameters of "main".

    Its results are the outputs that are not plain values. `ranges` bounds the symbolic sizes, and
    is None if it is PyTorch that checks the sizes before each call.
    """
    spans = dict(_located_calls(graph, Locator(title)))
    refuse_training(spans)
    refuse_unsupported(spans, known=(operator.getitem, _COND))
    origin = Span(title)
    main = _Function("main", origin, spans, Sizes(), GraphBuilder(), {})
    inputs = []
    for node in graph.graph.find_nodes(op="placeholder"):
        if node.name in weights:
            main.values[node] = weights[node.name]
        elif isinstance(node.meta.get("val"), TRACED):
            inputs.append(node)
        else:
            main.values[node] = node.meta.get("val")
    with located_at((origin,)):
        types = input_types(inputs, size_names, main.sizes, main.builder.names)
        params = [main.builder.new_value(n.name, t) for n, t in zip(inputs, types, strict=True)]
        for node, param in zip(inputs, params, strict=True):
            main.values[node] = main.settle(main.node(node), param, node.meta["val"])
        for condition in assumptions(inputs) if ranges is not None else ():
            main.check(condition, inputs)
        results = main.convert(graph)
    if not results:
        raise DiagnosticError("The model returns no tensor.", origin, "Return what it computes.")
    bounds = input_bounds(inputs, types, size_names, ranges or {})
    return IRModule([*main.outlined.values(), main.finish(params, results, bounds)])


def _located_calls(
    graph: torch.fx.GraphModule, locator: Locator
) -> Iterator[tuple[torch.fx.Node, Span]]:
    for path, part in graph.named_modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            if node.op == "call_function":
                yield node, locator.span_of(node, f"{path}.{node.name}" if path else node.name)


@cache
def _size_arguments(op: Any) -> list[str]:
    """Only the text of a schema tells a size from another integer."""
    return re.findall(r"SymInt\S* (\w+)", str(op._schema))


class _Function:
    """Builds "main", or one arm of a `torch.cond`."""

    def __init__(
        self,
        name: str,
        origin: Span,
        spans: Mapping[torch.fx.Node, Span],
        sizes: Sizes,
        builder: GraphBuilder,
        outlined: dict[str, GraphFunction],
    ) -> None:
        self.name = name
        self.origin = origin
        self.spans = spans
        self.sizes = sizes
        self.builder = builder
        self.outlined = outlined  # the module's other functions
        self.values: dict[torch.fx.Node, Any] = {}

    def node(self, fx: torch.fx.Node) -> Node:
        return Node(fx, self.spans.get(fx, self.origin), self.builder, self.sizes, self.outlined)

    def finish(
        self, params: Sequence[Value], results: Sequence[Operand], bounds: Sequence[SizeRange] = ()
    ) -> GraphFunction:
        body = tuple(params), tuple(self.builder.bindings), tuple(results)
        return GraphFunction(self.name, *body, tuple(bounds), origins=(self.origin,))

    def check(self, condition: Any, inputs: Sequence[torch.fx.Node]) -> None:
        """The graph is right only for sizes that meet the condition, so others are an error."""
        for fx in inputs:
            if expression_of(fx.meta["val"]) in condition.free_symbols:
                self.name_size(fx)
        text = re.sub(r"\w+", lambda word: self.sizes.spelling(word[0]), str(condition))
        if (truth := self.sizes.of_expression(condition)) is None:
            cause = f"The model's code depends on whether {text}, which cannot be checked."
            raise DiagnosticError(cause, remedy="Fix those sizes, or compare whole numbers.")
        span = Span(self.origin.source, node=f"traced only for {text}")
        require(replace(self.node(inputs[0]), span=span), truth)

    def convert(self, graph: torch.fx.GraphModule) -> list[Operand]:
        """Emit the whole graph, whose inputs have their values, and return its results."""
        for fx in graph.graph.nodes:
            if fx.op == "get_attr":
                held = operator.attrgetter(fx.target)(graph)  # the graph of an arm, or a tensor
                is_tensor = isinstance(held, torch.Tensor)
                self.values[fx] = held_by_model(fx.target, held) if is_tensor else held
            elif fx.op == "call_function":
                with located_at((self.spans[fx],)):
                    self.values[fx] = self.call(self.node(fx))
        [output] = graph.graph.find_nodes(op="output")
        leaves = pytree.tree_leaves(output.args[0])
        returned = [self.node(fx) for fx in leaves if isinstance(fx, torch.fx.Node)]
        dtypes = [dtype_of(node.example) for node in returned]
        pairs = zip(returned, dtypes, strict=True)
        return [node.emit(node.operand(self.values[node.fx], dtype)) for node, dtype in pairs]

    def call(self, node: Node) -> Any:
        fx, traced = node.fx, node.fx.meta.get("val")
        if expression_of(traced) is not None and (size := self.sizes.of(traced)) is not None:
            return size
        if isinstance(traced, int | float):
            return traced
        if fx.target is operator.getitem:
            source, position = fx.args
            result = self.values[source].get(position)
            if result is None and fx.users:
                raise self.node(source).unsupported(f"its result number {position}")
            return result
        if fx.target is _COND:
            converted = self.branch(node, *self.values_of(fx.args))
        else:
            convert = find_converter(fx)
            assert convert is not None
            args, kwargs = self.arguments(node)
            converted = convert(node, *args, **kwargs)
        if not isinstance(traced, tuple | list):
            return None if converted is None else self.settle(node, converted, traced)
        pairs = enumerate(zip(converted, traced, strict=False))
        return {at: self.settle(node, *pair) for at, pair in pairs if node.uses_result(at)}

    def values_of(self, argument: Any) -> Any:
        return torch.fx.node.map_arg(argument, self.values.__getitem__)

    def arguments(self, node: Node) -> tuple[list[Any], dict[str, Any]]:
        if not isinstance(node.fx.target, torch._ops.OpOverload):  # Python's, on numbers
            return self.values_of(node.fx.args), {}
        args, kwargs, given = [], {}, arguments_by_name(node.fx)
        for formal in node.fx.target._schema.arguments:
            if formal.name in _size_arguments(node.fx.target):
                torch.fx.node.map_arg(given[formal.name], self.name_size)
            if not formal.kwarg_only:
                args.append(self.values_of(given[formal.name]))
            elif formal.name not in _STORAGE_OPTIONS:
                kwargs[formal.name] = self.values_of(given[formal.name])
        return args, kwargs

    def name_size(self, fx: torch.fx.Node) -> None:
        """A number that came out of a tensor is about to serve as a size."""
        if isinstance(self.values[fx], Tensor):
            self.values[fx] = self.node(fx).as_size(self.values[fx])
            self.sizes.learn(fx.meta["val"], self.values[fx])

    def settle(self, node: Node, term: Any, traced: Any) -> Any:
        """Emit a result, with the dtype and the sizes that PyTorch found for it."""
        if not isinstance(traced, torch.Tensor) and (size := self.sizes.of(traced)) is not None:
            return size
        if isinstance(term, Complex):
            real, imaginary = (self.settle(node, part, traced) for part in term.parts)
            return Complex(real, imaginary) if is_complex(traced) else real
        result = node.operand(term, real_dtype_of(traced))
        shape = tuple(getattr(traced, "shape", ()))
        if not shape and result.type.rank:  # PyTorch lets a scalar stand for a vector of one
            result = ops.reshape(result, shape=())
        for size, dim in zip(shape, result.type.shape, strict=False):
            self.sizes.learn(size, dim)
        known = enumerate(map(self.sizes.of, shape))
        dims = {axis: dim for axis, dim in known if dim is not None}
        result = node.emit(node.fit(result, dims))
        found = result.type.shape
        if len(found) != len(shape) or any(found[axis] != dim for axis, dim in dims.items()):
            raise node.unsupported(f"the result {shape}, which we make {found},")
        return result

    def branch(
        self,
        node: Node,
        condition: Any,
        then: torch.fx.GraphModule,
        otherwise: torch.fx.GraphModule,
        operands: Sequence[Any],
    ) -> list[Operand]:
        traced = node.fx.meta["val"]
        if any(isinstance(each, Complex) for each in operands):
            raise node.unsupported("complex operands", "Pass them through torch.view_as_real.")
        # Sizes that differ between the arms have new symbols, which get their values afterwards.
        hidden = [any(self.sizes.of(s) is None for s in getattr(t, "shape", ())) for t in traced]
        arms = {}
        for side, graph in (("then", then), ("else", otherwise)):
            arm = self.arm(f"{self.name}_{node.fx.name}_{side}", node.span, graph, operands, hidden)
            arms[arm.name] = arm
        self.outlined.update(arms)
        test = node.emit(node.operand(condition, "bool"))
        args = [test, *(each for each in operands if isinstance(each, Value))]
        sizes = {var.name: var for arm in arms.values() for var in explicit_sizes(arm)}
        results = self.builder.control(Branch(*arms), arms, args, sizes, (node.span,))

        def revealed(result: Value, rank: int) -> Operand:
            shape = [node.new_size() for _ in range(rank)]
            return node.emit(ops.reveal_shape(result, shape=shape))

        parts = zip(results, traced, hidden, strict=True)
        return [revealed(each, t.ndim) if is_hidden else each for each, t, is_hidden in parts]

    def arm(
        self,
        name: str,
        origin: Span,
        graph: torch.fx.GraphModule,
        operands: Sequence[Any],
        hidden: Sequence[bool],
    ) -> GraphFunction:
        """Weights and sizes are not passed to an arm: it uses them where they are."""
        builder = GraphBuilder(var.name for var in symbols_of(self.sizes.known.values()))
        sizes = Sizes(copy(self.sizes.known))
        arm = _Function(name, origin, self.spans, sizes, builder, self.outlined)
        params = []
        for fx, operand in zip(graph.graph.find_nodes(op="placeholder"), operands, strict=True):
            if isinstance(operand, Value):
                params.append(builder.new_value(fx.name, operand.type))
            arm.values[fx] = params[-1] if isinstance(operand, Value) else operand
        results = [
            builder.emit(ops.hide_shape(result), (origin,)) if is_hidden else result
            for result, is_hidden in zip(arm.convert(graph), hidden, strict=True)
        ]
        return arm.finish(params, results)
