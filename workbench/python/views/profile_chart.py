"""A bar chart of the time that each kernel takes."""

import io
from collections import defaultdict
from typing import NamedTuple

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.profiling import Profile, Row
from tensorglass.workbench.views.static import count

_KERNEL_COLOR = "#2f74c0"
_OTHER_COLOR = "#a9b1ba"
_TEXT_COLOR = "#24292f"
_MUTED_COLOR = "#5b636b"
_NAME_LENGTH = 48


class _Bar(NamedTuple):
    label: str
    rows: list[Row]
    color: str

    @property
    def duration_us(self) -> float:
        return sum(row.duration_us for row in self.rows)


class _Chart(Figure):
    """A notebook shows a cell's result and also pyplot's open figures. This leaves pyplot when
    it is shown, so it appears once wherever in the cell it was made."""

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display

        pyplot.close(self)
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=200)
        title = self.axes[0].get_title("left") if self.axes else None
        display(Image(png.getvalue(), retina=True, alt=title))  # type: ignore[no-untyped-call]


def plot_profile(profile: Profile, *, top: int | None = 25, ax: Axes | None = None) -> Figure:
    """Draw the `top` slowest kernels (None for all) on `ax` or a new figure, and return the figure.

    The other kernels share one bar and the VM's builtins another, so the bars add up to the run.
    """
    if top is not None and (not isinstance(top, int) or top < 1):
        raise BadValueError(f"top must be a positive integer or None, not {top!r}.")
    bars = _bars(profile, top)
    if ax is None:
        # The chart brings its own paper, so that it reads the same on a light page and a dark one.
        size = (8.5, 1.1 + 0.24 * max(len(bars), 2))
        figure = pyplot.figure(FigureClass=_Chart, figsize=size, facecolor="white")
        figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
        ax = figure.add_subplot(facecolor="white")
    _draw(ax, profile, bars)
    assert ax.figure is not None
    return ax.figure.figure


def _bars(profile: Profile, top: int | None) -> list[_Bar]:
    calls: dict[str, list[Row]] = defaultdict(list)
    for row in profile.rows:
        if row.kind == "kernel":
            calls[row.name].append(row)
    bars = [_Bar(_shortened(name), rows, _KERNEL_COLOR) for name, rows in calls.items()]
    bars.sort(key=lambda bar: -bar.duration_us)
    if top is not None and (rest := bars[top:]):
        rows = [row for bar in rest for row in bar.rows]
        bars[top:] = [_Bar(count(len(rest), "other kernel"), rows, _OTHER_COLOR)]
    if builtins := [row for row in profile.rows if row.kind != "kernel"]:
        bars.append(_Bar("VM builtins", builtins, _OTHER_COLOR))
    return bars


def _draw(ax: Axes, profile: Profile, bars: list[_Bar]) -> None:
    unit, scale = ("ms", 1000) if profile.total_us >= 1000 else ("\N{MICRO SIGN}s", 1)
    widths = [bar.duration_us / scale for bar in bars]
    positions = range(len(bars))
    drawn = ax.barh(positions, widths, height=0.7, color=[bar.color for bar in bars])
    total_us = profile.total_us or 1
    labels = [
        f"{width:,.2f} {unit}   {bar.duration_us / total_us:.1%}   {count(len(bar.rows), 'call')}"
        for bar, width in zip(bars, widths, strict=True)
    ]
    ax.bar_label(drawn, labels, padding=5, fontsize=8, color=_MUTED_COLOR)
    # Without parse_math=False, a name with two dollar signs would be set as a formula.
    ax.set_yticks(positions, [bar.label for bar in bars], fontsize=9, parse_math=False)
    ax.set_ylim(max(len(bars), 1) - 0.4, -0.6)
    ax.set_xlim(0, 1.45 * max(widths, default=0) or 1)
    ax.set_xlabel(f"Time in all calls ({unit})", fontsize=9, color=_MUTED_COLOR)
    title = f"{profile.function}: {profile.total_us / scale:,.2f} {unit}"
    if isinstance(threads := profile.configuration.get("threads"), int):
        title += f" on {count(threads, 'thread')}"
    ax.set_title(title, loc="left", fontsize=11, color=_TEXT_COLOR, parse_math=False)
    ax.tick_params(axis="y", length=0, labelcolor=_TEXT_COLOR)
    ax.tick_params(axis="x", labelsize=8, color=_OTHER_COLOR, labelcolor=_MUTED_COLOR)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(_OTHER_COLOR)


def _shortened(name: str) -> str:
    """Keep both ends: the start says what a kernel does, and the end tells it from its like."""
    if len(name) <= _NAME_LENGTH:
        return name
    return f"{name[: _NAME_LENGTH - 17]}\N{HORIZONTAL ELLIPSIS}{name[-16:]}"
