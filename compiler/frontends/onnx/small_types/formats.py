"""The small types, and how a model stores them."""

from dataclasses import dataclass
from math import prod
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, ValueInfoProto, numpy_helper

from tensorglass.compiler.frontends.onnx.files import Model
from tensorglass.compiler.frontends.onnx.tensors import damaged, stored_bytes, title_of
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.once import cached_property


@dataclass(frozen=True)
class SmallType:
    name: str  # in ml_dtypes, whose arrays also have one code in each byte

    @property
    def numpy(self) -> np.dtype[Any]:
        scalar: type[np.generic] = getattr(ml_dtypes, self.name)
        return np.dtype(scalar)

    @property
    def is_integer(self) -> bool:
        return "int" in self.name

    @cached_property
    def limits(self) -> Any:
        return (ml_dtypes.iinfo if self.is_integer else ml_dtypes.finfo)(self.numpy)

    @cached_property
    def values(self) -> Array:
        """What each byte stands for."""
        codes = np.arange(256, dtype=np.uint8).view(self.numpy)
        return codes.astype(np.int8 if self.is_integer else np.float32)

    def code_for(self, number: float) -> int:
        return int(np.array(number, np.float32).astype(self.numpy).view(np.uint8))


_NAMES = {
    "INT2": "int2",
    "UINT2": "uint2",
    "INT4": "int4",
    "UINT4": "uint4",
    "FLOAT4E2M1": "float4_e2m1fn",
    "FLOAT6E2M3": "float6_e2m3fn",
    "FLOAT6E3M2": "float6_e3m2fn",
    "FLOAT8E4M3FN": "float8_e4m3fn",
    "FLOAT8E4M3FNUZ": "float8_e4m3fnuz",
    "FLOAT8E5M2": "float8_e5m2",
    "FLOAT8E5M2FNUZ": "float8_e5m2fnuz",
    "FLOAT8E8M0": "float8_e8m0fnu",
}
# By ONNX's number for the type. An older onnx package knows fewer of them.
SMALL_TYPES = {
    number: SmallType(_NAMES[name])
    for name, number in TensorProto.DataType.items()
    if name in _NAMES
}


def small_type_of(info: ValueInfoProto) -> SmallType | None:
    return SMALL_TYPES.get(info.type.tensor_type.elem_type)


def declared_as_codes(info: ValueInfoProto) -> ValueInfoProto:
    codes = ValueInfoProto()
    codes.CopyFrom(info)
    if small_type_of(info):
        codes.type.tensor_type.elem_type = TensorProto.UINT8
    return codes


def codes_of(tensor: TensorProto, model: Model, raw_data: memoryview | None) -> Array:
    """Unpack a tensor, which in a file may have several codes in each byte."""
    small, owner = SMALL_TYPES[tensor.data_type], title_of(tensor, model)
    shape = TensorType(tensor.dims, "u8").shape
    needed = (prod(tensor.dims) * small.limits.bits + 7) // 8
    packed = stored_bytes(tensor, model, raw_data, needed)
    if packed is not None:
        tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=bytes(packed))
    problem = damaged(owner, f"{small.name}{list(shape)}")
    if packed is not None and len(packed) != needed:
        raise problem
    try:
        return numpy_helper.to_array(tensor).view(np.uint8)
    except ValueError:
        raise problem from None
