"""`tg.check_gpu`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tensorglass.compiler.codegen.devices import target_of
from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.driver.build import Program, lower
from tensorglass.compiler.driver.gpu_checking.checked_kernel import CheckedKernel, Stopped
from tensorglass.compiler.driver.gpu_checking.report import GpuReport
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.target import TargetsLike, as_targets
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.devices import gpusim
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError
from tensorglass.runtime.vm.machine import self_contained


def check_gpu(
    program: Program | Trace,
    /,
    *inputs: Any,
    target: TargetsLike = "gpusim",
    kernels: Collection[str] | None = None,
    blocks: int | None = None,
    **inputs_by_name: Any,
) -> GpuReport:
    """Run "main" on the simulator, and watch each access of each thread of its GPU kernels.

    A trace brings its own target. To save time, name the `kernels` to watch, or say how many
    `blocks` of each launch to watch. The rest still run.
    """
    if blocks is not None and (type(blocks) is not int or blocks < 1):
        raise BadValueError(f"blocks must be None or a whole number from 1 up, not {blocks!r}.")
    targets = program.targets if isinstance(program, Trace) else as_targets(target)
    if all(each.kind != gpusim.name for each in targets.given):
        cause = f"Only the simulator can check, but the target is {targets.descriptions!r}."
        raise BadValueError(cause, remedy='Use target="gpusim", which has the kernels of "cuda".')
    if isinstance(program, Trace):
        module, generate = program.steps[-1].after, GenerateCode(targets.host, program.pools)
    else:
        module, generate = lower(program, targets), GenerateCode(targets.host)
    simulated = {
        k.name: k for k in module.kernels if target_of(k, targets.host).kind == gpusim.name
    }
    names = (
        list(simulated) if kernels is None else [kernels] if isinstance(kernels, str) else kernels
    )
    for name in names:
        if name not in simulated:
            cause = f"There is no GPU kernel {name!r}."
            raise UnknownNameError(cause, remedy=f"There are: {', '.join(simulated)}.")
    checked = {name: CheckedKernel(simulated[name], blocks) for name in names}
    for name, driver in checked.items():
        blank = vm.Kernel(name, "", b"", "", outputs=len(simulated[name].outputs))
        generate.prebuilt[name] = replace(blank, driver=driver)
    generate.transform_module(module, PassContext())
    result = None
    with suppress(Stopped):
        result = self_contained(generate.executable)["main"](*inputs, **inputs_by_name)
    return GpuReport({name: e.report for name, e in checked.items() if e.report.calls}, result)
