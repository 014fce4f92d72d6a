"""The roofline: how fast each kernel runs, against how much it does with each byte."""

from math import sqrt

from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.tables import amount
from tensorglass.workbench.views.charts.marks import Axis, Chart, Dot, Line
from tensorglass.workbench.views.profile.subjects import subject_of

_MOST_DOTS = 300
_GIGA = 1e9


def roofline(profile: Profile) -> Chart:
    ceilings = profile.machine_ceilings()
    peak = ceilings.flops / _GIGA
    timed = [group for group in profile.groups() if group.kind == "kernel" and group.duration_us]
    groups = [group for group in timed if group.executed_flops and group.bytes]
    groups = [group for group in groups if group.has_ceilings]
    dots = [
        Dot(
            group.executed_flops / group.bytes,
            1e6 * group.executed_flops / group.duration_us / _GIGA,
            radius=2.5 + 7.5 * sqrt(group.duration_us / groups[0].duration_us),
            subject=subject_of(group, group.calls),
        )
        for group in groups[:_MOST_DOTS]
    ]
    ridges = [ceilings.flops / rate for _, rate in ceilings.bandwidths]
    across, up = [*ridges, *(dot.x for dot in dots)], [peak, *(dot.y for dot in dots)]
    x = Axis("FLOP per byte (modelled traffic)", min(across) / 3, max(across) * 3, is_log=True)
    y = Axis("GFLOP/s, executed", min(*up, peak / 10) / 2, max(up) * 2, is_log=True)
    label = f"compute {amount(ceilings.flops, 'FLOP/s')}"
    lines = [Line([(min(ridges), peak), (x.high, peak)], label=label)]
    for level, (size, rate) in enumerate(reversed(ceilings.bandwidths)):
        start = max(x.low, y.low * _GIGA / rate)
        where = f"cache ({amount(size, 'B')})" if level else "memory"
        slope = [(start, start * rate / _GIGA), (ceilings.flops / rate, peak)]
        lines.append(
            Line(slope, label=f"{where} {amount(rate, 'B/s')}", dashes=(8, 4, 1)[level % 3])
        )
    caption = "Ceilings are measured, for f32. Dots are sized by time."
    if left_out := len(timed) - len(groups):
        caption += f" Not drawn: {counted(left_out, 'kernel')} with no FLOP on the CPU."
    if len(groups) > _MOST_DOTS:
        caption += f" Only the slowest {_MOST_DOTS} are drawn."
    if max(up) > 1.1 * peak:
        caption += " The machine was busy when its ceilings were measured."
    title = f"Roofline on {counted(ceilings.threads, 'thread')}"
    return Chart(title, x, y, lines=lines, dots=dots, caption=caption)
