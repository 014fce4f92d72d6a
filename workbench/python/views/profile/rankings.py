"""Charts that rank: the slowest kernels, the largest losses, the slowest passes, the changes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.comparison import CONFIDENCE, Change, Comparison
from tensorglass.runtime.profiling.tables import duration
from tensorglass.workbench.views.charts.marks import (
    Axis,
    Chart,
    Line,
    Subject,
    Tone,
    in_row,
    row_axis,
    short_name,
    time_unit,
)
from tensorglass.workbench.views.profile.subjects import subject_of

Bar = tuple[float, str, Tone, Subject]  # microseconds, and a note. The subject has the name.


def kernels(profile: Profile, top: int | None) -> Chart:
    """The other kernels share one bar and the VM's builtins another, so the bars add up."""
    total_us = profile.total_us or 1
    groups = [group for group in profile.groups() if group.is_work]

    def bar(time_us: float, calls: int, tone: Tone, subject: Subject) -> Bar:
        note = f"{duration(time_us)}   {time_us / total_us:.1%}   {counted(calls, 'call')}"
        return time_us, note, tone, subject

    shown = groups[:top]
    bars = [bar(g.duration_us, g.count, "main", subject_of(g, g.calls)) for g in shown]
    if rest := groups[len(shown) :]:
        subject = Subject(counted(len(rest), "other kernel"))
        bars.append(
            bar(sum(g.duration_us for g in rest), sum(g.count for g in rest), "plain", subject)
        )
    builtins = [row.duration_us for row in profile.rows if not row.is_work]
    if any(builtins):
        bars.append(bar(sum(builtins), len(builtins), "plain", Subject("VM builtins")))
    title = f"{profile.function}: {duration(profile.total_us)}"
    if isinstance(threads := profile.configuration.get("threads"), int):
        title += f" on {counted(threads, 'thread')}"
    return _bar_chart(title, "Time in all calls", bars)


def losses(profile: Profile, top: int | None) -> Chart:
    ranked = profile.losses().ranked
    bars: list[Bar] = [
        (
            each.lost_us,
            f"{each.share:.1%}   {each.reason}",
            "main",
            subject_of(
                each.group,
                each.group.calls,
                f"{duration(each.lost_us)} lost, at {each.efficiency:.0%} of its modelled ceiling",
                f"{each.reason}: {each.evidence}",
            ),
        )
        for each in ranked[:top]
    ]
    lost_us = sum(each.lost_us for each in ranked)
    title = f"Where time is lost: {duration(lost_us)} of {duration(profile.total_us)}"
    chart = _bar_chart(title, "Time above the modelled floor", bars)
    return replace(
        chart, caption="A floor is operations at the peak rate, or bytes at the bandwidth."
    )


def passes(profile: Profile, top: int | None) -> Chart:
    if not profile.passes:
        raise BadValueError(
            "This profile does not know how its program was compiled.",
            remedy="Make it with tg.profile(module, *inputs).",
        )
    total = sum(seconds for _, seconds in profile.passes) or 1
    bars: list[Bar] = []
    for step, (name, seconds) in enumerate(profile.passes):
        note = f"{duration(1e6 * seconds)}   {seconds / total:.1%}"
        bars.append((1e6 * seconds, note, "main", Subject(name, (note,), step=step)))
    bars.sort(key=lambda each: -each[0])
    if rest := bars[len(bars[:top]) :]:
        rest_us = sum(each[0] for each in rest)
        others = Subject(counted(len(rest), "other step"))
        bars[top:] = [
            (rest_us, f"{duration(rest_us)}   {rest_us / total / 1e6:.1%}", "plain", others)
        ]
    return _bar_chart(f"Compile time: {duration(1e6 * total)}", "Time in the pass", bars)


def changes(comparison: Comparison, top: int | None) -> Chart:
    shown, whole = comparison.parts[:top], comparison.whole
    ends = [end for each in shown for end in (each.change_us, *(each.interval_us or ()))]
    unit, scale = time_unit(reach := max(map(abs, ends), default=0))
    reach = 1.05 * reach / scale or 1
    x = Axis(f"Change ({unit}), with its {CONFIDENCE:.0%} interval", -reach, reach)
    chart = Chart(f"{whole.verdict.capitalize()}: {_times(whole)}", x, row_axis(len(shown)))
    chart.lines.append(Line([(0, -0.5), (0, len(shown) - 0.5)], dashes=2))
    tones: dict[str, Tone] = {"faster": "good", "slower": "bad"}
    for row, each in enumerate(shown):
        facts = [_times(each), each.interval_text, each.verdict]
        sides = (
            ("Before", comparison.before, each.before),
            ("After", comparison.after, each.after),
        )
        for side, profile, calls in sides:
            names = dict.fromkeys(profile.rows[call].name for call in calls)
            facts.append(f"{side}: {', '.join(names) or 'no kernel'}")
        subject = Subject(each.label, tuple(facts), each.after)
        left, right = sorted((0, each.change_us / scale))
        chart.boxes.append(in_row(row, left, right, tones.get(each.verdict, "plain"), subject))
        if each.interval_us:
            chart.lines.append(Line([(end / scale, row) for end in each.interval_us]))
        chart.names.append(short_name(each.label))
        chart.notes.append(f"{_times(each)}   {each.verdict}")
    chart.caption = " ".join([f"Whole run: {whole.interval_text}.", *comparison.as_table().notes])
    return chart


def _times(change: Change) -> str:
    return f"{duration(change.before_us)} \N{RIGHTWARDS ARROW} {duration(change.after_us)}"


def _bar_chart(title: str, label: str, bars: Sequence[Bar]) -> Chart:
    """A grey bar adds up many small things. If it would dwarf the others, it is left out."""
    room_us = 2 * max((us for us, _, tone, _ in bars if tone != "plain"), default=math.inf)
    bars = [(us if us <= room_us else 0, note, tone, about) for us, note, tone, about in bars]
    longest_us = max((time_us for time_us, *_ in bars), default=0)
    unit, scale = time_unit(longest_us)
    return Chart(
        title,
        Axis(f"{label} ({unit})", 0, 1.02 * longest_us / scale or 1),
        row_axis(len(bars)),
        [in_row(row, 0, us / scale, tone, about) for row, (us, _, tone, about) in enumerate(bars)],
        names=[short_name(subject.heading) for *_, subject in bars],
        notes=[note for _, note, _, _ in bars],
    )
