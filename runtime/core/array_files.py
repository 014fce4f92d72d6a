"""Arrays in NumPy's .npy and .npz files, which are read without pickle."""

import lzma
import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from tensorglass.runtime.core.dtypes import Array, as_saved
from tensorglass.runtime.core.errors import FormatError

_NPY_MAGIC = b"\x93NUMPY"
_ZIP_MAGIC = b"PK"

# NumPy has no error of its own for a damaged file, and passes on whatever its parts raise.
_BAD_HEADER = (ValueError, TypeError, OverflowError, IndexError, SyntaxError, TokenError)
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


def load_arrays(file: BinaryIO, name: str, remedy: str) -> Array | dict[str, Array]:
    """The array of an .npy file, or the named arrays of an .npz."""
    if not file.read(len(_NPY_MAGIC)).startswith((_NPY_MAGIC, _ZIP_MAGIC)):
        raise FormatError(f"{name} is not an .npy or .npz file.", remedy=remedy)
    file.seek(0)
    try:
        loaded = np.load(file, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return as_saved(loaded)
        members = dict(loaded)
    except (*_BAD_HEADER, *_BAD_ARCHIVE, MemoryError) as error:
        raise FormatError(f"Cannot read {name}: {error}", remedy=remedy) from None
    for key, member in members.items():
        if not isinstance(member, np.ndarray):
            raise FormatError(f"{name} holds {key!r}, which is not an array.", remedy=remedy)
    return {key: as_saved(array) for key, array in members.items()}


def save_arrays(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Like `numpy.savez`, but an array may be called "file", and the bytes hold no date."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
