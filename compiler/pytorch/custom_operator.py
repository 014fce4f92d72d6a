"""`tensorglass::run`, the one operator that PyTorch sees of a compiled module.

Its first argument is the executable itself, as a tensor of bytes. So whatever copies, saves or
exports a model's tensors takes the compiled code along, and no path or handle can go stale.
"""

import json
import weakref
from collections.abc import Sequence

import torch

from tensorglass.compiler.frontends.pytorch.tensors import as_array
from tensorglass.compiler.pytorch.runner import Runner, refuse_gradients
from tensorglass.compiler.pytorch.signatures import empty_outputs
from tensorglass.runtime.core.allocators import ALIGNMENT
from tensorglass.runtime.executable.container import CHECKSUM_BYTES
from tensorglass.runtime.executable.executable import from_bytes

# By the address and the checksum of their bytes. Each lasts as long as the tensor that it is for.
_runners: dict[tuple[int, bytes], Runner] = {}


def runner_for(executable: torch.Tensor, name: str = "The compiled module's executable") -> Runner:
    """The weights are read where they are, in the tensor."""
    data = as_array(executable)
    key = (executable.data_ptr(), data[-CHECKSUM_BYTES:].tobytes())
    if (runner := _runners.get(key)) is None:
        is_in_order = executable.is_contiguous() and executable.data_ptr() % ALIGNMENT == 0
        aligned = data if is_in_order else as_array(executable.clone())
        runner = _runners[key] = Runner(from_bytes(aligned, name))
        weakref.finalize(executable, _runners.pop, key, None)
    return runner


def _run(
    executable: torch.Tensor, inputs: Sequence[torch.Tensor], signature: str
) -> list[torch.Tensor]:
    refuse_gradients((f"number {at}", tensor) for at, tensor in enumerate(inputs))
    return runner_for(executable)(inputs)


def _run_without_data(
    executable: torch.Tensor, inputs: Sequence[torch.Tensor], signature: str
) -> list[torch.Tensor]:
    return empty_outputs(json.loads(signature), inputs)


_library = torch.library.Library("tensorglass", "DEF")
_library.define("run(Tensor executable, Tensor[] inputs, str signature) -> Tensor[]")
_library.impl("run", _run, "CPU")
_library.impl("run", _run, "CUDA")
_library.impl("run", torch.library.fallthrough_kernel, "Autograd")  # results have no gradient
torch.library.register_fake("tensorglass::run", _run_without_data, lib=_library)
