"""The imported graphs and their weights as bytes, from which another device's build is made."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array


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
        graphs.append(
            {
                "title": module.graphs[-1].origins[0].source,
                "text": str(module).splitlines(),
                "weights": keys,
                "nodes": {f.name: list(map(_node_of, f.bindings)) for f in module.graphs},
            }
        )
    return np.frombuffer(json.dumps(graphs).encode(), np.uint8), _archive(weights)


def _is_same(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape) and a.tobytes() == b.tobytes()


def _node_of(binding: Binding) -> list[Any]:
    """The text has no origins. Of those, the files and lines stay on their own machine."""
    return [binding.origins[0].node, binding.origins[0].scope]


def _archive(weights: Mapping[str, Array]) -> Array:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in weights.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return np.frombuffer(buffer.getbuffer(), np.uint8)


def decode_graph(graphs: Array, parameters: Array, number: int) -> IRModule:
    graph = json.loads(graphs.tobytes())[number]
    with np.load(io.BytesIO(parameters.data), allow_pickle=False) as archive:
        weights = {name: archive[key] for name, key in graph["weights"].items()}
    for array in weights.values():
        array.flags.writeable = False  # so the parser need not copy it
    module = parse("\n".join(graph["text"]), weights, graph["title"])
    return IRModule(_with_nodes(f, graph["title"], graph["nodes"][f.name]) for f in module.graphs)


def _with_nodes(function: GraphFunction, title: str, nodes: Sequence[Any]) -> GraphFunction:
    bindings = (
        replace(binding, origins=(Span(title, node=node, scope=tuple(scope)),))
        for binding, (node, scope) in zip(function.bindings, nodes, strict=True)
    )
    return replace(function, bindings=tuple(bindings), origins=(Span(title),))
