"""Opening a model's files. Weights stay on disk until something reads them."""

import mmap
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from tensorglass.compiler.frontends.onnx.wire import TruncatedError, take_field
from tensorglass.runtime.core.errors import FileAccessError, FormatError, MissingFileError
from tensorglass.runtime.core.files import PathLike, as_path, open_for_reading

# A smaller file is simply read, and so may be overwritten while its model is still in use.
SMALLEST_MAPPED_BYTES = 2**20

# What people mistake for a model, by its first bytes.
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer. Fetch the model itself with `git lfs pull`",
    b"<": "a web page. Download the raw file, not the page that shows it",
    b"{": "JSON text. Save the model in the binary format",
    b"PK": "a ZIP archive, such as a PyTorch checkpoint. Unpack it, or use torch.onnx.export",
    b"\x1f\x8b": "a gzip archive. Unpack it first",
}


@dataclass
class Model:
    proto: onnx.ModelProto
    name: str
    path: Path | None = None
    # The `raw_data` of initializers, by name. It is left out of `proto`, which would copy it.
    raw_data: dict[str, memoryview] = field(default_factory=dict)
    _data_files: dict[str, memoryview] = field(default_factory=dict)

    def data_file(self, location: str) -> memoryview:
        """The contents of a file of external data."""
        if location not in self._data_files:
            self._data_files[location] = _map_file(self._find(location))
        return self._data_files[location]

    def _find(self, location: str) -> Path:
        if self.path is None:
            raise MissingFileError(
                f"The model keeps weights in {location}, but a ModelProto does not say where.",
                remedy="Pass the model's path instead.",
            )
        if not location or "\0" in location:
            raise FormatError(f"{self.name} does not name the file that holds its weights.")
        path = self.path.parent / location
        # A download cache links both files into another folder, so that one counts as well.
        folders = (_real(self.path.parent), _real(self.path).parent)
        if not any(_real(path).is_relative_to(folder) for folder in folders):
            raise FormatError(
                f"{self.name} keeps weights in {location}, which is outside its folder.",
                remedy="Save the model with its external data beside it.",
            )
        if not os.path.exists(path):
            raise MissingFileError(
                f"{self.name} keeps weights in {path}, which does not exist.",
                remedy="Copy that file along with the model, under the same name.",
            )
        return path


def read_model(source: PathLike) -> Model:
    path = as_path(source)
    data = _map_file(path)
    model = Model(onnx.ModelProto(), path.name, path)
    try:
        _parse(data, model)
    except (DecodeError, UnicodeDecodeError) as error:
        raise _not_a_model(path, data, isinstance(error, TruncatedError)) from None
    if not model.proto.HasField("graph") or not _has_valid_text(model.proto):
        raise _not_a_model(path, data, is_truncated=False)
    return model


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, this accepts a loop of links


def _map_file(path: Path) -> memoryview:
    if os.path.exists(path) and not path.is_dir() and not path.is_file():
        raise FileAccessError(f"Cannot read {path}: it is not a regular file.")
    with open_for_reading(path) as file:
        if os.fstat(file.fileno()).st_size < SMALLEST_MAPPED_BYTES:
            return memoryview(file.read())
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _parse(data: memoryview, model: Model) -> None:
    """Parse everything but the bytes at model.graph.initializer[i].raw_data."""
    rest, graphs = take_field(data, onnx.ModelProto.GRAPH_FIELD_NUMBER)
    model.proto.MergeFromString(rest)
    for graph in graphs:
        rest, tensors = take_field(graph, onnx.GraphProto.INITIALIZER_FIELD_NUMBER)
        model.proto.graph.MergeFromString(rest)
        for tensor in tensors:
            rest, raw_data = take_field(tensor, onnx.TensorProto.RAW_DATA_FIELD_NUMBER)
            initializer = model.proto.graph.initializer.add()
            initializer.MergeFromString(rest)
            if raw_data:
                model.raw_data[initializer.name] = raw_data[-1]


def _has_valid_text(root: Message) -> bool:
    """Protobuf hands over a damaged name as bytes, where all later code expects text."""
    pending = [root]
    while pending:
        for descriptor, value in pending.pop().ListFields():
            items: Any = [value] if isinstance(value, Message | str | bytes) else value
            if descriptor.type == descriptor.TYPE_MESSAGE:
                pending += items
            elif descriptor.type == descriptor.TYPE_STRING and bytes in map(type, items):
                return False
    return True


def _not_a_model(path: Path, data: memoryview, is_truncated: bool) -> FormatError:
    remedy = "Download or export it again."
    if not data:
        return FormatError(f"{path} is empty.", remedy=remedy)
    start = bytes(data[:256])
    for signature, description in _LOOKALIKES.items():
        if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(signature):
            return FormatError(f"{path} is not an ONNX model, but {description}.")
    if not start.startswith(b"\x08"):  # models begin with their IR version, which is field 1
        return FormatError(f"{path} is not an ONNX model.", remedy="Check the path.")
    problem = "truncated: it ends in the middle of the model" if is_truncated else "damaged"
    return FormatError(f"{path} is {problem}.", remedy=remedy)
