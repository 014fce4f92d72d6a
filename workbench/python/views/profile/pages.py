"""The pages of the Profile view, as JSON. Their twin is ui/src/views/profile/answers.ts."""

from collections.abc import Sequence
from dataclasses import replace

from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.tables import amount, duration
from tensorglass.workbench.session.profiling.values import Statistics
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.profile.charts import chart_of
from tensorglass.workbench.views.profile.links import selecting
from tensorglass.workbench.views.profile.marks import Box, Chart, Dot, Subject, subject_of
from tensorglass.workbench.views.registry import JSON

Cell = str | tuple[str, float]  # a number is shown as the text, and sorted by the value

_MOST_ROWS = 500
_LAYERS_LISTED = 4


class Page:
    """Charts and tables of one branch. Many marks share a subject, which is sent once."""

    def __init__(self, session: Session, branch: int) -> None:
        self.session, self.branch = session, branch
        self.blocks: list[JSON] = []
        self.subjects: list[JSON] = []
        self._numbers: dict[Subject, int] = {}

    def add_plot(self, profile: Profile, name: str) -> None:
        if name == "overview":
            self.add_chart(chart_of(profile, "kernels", top=12), profile)
            self.add_chart(chart_of(profile, "roofline", top=None), profile)
        elif name == "table":
            self._add_calls(profile)
        else:
            self.add_chart(chart_of(profile, name, top=25), profile)

    def add_chart(self, chart: Chart, profile: Profile | None = None) -> None:
        def encoded(mark: Box | Dot) -> JSON:
            numbers = {k: float(f"{v:.6g}") for k, v in vars(mark).items() if isinstance(v, float)}
            return vars(mark) | numbers | {"subject": self._number(mark.subject, profile)}

        parts = {
            "x": vars(chart.x),
            "y": vars(chart.y),
            "boxes": list(map(encoded, chart.boxes)),
            "dots": list(map(encoded, chart.dots)),
            "lines": list(map(vars, chart.lines)),
        }
        self.blocks.append({"chart": vars(chart) | parts})

    def add_values(self, records: Sequence[Statistics]) -> None:
        """The suspect come first, and otherwise the calls are in their order."""
        rows = []
        for each in sorted(records, key=lambda each: not _is_suspect(each))[:_MOST_ROWS]:
            checked = each.against_interpreter
            cells: list[Cell] = [each.name]
            cells += [("" if n is None else f"{n:.4g}", n or 0) for n in (each.low, each.high)]
            cells += [(f"{n:,}", n) for n in (each.nans, each.infinities)]
            cells.append(str(checked))
            self._describe(Subject(each.name, (f"Results {checked}",)), [each.site], each.origins)
            rows.append((cells, len(self.subjects) - 1))
        headings = ["Kernel", "Lowest", "Highest", "NaN", "Infinite", "Against the interpreter"]
        self._add_table(headings, rows, len(records))

    def _add_calls(self, profile: Profile) -> None:
        rows, losses = [], {each.group.calls: each for each in profile.losses()}
        groups = [group for group in profile.groups() if group.duration_us]
        for group in groups[:_MOST_ROWS]:
            loss = losses.get(group.calls)
            rate = 1e6 * group.executed_flops / group.duration_us
            cells: list[Cell] = [
                group.name,
                (duration(group.duration_us), group.duration_us),
                (f"{group.percent:.1f}%", group.percent),
                (str(group.count), group.count),
                (f"{rate / 1e9:,.1f}", rate),
                (amount(group.bytes, "B"), group.bytes),
                (duration(loss.lost_us), loss.lost_us) if loss else ("", 0),
                loss.reason if loss else "",
                group.device,
            ]
            reasons = [f"{loss.reason}: {loss.evidence}"] if loss else []
            subject = subject_of(group, group.calls, *reasons)
            rows.append((cells, self._number(subject, profile)))
        headings = ["Kernel", "Time", "Share", "Calls", "GFLOP/s", "Modelled bytes", "Lost"]
        self._add_table([*headings, "Reason", "Device"], rows, len(groups))

    def _add_table(self, headings: list[str], rows: Sequence[JSON], total: int) -> None:
        self.blocks.append(
            {"table": {"headings": headings, "rows": rows, "more": total - len(rows)}}
        )

    def _number(self, subject: Subject | None, profile: Profile | None) -> int | None:
        if subject is not None and subject not in self._numbers:
            self._numbers[subject] = len(self.subjects)
            rows = [profile.rows[call] for call in subject.calls] if profile else []
            origins = [origin for row in rows for origin in row.origins]
            self._describe(subject, [row.site for row in rows], origins)
        return None if subject is None else self._numbers[subject]

    def _describe(self, subject: Subject, sites: Sequence[str], origins: Sequence[str]) -> None:
        layers = list(dict.fromkeys(origins))
        if len(layers) > _LAYERS_LISTED:
            layers[_LAYERS_LISTED:] = [f"{len(layers) - _LAYERS_LISTED:,} more"]
        linked = selecting(self.session, self.branch, sites)
        self.subjects.append(vars(replace(subject, calls=())) | linked | {"layers": layers})


def _is_suspect(record: Statistics) -> bool:
    checked = record.against_interpreter
    return bool(record.nans) or (checked is not None and not checked.is_close)
