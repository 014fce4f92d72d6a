"""Following the small types through a graph, so that no operator takes a code for a number."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from onnx import GraphProto, NodeProto

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.ordering import execution_order
from tensorglass.compiler.frontends.onnx.registry import Converter
from tensorglass.compiler.frontends.onnx.small_types.coding import decode
from tensorglass.compiler.frontends.onnx.small_types.converters import SMALL_CONVERTERS
from tensorglass.compiler.frontends.onnx.small_types.formats import (
    SMALL_TYPES,
    SmallType,
    small_type_of,
)

# These only move the elements of their first input, which works as well on codes.
MOVERS = ("Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")

Types = Sequence[SmallType | None]


def with_small_types(
    graph: GraphProto,
    spans: Sequence[Span],
    found: Sequence[Converter | None],
    given: Iterable[str],
) -> list[Converter | None]:
    """The converters for a graph's nodes, with others for those that meet a small type."""
    known, converters = _declared(graph), list(found)
    for position in execution_order(graph.node, spans, given):
        node, span, usual = graph.node[position], spans[position], found[position]
        for small in _in_subgraphs(node, known):
            raise _refusal(f"A subgraph of {node.op_type}", small, span)
        inputs = [known.get(name) for name in node.input]
        result = None
        if usual and node.op_type in SMALL_CONVERTERS:
            result = _result_type(node, inputs, span)
            if result or any(inputs):
                converters[position] = _decoding(usual, inputs, result)
        elif usual and node.op_type in MOVERS and not any(inputs[1:]):
            result = next(iter(inputs), None)
        elif any(inputs):
            raise _refusal(node.op_type, next(filter(None, inputs)), span)
        if result:
            known.update(dict.fromkeys(filter(None, node.output), result))
    return converters


def _declared(graph: GraphProto) -> dict[str, SmallType]:
    types = {info.name: small_type_of(info) for info in graph.input}
    types |= {tensor.name: SMALL_TYPES.get(tensor.data_type) for tensor in graph.initializer}
    return {name: small for name, small in types.items() if small}


def _in_subgraphs(node: NodeProto, outer: dict[str, SmallType]) -> Iterator[SmallType]:
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        yield from _declared(body).values()
        yield from (outer[info.name] for info in body.output if info.name in outer)
        for inner in body.node:
            yield from (outer[name] for name in inner.input if name in outer)
            yield from _in_subgraphs(inner, outer)


def _result_type(node: NodeProto, inputs: Types, span: Span) -> SmallType | None:
    numbers = {attribute.name: attribute.i for attribute in node.attribute}
    if node.op_type == "Cast":
        return SMALL_TYPES.get(numbers.get("to", 0))
    first, second, zero_point, *_ = [*inputs, None, None, None]
    if node.op_type == "CastLike":
        return second
    is_quantising = node.op_type == "QuantizeLinear"
    stated = numbers.get("output_dtype")
    quantised = (SMALL_TYPES.get(stated) if stated else zero_point) if is_quantising else first
    if any(node.input[2:]) and zero_point != quantised:
        cause = f"{node.op_type} has a zero point of another type than its quantised elements."
        raise DiagnosticError(cause, span, "The model is invalid; export it again.")
    return quantised if is_quantising else None


def _decoding(usual: Converter, types: Types, result: SmallType | None) -> Converter:
    def convert(node: Node, *inputs: Tensor, **attributes: Any) -> Tensor:
        pairs = zip(inputs, types, strict=True)
        numbers = (decode(node, x, small) if small else x for x, small in pairs)
        return SMALL_CONVERTERS[node.proto.op_type](node, result, *numbers, **attributes)

    return Converter(usual.since, convert)


def _refusal(user: str, small: SmallType, span: Span) -> DiagnosticError:
    return DiagnosticError(
        f"{user} has the element type {small.name}, which is not supported there.",
        span,
        "Put a Cast or a DequantizeLinear before it.",
    )
