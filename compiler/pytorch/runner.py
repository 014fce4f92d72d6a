"""Running an executable on PyTorch's tensors."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from tensorglass.compiler.pytorch.gpu_tensors import as_argument, as_result, on_pytorchs_stream
from tensorglass.runtime.core.devices import cuda
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.cpu.thread_pool import default_thread_count
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.vm import VirtualMachine


class Runner:
    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self._gpu = next((each for each in executable.devices if each.kind == cuda.name), None)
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
        with self._on_stream():
            result = self.machine["main"](*map(as_argument, inputs))
            arrays = result if isinstance(result, tuple) else [result]
            return [as_result(array, self._gpu) for array in arrays]

    def profile(self, inputs: Sequence[torch.Tensor]) -> Any:
        with self._on_stream():
            return self.machine.profile("main", *map(as_argument, inputs))

    def _on_stream(self) -> AbstractContextManager[None]:
        return on_pytorchs_stream(self._gpu) if self._gpu else nullcontext()


def refuse_gradients(inputs: Iterable[tuple[str, torch.Tensor]]) -> None:
    for name, tensor in inputs if torch.is_grad_enabled() else ():
        if tensor.requires_grad:
            raise BadValueError(
                f"The input {name} requires a gradient, but compiled code computes none.",
                remedy="Call it under torch.no_grad(), or detach the input.",
            )
