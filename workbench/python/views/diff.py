"""The IR of a step beside that of the step before, or of the same pass in another branch.

A `page` names the functions and holds the first screenful. The browser asks for the `listing` of a
function when the reader goes further, and then folds, pages, colours and searches it by itself.
"""

from collections.abc import Iterator
from html import escape

from tensorglass.compiler.ir.module import IRModule
from tensorglass.workbench.session.alignment import Row, Side, align
from tensorglass.workbench.session.changes import Status, function_names, size_of, status_of
from tensorglass.workbench.session.labels import option_labels
from tensorglass.workbench.session.lifetimes import function_origins
from tensorglass.workbench.session.lines import Line, bytecode_lines, lines_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.listings import encode_listing
from tensorglass.workbench.views.registry import JSON, Question, View
from tensorglass.workbench.views.static import EXCERPT_LINES, excerpt

BYTECODE = "(bytecode)"  # listed among the functions of the last step

_FIRST_ROWS = 40
_SIGNS = {"moved": "\N{UP DOWN ARROW}", "fused": "\N{CIRCLED PLUS}"}


class _Comparison:
    def __init__(self, session: Session, branch: int, step: int, compare: int | None) -> None:
        self.session = session
        self.place = {"branch": branch, "step": step, "compare": compare}
        self.left = (branch, step - 1)
        if compare is not None:
            self.left = (compare, session.same_step(branch, step, compare))
        self.right = (branch, step)
        self.before, self.after = session.module(*self.left), session.module(*self.right)
        trace = session.trace(branch)
        self.has_bytecode = trace.has_code and compare is None and step == len(trace.steps) - 1

    def statuses(self) -> dict[str, Status]:
        """Those of the changed functions come first."""
        names = [BYTECODE] * self.has_bytecode + function_names(self.before, self.after)
        statuses = ((name, self.status(name)) for name in names)
        return dict(sorted(statuses, key=lambda each: each[1] == "unchanged"))

    def status(self, name: str) -> Status:
        if name == BYTECODE:
            return "added"
        return status_of(self.session, self.before, self.after, name)

    def rows(self, name: str) -> list[Row]:
        match self.status(name):
            case "changed":
                return align(self._lines(self.left, name), self._lines(self.right, name))
            case "removed":
                return [Row(Side(line, "removed"), None) for line in self._lines(self.left, name)]
            case "added" if name != BYTECODE:
                return [Row(None, Side(line, "added")) for line in self._lines(self.right, name)]
        return [Row(None, Side(line, "same")) for line in self._lines(self.right, name)]

    def _lines(self, place: tuple[int, int], name: str) -> list[Line]:
        trace, module = self.session.trace(place[0]), self.session.module(*place)
        if name == BYTECODE:
            return bytecode_lines(trace.executable, module)
        function, final = module[name], self.session.module(place[0], len(trace.steps))
        is_final = not trace.is_running and final.functions.get(name) is function
        key = ("lines", id(function), is_final)
        return self.session.remember(key, lambda: lines_of(function, module, is_final))

    def holder(self, name: str) -> dict[str, JSON]:
        """The earliest place whose listing has this very function, which saves asking twice."""
        branch, step = self.right
        if self.status(name) != "unchanged":
            return self.place
        function = self.after[name]
        while step > 0 and self.session.module(branch, step - 1).functions.get(name) is function:
            step -= 1
        return {"branch": branch, "step": step, "compare": None}


def _static(session: Session, state: State) -> str:
    comparison = _Comparison(session, state["branch"], state["step"], state["compare"])
    statuses = comparison.statuses()
    name = state["function"] if state["function"] in statuses else next(iter(statuses), None)
    rows = comparison.rows(name) if name else []
    changed = [row for row in rows if row.is_changed]
    is_short = len(rows) + len(changed) <= EXCERPT_LINES
    lines = (
        f"{' ' if side.kind == 'same' else _SIGNS.get(side.kind, sign)} {side.line.text}"
        for row in (rows if is_short else changed or rows)
        for sign, side in (("-", row.before if row.is_changed else None), ("+", row.after))
        if side
    )
    left, right = (_caption(session, *side) for side in (comparison.left, comparison.right))
    heading = f"{name}: {left['step']} ({left['branch']}) \N{RIGHTWARDS ARROW} "
    heading += f"{right['step']} ({right['branch']})"
    return f"<p>{escape(heading)}</p>{excerpt(lines)}"


def _offline(session: Session) -> Iterator[Question]:
    asked = set()
    for branch, trace in enumerate(session.branches):
        others = {None, session.parent(branch), session.state["compare"]} - {branch}
        for step in range(max(1, len(trace.steps))):
            for compare in others:
                comparison = _Comparison(session, branch, step, compare)
                yield "page", comparison.place
                yield "owners", comparison.place
                for name in comparison.statuses():
                    params = comparison.holder(name) | {"name": name}
                    if (key := tuple(params.values())) not in asked:
                        asked.add(key)
                        yield "listing", params


def _first(session: Session, state: State) -> list[Question]:
    return [
        ("page", {"branch": state["branch"], "step": state["step"], "compare": state["compare"]})
    ]


VIEW = View(name="diff", title="IR", static=_static, offline=_offline, first=_first)


@VIEW.answers
def page(session: Session, branch: int, step: int, compare: int | None) -> JSON:
    comparison = _Comparison(session, branch, step, compare)
    functions: list[JSON] = []
    room = _FIRST_ROWS
    for name, status in comparison.statuses().items():
        entry: JSON = {"name": name, "status": status, "holder": comparison.holder(name)}
        if room > 0 and (status != "unchanged" or not functions):
            entry["preview"] = encode_listing(session, comparison.rows(name), status, room)
            room -= sum(len(block["rows"] or ()) for block in entry["preview"]["blocks"])
        functions.append(entry)
    return {
        "sides": [_caption(session, *side) for side in (comparison.left, comparison.right)],
        "sizes": [size_of(session, module) for module in (comparison.before, comparison.after)],
        "functions": functions,
    }


@VIEW.answers
def listing(session: Session, branch: int, step: int, compare: int | None, name: str) -> JSON:
    comparison = _Comparison(session, branch, step, compare)
    return encode_listing(session, comparison.rows(name), comparison.status(name))


@VIEW.answers
def owners(session: Session, branch: int, step: int, compare: int | None) -> JSON:
    """The origins in each function, on either side: where to look for a selection."""
    comparison = _Comparison(session, branch, step, compare)

    def ids(module: IRModule, name: str) -> list[int]:
        if name == BYTECODE:
            return [id for graph in module.graphs for id in ids(module, graph.name)]
        return session.origins.ids(function_origins(module[name])) if name in module else []

    return [
        [name, sorted({*ids(comparison.before, name), *ids(comparison.after, name)})]
        for name in comparison.statuses()
    ]


def _caption(session: Session, branch: int, step: int) -> dict[str, str]:
    trace = session.trace(branch)
    done = trace.steps[: step + 1]
    return {
        "step": f"After {done[-1].name}" if done else "The source",
        "branch": session.label(branch),
        "options": ", ".join(option_labels(trace)),
    }
