"""A plan of memory with matplotlib."""

from matplotlib.figure import Figure

from tensorglass.compiler.passes.memory.report import FunctionReport
from tensorglass.workbench.views.charts.figure import figure_of
from tensorglass.workbench.views.memory.layout import pool_chart, shown_pools


def plot_memory(function: FunctionReport) -> Figure:
    pools = shown_pools(function) or function.pools[:1]
    return figure_of([pool_chart(function, pool) for pool in pools])
