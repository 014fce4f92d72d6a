"""`tg.register_view`: a view that needs only Python. It is a table for each step of a trace."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from html import escape
from numbers import Real
from typing import Any

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.charts.blocks import MOST_ROWS, Blocks, Cell
from tensorglass.workbench.views.charts.marks import Subject
from tensorglass.workbench.views.registry import JSON, Question, View, add_view
from tensorglass.workbench.views.static import shortened

Row = Mapping[str, Any]
RowsOf = Callable[[PassRecord], Iterable[Row]]

_ORIGINS = "origins"  # the key that is no column, but links its row with the other views
_STATIC_ROWS = 24


def register_view(rows_of: RowsOf) -> RowsOf:
    """Decorator: add a view of the rows that a function yields for a step of a trace.

        @tg.register_view
        def function_names(step):
            for function in step.after.functions.values():
                yield {"Name": function.name, "origins": function.origins}

    Each row is a dict from headings to numbers or text. The view takes the function's name.
    """
    name = getattr(rows_of, "__name__", "")
    if not callable(rows_of) or not name.isidentifier():
        raise BadTypeError(
            f"A view is made from a function with a name, but got {rows_of!r}.",
            remedy="Put @tg.register_view above a def that takes a step.",
        )

    def table(session: Session, branch: int, step: int) -> JSON:
        return _page(session, branch, step, rows_of)

    def static(session: Session, state: State) -> str:
        return _as_html(table(session, state["branch"], state["step"]))

    title = name.replace("_", " ").strip().capitalize()
    view = View(name, title, static, offline=_offline, first=_first, front_end="table")
    view.answers(table)
    add_view(view)
    return rows_of


def _offline(session: Session) -> Iterator[Question]:
    for branch, trace in enumerate(session.branches):
        for step in range(len(trace.steps) or 1):
            yield "table", {"branch": branch, "step": step}


def _first(session: Session, state: State) -> list[Question]:
    return [("table", {"branch": state["branch"], "step": state["step"]})]


def _page(session: Session, branch: int, step: int, rows_of: RowsOf) -> JSON:
    """What ui/src/views/table draws."""
    steps = session.trace(branch).steps
    if not steps:
        return _message("No pass has finished.")
    record = steps[step]
    blocks = Blocks(session)
    try:
        rows = list(map(_checked, rows_of(record)))
        if not rows:
            return _message(f"There are no rows after {record.name}.")
        _add_table(blocks, rows)
    except Exception as error:  # The user's function must not end an export of all the steps.
        failure = f"{type(error).__name__}: {error}"
        return _message(f"{rows_of.__name__} failed after {record.name}. {failure}")
    caption = f"{counted(len(rows), 'row')} after {record.name}"
    return {"caption": caption, "blocks": blocks.blocks, "subjects": blocks.subjects}


def _message(text: str) -> JSON:
    return {"caption": text, "blocks": [], "subjects": []}


def _checked(row: object) -> Row:
    if not isinstance(row, Mapping):
        raise BadTypeError(
            f"A row is a dict, not a {type(row).__name__}.",
            remedy='Yield rows such as {"Name": value.name}.',
        )
    origins = row.get(_ORIGINS, ())
    if not isinstance(origins, tuple | list) or not all(isinstance(s, Span) for s in origins):
        raise BadTypeError(
            f"The origins of a row cannot be {origins!r}.",
            remedy="Give those of a binding, a statement or a function.",
        )
    return row


def _add_table(blocks: Blocks, rows: list[Row]) -> None:
    shown = rows[:MOST_ROWS]
    keys = list(dict.fromkeys(key for row in shown for key in row if key != _ORIGINS))
    lines = []
    for row in shown:
        cells = [_cell(row.get(key, "")) for key in keys]
        heading = _text(cells[0]) if cells else ""
        lines.append((cells, Subject(heading, origins=tuple(row.get(_ORIGINS, ())))))
    blocks.add_table(list(map(str, keys)), lines, total=len(rows))


def _cell(value: Any) -> Cell:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not math.isfinite(value):
        return shortened(str(value))
    number = float(value)
    return f"{int(value):,}" if number.is_integer() else f"{number:,.6g}", number


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell[0]


def _as_html(page: JSON) -> str:
    caption = f"<p>{escape(page['caption'])}</p>"
    if not page["blocks"]:
        return caption
    table = page["blocks"][0]["table"]
    lines = ["".join(f"<th>{escape(heading)}</th>" for heading in table["headings"])]
    for cells, _ in table["rows"][:_STATIC_ROWS]:
        lines.append("".join(f"<td>{escape(_text(cell))}</td>" for cell in cells))
    if len(table["rows"]) > _STATIC_ROWS:
        lines.append("<td>\N{HORIZONTAL ELLIPSIS}</td>")
    rows = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'{caption}<table class="tg-table">{rows}</table>'
