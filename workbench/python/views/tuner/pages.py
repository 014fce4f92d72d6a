"""The charts and tables of the Tuner view. Trial 1 is the default schedule.

A trial's time is the mean of its repeats, so the best here is the one that a saved log applies. The
cost model predicts the quickest repeat instead, which a busy machine disturbs less.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from math import inf
from statistics import median

from tensorglass.compiler.records.record import Record
from tensorglass.compiler.tuning.cost_model import quickest
from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.profiling.tables import duration
from tensorglass.workbench.views.charts.blocks import MOST_ROWS, Blocks, Cell
from tensorglass.workbench.views.charts.marks import (
    Axis,
    Chart,
    Dot,
    Line,
    Subject,
    in_row,
    row_axis,
    time_unit,
)

Trials = Sequence[Record]


def _subject(number: int, trial: Record) -> Subject:
    result = trial.result
    outcome = f"{result.error_no.name}: {result.message}" if result.error_no else _times(trial)
    knobs = (f"{name} = {value}" for name, value in trial.knobs.items())
    return Subject(f"Trial {number}", (outcome, *knobs), key=str(number))


def _times(trial: Record) -> str:
    return f"{duration(1e6 * trial.cost)}, quickest repeat {duration(1e6 * quickest(trial))}"


def _speeds(trials: Trials) -> list[float]:
    """Against the default, or if that failed, against the first that ran. A failure has 0."""
    times = [each.cost for each in trials]
    base = next((each for each in times if each < inf), 1)
    return [base / each for each in times]


def _speed_label(trials: Trials) -> str:
    base = "the default's" if trials[0].cost < inf else "the first that ran"
    return f"{'Simulated speed' if trials[0].is_simulated else 'Speed'}, over {base}"


def search_chart(trials: Trials) -> Chart:
    speeds, end = _speeds(trials), max(len(trials), 15) + 1
    ticks = tuple(range(0, end + 1, 5 * (end // 40 + 1)))
    y = Axis(_speed_label(trials), 0, 1.15 * max(*speeds, 1))
    chart = Chart("Trials", Axis("Trial", 0, end, ticks=ticks), y)
    best = list(accumulate(speeds, max))
    steps = [(n + at, speed) for n, speed in enumerate(best, start=1) for at in (0.0, 1.0)]
    base = Line([(0, 1), (end, 1)], label="default" if speeds[0] else "", dashes=4)
    chart.lines += [Line(steps, "good", "best so far"), base]
    for number, (trial, speed) in enumerate(zip(trials, speeds, strict=True), start=1):
        is_best = speed > 0 and number == 1 + speeds.index(best[-1])
        label = "best" if is_best else ""
        subject = _subject(number, trial)
        chart.dots.append(Dot(number, speed, 3.5, "main" if speed else "bad", label, subject))
    chart.caption = "Failures lie at 0. Click a trial for its schedule and its assembly."
    return chart


def prediction_chart(trials: Trials) -> Chart | None:
    known = [(n, t, t.predicted) for n, t in enumerate(trials, 1) if t.predicted and t.cost < inf]
    if not known:
        return None
    seconds = [each for _, trial, predicted in known for each in (quickest(trial), predicted)]
    unit, scale = time_unit(1e6 * max(seconds))
    high = 1.1e6 * min(max(seconds), 4 * median(seconds)) / scale
    axes = Axis(f"Quickest repeat ({unit})", 0, high), Axis(f"Predicted ({unit})", 0, high)
    chart = Chart("Predicted against measured", *axes)
    chart.lines.append(Line([(0, 0), (high, high)], label="exactly right", dashes=4))
    for number, trial, predicted in known:
        x, y = (min(1e6 * each / scale, high) for each in (quickest(trial), predicted))
        chart.dots.append(Dot(x, y, subject=_subject(number, trial)))
    chart.caption = "Each was predicted before it ran. The slowest are drawn at the edge."
    return chart


def knob_chart(trials: Trials) -> Chart:
    speeds = _speeds(trials)
    having: dict[str, dict[object, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, trial in enumerate(trials):
        for name, value in trial.knobs.items() if speeds[at] else ():
            having[name][value].append(at)
    rows = [
        (f"{name} = {value}", places)
        for name, values in having.items()
        if len(values) > 1
        for value, places in sorted(values.items(), key=lambda each: str(each[0]).rjust(20))
    ]
    x = Axis(_speed_label(trials), 0, 1.05 * max(*speeds, 1))
    chart = Chart("The best trial with each value of each knob", x, row_axis(len(rows)))
    for row, (name, places) in enumerate(rows):
        best, typical = max(places, key=speeds.__getitem__), median(speeds[at] for at in places)
        subject, is_winner = _subject(best + 1, trials[best]), speeds[best] == max(speeds)
        chart.boxes.append(in_row(row, 0, speeds[best], "main" if is_winner else "light", subject))
        chart.names.append(name)
        chart.notes.append(f"{speeds[best]:.2f}; median {typical:.2f} of {len(places)}")
    chart.caption = "The other knobs vary too, so a value with few trials says little."
    return chart


def _overview(page: Blocks, trials: Trials) -> None:
    for chart in filter(None, (search_chart(trials), prediction_chart(trials))):
        page.add_chart(chart)


def _failures(page: Blocks, trials: Trials) -> None:
    causes = defaultdict[tuple[str, str], list[int]](list)
    for number, trial in enumerate(trials, start=1):
        if trial.result.error_no:
            causes[trial.result.error_no.name, trial.result.message].append(number)
    rows: list[tuple[list[Cell], Subject]] = [
        ([(counted(len(ns), "trial"), len(ns)), *cause], _subject(ns[0], trials[ns[0] - 1]))
        for cause, ns in sorted(causes.items(), key=lambda each: -len(each[1]))
    ]
    if rows:
        page.add_table(["Failed", "Cause", "Message"], rows[:MOST_ROWS], len(rows))


def _table(page: Blocks, trials: Trials) -> None:
    """The fastest come first."""
    rows = []
    ranked = sorted(enumerate(trials, 1), key=lambda each: each[1].cost)
    for number, trial in ranked[:MOST_ROWS]:
        failure = trial.result.error_no
        time = (failure.name, 1e9) if failure else (duration(1e6 * trial.cost), trial.cost)
        cells: list[Cell] = [(str(number), number), time, *map(str, trial.knobs.values())]
        rows.append((cells, _subject(number, trial)))
    page.add_table(["Trial", "Time", *trials[0].knobs], rows, len(trials))


PAGES: dict[str, tuple[str, Callable[[Blocks, Trials], None]]] = {
    "overview": ("Trials", _overview),
    "knobs": ("Knobs", lambda page, trials: page.add_chart(knob_chart(trials))),
    "failures": ("Failures", _failures),
    "table": ("Table", _table),
}
