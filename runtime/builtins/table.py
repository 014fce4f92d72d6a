"""The Python function behind each builtin."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from tensorglass.runtime.builtins import sizes
from tensorglass.runtime.builtins.registered import call_registered
from tensorglass.runtime.builtins.tensors import (
    Memory,
    copy_into,
    reshape,
    reshape_by,
    tensor_at,
    tensor_in,
)
from tensorglass.runtime.executable.signatures import Builtin


def builtin_functions(memory: Memory) -> dict[str, Callable[..., Any]]:
    """The interpreter itself carries out RELEASE, OPEN_POOL, TICK and the closures' builtins."""
    return {
        Builtin.ALLOC_WORKSPACE: memory.alloc_workspace,
        Builtin.TENSOR_AT: tensor_at,
        Builtin.ALLOC_TENSOR: memory.alloc_tensor,
        Builtin.ALLOC_STORAGE: memory.alloc_storage,
        Builtin.TENSOR_IN: tensor_in,
        Builtin.MOVE: lambda value: value,
        Builtin.RESHAPE: reshape,
        Builtin.RESHAPE_BY: reshape_by,
        Builtin.COPY: memory.copy,
        Builtin.COPY_TO_DEVICE: memory.copy_to_device,
        Builtin.COPY_INTO: copy_into,
        Builtin.DIMENSION: sizes.dimension,
        Builtin.READ_SIZE: sizes.read_size,
        Builtin.ADD: sizes.add,
        Builtin.SUB: sizes.sub,
        Builtin.MUL: sizes.mul,
        Builtin.FLOORDIV: sizes.floordiv,
        Builtin.MOD: sizes.mod,
        Builtin.MIN: min,
        Builtin.MAX: max,
        Builtin.CHECK_SIZE: sizes.check_size,
        Builtin.MAKE_TUPLE: lambda *values: values,
        Builtin.TUPLE_ITEM: operator.getitem,
        Builtin.CALL_REGISTERED: partial(call_registered, memory),
    }
