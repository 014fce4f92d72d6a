"""`compile`, `lower` and `trace`."""

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.diagnostics.progress import showing_progress
from tensorglass.compiler.driver.pipeline import Pipeline, lowering_passes
from tensorglass.compiler.driver.tracing import Trace, is_watched
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.passes import Pass
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.sequential import plan_passes
from tensorglass.compiler.target import Target, as_target
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable import Executable

Program = IRModule | Function


def compile(mod: Program, target: Target | str = "cpu") -> Executable:
    """Compile a module, from any stage, to native code. A lone function becomes "main"."""
    if is_watched():
        return trace(mod, target).executable
    generate = GenerateCode(as_target(target))
    _run(_as_source(mod), [*lowering_passes(generate.target), generate])
    return generate.executable


def lower(mod: Program, target: Target | str = "cpu") -> IRModule:
    """Return the module as it stands just before code generation."""
    return _run(_as_source(mod), lowering_passes(as_target(target)))


def trace(mod: Program, target: Target | str = "cpu") -> Trace:
    """Compile just as `compile` does, and keep what each pass did."""
    attempted = attempt(mod, target)
    if attempted.failure:
        raise attempted.failure.error
    return attempted


def attempt(mod: Program, target: Target | str = "cpu") -> Trace:
    """Like `trace`, but a pass that raises just ends the trace, which keeps the error."""
    source, target, context = _as_source(mod), as_target(target), PassContext.current()
    plan = plan_passes([*lowering_passes(target), GenerateCode(target)], context)
    return Trace(source, target, context, plan).run(context)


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


def _run(module: IRModule, pipeline: list[Pass]) -> IRModule:
    with showing_progress("Compiling"):
        return Pipeline(plan_passes(pipeline, PassContext.current()))(module)
