"""From an ONNX model to a module, one node at a time.

The importer simplifies nothing. It follows small integer tensors symbolically, to learn the
shapes that nodes such as Reshape are given, but still emits the nodes that compute them:
folding those away is the passes' work, and is there to be watched.
"""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import onnx

from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.frontends.onnx import converters  # noqa: F401  (fills the table)
from tensorglass.compiler.frontends.onnx.expansion import require_bounded
from tensorglass.compiler.frontends.onnx.files import Model, read_model
from tensorglass.compiler.frontends.onnx.functions import Functions, opset_of
from tensorglass.compiler.frontends.onnx.inputs import Shapes, input_types
from tensorglass.compiler.frontends.onnx.node import Node, Subgraph
from tensorglass.compiler.frontends.onnx.ordering import execution_order, free_names, names_read
from tensorglass.compiler.frontends.onnx.partial_values import PartialValues
from tensorglass.compiler.frontends.onnx.registry import (
    DEFAULT_DOMAINS,
    Converter,
    check_node,
    find_converter,
)
from tensorglass.compiler.frontends.onnx.scopes import scope_of
from tensorglass.compiler.frontends.onnx.small_types.formats import (
    SMALL_TYPES,
    codes_of,
    declared_as_codes,
)
from tensorglass.compiler.frontends.onnx.small_types.tracking import with_small_types
from tensorglass.compiler.frontends.onnx.tensors import array_of
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Call
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.runtime.core.errors import BadTypeError, FormatError
from tensorglass.runtime.core.files import PathLike
from tensorglass.runtime.core.resources import within_resources

OLDEST_OPSET = 7  # before it, broadcasting followed other rules
MOST_NODES_LISTED = 20  # for each unsupported operator


@within_resources("import the model")
def from_onnx(path_or_proto: PathLike | onnx.ModelProto, shapes: Shapes | None = None) -> IRModule:
    """Import an ONNX model as a module whose function "main" is the model's graph.

    `shapes` maps input names to shapes. Each size is a number, a name for a symbolic size, or None
    for what the model declares. Sizes that stay open are symbolic.
    """
    if isinstance(path_or_proto, onnx.ModelProto):
        model = Model(path_or_proto, path_or_proto.graph.name or "the model")
    elif isinstance(path_or_proto, str | os.PathLike):
        model = read_model(path_or_proto)
    else:
        raise BadTypeError(
            f"from_onnx cannot import a {type(path_or_proto).__name__}.",
            remedy="Pass the path of an .onnx file, or an onnx.ModelProto.",
        )
    with located_at((Span(model.name),)):
        importer = _Importer(model)
        main = importer.import_graph(shapes)
        module = IRModule([*importer.outlined.values(), main])
    if model.path:
        module.recipe = ("from_onnx", (model.path.absolute(), deepcopy(dict(shapes or {}))))
    return module


