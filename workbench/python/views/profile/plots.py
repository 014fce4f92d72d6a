"""The charts of one profile, by name."""

from collections.abc import Callable

from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.runtime.profiling import Profile
from tensorglass.workbench.views.charts.marks import Chart
from tensorglass.workbench.views.profile import latencies, over_time, rankings
from tensorglass.workbench.views.profile.roofline import roofline

_RANKINGS = {"kernels": rankings.kernels, "losses": rankings.losses, "passes": rankings.passes}
_OTHERS: dict[str, Callable[[Profile], Chart]] = {
    "roofline": roofline,
    "timeline": over_time.timeline,
    "memory": over_time.memory,
    "flame": over_time.flame,
    "latency": latencies.distribution,
}


def chart_of(profile: Profile, kind: str, top: int | None) -> Chart:
    if kind not in (kinds := [*_RANKINGS, *_OTHERS]):
        raise UnknownNameError(f"There is no plot {kind!r}.", remedy=f"Plots: {', '.join(kinds)}.")
    return _RANKINGS[kind](profile, top) if kind in _RANKINGS else _OTHERS[kind](profile)
