"""The pipeline, from top to bottom. `compile`, `lower` and `trace` all run this one list."""

from tensorglass.compiler import passes
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.graph.pipeline import GRAPH_PASSES
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.extensions import lower_passes, with_graph_passes
from tensorglass.compiler.passes.loops.insert_checks import RecheckKernels
from tensorglass.compiler.target import Target


def lowering_passes(target: Target) -> list[passes.Pass]:
    """Every pass before code generation, with those that the current context adds."""
    return with_graph_passes(
        [
            *GRAPH_PASSES,
            # Decide what each kernel computes.
            passes.PackWeights(target),
            passes.FuseOps,
            # Only the user's own kernels exist yet, and only they can index out of range.
            passes.InsertChecks,
            passes.LowerOperators,
            # Decide how each kernel runs. A schedule only marks loops; the rest carry it out.
            passes.ScheduleKernels(target),
            *_users_lowering(0),
            passes.SpecializeTails,
            passes.FlattenBuffers,
            passes.SimplifyIndices,
            *_users_lowering(1),
            passes.VectorizeLoops,
            passes.UnrollLoops,
            passes.RewriteStorage,
            *_users_lowering(2),
            passes.SimplifyIndices,
            *_users_lowering(3),
            # Last, because any change to the graph would change how long its values live.
            passes.PlanMemory,
        ]
    )


def _users_lowering(phase: int) -> list[passes.Pass]:
    added = lower_passes(phase)
    return [_Rechecked(added, name=f"LoweringPhase{phase}")] if added else []


class _Rechecked(passes.Sequential):
    """A mistake in a user's pass should end in an error, not a crash, so its kernels get checks."""

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        result = super().transform_module(module, context)
        if result.kernels == module.kernels:
            return result
        return RecheckKernels(trusted=module).run_instrumented(result, context)
