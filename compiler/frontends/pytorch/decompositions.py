"""Which of PyTorch's two thousand operators it writes out as simpler ones, before we see them."""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from tensorglass.compiler.frontends.pytorch.converters.recurrent import RECURRENT
from tensorglass.compiler.frontends.pytorch.registry import CONVERTERS, name_of

# PyTorch knows how to write these out too, but does not by default.
_FURTHER = """
    addmv alpha_dropout as_strided_copy dist narrow_copy permute_copy
    tril_indices triu_indices unbind_copy view_copy
"""


MOST_STEPS_UNROLLED = 32


def decompositions(with_loops: bool = False) -> dict[Any, Callable[..., Any]]:
    """Without loops, every step of a recurrent layer is written out."""
    whole = CONVERTERS.keys() - (() if with_loops else RECURRENT)
    further = get_decompositions([getattr(torch.ops.aten, name) for name in _FURTHER.split()])
    table = {**further, **dict(core_aten_decompositions().items())}
    return {op: formula for op, formula in table.items() if name_of(op) not in whole}


def has_long_recurrence(graph: torch.fx.Graph) -> bool:
    for node in graph.nodes:
        if node.op == "call_function" and name_of(node.target) in RECURRENT:
            x, *_, is_batch_first = node.args
            steps = x.meta["val"].shape[is_batch_first]
            if not isinstance(steps, int) or steps > MOST_STEPS_UNROLLED:
                return True
    return False
