"""The pages of the Profile view."""

from collections.abc import Sequence

from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.tables import amount, duration
from tensorglass.workbench.session.profiling.values import Statistics
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.charts.blocks import MOST_ROWS, Blocks, Cell
from tensorglass.workbench.views.charts.marks import Subject
from tensorglass.workbench.views.profile.links import selecting
from tensorglass.workbench.views.profile.plots import chart_of
from tensorglass.workbench.views.profile.subjects import subject_of


class Page(Blocks):
    """Charts and tables of one branch. `profile` is the one whose calls they name."""

    def __init__(self, session: Session, branch: int) -> None:
        super().__init__(session)
        self.branch = branch
        self.profile: Profile | None = None

    def linked(self, subject: Subject) -> Subject:
        if not subject.calls or self.profile is None:
            return subject
        sites = [self.profile.rows[call].site for call in subject.calls]
        return selecting(self.session, self.branch, sites, subject)

    def add_plot(self, profile: Profile, name: str) -> None:
        self.profile = profile
        if name == "overview":
            self.add_chart(chart_of(profile, "kernels", top=12))
            self.add_chart(chart_of(profile, "roofline", top=None))
        elif name == "table":
            self._add_calls(profile)
        else:
            self.add_chart(chart_of(profile, name, top=25))

    def add_values(self, records: Sequence[Statistics]) -> None:
        """The suspect come first, and otherwise the calls are in their order."""
        rows = []
        for each in sorted(records, key=lambda each: not _is_suspect(each))[:MOST_ROWS]:
            checked = each.against_interpreter
            cells: list[Cell] = [each.name]
            cells += [("" if n is None else f"{n:.4g}", n or 0) for n in (each.low, each.high)]
            cells += [(f"{n:,}", n) for n in (each.nans, each.infinities)]
            cells.append(str(checked))
            subject = Subject(each.name, (f"Results {checked}",))
            rows.append((cells, selecting(self.session, self.branch, [each.site], subject)))
        headings = ["Kernel", "Lowest", "Highest", "NaN", "Infinite", "Against the interpreter"]
        self.add_table(headings, rows, len(records))

    def _add_calls(self, profile: Profile) -> None:
        rows, losses = [], {each.group.calls: each for each in profile.losses()}
        groups = [group for group in profile.groups() if group.duration_us]
        for group in groups[:MOST_ROWS]:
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
            rows.append((cells, subject_of(group, group.calls, *reasons)))
        headings = ["Kernel", "Time", "Share", "Calls", "GFLOP/s", "Modelled bytes", "Lost"]
        self.add_table([*headings, "Reason", "Device"], rows, len(groups))


def _is_suspect(record: Statistics) -> bool:
    checked = record.against_interpreter
    return bool(record.nans) or (checked is not None and not checked.is_close)
