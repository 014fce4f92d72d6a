"""`compile`, `lower` and `trace`."""

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.diagnostics.progress import showing_progress
from tensorglass.compiler.driver.kernel_cache import KernelCache
from tensorglass.compiler.driver.pipeline import Pipeline, is_users, lowering_passes
from tensorglass.compiler.driver.tracing import Trace, is_watched
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.records import is_listened_to
from tensorglass.compiler.passes.infrastructure.sequential import plan_passes
from tensorglass.compiler.passes.loops.apply_records import ApplyRecords
from tensorglass.compiler.passes.memory.pools import PoolsLike, as_pools
from tensorglass.compiler.passes.placement.plan_devices import PlanDevices
from tensorglass.compiler.records.history import history_with
from tensorglass.compiler.records.logs import RecordsLike
from tensorglass.compiler.target import TargetsLike, as_targets
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.resources import within_resources
from tensorglass.runtime.executable import Executable

Program = IRModule | Function
Records = RecordsLike | None  # of tuning


@within_resources("compile the program")
def compile(
    mod: Program, target: TargetsLike = "cpu", pools: PoolsLike = None, records: Records = None
) -> Executable:
    """Compile a module, from any stage, to native code. A lone function becomes "main"."""
    if is_watched():
        return trace(mod, target, pools, records).executable
    source, context = _as_source(mod), PassContext.current()
    generate = GenerateCode(as_targets(target).host, as_pools(pools))
    plan = plan_passes(
        [*lowering_passes(target, generate.pools, history_with(records)), generate], context
    )
    middle = 1 + max(
        at for at, each in enumerate(plan) if isinstance(each, PlanDevices | ApplyRecords)
    )
    on_graphs, on_kernels = plan[:middle], plan[middle:]
    with showing_progress("Compiling"):
        # Whoever looks at the kernels on their way must see them all.
        is_observed = context.instruments or context.config["verify_each"] or is_listened_to()
        if is_observed or any(map(is_users, on_kernels)):
            Pipeline(plan)(source)
            return generate.executable
        lowered = Pipeline(on_graphs)(source)
        kept = KernelCache(lowered, on_kernels, generate.target)
        generate.prebuilt = kept.found
        finished = Pipeline(on_kernels)(kept.without_found(lowered))
    kept.store(generate.executable.kernels, finished)
    return generate.executable


@within_resources("compile the program")
def lower(
    mod: Program, target: TargetsLike = "cpu", pools: PoolsLike = None, records: Records = None
) -> IRModule:
    """Return the module as it stands just before code generation."""
    source, passes = (
        _as_source(mod),
        lowering_passes(target, as_pools(pools), history_with(records)),
    )
    with showing_progress("Compiling"):
        return Pipeline(plan_passes(passes, PassContext.current()))(source)


def trace(
    mod: Program,
    target: TargetsLike = "cpu",
    pools: PoolsLike = None,
    records: Records = None,
    *,
    keep_failure: bool = False,
) -> Trace:
    """Compile just as `compile` does, and keep what each pass did.

    With `keep_failure`, a pass that raises ends the trace, and its error is in `failure`.
    """
    attempted = attempt(mod, target, pools, records)
    if attempted.failure and not keep_failure:
        raise attempted.failure.error
    return attempted


@within_resources("compile the program")
def attempt(
    mod: Program, target: TargetsLike = "cpu", pools: PoolsLike = None, records: Records = None
) -> Trace:
    """Like `trace`, but a pass that raises just ends the trace, which keeps the error."""
    source, targets, context = _as_source(mod), as_targets(target), PassContext.current()
    generate = GenerateCode(targets.host, as_pools(pools))
    plan = plan_passes(
        [*lowering_passes(targets, generate.pools, history_with(records)), generate], context
    )
    return Trace(source, targets, context, plan, generate.pools).run(context)


def before_scheduling(mod: Program, target: TargetsLike) -> IRModule:
    """The module with its naive kernels, each of which knows its target."""
    plan = plan_passes(lowering_passes(target), PassContext.current())
    end = 1 + max(at for at, each in enumerate(plan) if isinstance(each, PlanDevices))
    with showing_progress("Compiling"):
        return Pipeline(plan[:end])(_as_source(mod))


def _as_source(program: Program) -> IRModule:
    module = as_module(program)
    if not module.graphs:
        if len(module.kernels) != 1:
            raise BadValueError(
                "The module has no graph function, so there is nothing to call.",
                remedy="Add `@graph def main(...)`, which calls the kernels.",
            )
        module = as_module(module.kernels[0])
    verify(module)
    return module
