"""Between PyTorch's tensors and NumPy's arrays, by DLPack, which shares their memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.frontends.emitter import Tensor
from tensorglass.compiler.ir.values import Constant
from tensorglass.runtime.core.dtypes import NUMPY_DTYPES, Array, to_numpy

TORCH_DTYPES: dict[str, torch.dtype] = {
    "bf16": torch.bfloat16,
    **{name: getattr(torch, dtype.name) for name, dtype in NUMPY_DTYPES.items()},
}
_NAMES = {dtype: name for name, dtype in TORCH_DTYPES.items()}
_NUMBER_DTYPES = (
    ((bool, torch.SymBool), "bool"),
    ((int, torch.SymInt), "i64"),
    ((float, torch.SymFloat), "f64"),
)


@dataclass(frozen=True)
class Complex:
    """A complex tensor inside a model."""

    real: Tensor
    imaginary: Tensor

    @property
    def parts(self) -> tuple[Tensor, Tensor]:
        return self.real, self.imaginary


def is_complex(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype.is_complex


def real_dtype_of(value: Any) -> str:
    """Like `dtype_of`, but for a complex tensor, that of its parts."""
    return _NAMES[value.dtype.to_real()] if is_complex(value) else dtype_of(value)


def dtype_of(value: Any) -> str:
    """That of a tensor, or the one that holds a Python number."""
    for kinds, name in _NUMBER_DTYPES:
        if isinstance(value, kinds):
            return name
    dtype = getattr(value, "dtype", type(value).__name__)
    if dtype not in _NAMES:
        remedy = "Use floats of 16 bits or more, integers and booleans."
        if is_complex(value):
            remedy = "Pass a complex input or result through torch.view_as_real."
        raise DiagnosticError(f"The dtype {dtype} is not supported.", remedy=remedy)
    return _NAMES[dtype]


def as_array(tensor: torch.Tensor) -> Array:
    """A view of a tensor on the host, with whatever strides and alignment that has."""
    tensor = tensor.detach().resolve_neg()
    if tensor.dtype is torch.bfloat16:  # NumPy's side of DLPack does not know it
        return np.from_dlpack(tensor.view(torch.int16)).view(to_numpy("bf16"))
    return np.from_dlpack(tensor)


def as_torch(array: Array) -> torch.Tensor:
    if array.dtype.kind == "V":  # bfloat16, which is no kind of NumPy's
        return as_torch(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_dlpack(array.__dlpack__())


def copied_weights(name: str, tensor: torch.Tensor) -> Constant:
    """A copy, since a module never changes and the tensor may."""
    if tensor.is_meta or tensor.layout is not torch.strided:
        problem = "has no data" if tensor.is_meta else "is sparse"
        remedy = "Load the weights as dense tensors first."
        raise DiagnosticError(f'The weight "{name}" {problem}.', remedy=remedy)
    dtype = to_numpy(dtype_of(tensor))
    return Constant(name, np.array(as_array(tensor.cpu()), dtype, order="C"))


def held_by_model(name: str, tensor: torch.Tensor) -> Constant | Complex:
    if not is_complex(tensor):
        return copied_weights(name, tensor)
    parts = {f"{name}.real": tensor.real, f"{name}.imag": tensor.imag}
    return Complex(*map(copied_weights, parts, parts.values()))
