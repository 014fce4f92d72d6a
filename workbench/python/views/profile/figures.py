"""The plots of profiles, comparisons and sweeps, with matplotlib."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.comparison import Comparison
from tensorglass.workbench.session.profiling.experiments import Sweep
from tensorglass.workbench.views.charts.figure import figure_of
from tensorglass.workbench.views.profile import latencies, rankings
from tensorglass.workbench.views.profile.plots import chart_of


def plot_profile(profile: Profile, kind: str, top: int | None, ax: Axes | None) -> Figure:
    return figure_of([chart_of(profile, kind, _checked(top))], ax)


def plot_comparison(comparison: Comparison, top: int | None, ax: Axes | None) -> Figure:
    return figure_of([rankings.changes(comparison, _checked(top))], ax)


def plot_sweep(sweep: Sweep, ax: Axes | None) -> Figure:
    return figure_of([latencies.sweep(sweep)], ax)


def _checked(top: int | None) -> int | None:
    if top is not None and (not isinstance(top, int) or top < 1):
        raise BadValueError(f"top must be a positive integer or None, not {top!r}.")
    return top
