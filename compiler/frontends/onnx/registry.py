"""The table of converters, and the checks that let each of them trust its arguments.

A converter takes the `Node`, then the node's inputs in order (None for one left out), then its
attributes by name. It returns a term for each output. An attribute that is not in its signature
is refused, so none can be ignored by accident.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import onnx.defs

from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.runtime.core.once import cached_property

Function = TypeVar("Function", bound=Callable[..., Any])

DEFAULT_DOMAINS = ("", "ai.onnx")


@dataclass(frozen=True)
class Converter:
    since: int  # the first opset that it is right for
    convert: Callable[..., Any]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.convert)

    def takes(self, attribute: str) -> bool:
        """One with `**attributes` hands them all on to another converter."""
        parameters = self.signature.parameters
        return attribute in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


CONVERTERS: dict[str, list[Converter]] = {}


def converter(op_type: str, since: int = 1) -> Callable[[Function], Function]:
    def register(convert: Function) -> Function:
        CONVERTERS.setdefault(op_type, []).append(Converter(since, convert))
        return convert

    return register


def find_converter(proto: onnx.NodeProto, opset: int) -> Converter | None:
    if proto.domain not in DEFAULT_DOMAINS or proto.op_type not in CONVERTERS:
        return None
    if find_schema(proto.op_type, opset) is None:
        return None
    suitable = [each for each in CONVERTERS[proto.op_type] if each.since <= opset]
    return max(suitable, key=lambda each: each.since, default=None)


@cache
def find_schema(op_type: str, opset: int, domain: str = "") -> onnx.defs.OpSchema | None:
    if not 0 < opset <= onnx.defs.onnx_opset_version():
        return None
    try:
        return onnx.defs.get_schema(op_type, opset, "" if domain in DEFAULT_DOMAINS else domain)
    except onnx.defs.SchemaError:
        return None


def check_node(node: Node, opset: int, found: Converter) -> None:
    """Hold a node to the standard's description of its operator, and to what we implement."""
    schema = find_schema(node.proto.op_type, opset)
    assert schema is not None
    check_schema(node, schema, opset)
    for attribute in node.proto.attribute:
        if not found.takes(attribute.name):
            raise node.unsupported(f"the attribute {attribute.name}")


def check_schema(node: Node, schema: onnx.defs.OpSchema, opset: int) -> None:
    proto = node.proto
    if not schema.min_input <= len(proto.input) <= schema.max_input:
        raise node.invalid(f"cannot take {len(proto.input)} input(s) in opset {opset}")
    if not schema.min_output <= len(proto.output) <= schema.max_output:
        raise node.invalid(f"cannot have {len(proto.output)} output(s) in opset {opset}")
    formals = schema.inputs
    for position, name in enumerate(proto.input):
        formal = formals[min(position, len(formals) - 1)]
        if not name and formal.option != schema.FormalParameterOption.Optional:
            raise node.invalid(f"lacks its input {formal.name}")
    described = schema.attributes
    for attribute in proto.attribute:
        if attribute.name not in described:
            raise node.invalid(f"has no attribute {attribute.name} in opset {opset}")
        expected: Any = described[attribute.name].type  # an enum that the stubs leave bare
        if attribute.type != expected.value or attribute.ref_attr_name:
            raise node.invalid(f"has an attribute {attribute.name} of the wrong type")
    present = {attribute.name for attribute in proto.attribute}
    for name, description in described.items():
        if description.required and name not in present:
            raise node.invalid(f"lacks its attribute {name}")
