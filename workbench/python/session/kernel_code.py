"""Each kernel of a trace at every level, from its scheduled loops down to assembly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from tensorglass.compiler.codegen.llvm.debug_lines import CodeLine, read_assembly
from tensorglass.compiler.codegen.llvm.kernels import generate_llvm
from tensorglass.compiler.driver.relowering import scheduling_step, steps_for
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.runtime.cpu.llvm_process import observe
from tensorglass.workbench.session.session import Session


@dataclass
class KernelCode:
    scheduled: Kernel
    final: Kernel
    target: Target
    architecture: str  # "" for the trace's own target
    is_rescheduled: bool  # whether that target got a schedule of its own
    _assembly: list[CodeLine] | None = field(default=None, repr=False)

    @cached_property
    def llvm(self) -> str:
        """The module, with the statement of each instruction."""
        return generate_llvm(self.final, with_lines=True)[0]

    @property
    def assembly(self) -> list[CodeLine]:
        assemble([self])
        return self._assembly or []

    def node_key(self, statement: int | str) -> str:
        """Another architecture's kernel has other statements, so they have other keys."""
        prefix = f"{self.architecture}." if self.architecture else ""
        return f"{self.final.name}#{prefix}{statement}"


def assemble(codes: Sequence[KernelCode]) -> None:
    """Work out the assembly of kernels that have one target, with one start of LLVM."""
    if waiting := [code for code in codes if code._assembly is None]:
        outputs = observe([code.llvm for code in waiting], waiting[0].target.processor).outputs
        for code, text in zip(waiting, outputs, strict=True):
            code._assembly = read_assembly(text)


def kernels_of(session: Session, branch: int, architecture: str = "") -> dict[str, KernelCode]:
    """By name. A trace has none until it has generated code."""
    trace = session.trace(branch)
    if trace.is_running or trace.failure:
        return {}
    return session.remember(("code", branch, architecture), lambda: _lowered(trace, architecture))


def kernel_code(session: Session, branch: int, name: str, architecture: str = "") -> KernelCode:
    own = kernels_of(session, branch)
    if name not in own:
        raise UnknownNameError(f"There is no kernel {name!r}.", "Choose one from the list.")
    lowered = kernels_of(session, branch, architecture)
    if name in lowered:
        return lowered[name]
    # Weights that are packed for one target and not for another can change a kernel's name.
    for code in lowered.values():
        if code.final.origins and set(code.final.origins) == set(own[name].final.origins):
            return code
    raise UnknownNameError(
        f"For {architecture}, the operators of {name} are grouped into other kernels.",
        remedy=f'Explore the model with target="cpu -arch={architecture}" to see them.',
    )


def _lowered(trace: Trace, architecture: str) -> dict[str, KernelCode]:
    target = Target(f"cpu -arch={architecture}") if architecture else trace.target
    steps = steps_for(trace, target) if architecture else trace.steps
    scheduling = steps[scheduling_step(steps)]
    waiting = {kernel.name for kernel in scheduling.before.kernels if kernel.auto_schedule}
    scheduled = {kernel.name: kernel for kernel in scheduling.after.kernels}
    return {
        final.name: KernelCode(
            scheduled.get(final.name, final), final, target, architecture, final.name in waiting
        )
        for final in steps[-1].after.kernels
    }
