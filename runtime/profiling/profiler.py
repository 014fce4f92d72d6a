"""Time each call of a run, by wrapping the interpreter's steps."""

from collections.abc import Iterable, Iterator, Sequence
from time import perf_counter_ns
from typing import Any

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.executable import Builtin, Call, Register, TensorSpec
from tensorglass.runtime.profiling.report import Profile, Row
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.interpreter import Interpreter
from tensorglass.runtime.vm.steps import Frame, PreparedFunction, Step

# A call, its nanoseconds, its flops, and the dtype, shape and bytes of each tensor argument.
Measurement = tuple[Call, int, int, list[tuple[str, tuple[int, ...], int]]]


def profile(
    vm: VirtualMachine, interpreter: Interpreter, name: str, arguments: Sequence[Any]
) -> Profile:
    measurements: list[Measurement] = []
    steps = {
        function_name: _timed_steps(function, interpreter, measurements)
        for function_name, function in interpreter.functions.items()
    }
    interpreter.run(name, arguments, steps)  # Warms the caches, the allocator and the workers.
    measurements.clear()
    interpreter.run(name, arguments, steps)

    kernel_names = {kernel.name for kernel in vm.executable.kernels}
    rows = tuple(
        Row(
            name=str(call.function),
            kind="kernel" if call.function in kernel_names else "builtin",
            device=call.device.partition("/")[0] or str(vm.devices[0]),
            duration_us=nanoseconds / 1000,
            flops=flops,
            bytes=sum(size for _, _, size in tensors),
            shapes=", ".join(str(TensorSpec(dtype, shape)) for dtype, shape, _ in tensors),
            origins=tuple(call.origins),
        )
        for call, nanoseconds, flops, tensors in measurements
    )
    configuration = {
        "processor": vm.executable.processor.name,
        "threads": vm.threads,
        "allocators": {str(device): vm.allocator(device).kind for device in vm.devices},
    }
    return Profile(name, rows, configuration)


def _timed_steps(
    function: PreparedFunction, interpreter: Interpreter, measurements: list[Measurement]
) -> list[Step]:
    steps = list(function.steps)
    for position, call in enumerate(function.function.instructions):
        # A bytecode function gets no row: the calls that it makes do.
        if isinstance(call, Call) and call.function not in (
            *interpreter.functions,
            Builtin.INVOKE_CLOSURE,
        ):
            steps[position] = _timed(steps[position], call, function, measurements)
    return steps


def _timed(
    step: Step, call: Call, function: PreparedFunction, measurements: list[Measurement]
) -> Step:
    fetch = function.fetcher(call.args)

    def timed_step(frame: Frame) -> None:
        # Only descriptions are kept. Keeping the tensors would change how memory is reused.
        tensors = [(each.dtype, each.shape, each.nbytes) for each in _tensors(fetch(frame))]
        flops = frame[call.flops.index] if isinstance(call.flops, Register) else call.flops
        start = perf_counter_ns()
        step(frame)
        nanoseconds = perf_counter_ns() - start
        measurements.append((call, nanoseconds, flops, tensors))

    return timed_step


def _tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, tuple):
            yield from _tensors(value)
