"""The process that compiles, checks and times kernels. It reads jobs and writes results as JSON."""

import json
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.driver.build import compile
from tensorglass.compiler.driver.checking.faults import compare
from tensorglass.compiler.driver.checking.inputs import seeded_inputs
from tensorglass.compiler.driver.checking.work import finish
from tensorglass.compiler.interpreter import interpret
from tensorglass.compiler.interpreter.kernels import concrete_shape
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.core.random_arrays import random_array
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.workbench.session.playground import stopwatch
from tensorglass.workbench.session.playground.stopwatch import Job, Result

# If the interpreter needs more processor time than this, the compiled naive kernel is the
# reference. If that has too much to do as well, the default schedule is.
_INTERPRETER_SECONDS = 3.0
_MOST_NAIVE_FLOPS = 2_000_000_000
_TIMING_SECONDS = 0.3
_FEWEST_RUNS, _MOST_RUNS = 5, 200

Sizes = tuple[tuple[str, int], ...]


class _Reference(NamedTuple):
    inputs: tuple[Array, ...]
    results: tuple[Array, ...]
    source: str
    kernel: Kernel | None = None  # the one that was compiled to give the results


class _TooSlow(BaseException):
    """Not an Exception, so that the interpreter's callers let it through."""


def measure(job: Job) -> Result:
    module = _calling(job.kernel, job.sizes)
    vm = VirtualMachine(compile(module, job.target))
    reference = _reference(job.reference, job.sizes, job.target)
    started = time.perf_counter()
    results = _as_tuple(vm["main"](*reference.inputs))
    first_run = time.perf_counter() - started
    fault = compare(results, reference.results)
    is_slow = first_run > _TIMING_SECONDS
    seconds = [first_run] if is_slow else _samples(vm, reference.inputs)
    low, median, high = np.percentile(seconds, [25, 50, 75]).tolist()
    return {
        "median": median,
        "spread": (high - low) / 2,
        "runs": len(seconds),
        "threads": vm.threads,
        "reference": reference.source,
        "isReference": reference.kernel in module.kernels,
        "fault": fault and fault.message,
    }


def _samples(vm: VirtualMachine, inputs: tuple[Array, ...]) -> list[float]:
    """The profiler times the kernel alone, without the call from Python."""
    sampler = vm.sampler("main", *inputs)
    deadline = time.perf_counter() + _TIMING_SECONDS
    while sampler.count < _MOST_RUNS:
        sampler.take()
        if sampler.count >= _FEWEST_RUNS and time.perf_counter() > deadline:
            break
    [kernel] = (row for row in sampler.profile().rows if row.kind == "kernel")
    return [each / 1e6 for each in kernel.samples_us]


def _calling(text: str, sizes: Sizes) -> IRModule:
    """A module that calls the kernel with these sizes. The kernel itself stays symbolic."""
    [kernel] = IRModule({"measured": parse(text).kernels[0]}).kernels
    values = {var: dict(sizes)[var.name] for var in kernel.sizes}
    builder = GraphBuilder()
    params = tuple(
        builder.new_value("x", TensorType(concrete_shape(each.shape, values), each.dtype))
        for each in kernel.inputs
    )
    results = builder.call(kernel, params, {v.name: values[v] for v in explicit_sizes(kernel)})
    return IRModule([kernel, GraphFunction("main", params, tuple(builder.bindings), results)])


@lru_cache(maxsize=1)
def _reference(text: str, sizes: Sizes, target: str) -> _Reference:
    module = _calling(text, sizes)

    def interpreted() -> _Reference:
        inputs = finish(seeded_inputs(module))
        return _Reference(inputs, _as_tuple(interpret(module, *inputs)), "the interpreter")

    try:
        return _within(_INTERPRETER_SECONDS, interpreted)
    except _TooSlow:
        random = np.random.default_rng(0)
        types = module["main"].input_types
        inputs = tuple(
            random_array(concrete_shape(t.shape, {}), t.dtype, (1,), random) for t in types
        )
        [kernel] = module.kernels
        flops = evaluate_dim(count_flops(kernel), {Var(name): size for name, size in sizes})
        is_long = flops > _MOST_NAIVE_FLOPS and len(kernel.outputs) == 1
        module = module.with_functions([replace(kernel, auto_schedule=is_long)])
        results = _as_tuple(VirtualMachine(compile(module, target))["main"](*inputs))
        source = "the default schedule" if is_long else "the naive kernel"
        return _Reference(inputs, results, source, module.kernels[0])


def _within(seconds: float, work: Callable[[], _Reference]) -> _Reference:
    def give_up(*_: object) -> None:
        raise _TooSlow

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _as_tuple(results: Any) -> tuple[Array, ...]:
    return results if isinstance(results, tuple) else (results,)


def _serve() -> None:
    # An alarm that nothing handles ends the process, even in the middle of native code.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for line in sys.stdin:
        job = Job(*json.loads(line))
        signal.alarm(job.seconds)
        try:
            result = measure(job._replace(sizes=tuple((name, size) for name, size in job.sizes)))
        except Exception as error:
            result = {"error": error.cause if isinstance(error, Error) else repr(error)}
        print(json.dumps(result), flush=True)
        signal.alarm(stopwatch.IDLE_SECONDS)


if __name__ == "__main__":
    _serve()
