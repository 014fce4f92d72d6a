"""Run the later passes of a trace again, to learn what the trace did not keep."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.driver.pipeline import Pipeline, lowering_passes
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.loops import Body, Kernel, Stmt, walk, with_bodies
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes import Pass
from tensorglass.compiler.passes.fusion.pack_weights import PackWeights
from tensorglass.compiler.passes.infrastructure.records import PassRecord, record_passes
from tensorglass.compiler.passes.loops.schedule_kernels import ScheduleKernels
from tensorglass.compiler.target import Target, gpu_of

_MARK = "<statement>"


def steps_for(trace: Trace, target: Target, wanted: Callable[[Kernel], bool]) -> list[PassRecord]:
    """The steps, short of code generation, that a finished trace would make for another target.

    Our own loop passes take each kernel by itself, so they are given only the `wanted` ones.
    """
    plan = _plan(trace)
    retargeted = {
        step: replace(each, target=target)
        for step, each in plan.items()
        if isinstance(each, ScheduleKernels) or (isinstance(each, PackWeights) and not target.gpu)
    }
    first = min(retargeted, default=len(trace.steps) - 1)
    passes = [each for step, each in (plan | retargeted).items() if step >= first]
    module = trace.steps[first].before
    if target.gpu:  # a GPU kernel names its own target
        on_gpus = (kernel for kernel in module.kernels if gpu_of(kernel.target))
        module = module.with_functions(replace(k, target=target.description) for k in on_gpus)
    with trace.context, record_passes() as records:
        for position, each in enumerate(passes):
            if isinstance(each, ScheduleKernels) and all(map(_is_standard, passes[position:])):
                module = IRModule(kernel for kernel in module.kernels if wanted(kernel))
            module = Pipeline([each]).run_instrumented(module, trace.context)
    return [*trace.steps[:first], *records]


def _is_standard(candidate: Pass) -> bool:
    names = (each.info.name for each in lowering_passes(["cpu", "cuda"]))
    return candidate.is_builtin and candidate.info.name in names


def scheduling_step(steps: Sequence[PassRecord]) -> int:
    """The step after which the loops have their order and their marks."""
    names = [step.name for step in steps]
    return names.index("ScheduleKernels" if "ScheduleKernels" in names else "LowerOperators")


def ancestors(trace: Trace, scheduled: Kernel, final: Kernel) -> list[int | None]:
    """For each statement of `final`, the one of `scheduled` that it was made from.

    Passes hand origins on. So we give each statement its own number as its origin, and lower the
    kernel once more. If that does not end in `final`, as after a user's pass, nothing is known.
    """
    first = scheduling_step(trace.steps) + 1
    module = IRModule([_with_numbered_origins(scheduled)])
    with trace.context, record_passes():
        for step, each in _plan(trace).items():
            if step >= first and _is_standard(each):
                module = each.run_instrumented(module, trace.context)
    if module.kernels != [final]:
        return [None for _ in walk(final.body)]
    return [_number_of(stmt) for stmt in walk(module.kernels[0].body)]


def _plan(trace: Trace) -> dict[int, Pass]:
    """Each pass before code generation, by the first of its steps."""
    plan: dict[int, Pass] = {}
    for index, step in enumerate(trace.steps[:-1]):
        each = trace.pass_at(index)
        if index == 0 or step.name == each.info.name or each is not trace.pass_at(index - 1):
            plan[index] = each
    return plan


def _with_numbered_origins(kernel: Kernel) -> Kernel:
    marks = (Span(_MARK, number) for number, _ in enumerate(walk(kernel.body)))

    def marked(body: Body) -> Body:
        return tuple(with_bodies(replace(stmt, origins=(next(marks),)), marked) for stmt in body)

    return replace(kernel, body=marked(kernel.body))


def _number_of(stmt: Stmt) -> int | None:
    return next((span.line for span in stmt.origins if span.source == _MARK), None)
