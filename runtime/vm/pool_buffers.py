"""Check the buffers that an application gives for the external pools."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from tensorglass.runtime.core.devices import HOST, cuda
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.cuda.arrays import as_cupy, cuda_device_of, start_of
from tensorglass.runtime.executable import Pool, Pools
from tensorglass.runtime.vm.device_tensor import DeviceTensor

_DLPACK_HOST = (1, 3)  # ordinary memory, and memory that is pinned for a GPU
_MAKE_ONE = "executable.allocate_pools() makes buffers that fit."


def external_buffers(pools: Pools, given: object) -> dict[str, Array]:
    """For each external pool, a view of exactly its bytes."""
    named = _by_name(pools, given)
    views = {}
    for pool in (pool for pool in pools if pool.external):
        if named.get(pool.name) is None:
            raise BadValueError(
                f"The external pool {pool.name!r} has no buffer. "
                f"It needs {pool.size:,} bytes on {pool.memory}, aligned to {pool.alignment}.",
                remedy=f"Pass pools={{{pool.name!r}: buffer}}. {_MAKE_ONE}",
            )
        views[pool.name] = _checked(pool, _as_array(pool, named[pool.name]))
    for first, second in combinations(views, 2):
        is_written = "workspace" in (pools[first].kind, pools[second].kind)
        if is_written and _overlap(views[first], views[second]):
            cause = f"The buffers for the pools {first!r} and {second!r} overlap."
            raise BadValueError(cause, remedy="Give each pool bytes of its own.")
    return views


def _overlap(first: Array, second: Array) -> bool:
    ends = (start_of(each) + each.nbytes for each in (first, second))
    return max(start_of(first), start_of(second)) < min(ends)


def _by_name(pools: Pools, given: object) -> dict[str, Any]:
    external = [pool.name for pool in pools if pool.external]
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        listed = given if isinstance(given, list | tuple) else [given]
        if len(listed) != len(external):
            raise BadValueError(
                f"There are {len(listed)} buffer(s) for the external pools {external}.",
                remedy="Pass a dict from each external pool's name to its buffer.",
            )
        return dict(zip(external, listed, strict=True))
    named = {str(getattr(key, "name", key)): buffer for key, buffer in given.items()}
    for name in named:
        if not pools[name].external:
            raise BadValueError(
                f"The pool {name!r} is internal, so the runtime supplies its memory.",
                remedy=f"Compile with tg.PoolInfo({name!r}, external=True).",
            )
    return named


def _as_array(pool: Pool, buffer: Any) -> Array:
    """A view, never a copy."""
    if isinstance(buffer, DeviceTensor):
        if buffer.location != pool.location:
            raise _wrong_device(pool, str(buffer.location))
        return buffer.tensor.view()
    device = cuda_device_of(buffer)
    if (device or pool.device.kind == cuda.name) and device != pool.device:
        raise _wrong_device(pool, str(device or HOST))
    if isinstance(buffer, np.ndarray):
        return np.asarray(buffer)
    is_dlpack = hasattr(buffer, "__dlpack__") and hasattr(buffer, "__dlpack_device__")
    try:
        if device:
            on_gpu: Array = as_cupy(buffer, device)
            return on_gpu
        if hasattr(buffer, "__cuda_array_interface__"):
            raise _wrong_device(pool, "a CUDA device")
        if is_dlpack and (kind := buffer.__dlpack_device__()[0]) not in _DLPACK_HOST:
            raise _wrong_device(pool, f"a device of DLPack type {int(kind)}")
        return np.from_dlpack(buffer) if is_dlpack else np.asarray(memoryview(buffer))
    except BadValueError:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise BadTypeError(
            f"A {type(buffer).__name__} cannot be the buffer for the pool {pool.name!r}: {error}",
            remedy="Pass a NumPy array, a DLPack tensor or a bytearray.",
        ) from None


def _wrong_device(pool: Pool, actual: str) -> BadValueError:
    cause = f"The buffer for the pool {pool.name!r} is on the wrong device: {actual}."
    return BadValueError(cause, remedy=f"Allocate it on {pool.memory}.")


def _checked(pool: Pool, array: Array) -> Array:
    def refusal(problem: str) -> BadValueError:
        return BadValueError(f"The buffer for the pool {pool.name!r} {problem}.", remedy=_MAKE_ONE)

    if array.dtype.hasobject:
        raise refusal("holds Python objects")
    if not array.flags.c_contiguous:
        raise refusal("is not contiguous")
    if array.nbytes < pool.size:
        raise refusal(f"is too short: it has {array.nbytes:,} bytes, and needs {pool.size:,}")
    if pool.kind == "workspace" and isinstance(array, np.ndarray) and not array.flags.writeable:
        raise refusal("is read-only, but a workspace must be writable")
    if pool.size and (excess := start_of(array) % pool.alignment):
        raise refusal(
            f"is misaligned: its address is {excess} past a multiple of {pool.alignment}, "
            "the pool's alignment"
        )
    return array.reshape(-1).view(np.uint8)[: pool.size] if pool.size else np.empty(0, np.uint8)
