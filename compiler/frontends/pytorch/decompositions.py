"""Which of PyTorch's two thousand operators it writes out as simpler ones, before we see them."""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from tensorglass.compiler.frontends.pytorch import converters  # noqa: F401  (fills the table)
from tensorglass.compiler.frontends.pytorch.registry import CONVERTERS, name_of

# PyTorch knows how to write these out too, but does not by default.
_FURTHER = """
    addmv alpha_dropout as_strided_copy dist narrow_copy permute_copy
    tril_indices triu_indices unbind_copy view_copy
"""


def decompositions() -> dict[Any, Callable[..., Any]]:
    further = get_decompositions([getattr(torch.ops.aten, name) for name in _FURTHER.split()])
    table = {**further, **dict(core_aten_decompositions().items())}
    return {op: formula for op, formula in table.items() if name_of(op) not in CONVERTERS}
