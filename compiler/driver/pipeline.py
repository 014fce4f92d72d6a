"""The pipeline, from top to bottom. `compile`, `lower` and `trace` all run this one list.

Level 0 is what code generation needs, level 1 adds the clean-ups, and level 2 the rest.
"""

from collections.abc import Callable, Sequence

from tensorglass.compiler import passes
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.extensions import lower_passes, with_graph_passes
from tensorglass.compiler.passes.infrastructure.sequential import PassGroup, Sequential
from tensorglass.compiler.passes.loops.apply_records import ApplyRecords
from tensorglass.compiler.passes.loops.insert_checks import RecheckKernels
from tensorglass.compiler.passes.memory.pools import NO_POOLS, Pools
from tensorglass.compiler.records.history import History
from tensorglass.compiler.target import TargetsLike, as_targets
from tensorglass.runtime.core.garbage import without_collections

GRAPH_PASSES = (
    passes.InlineFunctions,
    # Clear away what exporters leave behind. Until then, values seem to have users that are not
    # real, and weights are not yet plain constants.
    passes.DeadCodeElimination,
    passes.FoldShapes,
    passes.PostponeScales,  # while quantised weights are still integers
    passes.FoldConstant,
    passes.EliminateCommonSubexpr,
    passes.SimplifyAlgebra,
    # These look for whole layers, so they come before anything is taken apart.
    passes.RecognizePatterns,
    passes.FoldBatchNorm,
    passes.ConvertLayout,
    passes.SeparatePadding,
    passes.WidenHalves,
    passes.Decompose,
    passes.SeparatePools,
    # The last six passes leave new work of the first kind.
    passes.FoldConstant,
    passes.MixedPrecision,
    passes.InterleaveIntegers(),
    passes.UseWinograd,  # only now are the weights constants with their channels last
    passes.SimplifyAlgebra,
    passes.EliminateCommonSubexpr,
)


def lowering_passes(
    targets: TargetsLike, pools: Pools = NO_POOLS, history: History | None = None
) -> list[passes.Pass]:
    """Every pass before code generation, with those that the current context adds."""
    targets = as_targets(targets)
    target = targets.host
    # Winograd's weights are several times larger, and a microcontroller has little flash.
    unsuited = [passes.UseWinograd] if target.processor.is_microcontroller else []
    for_target: dict[passes.Pass, passes.Pass] = {
        passes.InterleaveIntegers(): passes.InterleaveIntegers(target)
    }
    return with_graph_passes(
        [
            passes.InferType,
            passes.PlanDevices(targets),
            *(for_target.get(each, each) for each in GRAPH_PASSES if each not in unsuited),
            # Decide what each kernel computes.
            passes.PackWeights(target),
            passes.WidenOnce,
            passes.FuseOps,
            # Only the user's own kernels exist yet, and only they can index out of range.
            passes.InsertChecks,
            passes.LowerOperators,
            # Each kernel learns its target, and the scopes of its buffers.
            passes.PlanDevices(targets),
            # Decide how each kernel runs. A schedule only marks loops; the rest carry it out.
            *([] if history is None else [ApplyRecords(target, history.values())]),
            passes.ScheduleKernels(target),
            *lower_passes(0),
            # While each result is still stored by one statement.
            passes.AllowInPlace,
            passes.SpecializeTails,
            passes.FlattenBuffers,
            passes.SimplifyIndices,
            *lower_passes(1),
            passes.VectorizeLoops,
            passes.UnrollLoops,
            passes.RewriteStorage,
            *lower_passes(2),
            *([passes.VerifyGpuLimits] if any(each.gpu for each in targets.given) else []),
            passes.SimplifyIndices,
            *lower_passes(3),
            passes.HoistScratch.using(pools, target),
            passes.OrderBindings,
            # Last, because any change to the graph would change how long its values live.
            passes.PlanMemory.using(pools, target),
        ]
    )


def is_users(pass_: passes.Pass) -> bool:
    return not pass_.is_builtin or isinstance(pass_, Sequential)


class Pipeline(PassGroup):
    """Runs a plan: a list of passes that the context has already agreed to."""

    info = passes.PassInfo("Compile", is_essential=True)

    def __init__(
        self, plan: Sequence[passes.Pass], after_each: Callable[[], None] = lambda: None
    ) -> None:
        self.plan = plan
        self.after_each = after_each

    @without_collections()
    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        for each in self.plan:
            result = each.run_instrumented(module, context)
            # A mistake in a user's pass should end in an error, not a crash.
            if is_users(each) and result.kernels != module.kernels:
                result = RecheckKernels(trusted=module).run_instrumented(result, context)
            module = result
            self.after_each()
        return module
