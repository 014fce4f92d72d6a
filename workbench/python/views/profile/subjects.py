"""What a mark says of the calls that it stands for."""

from tensorglass.runtime.core.wording import counted
from tensorglass.runtime.profiling import Group, Row
from tensorglass.runtime.profiling.tables import amount, duration
from tensorglass.workbench.views.charts.marks import Subject


def subject_of(row: Row, calls: tuple[int, ...], *more: str) -> Subject:
    time = duration(row.duration_us)
    if isinstance(row, Group):
        time += f" in {counted(row.count, 'call')}, {row.percent:.1f}% of the run"
    facts = [time, *more]
    if row.executed_flops and row.duration_us:
        rate = amount(1e6 * row.executed_flops / row.duration_us, "FLOP/s")
        facts.append(f"{amount(row.executed_flops, 'FLOP')} executed, at {rate}")
    if row.bytes:
        facts.append(f"{amount(row.bytes, 'B')} moved (modelled)")
    facts += [row.shapes] if row.shapes else []
    return Subject(row.name, tuple(facts), calls, key=row.name if row.kind == "kernel" else "")