class _Importer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.graph = model.proto.graph
        self.opset = _opset_of(model)
        self.functions = Functions(model.proto)
        self.builder = GraphBuilder()
        self.values = PartialValues()
        self.outlined: dict[str, GraphFunction] = {}
        self.is_in_standard_body = False
        self.operands: dict[str, Operand] = {}
        self.outputs = {output.name for output in self.graph.output}
        self.used = self.outputs | _all_read(self.graph.node)

    def import_graph(self, shapes: Shapes | None) -> GraphFunction:
        nodes = list(self.graph.node)
        spans = [
            Span(self.model.name, node=node.name or f"{node.op_type}_{index}", scope=scope_of(node))
            for index, node in enumerate(nodes)
        ]
        require_bounded(nodes, spans, self.functions)
        found = self.find_converters(nodes, spans)
        self.import_initializers(self.model.raw_data)

        # Older exporters list the initializers among the inputs too.
        inputs = [info for info in self.graph.input if info.name not in self.operands]
        names = tuple(info.name for info in inputs)
        if len(set(names)) < len(names):
            raise DiagnosticError(f"Two inputs have the same name: {', '.join(names)}.")
        types = input_types(list(map(declared_as_codes, inputs)), shapes, self.builder.names)
        params = tuple(map(self.builder.new_value, names, types))
        self.operands.update(zip(names, params, strict=True))

        self.import_nodes(nodes, spans, with_small_types(self.graph, spans, found, self.operands))
        if undefined := sorted(self.outputs - self.operands.keys()):
            raise DiagnosticError(f'Nothing defines the output "{undefined[0]}".')
        return GraphFunction(
            "main",
            params,
            tuple(self.builder.bindings),
            tuple(self.operands[output.name] for output in self.graph.output),
            input_names=() if names == tuple(param.name for param in params) else names,
            origins=(Span(self.model.name),),
        )

    def find_converters(
        self, nodes: Sequence[onnx.NodeProto], spans: Sequence[Span]
    ) -> list[Converter | None]:
        """None stands for a node that a function defines."""
        found: list[Converter | None] = []
        missing: defaultdict[str, list[str]] = defaultdict(list)
        for node, span in zip(nodes, spans, strict=True):
            if converter := find_converter(node, self.opset):
                found.append(converter)
            elif self.functions.defines(node, self.opset):
                found.append(None)
            else:
                domain = "" if node.domain in DEFAULT_DOMAINS else f"{node.domain}."
                missing[domain + node.op_type].append(span.node)
        if missing:
            lines = [f"{op_type}: {_listed(names)}" for op_type, names in sorted(missing.items())]
            heading = f"The model (opset {self.opset}) uses operators that are not supported:"
            remedy = "Export it without them, or cut them off with onnx.utils.extract_model."
            for domain in sorted({op_type.rpartition(".")[0] for op_type in missing}):
                if domain and not domain.startswith("ai.onnx"):
                    lines.append(f'The domain "{domain}" is unknown: it is not part of ONNX.')
            raise DiagnosticError("\n    ".join([heading, *lines]), remedy=remedy)
        return found

    def import_initializers(self, raw_data: Mapping[str, memoryview]) -> None:
        if self.graph.sparse_initializer:
            raise DiagnosticError("Sparse weights are not supported.", remedy="Store them dense.")
        for tensor in self.graph.initializer:
            if not tensor.name:
                continue  # no node can read it
            if tensor.name in self.operands:
                raise DiagnosticError(f'The initializer "{tensor.name}" is defined twice.')
            read = codes_of if tensor.data_type in SMALL_TYPES else array_of
            data = read(tensor, self.model, raw_data.get(tensor.name))
            self.operands[tensor.name] = Constant(tensor.name, data)

    def import_nodes(
        self,
        nodes: Sequence[onnx.NodeProto],
        spans: Sequence[Span],
        found: Sequence[Converter | None],
    ) -> None:
        for position in execution_order(nodes, spans, self.operands):
            node = Node(nodes[position], spans[position], self.builder, self.values, self.outlined)
            with located_at((node.span,)):
                self.import_node(node, found[position])

    def import_node(self, node: Node, converter: Converter | None) -> None:
        inputs = [self.operands[name] if name else None for name in node.proto.input]
        if converter is None:
            self.import_call(node, inputs)
            return
        check_node(node, self.opset, converter)
        attributes = {each.name: self.attribute_value(node, each) for each in node.proto.attribute}
        converted = converter.convert(node, *inputs, **attributes)
        terms = converted if isinstance(converted, list) else [converted]
        for name, term in zip(node.proto.output, terms, strict=False):
            keeps_name = name in self.outputs and isinstance(term, Call)
            identifier = self.builder.names.fresh(name) if keeps_name else None
            self.operands[name] = node.emit(term, identifier)
        for name in node.proto.output[len(terms) :]:
            if name and name in self.used:
                raise node.unsupported(f'its further output "{name}"')

    def import_call(self, node: Node, inputs: Sequence[Operand | None]) -> None:
        """Import a function's body in the place of its call. The body has names of its own."""
        body = self.functions.body(node, inputs, self.opset)
        results = dict(zip(node.proto.output, body.output, strict=False))
        results.pop("", None)
        inner = copy(self)
        inner.opset = opset_of(body, default=self.opset)
        given = zip(body.input, inputs, strict=False)
        inner.operands = {name: x for name, x in given if x is not None}
        inner.outputs = set()
        inner.used = {*results.values(), *_all_read(body.node)}
        # The user wrote the nodes of a local function, but never saw those of a standard one.
        is_local = self.functions.local(node.proto) is not None
        inner.is_in_standard_body = not is_local
        spans = [
            _inside(node.span, each.name or f"{each.op_type}_{index}") if is_local else node.span
            for index, each in enumerate(body.node)
        ]
        inner.import_nodes(body.node, spans, inner.find_converters(body.node, spans))
        for name, result in results.items():
            if result not in inner.operands:
                raise node.invalid(f'does not define its output "{result}"')
            self.operands[name] = inner.operands[result]

    def import_subgraph(
        self, node: Node, graph: onnx.GraphProto, *inputs: Operand
    ) -> list[Operand]:
        """Import a branch or a loop's body. It sees the names around it, and may hide them."""
        inner = copy(self)
        inner.graph, inner.operands, inner.outputs = graph, {}, set()
        inner.used = {info.name for info in graph.output} | _all_read(graph.node)
        inner.import_initializers({})
        inner.operands.update(zip((info.name for info in graph.input), inputs, strict=True))
        inner.operands.update({name: self.operands[name] for name in free_names(graph)})
        spans = [
            node.span if self.is_in_standard_body else _nested(node.span, each, index)
            for index, each in enumerate(graph.node)
        ]
        inner.import_nodes(graph.node, spans, inner.find_converters(graph.node, spans))
        return [inner.operands[info.name] for info in graph.output]

    def attribute_value(self, node: Node, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.GraphProto):
            return Subgraph(value, partial(self.import_subgraph, node, value))
        if isinstance(value, onnx.TensorProto):
            return array_of(value, self.model)
        return value.decode(errors="replace") if isinstance(value, bytes) else value


