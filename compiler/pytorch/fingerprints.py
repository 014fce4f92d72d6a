"""Noticing that a weight has changed.

PyTorch counts the changes of a tensor, but not those made through `.data` or through NumPy. Only
the bytes tell. Comparing them with a copy would read twice as many, so a kernel hashes them: each
row of words is multiplied by random keys and summed. Two different rows give the same sum with a
probability of at most 2**-32.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.driver.pipeline import Pipeline, lowering_passes
from tensorglass.compiler.frontends.pytorch.tensors import as_array
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.sequential import plan_passes
from tensorglass.compiler.pytorch.runner import Runner
from tensorglass.compiler.target import Target
from tensorglass.compiler.text.parser import parse

ROW_WORDS = 1024
ROW_BYTES = 4 * ROW_WORDS
SMALL_BYTES = 16 * ROW_BYTES  # up to here, a copy is quicker than a call

_HASH_ROWS = f"""
@graph
def main(words: u32[n, {ROW_WORDS}]):
    return sum(multiply(cast(words, dtype="u64"), cast(const("keys"), dtype="u64")), axes=1)
"""


@cache
def _hasher() -> Runner:
    """This is no compilation of the user's, so neither their context nor the side panel sees it."""
    keys = np.random.default_rng(0).integers(1, 2**32, ROW_WORDS, np.uint32)
    generate = GenerateCode(Target())
    with PassContext() as context:
        plan = plan_passes([*lowering_passes(Target()), generate], context)
        Pipeline(plan)(parse(_HASH_ROWS, {"keys": keys}))
    return Runner(generate.executable)


def fingerprints(tensors: Sequence[torch.Tensor]) -> list[bytes]:
    return list(map(_fingerprint, tensors))


def _fingerprint(tensor: torch.Tensor) -> bytes:
    array = as_array(tensor)
    if array.nbytes <= SMALL_BYTES:
        return array.tobytes()
    data = array.ravel(order="K").view(np.uint8)  # in the order of memory, which needs no copy
    start = -tensor.data_ptr() % 4  # a weight that is mapped from a file may start at any byte
    stop = len(data) - (len(data) - start) % ROW_BYTES
    sums = _hasher().machine["main"](data[start:stop].view(np.uint32).reshape(-1, ROW_WORDS))
    return b"".join(map(np.ndarray.tobytes, (data[:start], sums, data[stop:])))
