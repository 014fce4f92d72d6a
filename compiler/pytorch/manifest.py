"""What the manifest of a compiled module must hold, so that the module can rely on it."""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

from tensorglass.compiler.arith.dims import SIZE_OPS
from tensorglass.compiler.frontends.pytorch.tensors import TORCH_DTYPES
from tensorglass.compiler.pytorch.devices import as_device, require_agreement
from tensorglass.compiler.pytorch.signatures import Json
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.stored import JsonReader

_MOST_ELEMENTS = 2**60


@dataclass
class _Tensor:
    dtype: str
    shape: list[Any]


@dataclass
class _Graph:
    inputs: list[_Tensor]
    outputs: list[_Tensor]


@dataclass
class _Call:
    positional: list[str]
    arguments: list[tuple[str, object]]  # each a name, and a structure as in structures.py
    result: object


@dataclass
class _Build:
    graph: int
    device: str
    target: str


@dataclass
class _Manifest:
    title: str
    flavour: Literal["graph", "vm"]
    dtype: str
    precision: str | None
    layout: Literal["NHWC", "NCHW"] | None
    debug: bool
    call: _Call
    graphs: list[_Graph]
    builds: list[_Build]
    device: str


def check_manifest(data: Json, reader: JsonReader) -> None:
    manifest = reader.read(_Manifest, data)
    _check_dtype(manifest.dtype, "dtype", reader)
    _check_builds(manifest, reader)
    arguments = manifest.call.arguments
    inputs = [at for _, each in arguments for at in _tensors_in(each, "call.arguments", reader)]
    outputs = _tensors_in(manifest.call.result, "call.result", reader)
    for number, graph in enumerate(manifest.graphs):
        if len(inputs) != len(graph.inputs) or max(outputs, default=-1) >= len(graph.outputs):
            raise reader.damaged(f"graphs[{number}] has other tensors than the call")
        for tensor in (*graph.inputs, *graph.outputs):
            _check_dtype(tensor.dtype, f"a dtype in graphs[{number}]", reader)
            fixed = prod(size or 1 for size in tensor.shape if type(size) is int)
            if not all(map(_is_size, tensor.shape)) or fixed > _MOST_ELEMENTS:
                raise reader.wrong(f"a shape in graphs[{number}]", tensor.shape, "a list of sizes")


def _check_dtype(dtype: str, path: str, reader: JsonReader) -> None:
    if dtype not in TORCH_DTYPES:
        raise reader.wrong(path, dtype, f"one of {', '.join(TORCH_DTYPES)}")


def _check_builds(manifest: _Manifest, reader: JsonReader) -> None:
    for build in manifest.builds:
        try:
            require_agreement(as_device(build.device), build.target)
        except BadValueError as error:
            raise reader.damaged(f"it contradicts itself. {error.cause.rstrip('.')}") from None
    for device in dict.fromkeys([manifest.device, *(build.device for build in manifest.builds)]):
        graphs = [build.graph for build in manifest.builds if build.device == device]
        if not graphs or graphs != list(range(len(manifest.graphs))):
            raise reader.damaged(f"it does not list one build of each graph for {device!r}")


def _is_size(size: Any) -> bool:
    """As in signatures.py."""
    match size:
        case [str(operation), left, right] if operation in SIZE_OPS:
            return all(type(part) is int or (part and _is_size(part)) for part in (left, right))
    return size is None or isinstance(size, str) or (type(size) is int and size >= 0)


def _tensors_in(structure: Any, path: str, reader: JsonReader) -> list[int]:
    """The positions of its tensors in the flat list."""
    match structure:
        case ["tensor" | "number", int(position)] if position >= 0:
            return [position]
        case ["value", _]:
            return []
        case ["tuple" | "list", list(parts)] | ["class", list(parts), _, str()]:
            pass
        case ["dict", list(parts), list(keys)] if len(keys) == len(parts):
            if any(isinstance(key, list | dict) for key in keys):
                raise reader.wrong(f"the keys in {path}", keys, "strings or numbers")
        case _:
            raise reader.wrong(f"a part of {path}", structure, "a tensor, a value or a container")
    return [position for part in parts for position in _tensors_in(part, path, reader)]
