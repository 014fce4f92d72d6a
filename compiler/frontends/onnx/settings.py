"""Finding the inputs of a model that carry shapes or axes, and fixing their values.

ONNX passes the target of a Reshape as a tensor, so a model may leave it to its caller. A kernel
needs to know it, and so `OnnxBackend` compiles such a model once for each value that it is given.
"""

from collections.abc import Iterator, Mapping

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from tensorglass.compiler.frontends.onnx.registry import DEFAULT_DOMAINS
from tensorglass.compiler.ops.symbolic import MOST_ELEMENTS
from tensorglass.runtime.core.dtypes import Array

_REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")

# For each operator, the positions of the inputs that decide its axes or the shape of its result.
SETTINGS: dict[str, tuple[int, ...]] = {
    **{f"Reduce{name}": (1,) for name in _REDUCTIONS},
    **dict.fromkeys(("BlackmanWindow", "HammingWindow", "HannWindow", "ConstantOfShape"), (0,)),
    **dict.fromkeys(("AffineGrid", "CenterCropPad", "CumProd", "CumSum", "Expand"), (1,)),
    **dict.fromkeys(("OneHot", "Reshape", "Split", "SplitToSequence", "Squeeze"), (1,)),
    **dict.fromkeys(("Tile", "TopK", "Unsqueeze", "Upsample"), (1,)),
    "Col2Im": (1, 2),
    "DFT": (1, 2),
    "MaxUnpool": (2,),
    "MelWeightMatrix": (0, 1),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Resize": (2, 3),
    "Slice": (1, 2, 3, 4),
    "STFT": (1, 3),
}
_SIZE_TYPES = (TensorProto.INT32, TensorProto.INT64)


def setting_inputs(graph: GraphProto) -> list[str]:
    """The short inputs that are settings themselves, or integers that settings are made of."""
    nodes = list(_all_nodes(graph))
    direct = {
        node.input[position]
        for node in nodes
        if node.domain in DEFAULT_DOMAINS
        for position in SETTINGS.get(node.op_type, ())
        if position < len(node.input)
    }
    producers = {name: node for node in nodes for name in node.output if name}
    sources, pending = set(direct), list(direct)
    while pending:
        node = producers.get(pending.pop())
        if node is not None and node.op_type not in ("Shape", "Size"):  # these read no elements
            results = [info.name for body in _bodies(node) for info in body.output]
            fresh = {*node.input, *results} - sources
            sources |= fresh
            pending += fresh
    weights = {tensor.name for tensor in graph.initializer}
    return [
        info.name
        for info in graph.input
        if info.name not in weights and _is_short(info)
        if info.name in (sources if info.type.tensor_type.elem_type in _SIZE_TYPES else direct)
    ]


def with_constants(model: ModelProto, values: Mapping[str, Array]) -> ModelProto:
    """A copy of the model in which these inputs have become initializers."""
    fixed = ModelProto()
    fixed.CopyFrom(model)
    fixed.graph.initializer.extend(numpy_helper.from_array(values[name], name) for name in values)
    return fixed


def _is_short(info: ValueInfoProto) -> bool:
    dims = info.type.tensor_type.shape.dim
    is_vector = info.type.HasField("tensor_type") and len(dims) <= 1
    return is_vector and all(dim.dim_value <= MOST_ELEMENTS for dim in dims)


def _bodies(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for body in _bodies(node):
            yield from _all_nodes(body)
