"""Running native code for a check: a whole executable, or one kernel from any stage."""

from collections.abc import Sequence

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.diagnostics.progress import listening_to_progress
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.interpreter.graphs import leaves_of
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.records import inside_a_pass
from tensorglass.compiler.passes.loops.flatten_buffers import FlattenBuffers
from tensorglass.compiler.passes.loops.insert_checks import with_checks
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.cuda.arrays import on_host
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.machine import self_contained


def run_native(machine: VirtualMachine, inputs: Sequence[Array]) -> tuple[Array, ...]:
    return tuple(leaves_of(on_host(machine["main"](*inputs))))


def run_as_it_stands(case: Case) -> tuple[Array, ...]:
    """Compile kernels with no optimisation. They are under suspicion, so indices are checked."""
    checked = case.module.with_functions(map(with_checks, case.module.kernels))
    generate = GenerateCode(Target())
    with PassContext(), inside_a_pass(), listening_to_progress(lambda activity: None):
        generate(FlattenBuffers(checked))
    executable = generate.executable
    return run_native(self_contained(executable, threads=1), case.inputs)
