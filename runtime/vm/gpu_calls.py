"""Calling a function on a machine that has a GPU.

Python takes longer over a launch than a GPU does over a small kernel. So the second call of a
straight function with fixed shapes makes a CUDA graph of its launches. A graph has its addresses
built in, and therefore owns all its memory: the inputs are copied in, and the results out.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from tensorglass.runtime.builtins.tensors import Tensor, copy_elements, lent
from tensorglass.runtime.core.allocators import PooledAllocator
from tensorglass.runtime.core.errors import OutOfMemoryError
from tensorglass.runtime.executable import Builtin, Function, TensorSpec
from tensorglass.runtime.vm.arguments import check_arguments
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.recording import is_straight
from tensorglass.runtime.vm.results import export
from tensorglass.runtime.vm.steps import Step

# A GPU copies about this much in the time that Python takes to call one kernel.
_BYTES_FOR_EACH_CALL = 4 << 20


def make_gpu_call(interpreter: Interpreter, name: str, wants_results: bool) -> Callable[..., Any]:
    function, memory = interpreter.functions[name].function, interpreter.memory
    runner = GpuRunner(interpreter, name)

    def call(*arrays: Any, **arrays_by_name: object) -> Any:
        with using_gpus(interpreter):
            arguments = check_arguments(function, arrays, arrays_by_name, memory)
            result = runner.run(arguments, interpreter.instrumented)
            return export(result, memory) if wants_results else None

    return call


@contextmanager
def using_gpus(interpreter: Interpreter) -> Iterator[None]:
    with ExitStack() as stack:
        for gpu in interpreter.memory.gpus.values():
            stack.enter_context(gpu.in_use())
        yield


class GpuRunner:
    """Interprets or replays. Its results last until the next run, so hold the GPUs meanwhile."""

    def __init__(self, interpreter: Interpreter, name: str) -> None:
        self._interpreter, self._name = interpreter, name
        function = interpreter.functions[name].function
        kernels = {kernel.name for kernel in interpreter.executable.kernels if kernel.gpu}
        calls = [call for call in function.calls if call.function in kernels]
        is_fixed = len(calls) > 1 and is_straight(function, kernels) and _is_fixed(function)
        self._device = _only_device(function) if is_fixed else ""
        # The naive allocator promises to keep no memory from one call to the next.
        allocator = interpreter.memory.on(self._device).allocator
        self._may_make_graph = bool(self._device) and isinstance(allocator, PooledAllocator)
        self._most_copied_bytes = len(calls) * _BYTES_FOR_EACH_CALL
        self._wants_graph = False
        self._graph: _Graph | None = None

    def run(self, arguments: Sequence[Any], steps: Mapping[str, list[Step]] | None = None) -> Any:
        """With `steps`, it interprets those."""
        interpreter = self._interpreter
        if steps is None and self._wants_graph:
            self._wants_graph = self._may_make_graph = False
            with suppress(OutOfMemoryError):  # Then calls go on without one.
                self._graph = _Graph(interpreter, self._name, self._device, arguments)
        if steps is None and self._graph:
            return self._graph.run(arguments)
        result = interpreter.run(self._name, arguments, steps or interpreter.plain_steps)
        if self._may_make_graph:
            self._wants_graph = _bytes_of((*arguments, result)) <= self._most_copied_bytes
        return result


class _Graph:
    def __init__(
        self, interpreter: Interpreter, name: str, device: str, arguments: Sequence[Tensor]
    ) -> None:
        memory = interpreter.memory.on(device)
        gpu = memory.gpus[device]
        self._inputs = [lent(memory.alloc_tensor(each.dtype, *each.shape)) for each in arguments]
        with gpu.recording() as launches:
            self._result = _all_lent(interpreter.run(name, self._inputs, interpreter.plain_steps))
        self._launch = gpu.as_graph(launches)

    def run(self, arguments: Sequence[Tensor]) -> Any:
        for own, given in zip(self._inputs, arguments, strict=True):
            copy_elements(own, given)
        self._launch()
        return self._result


def _is_fixed(function: Function) -> bool:
    shapes = (each.spec.shape for each in function.parameters if isinstance(each.spec, TensorSpec))
    makes_closure = any(call.function == Builtin.MAKE_CLOSURE for call in function.calls)
    return not makes_closure and all(isinstance(size, int) for shape in shapes for size in shape)


def _only_device(function: Function) -> str:
    devices = {call.device for call in function.calls} - {""}
    devices |= {parameter.device for parameter in function.parameters}
    return devices.pop() if len(devices) == 1 else ""


def _bytes_of(value: Any) -> int:
    if isinstance(value, tuple):
        return sum(map(_bytes_of, value))
    return value.nbytes if isinstance(value, Tensor) else 0


def _all_lent(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_all_lent, value))
    return lent(value) if isinstance(value, Tensor) else value
