"""Operators that are defined by other nodes: a model's own functions, and those of the standard.

The standard spells out many of its newer operators, such as Attention, in terms of older ones.
Those need no converter: the importer reads the definition in the node's place.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError

from tensorglass.compiler.frontends.onnx.node import Node
from tensorglass.compiler.frontends.onnx.registry import DEFAULT_DOMAINS, check_schema, find_schema
from tensorglass.compiler.frontends.onnx.tensors import code_of
from tensorglass.compiler.ir.values import Operand

Schema = Any  # an onnx.defs.OpSchema, whose stubs leave out all that concerns bodies


class Functions:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._local = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._versions = {each.domain: each.version for each in model.opset_import}

    def local(self, call: NodeProto) -> FunctionProto | None:
        return self._local.get((call.domain, call.op_type, call.overload))

    def defines(self, call: NodeProto, opset: int) -> bool:
        return self.local(call) is not None or self._schema(call, opset) is not None

    def body(self, node: Node, inputs: Sequence[Operand | None], opset: int) -> FunctionProto:
        """The function that `node` calls, with the node's attributes filled in."""
        call, function = node.proto, FunctionProto()
        if local := self.local(call):
            function.CopyFrom(local)
            defaults = list(local.attribute_proto)
        else:
            schema = self._schema(call, opset)
            assert schema is not None
            check_schema(node, schema, opset)
            function.ParseFromString(_standard_body(node, schema, inputs, opset))
            defaults = [each.default_value for each in schema.attributes.values()]
        if len(call.input) > len(function.input) or any(call.output[len(function.output) :]):
            raise node.invalid("has more inputs or outputs than its definition")
        given = {name for name, x in zip(function.input, inputs, strict=False) if x is not None}
        attributes = {each.name: each for each in (*defaults, *call.attribute) if each.type}
        _specialize(function.node, attributes, absent=set(function.input) - given)
        return function

    def _schema(self, call: NodeProto, opset: int) -> Schema | None:
        version = opset if call.domain in DEFAULT_DOMAINS else self._versions.get(call.domain, 0)
        schema = find_schema(call.op_type, version, call.domain)
        return schema if schema and has_body(schema) else None


def has_body(schema: Schema) -> bool:
    return bool(_body_opsets(schema))


def opset_of(function: FunctionProto, default: int) -> int:
    versions = (each.version for each in function.opset_import if each.domain in DEFAULT_DOMAINS)
    return max(versions, default=default)


def _body_opsets(schema: Schema) -> list[int]:
    return [*schema.function_opset_versions, *schema.context_dependent_function_opset_versions]


def _standard_body(
    node: Node, schema: Schema, inputs: Sequence[Operand | None], opset: int
) -> bytes:
    """An operator has a body for each of several opsets. Some depend on the node and its types."""
    available = _body_opsets(schema)
    version = max((each for each in available if each <= opset), default=min(available))
    if version in schema.function_opset_versions:
        return bytes(schema.get_function_with_opset_version(version))
    types = [_type_proto(x).SerializeToString() for x in inputs]
    build = schema.get_context_dependent_function_with_opset_version
    try:
        body: bytes = build(version, node.proto.SerializeToString(), types)
    except (RuntimeError, ValueError, ValidationError, InferenceError) as error:
        reason = str(error).rpartition("] ")[2].rstrip(".")
        raise node.invalid(f"is not defined for these inputs and attributes: {reason}") from None
    if not body:
        raise node.invalid("is not defined for these inputs and attributes")
    return body


def _type_proto(x: Operand | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    sizes = [size if isinstance(size, int) else str(size) for size in x.type.shape]
    return onnx.helper.make_tensor_type_proto(code_of(x.type.dtype), sizes)


def _specialize(
    nodes: Sequence[NodeProto], attributes: Mapping[str, AttributeProto], absent: set[str]
) -> None:
    """Replace references to the caller's attributes, and blank the inputs that it left out."""
    for node in nodes:
        node.input[:] = ["" if name in absent else name for name in node.input]
        for attribute in list(node.attribute):
            if attribute.ref_attr_name in attributes:
                name = attribute.name
                attribute.CopyFrom(attributes[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                node.attribute.remove(attribute)
            else:
                _specialize(attribute.g.node, attributes, absent)
