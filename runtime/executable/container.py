"""The outer form of an executable's file: a JSON header and binary blobs, with a checksum.

bytes  content
8      MAGIC
4      the version, little-endian like the next two
8      the length of the whole file
8      the length of the header
...    the header
...    the blobs, each starting at a multiple of 64 bytes
32     the SHA-256 of all that comes before
"""

import hashlib
import json
import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorglass.runtime.core.allocators import ALIGNMENT, aligned_empty, round_up
from tensorglass.runtime.core.devices import host_memory_bytes
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import FormatError, OutOfMemoryError
from tensorglass.runtime.core.files import PathLike, atomic_write, open_for_reading
from tensorglass.runtime.core.stored import JsonReader, require_version

# The high byte and the line ending show when a file has been transferred as text.
MAGIC = b"\x89TGLASS\n"
VERSION = 1
CHECKSUM_BYTES = 32

_PREAMBLE = struct.Struct("<8sIQQ")
_COPY_AGAIN = "Copy it again, or compile the model again."


@dataclass(frozen=True)
class _Header:
    blobs: list[int]  # the bytes of each
    content: object


def reader_of(path: PathLike) -> JsonReader:
    return JsonReader(str(path), _COPY_AGAIN)


def write_container(path: PathLike, content: Any, blobs: Sequence[Array]) -> None:
    """Write `content`, which is JSON data or dataclasses of that, and the bytes of some arrays."""
    with atomic_write(path) as file:
        file.writelines(_pieces(content, blobs))


def pack_container(content: Any, blobs: Sequence[Array]) -> Array:
    """The bytes that `write_container` would write, in aligned memory."""
    pieces = [np.frombuffer(piece, np.uint8) for piece in _pieces(content, blobs)]
    return np.concatenate(pieces, out=aligned_empty((sum(map(len, pieces)),), "u8"))


def _pieces(content: Any, blobs: Sequence[Array]) -> Iterator[bytes | memoryview]:
    checksum = hashlib.sha256()
    for piece in _body(content, blobs):
        checksum.update(piece)
        yield piece
    yield checksum.digest()


def _body(content: Any, blobs: Sequence[Array]) -> Iterator[bytes | memoryview]:
    sizes = [blob.nbytes for blob in blobs]
    header = json.dumps(_Header(sizes, content), separators=(",", ":"), default=vars).encode()
    starts, end = _lay_out(len(header), sizes)
    yield _PREAMBLE.pack(MAGIC, VERSION, end + CHECKSUM_BYTES, len(header))
    yield header
    written = _PREAMBLE.size + len(header)
    for start, blob in zip(starts, blobs, strict=True):
        yield bytes(start - written)
        dense = np.ascontiguousarray(blob, blob.dtype.newbyteorder("<"))
        yield dense.reshape(-1).view(np.uint8).data
        written = start + blob.nbytes


def read_container(path: PathLike) -> Array:
    """Return the file's bytes, in aligned memory."""
    with open_for_reading(path) as file:
        length = os.fstat(file.fileno()).st_size
        _check_preamble(path, file.read(_PREAMBLE.size), length)
        # Read, not mapped: a mapped file that someone overwrites would crash the process.
        data = aligned_empty((length,), "u8")
        file.seek(0)
        file.readinto(data.data)  # type: ignore[attr-defined]
    return data


def unpack_container(data: Array, path: PathLike) -> tuple[Any, list[Array]]:
    """Return the content, and each blob as a view of `data`. Errors call it `path`."""
    header_length = _check_preamble(path, data[: _PREAMBLE.size].tobytes(), len(data))
    body, checksum = data[:-CHECKSUM_BYTES], data[-CHECKSUM_BYTES:]
    body.flags.writeable = False
    if hashlib.sha256(body.data).digest() != checksum.tobytes():
        raise FormatError(f"{path} is damaged: its checksum does not match.", remedy=_COPY_AGAIN)

    reader = reader_of(path)
    header = reader.read(_Header, reader.parse(body[_PREAMBLE.size :][:header_length].tobytes()))
    sizes = header.blobs
    starts, end = _lay_out(header_length, sizes)
    if end != len(body) or min(sizes, default=0) < 0:
        raise reader.damaged("the sizes of its blobs do not add up to its length")
    return header.content, [body[at : at + size] for at, size in zip(starts, sizes, strict=True)]


def _lay_out(header_length: int, sizes: Sequence[int]) -> tuple[list[int], int]:
    """Return where each blob starts, and where the last one ends."""
    starts = []
    end = _PREAMBLE.size + header_length
    for size in sizes:
        starts.append(round_up(end, ALIGNMENT))
        end = starts[-1] + size
    return starts, end


def _check_preamble(path: PathLike, preamble: bytes, length: int) -> int:
    """Refuse what can be refused without reading on, and return the header's length."""
    if not preamble:
        raise FormatError(f"{path} is empty.", remedy=_COPY_AGAIN)
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        raise FormatError(
            f"{path} is not a Tensorglass executable.",
            remedy="Give a file written by exe.save(). An ONNX model must be compiled first.",
        )
    if len(preamble) < _PREAMBLE.size:
        raise FormatError(f"{path} is truncated: it has only {length} bytes.", remedy=_COPY_AGAIN)
    _, version, expected, header_length = _PREAMBLE.unpack(preamble)
    require_version(version, VERSION, str(path))
    if length != expected:
        state = "truncated" if length < expected else "damaged"
        raise FormatError(
            f"{path} is {state}: it has {length:,} bytes instead of {expected:,}.",
            remedy=_COPY_AGAIN,
        )
    if length > host_memory_bytes():
        raise OutOfMemoryError(f"{path} has {length:,} bytes, more than this machine's memory.")
    return int(header_length)
