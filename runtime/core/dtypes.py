"""Element types. A dtype is its name in the text form, such as "f32"."""

from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

from tensorglass.runtime.core.errors import BadTypeError

Array = npt.NDArray[Any]

# Those that NumPy has itself.
NUMPY_DTYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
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
DTYPES = ("bf16", *NUMPY_DTYPES)

# These are for storing numbers. Arithmetic on them is done in f32, and its result is rounded.
HALVES = ("f16", "bf16")

# The type of sizes and loop counters. No tensor holds it. It is stored like i64, but is assumed
# never to overflow, and that is what lets the compiler do algebra on it.
INDEX = "index"

_NAMES = {(dtype.kind, dtype.itemsize): name for name, dtype in NUMPY_DTYPES.items()}


@cache
def to_numpy(dtype: str) -> np.dtype[Any]:
    if dtype == "bf16":
        import ml_dtypes  # only now, since it is slow to import

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return NUMPY_DTYPES["i64" if dtype == INDEX else dtype]


def dtype_name(dtype: npt.DTypeLike) -> str:
    """Return our name for a dtype given by that name or in any way that NumPy understands."""
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    try:
        described = np.dtype(dtype)
        return "bf16" if _is_bfloat16(described) else _NAMES[described.kind, described.itemsize]
    except (KeyError, TypeError):
        raise BadTypeError(
            f"The dtype {dtype} is not supported.", remedy=f"Use one of {', '.join(DTYPES)}."
        ) from None


def _is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type.__name__ == "bfloat16"


def holds_floats(array: Array) -> bool:
    """To NumPy, bfloat16 is not of the kind "f"."""
    return array.dtype.kind == "f" or _is_bfloat16(array.dtype)


def is_array_of(array: Array | np.generic, dtype: str) -> bool:
    """Whether it has these elements, in either byte order."""
    return bool(array.dtype.newbyteorder("=") == to_numpy(dtype))


def in_native_order(array: npt.ArrayLike) -> Array:
    """The array itself, or a copy if its bytes are swapped."""
    given = np.asarray(array)
    return given if given.dtype.isnative else given.astype(given.dtype.newbyteorder("="))


def as_saved(loaded: Array) -> Array:
    """Undo what NumPy's files do to bf16, which they can describe only as two raw bytes."""
    return loaded.view(to_numpy("bf16")) if loaded.dtype == np.dtype("V2") else loaded


def numpy_spelling(dtype: str) -> str:
    return "ml_dtypes.bfloat16" if dtype == "bf16" else f"np.{to_numpy(dtype).name}"


def size_in_bytes(dtype: str) -> int:
    return 2 if dtype in HALVES else to_numpy(dtype).itemsize


def is_float(dtype: str) -> bool:
    return dtype in ("f32", "f64", *HALVES)


def is_integer(dtype: str) -> bool:
    return dtype == INDEX or (dtype in NUMPY_DTYPES and NUMPY_DTYPES[dtype].kind in "iu")


def is_signed(dtype: str) -> bool:
    return to_numpy(dtype).kind == "i"


def working_dtype(dtype: str) -> str:
    """The dtype in which arithmetic on this one is done."""
    return "f32" if dtype in HALVES else dtype
