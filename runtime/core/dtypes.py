"""Element types. A dtype is its name in the text form, such as "f32"."""

from typing import Any

import numpy as np
import numpy.typing as npt

from tensorglass.runtime.core.errors import BadTypeError

Array = npt.NDArray[Any]

NUMPY_DTYPES: dict[str, np.dtype[Any]] = {
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "u8": np.dtype(np.uint8),
    "u16": np.dtype(np.uint16),
    "u32": np.dtype(np.uint32),
    "u64": np.dtype(np.uint64),
    "bool": np.dtype(np.bool_),
}

# The type of sizes and loop counters. No tensor holds it. It is stored like i64, but is assumed
# never to overflow, and that is what lets the compiler do algebra on it.
INDEX = "index"

_NAMES = {(dtype.kind, dtype.itemsize): name for name, dtype in NUMPY_DTYPES.items()}


def to_numpy(dtype: str) -> np.dtype[Any]:
    return NUMPY_DTYPES["i64" if dtype == INDEX else dtype]


def dtype_name(dtype: npt.DTypeLike) -> str:
    """Return our name for a dtype given by that name or in any way that NumPy understands."""
    if isinstance(dtype, str) and dtype in NUMPY_DTYPES:
        return dtype
    try:
        described = np.dtype(dtype)
        return _NAMES[described.kind, described.itemsize]
    except (KeyError, TypeError):
        raise BadTypeError(
            f"The dtype {dtype} is not supported.",
            remedy=f"Use one of {', '.join(NUMPY_DTYPES)}.",
        ) from None


def size_in_bytes(dtype: str) -> int:
    return to_numpy(dtype).itemsize


def is_float(dtype: str) -> bool:
    return dtype in NUMPY_DTYPES and NUMPY_DTYPES[dtype].kind == "f"


def is_integer(dtype: str) -> bool:
    return dtype == INDEX or (dtype in NUMPY_DTYPES and NUMPY_DTYPES[dtype].kind in "iu")


def is_signed(dtype: str) -> bool:
    return to_numpy(dtype).kind == "i"