def _opset_of(model: Model) -> int:
    versions = [each.version for each in model.proto.opset_import if each.domain in DEFAULT_DOMAINS]
    if not model.proto.graph.output or not model.proto.opset_import:
        lacking = "opset" if model.proto.graph.output else "outputs"
        raise FormatError(
            f"{model.name} declares no {lacking}, so it is truncated or incomplete.",
            remedy="Download or export it again.",
        )
    newest = onnx.defs.onnx_opset_version()
    opset = max(versions, default=newest)
    if not OLDEST_OPSET <= opset <= newest:
        way = "Upgrade onnx" if opset > newest else "Convert it with onnx.version_converter"
        raise FormatError(
            f"{model.name} uses opset {opset}, but only {OLDEST_OPSET} to {newest} are supported.",
            remedy=f"{way}, or export it with another opset.",
        )
    return opset


def _inside(call: Span, name: str) -> Span:
    scope = (*call.scope, call.node.rpartition("/")[2])
    return replace(call, node=f"{call.node}/{name}", scope=scope)


def _nested(owner: Span, node: onnx.NodeProto, index: int) -> Span:
    if not node.name:
        return _inside(owner, f"{node.op_type}_{index}")
    return replace(owner, node=node.name, scope=scope_of(node) or owner.scope)


def _all_read(nodes: Sequence[onnx.NodeProto]) -> set[str]:
    return {name for node in nodes for name in names_read(node)}


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{name}"' for name in names[:MOST_NODES_LISTED])
    more = len(names) - MOST_NODES_LISTED
    return f"{shown} and {more} more" if more > 0 else shown
