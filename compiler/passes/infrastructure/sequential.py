"""A pipeline: a list of passes that is itself a pass."""

from collections.abc import Iterable, Sequence

from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.base import Pass, as_pass, with_prerequisites
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import PassInfo, pass_names, register_pass
from tensorglass.runtime.core.errors import BadTypeError


class PassGroup(Pass):
    """A pass whose work is to run other passes."""

    def _run(self, module: IRModule, context: PassContext) -> IRModule:
        # The members are checked and recorded one by one, which leaves nothing to do here.
        return self.transform_module(module, context)


class Sequential(PassGroup):
    """Runs the members that the context enables, in order, each after its prerequisites."""

    def __init__(
        self,
        passes: Iterable[Pass | type[Pass]],
        *,
        name: str = "Sequential",
        opt_level: int = 0,
        required: Iterable[str] = (),
    ) -> None:
        if not isinstance(passes, Iterable):
            raise BadTypeError(
                f"Sequential takes a list of passes, but got {passes!r}.",
                remedy="Write Sequential([first, second]).",
            )
        self.passes = tuple(map(as_pass, passes))
        is_essential = any(member.info.is_essential for member in self.passes)
        self.info = PassInfo(name, opt_level, pass_names(required, "required"), is_essential)
        register_pass(name, self, is_builtin=False)

    def __repr__(self) -> str:
        return f"{self.info.name}([{', '.join(member.info.name for member in self.passes)}])"

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        for each in plan_passes(self.passes, context):
            module = each.run_instrumented(module, context)
        return module


def plan_passes(members: Sequence[Pass], context: PassContext) -> list[Pass]:
    """The passes to run. Planning comes first, so that a mistake is reported before long work."""
    planned: list[Pass] = []
    for member in members:
        if context.enables(member.info):
            planned += with_prerequisites(member, context.disabled, members)
        else:
            member.require_optional("the PassContext turns it off")
    return planned
