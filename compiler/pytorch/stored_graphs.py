"""The imported graphs and their weights as bytes, from which another device's build is made."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.pytorch.assets import GRAPHS, PARAMETERS
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.array_files import load_arrays, save_arrays
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.stored import JsonReader

_READER = JsonReader(GRAPHS, "Export the model again.")

Node = tuple[str, tuple[str, ...]]  # PyTorch's name for it, and the modules around it


@dataclass(frozen=True)
class _Graph:
    title: str
    text: list[str]  # the lines of its IR text
    weights: dict[str, str]  # for each constant, its name in the .npz file
    nodes: dict[str, list[Node]]  # for each function, the origin of each binding


def encode_graphs(modules: Sequence[IRModule]) -> tuple[Array, Array]:
    """A JSON file with the text of each module, and an .npz file with each weight once."""
    weights: dict[str, Array] = {}
    graphs = []
    for number, module in enumerate(modules):
        keys = {}
        for name, array in module.constants.items():
            is_shared = name not in weights or _is_same(weights[name], array)
            keys[name] = name if is_shared else f"{name}#{number}"
            weights.setdefault(keys[name], array)
        nodes = {f.name: list(map(_node_of, f.bindings)) for f in module.graphs}
        title = module.graphs[-1].origins[0].source
        graphs.append(vars(_Graph(title, str(module).splitlines(), keys, nodes)))
    save_arrays(archive := io.BytesIO(), weights)
    text = json.dumps(graphs).encode()
    return np.frombuffer(text, np.uint8), np.frombuffer(archive.getbuffer(), np.uint8)


def _is_same(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()


def _node_of(binding: Binding) -> Node:
    """The text has no origins. Of those, the files and lines stay on their own machine."""
    return binding.origins[0].node, binding.origins[0].scope


def decode_graph(graphs: Array, parameters: Array, number: int) -> IRModule:
    stored = _READER.read(list[_Graph], _READER.parse(graphs.tobytes()))
    if number >= len(stored):
        raise _READER.damaged(f"it has {len(stored)} graphs, which is fewer than the manifest has")
    arrays = load_arrays(io.BytesIO(parameters.data), PARAMETERS, _READER.remedy)
    return _decode(stored[number], arrays if isinstance(arrays, dict) else {})


def _decode(graph: _Graph, arrays: Mapping[str, Array]) -> IRModule:
    for key in graph.weights.values():
        if key not in arrays:
            raise _READER.damaged(f"it names the weight {key!r}, which {PARAMETERS} lacks")
        arrays[key].flags.writeable = False  # so the parser need not copy it
    weights = {name: arrays[key] for name, key in graph.weights.items()}
    module = parse("\n".join(graph.text), weights, source_name=graph.title)
    return IRModule(_with_nodes(function, graph) for function in module.graphs)


def _with_nodes(function: GraphFunction, graph: _Graph) -> GraphFunction:
    nodes = graph.nodes.get(function.name, [])
    if len(nodes) != len(function.bindings):
        raise _READER.damaged(f"it does not list one node for each binding of {function.name}")
    bindings = (
        replace(binding, origins=(Span(graph.title, node=node, scope=scope),))
        for binding, (node, scope) in zip(function.bindings, nodes, strict=True)
    )
    return replace(function, bindings=tuple(bindings), origins=(Span(graph.title),))
