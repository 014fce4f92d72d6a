"""Finding what there is to tune in a model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace

from tensorglass.compiler.arith.dims import evaluate_dim, symbols_of
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.driver.build import Program, before_scheduling
from tensorglass.compiler.ir.calls import bind_sizes
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.records.record import Key, TuningWarning
from tensorglass.compiler.strategies.tunable import find_tunables
from tensorglass.compiler.target import Target, TargetsLike, as_targets
from tensorglass.compiler.tuning.checks import require_count
from tensorglass.compiler.tuning.tasks import Task, with_host
from tensorglass.runtime.core.errors import BadTypeError, UnknownNameError


def extract_tasks(
    module: Program, target: TargetsLike = "cpu", sizes: Mapping[str, int] | None = None
) -> list[Task]:
    """The distinct kernels that reduce. `sizes` says at which values to measure symbolic sizes."""
    if not isinstance(sizes, Mapping | None):
        raise BadTypeError(f"sizes cannot be {sizes!r}.", remedy='Write sizes={"batch": 8}.')
    lowered = before_scheduling(module, target)
    values = (value for graph in lowered.graphs for value in (*graph.params, *graph.producers()))
    symbols = [var.name for var in symbols_of(dim for each in values for dim in each.type.shape)]
    for name, size in (sizes or {}).items():
        require_count(f"The size {name}", size)
        if name not in symbols:
            remedy = f"Its symbolic sizes are: {', '.join(dict.fromkeys(symbols)) or 'none'}."
            raise UnknownNameError(f"The model has no size {name!r}.", remedy=remedy)
    tasks, guessed = tasks_of(lowered, as_targets(target).host, sizes or {})
    if guessed:
        message = f"Kernels are measured at sizes={guessed}. Pass the sizes that you will run."
        warnings.warn(message, TuningWarning, stacklevel=2)
    return list({task.key: task for task in tasks.values()}.values())


def tasks_of(
    lowered: IRModule, host: Target, sizes: Mapping[str, int]
) -> tuple[dict[str, Task], dict[str, int]]:
    """The task of each kernel, by name, and the sizes that had to be guessed."""
    lowest = {b.symbol: b.lowest for graph in lowered.graphs for b in graph.bounds}
    model_bytes = sum(array.nbytes for array in lowered.constants.values())
    guessed: dict[str, int] = {}

    def size_of(var: Var) -> int:
        if var.name in sizes:
            return sizes[var.name]
        return guessed.setdefault(var.name, max(lowest.get(var, 1), 1))

    tasks: dict[Key, Task] = {}
    keys = {}
    for tunable, calls in find_tunables(lowered, host):
        kernel, call = tunable.kernel, calls[0]
        dims = bind_sizes(kernel, [arg.type for arg in call.args], call.attrs)
        known = {var: size_of(var) for var in symbols_of(dims.values())}
        targets = with_host(tunable.target, None if tunable.target.kind == "cpu" else host)
        task = Task(
            kernel.name,
            tunable.workload,
            targets,
            tunable.schedule,
            tunable=tunable,
            weight=0,
            sizes={var: evaluate_dim(dim, known) for var, dim in dims.items()},
            model_bytes=model_bytes,
        )
        task = tasks.get(task.key, task)
        tasks[task.key] = replace(task, weight=task.weight + len(calls))
        keys[kernel.name] = task.key
    return {name: tasks[key] for name, key in keys.items()}, guessed


def sizes_for(module: IRModule, shapes: list[tuple[int, ...]]) -> dict[str, int]:
    """The values that inputs of these shapes give to the symbolic sizes of "main"."""
    pairs = zip(module["main"].input_types, shapes, strict=False)
    dims = (each for type_, shape in pairs for each in zip(type_.shape, shape, strict=False))
    return {dim.name: max(size, 1) for dim, size in dims if isinstance(dim, Var)}
