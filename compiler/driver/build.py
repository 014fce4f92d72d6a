"""`compile` and `lower`."""

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.diagnostics.progress import showing_progress
from tensorglass.compiler.driver.pipeline import lowering_passes
from tensorglass.compiler.ir.builder import as_module
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.verifier import verify
from tensorglass.compiler.passes import Pass, Sequential
from tensorglass.compiler.target import Target, as_target
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable import Executable

Program = IRModule | Function


def compile(mod: Program, target: Target | str = "cpu") -> Executable:
    """Compile a module, from any stage, to native code. A lone function becomes "main"."""
    generate = GenerateCode(as_target(target))
    _run(mod, [*lowering_passes(generate.target), generate])
    return generate.executable


def lower(mod: Program, target: Target | str = "cpu") -> IRModule:
    """Return the module as it stands just before code generation."""
    return _run(mod, lowering_passes(as_target(target)))


def _run(program: Program, pipeline: list[Pass]) -> IRModule:
    module = as_module(program)
    if not module.graphs:
        if len(module.kernels) != 1:
            raise BadValueError(
                "The module has no graph function, so there is nothing to call.",
                remedy="Add `@graph def main(...)`, which calls the kernels.",
            )
        module = as_module(module.kernels[0])
    verify(module)
    with showing_progress("Compiling"):
        return Sequential(pipeline, name="Compile")(module)
