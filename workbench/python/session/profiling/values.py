"""An instrument that looks at what each kernel writes: its range, its NaNs and its error."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.interpreter.graphs import GraphRun
from tensorglass.compiler.interpreter.kernels import run_kernel
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.profiling.agreement import Agreement, agreement
from tensorglass.runtime.profiling.instruments import Recorder, arrays_in
from tensorglass.runtime.vm import VirtualMachine
from tensorglass.runtime.vm.instrument import Symbol


class Statistics(NamedTuple):
    name: str
    site: str
    origins: tuple[str, ...]
    low: float | None  # of the finite values; None if there are none
    high: float | None
    nans: int
    infinities: int
    against_interpreter: Agreement | None


class Values(Recorder[Statistics]):
    """The range, NaNs and infinities of each kernel's results.

    With the trace that made the executable, each kernel is also checked against the interpreter.

    The interpreter gets that call's own inputs, so an error shows at the kernel that makes it.
    """

    def __init__(self, vm: VirtualMachine, trace: Trace | None = None) -> None:
        super().__init__()
        if trace is not None and getattr(trace, "executable", None) is not vm.executable:
            raise BadValueError(
                "The machine does not run the executable of that trace.",
                remedy="Make it with tg.VirtualMachine(trace.executable).",
            )
        self._trace = trace
        self._outputs = {each.name: each.outputs or 1 for each in vm.executable.kernels}

    def after(self, symbol: Symbol, ret: Any, args: Sequence[Any]) -> Statistics | None:
        if symbol not in self._outputs:
            return None
        arrays = list(arrays_in(args))
        inputs, outputs = arrays[: -self._outputs[symbol]], arrays[-self._outputs[symbol] :]
        values = np.concatenate([each.reshape(-1) for each in outputs])
        finite, nans = values[np.isfinite(values)], int(np.isnan(values).sum())
        low, high = (float(finite.min()), float(finite.max())) if finite.size else (None, None)
        checked = None
        if self._trace is not None:
            expected = _interpreted(self._trace, symbol, inputs, outputs, args[len(arrays) :])
            checked = agreement(outputs, expected)
        infinities = values.size - finite.size - nans
        place = (str(symbol), symbol.site, symbol.call.origins)
        return Statistics(*place, low, high, nans, infinities, checked)


def _interpreted(
    trace: Trace, name: str, inputs: list[Array], outputs: list[Array], passed: Sequence[int]
) -> list[Array]:
    """Run the last form that the kernel had as a graph, or else its first as loops."""
    final = trace.steps[-1].after[name]
    assert isinstance(final, Kernel)
    sizes = dict(zip(final.sizes, passed, strict=True))
    modules = [m for m in (trace.source, *(step.after for step in trace.steps)) if name in m]
    for module in reversed(modules):
        group = module[name]
        fits = isinstance(group, GraphFunction) and group.input_types == final.input_types
        if fits and isinstance(group, GraphFunction) and set[Var](group.sizes) <= sizes.keys():
            return GraphRun(module, group, sizes).run(inputs)
    forms = (module[name] for module in modules)
    naive = next(k for k in forms if isinstance(k, Kernel) and set(k.sizes) <= sizes.keys())
    expected = [np.empty_like(each) for each in outputs]
    run_kernel(naive, [*inputs, *expected], sizes)
    return expected
