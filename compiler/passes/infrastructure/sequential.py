"""A pipeline: a list of passes that is itself a pass."""

from collections.abc import Iterable

from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.base import Pass, as_pass, with_prerequisites
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import PassInfo, pass_names, register_pass
from tensorglass.runtime.core.errors import BadTypeError


class Sequential(Pass):
    """Runs the members that the context enables, in order, each after its prerequisites."""

    def __init__(
        self,
        passes: Iterable[Pass | type[Pass]],
        name: str = "Sequential",
        opt_level: int = 0,
        required: Iterable[str] = (),
    ) -> None:
        if not isinstance(passes, Iterable):
            raise BadTypeError(f"Sequential takes a list of passes, but got {passes!r}.")
        self.passes = tuple(map(as_pass, passes))
        is_essential = any(member.info.is_essential for member in self.passes)
        self.info = PassInfo(name, opt_level, pass_names(required, "required"), is_essential)
        register_pass(name, self, is_builtin=False)

    def __repr__(self) -> str:
        return f"{self.info.name}([{', '.join(member.info.name for member in self.passes)}])"

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        # Plan first, so that a mistake in the lists is reported before any long work.
        planned: list[Pass] = []
        for member in self.passes:
            if context.enables(member.info):
                planned += with_prerequisites(member, context.disabled, self.passes)
            else:
                member.require_optional("the PassContext turns it off")
        for each in planned:
            module = each.run_instrumented(module, context)
        return module

    def _run(self, module: IRModule, context: PassContext) -> IRModule:
        # The members are checked and recorded one by one, which leaves nothing to do here.
        return self.transform_module(module, context)
