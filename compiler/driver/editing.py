"""A hand edit of the IR, as a step of the pipeline."""

from dataclasses import dataclass, replace

from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.passes import Pass, PassInfo
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.text.parser import parse_functions

SOURCE_NAME = "edited IR"


@dataclass(frozen=True)
class EditIR(Pass):
    """Replaces the functions that `text` defines, and keeps the others."""

    text: str
    info = PassInfo("EditIR")

    @property
    def is_builtin(self) -> bool:
        return False  # the text is the user's, so its result is verified and checked

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        changed = []
        for function in parse_functions(self.text, module.constants, SOURCE_NAME, module.functions):
            old = module.functions.get(function.name)
            if old is None or str(function) != str(old):
                changed.append(_with_old_origins(function, old))
        return module.with_functions(changed)


def _with_old_origins(function: Function, old: Function | None) -> Function:
    """What keeps its name keeps its origins, so it stays linked to the model that it came from."""
    if old is None:
        return function
    if isinstance(function, GraphFunction) and isinstance(old, GraphFunction):
        origins = {value.name: binding.origins for value, binding in old.producers().items()}
        bindings = tuple(
            replace(binding, origins=origins.get(binding.results[0].name, binding.origins))
            for binding in function.bindings
        )
        function = replace(function, bindings=bindings)
    return replace(function, origins=old.origins)
