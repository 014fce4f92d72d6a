"""A plan of memory with matplotlib."""

from matplotlib.figure import Figure

from tensorglass.compiler.passes.memory.report import FunctionReport
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.workbench.views.charts.figure import figure_of
from tensorglass.workbench.views.memory.layout import pool_chart, shown_pools


def plot_memory(function: FunctionReport) -> Figure:
    pools = shown_pools(function) or function.pools[:1]
    if not pools:
        raise BadValueError(
            f"{function.name} has no planned buffers, so there is nothing to plot.",
            remedy="Inputs and results are outside the pools by default. Print the report instead.",
        )
    return figure_of([pool_chart(function, pool) for pool in pools])
