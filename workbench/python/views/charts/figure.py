"""Draw a chart with matplotlib."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FormatStrFormatter, NullFormatter, NullLocator

from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.workbench.views.charts.marks import Chart

_COLORS = {
    "main": "#2f74c0",
    "light": "#b3d0ee",
    "plain": "#a9b1ba",
    "good": "#388e3c",
    "bad": "#d32f2f",
}
_TEXT_COLOR = "#24292f"
_MUTED_COLOR = "#5b636b"
_WIDTH_INCHES = 8.5
_LETTERS_ACROSS = 135  # of a label within a box, were it as wide as the chart


class _Sheet(Figure):
    """A notebook shows a cell's result and also pyplot's open figures. This leaves pyplot when
    it is shown, so it appears once wherever in the cell it was made."""

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display

        pyplot.close(self)
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=200)
        title = self.axes[0].get_title("left") if self.axes else None
        display(Image(png.getvalue(), retina=True, alt=title))  # type: ignore[no-untyped-call]


def figure_of(charts: Sequence[Chart], ax: object = None) -> Figure:
    """The charts, one below the other. `ax` takes the place of a new figure, for one chart."""
    if ax is not None and not isinstance(ax, Axes):
        raise BadTypeError(f"ax must be matplotlib axes or None, not a {type(ax).__name__}.")
    axes = _new_axes(charts) if ax is None else [ax]
    for each, chart in zip(axes, charts, strict=True):
        _draw_axes(each, chart)
        _draw_marks(each, chart)
        # Otherwise a name with two dollar signs would be set as a formula.
        for text in (*each.texts, *each.get_yticklabels(), each.xaxis.label):
            text.set_parse_math(False)
    assert axes[0].figure is not None
    return axes[0].figure.figure


def _new_axes(charts: Sequence[Chart]) -> list[Axes]:
    heights = [1.3 + 0.25 * max(len(each.names), 2) if each.names else 4.2 for each in charts]
    size = (_WIDTH_INCHES, min(sum(heights), 150))
    # The chart brings its own paper, so that it reads the same on a light page and a dark one.
    figure = pyplot.figure(FigureClass=_Sheet, figsize=size, facecolor="white")
    figure.set_layout_engine("constrained", w_pad=0.15, h_pad=0.12)
    count = len(charts)
    return [figure.add_subplot(count, 1, row + 1, facecolor="white") for row in range(count)]


def _draw_axes(ax: Axes, chart: Chart) -> None:
    ax.set(xscale="log" if chart.x.is_log else "linear", xlim=(chart.x.low, chart.x.high))
    ax.set(yscale="log" if chart.y.is_log else "linear", ylim=(chart.y.low, chart.y.high))
    for drawn, axis in ((ax.xaxis, chart.x), (ax.yaxis, chart.y)):
        drawn.set_label_text(axis.label, fontsize=9, color=_MUTED_COLOR)
        if axis.is_log:
            drawn.set_major_formatter(FormatStrFormatter("%g"))
            drawn.set_minor_formatter(NullFormatter())
        if axis.ticks is not None:
            drawn.set_ticks(axis.ticks)
            drawn.set_minor_locator(NullLocator())
    ax.tick_params(which="both", labelsize=8, color=_COLORS["plain"], labelcolor=_MUTED_COLOR)
    if chart.names:
        ax.set_yticks(range(len(chart.names)), chart.names)
        ax.tick_params(axis="y", length=0, labelsize=9, labelcolor=_TEXT_COLOR)
    small: dict[str, Any] = {"fontsize": 8, "color": _MUTED_COLOR, "textcoords": "offset points"}
    for row, note in enumerate(chart.notes):
        ax.annotate(note, (1, row), (6, 0), ax.get_yaxis_transform(), va="center", **small)
    if chart.caption:
        ax.annotate(
            chart.caption, (0.5, 0), (0, -6), ax.xaxis.label, ha="center", va="top", **small
        )
    gap = 22 if chart.boxes and any(line.label for line in chart.lines) else 6
    ax.set_title(chart.title, loc="left", pad=gap, fontsize=11, color=_TEXT_COLOR, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(_COLORS["plain"])


def _draw_marks(ax: Axes, chart: Chart) -> None:
    for box in chart.boxes:
        width, height = box.right - box.left, box.top - box.bottom
        letters = int(_LETTERS_ACROSS * width / (chart.x.high - chart.x.low))
        shape = Rectangle((box.left, box.bottom), width, height, facecolor=_COLORS[box.tone])
        shape.set(edgecolor="white", linewidth=0.4 if letters else 0.1)
        ax.add_patch(shape)
        if box.label and letters > 4:
            label = box.label if len(box.label) < letters else f"{box.label[: letters - 2]}…"
            color = "white" if box.tone == "main" else _TEXT_COLOR
            middle = (box.left + width / 2, box.bottom + height / 2)
            ax.text(*middle, label, ha="center", va="center", fontsize=7, color=color, clip_on=True)
    for line in chart.lines:
        color = _MUTED_COLOR if line.tone == "plain" else _COLORS[line.tone]
        style = (0, (line.dashes, 2)) if line.dashes else "solid"
        xs, ys = [x for x, _ in line.points], [y for _, y in line.points]
        ax.plot(xs, ys, color=color, linestyle=style, linewidth=1.2, label=line.label or None)
    for dot in chart.dots:
        area, color = (2 * dot.radius) ** 2, _COLORS[dot.tone]
        ax.scatter(
            dot.x, dot.y, area, color, alpha=0.7, edgecolors="white", linewidths=0.6, zorder=3
        )
        if dot.label:
            at = (dot.x, dot.y), (dot.radius + 2, dot.radius + 1)
            ax.annotate(dot.label, *at, textcoords="offset points", fontsize=8, color=_TEXT_COLOR)
    if any(line.label for line in chart.lines):
        # Boxes may fill the plot, so their legend goes between it and the title.
        above: dict[str, Any] = {"loc": (0, 1), "ncols": len(chart.lines)} if chart.boxes else {}
        ax.legend(fontsize=8, frameon=False, labelcolor=_MUTED_COLOR, handlelength=3, **above)
