"""ONNX tensors as NumPy arrays. Raw and external data is viewed where it lies, never copied."""

from math import prod

import numpy as np
from onnx import TensorProto, numpy_helper

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.frontends.onnx.files import Model
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.dtypes import Array, to_numpy
from tensorglass.runtime.core.errors import FormatError

DTYPES: dict[int, str] = {
    TensorProto.BFLOAT16: "bf16",
    TensorProto.FLOAT16: "f16",
    TensorProto.FLOAT: "f32",
    TensorProto.DOUBLE: "f64",
    TensorProto.INT8: "i8",
    TensorProto.INT16: "i16",
    TensorProto.INT32: "i32",
    TensorProto.INT64: "i64",
    TensorProto.UINT8: "u8",
    TensorProto.UINT16: "u16",
    TensorProto.UINT32: "u32",
    TensorProto.UINT64: "u64",
    TensorProto.BOOL: "bool",
}


def dtype_of(code: int, owner: str) -> str:
    if code not in DTYPES:
        names = {number: name.lower() for name, number in TensorProto.DataType.items()}
        raise DiagnosticError(
            f"{owner} has the element type {names.get(code, code)}, which is not supported.",
            remedy="Export the model with floats of 16 bits or more, and integers of 8 or more.",
        )
    return DTYPES[code]


def code_of(dtype: str) -> int:
    return next(code for code, name in DTYPES.items() if name == dtype)


def array_of(tensor: TensorProto, model: Model, raw_data: memoryview | None = None) -> Array:
    """The result may be unaligned: a model file puts its tensors at any byte."""
    owner = title_of(tensor, model)
    type_ = TensorType(tensor.dims, dtype_of(tensor.data_type, owner))
    dtype = to_numpy(type_.dtype).newbyteorder("<")
    raw_data = stored_bytes(tensor, model, raw_data, prod(tensor.dims) * dtype.itemsize)
    try:
        if raw_data is None:
            return numpy_helper.to_array(tensor)
        return np.frombuffer(raw_data, dtype).reshape(tensor.dims)
    except ValueError:
        raise damaged(owner, str(type_)) from None


def title_of(tensor: TensorProto, model: Model) -> str:
    return f'The tensor "{tensor.name}" of {model.name}'


def damaged(owner: str, type_: str) -> FormatError:
    return FormatError(
        f"{owner} is damaged: its data does not fit its type, {type_}.",
        remedy="Download or export the model again.",
    )


def stored_bytes(
    tensor: TensorProto, model: Model, raw_data: memoryview | None, needed: int
) -> memoryview | None:
    """None if the tensor lists its elements as numbers instead."""
    if tensor.data_location == TensorProto.EXTERNAL:
        return _external_data(tensor, model, needed, title_of(tensor, model))
    return memoryview(tensor.raw_data) if tensor.HasField("raw_data") else raw_data


def _external_data(tensor: TensorProto, model: Model, needed: int, owner: str) -> memoryview:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    numbers = (entries.get("offset", "0"), entries.get("length", str(needed)))
    if not all(number.isdecimal() and len(number) < 20 for number in numbers):
        raise FormatError(f"{owner} has an invalid offset or length: {' and '.join(numbers)}.")
    offset, length = map(int, numbers)
    data = model.data_file(location)
    if offset + length > len(data):
        raise FormatError(
            f"{owner} ends at byte {offset + length:,} of {location}, "
            f"which is truncated: it has only {len(data):,}.",
            remedy=f"Download or copy {location} again.",
        )
    return data[offset : offset + length]
