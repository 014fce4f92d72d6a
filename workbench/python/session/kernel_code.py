"""Each kernel of a trace at every level, from its scheduled loops down to assembly."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tensorglass.compiler.codegen.llvm.debug_lines import CodeLine, read_assembly, read_ptx
from tensorglass.compiler.codegen.llvm.kernels import generate_llvm
from tensorglass.compiler.codegen.ptx.kernels import generate_gpu_llvm
from tensorglass.compiler.driver.relowering import scheduling_step, steps_for
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.compiler.target import Target, gpu_of
from tensorglass.compiler.target.gpus import GPUS
from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.runtime.core.once import cached_property
from tensorglass.runtime.core.processor import Processor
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

    @property
    def processor(self) -> Processor:
        """A kernel for the simulator is shown as the GPU that it simulates would get it."""
        return self.target.gpu.processor if self.target.gpu else self.target.processor

    @cached_property
    def llvm(self) -> str:
        """The module, with the statement of each instruction."""
        if self.target.gpu:
            return generate_gpu_llvm(self.final, self.target.gpu, with_lines=True)[0]
        return generate_llvm(self.final, self.target.processor, with_lines=True)[0]

    @property
    def assembly(self) -> list[CodeLine]:
        assemble([self])
        return self._assembly or []

    def node_key(self, statement: int | str) -> str:
        """Another architecture's kernel has other statements, so they have other keys."""
        prefix = f"{self.architecture}." if self.architecture else ""
        return f"{self.final.name}#{prefix}{statement}"


def assemble(codes: Sequence[KernelCode]) -> None:
    """Work out the assembly of kernels, with one start of LLVM for each processor."""
    for processor in {code.processor for code in codes if code._assembly is None}:
        waiting = [c for c in codes if c._assembly is None and c.processor == processor]
        outputs = observe([code.llvm for code in waiting], processor).outputs
        for code, text in zip(waiting, outputs, strict=True):
            code._assembly = read_ptx(text) if processor.is_gpu else read_assembly(text)


def kernels_of(session: Session, branch: int) -> dict[str, KernelCode]:
    """By name. A trace has none until it has generated code."""
    trace = session.trace(branch)
    if not trace.has_code:
        return {}
    return session.remember(("code", branch), lambda: _kernels_in(trace.steps, trace.target, ""))


def kernel_code(session: Session, branch: int, name: str, architecture: str = "") -> KernelCode:
    own = kernels_of(session, branch).get(name)
    if own is None:
        raise UnknownNameError(f"There is no kernel {name!r}.", "Choose one from the list.")
    if not architecture:
        return own
    key = ("code", branch, name, architecture)
    return session.remember(
        key, lambda: _retargeted(session.trace(branch), own.final, architecture)
    )


def _retargeted(trace: Trace, kernel: Kernel, architecture: str) -> KernelCode:
    def is_counterpart(other: Kernel) -> bool:
        # Weights that are packed for one target and not for another can change a kernel's name.
        has_its_origins = bool(kernel.origins) and set(other.origins) == set(kernel.origins)
        return other.name == kernel.name or has_its_origins

    is_for_gpu = gpu_of(kernel.target) is not None
    if is_for_gpu != (architecture in GPUS):
        raise UnknownNameError(
            f"{kernel.name} is for a {'GPU' if is_for_gpu else 'CPU'}, and {architecture} is none.",
            remedy="Choose another architecture, or place its operators on another device.",
        )
    target = Target(f"{Target(kernel.target).kind if is_for_gpu else 'cpu'} -arch={architecture}")
    codes = _kernels_in(steps_for(trace, target, is_counterpart), target, architecture)
    found = [code for code in codes.values() if is_counterpart(code.final)]
    if not found:
        raise UnknownNameError(
            f"For {architecture}, the operators of {kernel.name} are grouped into other kernels.",
            remedy=f'Explore the model with target="{target.description}" to see them.',
        )
    return codes.get(kernel.name, found[0])


def _kernels_in(
    steps: Sequence[PassRecord], target: Target, architecture: str
) -> dict[str, KernelCode]:
    scheduling = steps[scheduling_step(steps)]
    waiting = {kernel.name for kernel in scheduling.before.kernels if kernel.auto_schedule}
    scheduled = {kernel.name: kernel for kernel in scheduling.after.kernels}
    return {
        final.name: KernelCode(
            scheduled.get(final.name, final),
            final,
            Target(final.target) if gpu_of(final.target) else target,
            architecture,
            final.name in waiting,
        )
        for final in steps[-1].after.kernels
    }
