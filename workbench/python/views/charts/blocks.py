"""Charts and tables as JSON. Their twin is ui/src/charts/marks.ts."""

from collections.abc import Sequence

from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.charts.marks import Box, Chart, Dot, Subject
from tensorglass.workbench.views.registry import JSON

Cell = str | tuple[str, float]  # a number is shown as the text, and sorted by the value

MOST_ROWS = 500
_LAYERS_LISTED = 4


class Blocks:
    """Many marks share a subject, which is sent once."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.blocks: list[JSON] = []
        self.subjects: list[JSON] = []
        self._numbers: dict[Subject | None, int | None] = {None: None}

    def add_chart(self, chart: Chart) -> None:
        def encoded(mark: Box | Dot) -> JSON:
            numbers = {k: float(f"{v:.6g}") for k, v in vars(mark).items() if isinstance(v, float)}
            return vars(mark) | numbers | {"subject": self._number(mark.subject)}

        parts = {
            "x": vars(chart.x),
            "y": vars(chart.y),
            "boxes": list(map(encoded, chart.boxes)),
            "dots": list(map(encoded, chart.dots)),
            "lines": list(map(vars, chart.lines)),
        }
        self.blocks.append({"chart": vars(chart) | parts})

    def add_table(
        self, headings: list[str], rows: Sequence[tuple[list[Cell], Subject]], total: int
    ) -> None:
        """`rows` are the first of `total`."""
        numbered = [(cells, self._number(subject)) for cells, subject in rows]
        table = {"headings": headings, "rows": numbered, "more": total - len(rows)}
        self.blocks.append({"table": table})

    def linked(self, subject: Subject) -> Subject:
        """The subject, with all the origins and nodes that a click on it selects."""
        return subject

    def _number(self, subject: Subject | None) -> int | None:
        if subject is not None and subject not in self._numbers:
            self._numbers[subject] = len(self.subjects)
            whole = self.linked(subject)
            layers = list(dict.fromkeys(span.label for span in whole.origins))
            if len(layers) > _LAYERS_LISTED:
                layers[_LAYERS_LISTED:] = [f"{len(layers) - _LAYERS_LISTED:,} more"]
            origins = self.session.origins.ids(whole.origins)
            self.subjects.append(vars(whole) | {"calls": (), "origins": origins, "layers": layers})
        return self._numbers[subject]
