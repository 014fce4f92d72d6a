"""A hand edit of the IR, as a step of the pipeline."""

from dataclasses import dataclass, field, replace

from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.values import Constant, Operand
from tensorglass.compiler.passes import Pass, PassInfo
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.rewriting.constants import identity_of
from tensorglass.compiler.text.parser import parse_functions
from tensorglass.compiler.text.printer import print_function
from tensorglass.runtime.core.errors import BadValueError

SOURCE_NAME = "edited IR"


@dataclass(frozen=True)
class EditIR(Pass):
    """Replaces the functions that `text` defines, and keeps the others."""

    text: str
    original: IRModule = field(compare=False, repr=False)  # that the text was written for
    info = PassInfo("EditIR")

    @property
    def is_builtin(self) -> bool:
        return False  # the text is the user's, so its result is verified and checked

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        text = self.text if module is self.original else self._text_for(module)
        return module.with_functions(
            with_old_origins(function, module.functions.get(function.name))
            for function in changed_functions(text, module)
        )

    def _text_for(self, module: IRModule) -> str:
        """A branch has changed an earlier step, and the text must not quietly undo that."""
        changed = changed_functions(self.text, self.original)
        for name in [function.name for function in changed]:
            if _printed(name, module) != _printed(name, self.original):
                raise BadValueError(
                    f"An earlier step now gives another {name} than the one that was edited.",
                    remedy="Leave this edit out, and make it again on the new program.",
                )
        edited = self.original.with_functions(changed)
        return "\n\n".join(print_function(function, edited) for function in changed)


def _printed(name: str, module: IRModule) -> str:
    return print_function(module[name], module) if name in module else ""


def changed_functions(text: str, module: IRModule) -> list[Function]:
    """Those functions of a text that the module lacks, or has in another form."""
    parsed = parse_functions(text, module.constants, SOURCE_NAME, module.functions)
    functions = [_with_old_constants(function, module) for function in parsed]
    edited = module.with_functions(functions)
    return [
        function
        for function in functions
        if function.name not in module
        or print_function(function, edited) != print_function(module[function.name], edited)
    ]


def _with_old_constants(function: Function, module: IRModule) -> Function:
    """Parsing makes every constant anew. With the old ones, no weight is packed or stored twice."""
    old = module.functions.get(function.name)
    if not isinstance(function, GraphFunction):
        return function
    by_name = {name: constant for constant, name in module.constant_names.items()}
    old_bindings = _by_result_name(old) if isinstance(old, GraphFunction) else {}

    def restored(operand: Operand, former: Operand | None) -> Operand:
        if not isinstance(operand, Constant):
            return operand
        if isinstance(former, Constant) and identity_of(former) == identity_of(operand):
            return former  # a small one, which the text spells out
        return by_name.get(operand.name, operand)

    bindings = []
    for binding in function.bindings:
        twin = old_bindings.get(binding.results[0].name) if binding.results else None
        formers = dict(enumerate(twin.args if twin else ()))
        args = tuple(restored(arg, formers.get(i)) for i, arg in enumerate(binding.args))
        bindings.append(replace(binding, args=args))
    results = tuple(restored(result, None) for result in function.results)
    return replace(function, bindings=tuple(bindings), results=results)


def with_old_origins(function: Function, old: Function | None) -> Function:
    """What keeps its name keeps its origins, so it stays linked to the model that it came from."""
    if old is None:
        return function
    if isinstance(function, GraphFunction) and isinstance(old, GraphFunction):
        twins = _by_result_name(old)
        bindings = tuple(
            replace(binding, origins=twins.get(binding.results[0].name, binding).origins)
            if binding.results
            else binding
            for binding in function.bindings
        )
        function = replace(function, bindings=bindings)
    return replace(function, origins=old.origins)


def _by_result_name(function: GraphFunction) -> dict[str, Binding]:
    return {value.name: binding for value, binding in function.producers().items()}
