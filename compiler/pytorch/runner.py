"""Running an executable on PyTorch's tensors."""

from collections.abc import Iterable, Sequence

import torch

from tensorglass.compiler.frontends.pytorch.tensors import as_array, as_torch
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.cpu.thread_pool import default_thread_count
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.vm import VirtualMachine


class Runner:
    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self._machines: dict[int, VirtualMachine] = {}

    @property
    def machine(self) -> VirtualMachine:
        """It follows `torch.set_num_threads`, up to the processors that the process may use."""
        wanted = torch.get_num_threads()
        if wanted not in self._machines:
            threads, devices = min(wanted, default_thread_count()), self.executable.devices
            self._machines[wanted] = VirtualMachine(self.executable, devices, threads=threads)
        return self._machines[wanted]

    def __call__(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """The VM reads an input in place, and copies one that is strided or misaligned."""
        result: Array | tuple[Array, ...] = self.machine["main"](*map(as_array, inputs))
        return list(map(as_torch, result if isinstance(result, tuple) else [result]))


def refuse_gradients(inputs: Iterable[tuple[str, torch.Tensor]]) -> None:
    for name, tensor in inputs if torch.is_grad_enabled() else ():
        if tensor.requires_grad:
            raise BadValueError(
                f"The input {name} requires a gradient, but compiled code computes none.",
                remedy="Call it under torch.no_grad(), or detach the input.",
            )
