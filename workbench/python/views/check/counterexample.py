"""The reduced program before and after the guilty pass, with its data and its reproducer."""

from collections.abc import Sequence
from html import escape

import numpy as np

from tensorglass.compiler.codegen.executable import GenerateCode
from tensorglass.compiler.driver.checking.blame import Blame
from tensorglass.compiler.driver.checking.faults import wrong_elements
from tensorglass.compiler.driver.checking.reduction import Reduction
from tensorglass.compiler.driver.checking.shrinking import tensors_of
from tensorglass.compiler.driver.checking.trials import Trial
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.text.printer import Line, function_lines
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.check.verdicts import type_of
from tensorglass.workbench.views.highlight import split_words, words_html
from tensorglass.workbench.views.static import shortened

_MOST_ROWS = 8  # of rewrites, of inputs and of elements
_UNFOLDED_LINES = 30  # a longer listing shows only its changes
_MOST_LINES = 120
_MOST_CHARACTERS = 600


def counterexample_html(session: Session, blame: Blame, with_data: bool) -> str:
    if blame.reduction is None:
        return ""
    trial = blame.reduction.best
    summary = _summary(blame.reduction, blame.is_finished)
    title = "Reduced program" if blame.reduction.has_reduced else "Program"
    html = _heading(title, summary) + _listings(session, blame, trial) + _rewrites(session, trial)
    if not with_data:
        return html
    return (
        f'{html}<div class="tg-check-pair">{_inputs(trial)}{_results(trial)}</div>'
        f'<h4>Reproducer <button class="tg-button" data-copy>Copy</button></h4>'
        f'<pre class="tg-check-reproducer" tabindex="0">{escape(blame.reproducer)}</pre>'
    )


def _heading(title: str, note: str = "") -> str:
    return f'<h4>{escape(title)} <span class="tg-muted">{escape(note)}</span></h4>'


def _summary(reduction: Reduction, is_finished: bool) -> str:
    first, last = (len(each.case.main.bindings) for each in (reduction.whole, reduction.best))
    if not reduction.has_reduced:
        return "no smaller one was found" if is_finished else "the reduction was stopped"
    summary = f"{last:,} of {first:,} bindings, after {reduction.trials} trials"
    if not is_finished:
        return f"{summary}; stopped early"
    return f"{summary}; that is the limit of the search" if reduction.was_cut_short else summary


def _listings(session: Session, blame: Blame, trial: Trial) -> str:
    before = _lines(trial.case.module)
    if trial.after is None or isinstance(blame.guilty, GenerateCode):
        return _listing(session, f"Given to {blame.name}", before, before, "")
    try:
        after = _lines(trial.after)
    except Exception:  # invalid IR may hold anything
        after = [Line("# This is too malformed to print.")]
    return (
        '<div class="tg-check-pair">'
        f"{_listing(session, f'Before {blame.name}', before, after, 'del')}"
        f"{_listing(session, f'After {blame.name}', after, before, 'ins')}</div>"
    )


def _lines(module: IRModule) -> list[Line]:
    return [line for each in module.functions.values() for line in function_lines(each, module)]


def _listing(
    session: Session, title: str, lines: Sequence[Line], others: Sequence[Line], change: str
) -> str:
    """Lines that `others` lacks are marked. A long listing is folded around those."""
    known = {line.text for line in others}
    changed = {at for at, line in enumerate(lines) if line.text not in known}
    near = {at + offset for at in changed for offset in range(-2, 3)}
    headers = [at for at, line in enumerate(lines) if line.text.startswith("def ")]
    near.update(at + offset for at in headers for offset in (-1, 0, 1))
    is_folded = len(lines) > _UNFOLDED_LINES and bool(changed)
    shown = [at for at in range(len(lines)) if not is_folded or at in near][:_MOST_LINES]
    rows, following = [], 0
    for at in shown:
        rows += [_gap(at - following), _row(session, lines[at], change if at in changed else "")]
        following = at + 1
    rows.append(_gap(len(lines) - following))
    return (
        f'<div class="tg-check-listing"><div class="tg-check-caption">{escape(title)}</div>'
        f'<div class="tg-code" tabindex="0">{"".join(rows)}</div></div>'
    )


def _gap(count: int) -> str:
    return f'<div class="tg-check-gap">⋯ {counted(count, "line")}</div>' if count else ""


def _row(session: Session, line: Line, change: str) -> str:
    text = shortened(line.text, _MOST_CHARACTERS)
    origins = line.node.origins if line.node else ()
    link = session.origins.attributes(origins) if origins else ""
    code = words_html(split_words(text, "ir"))
    return f'<div class="tg-line" data-change="{change}" {link}><code>{code}</code></div>'


def _rewrites(session: Session, trial: Trial) -> str:
    rows = [
        f"<tr {session.origins.attributes(each.origins)}><th>{escape(each.rule)}</th>"
        f"<td><code>{escape(each.before)}</code> → <code>{escape(each.after)}</code></td></tr>"
        for each in trial.rewrites[:_MOST_ROWS]
    ]
    note = _first_of(len(trial.rewrites))
    return _heading("Rewrites", note) + _table(rows) if rows else ""


def _inputs(trial: Trial) -> str:
    if not trial.case.takes_tensors:
        return ""
    tensors = tensors_of(trial.case)
    rows = [
        f"<tr><td><code>{escape(each.name)}</code></td>"
        f'<td class="tg-check-type"><code>{type_of(array)}</code></td>'
        f"<td><code>{_brief(array)}</code></td></tr>"
        for each, array in tensors[:_MOST_ROWS]
    ]
    table = _table(rows, "<tr><th>Name</th><th>Type</th><th>Values</th></tr>")
    return f"<div>{_heading('Inputs', _first_of(len(tensors)))}{table}</div>" if rows else ""


def _results(trial: Trial) -> str:
    if trial.fault is None or not trial.actual:
        return ""
    if trial.fault.kind == "wrong type":
        cells = [", ".join(map(type_of, each)) for each in (trial.expected, trial.actual)]
        rows, note = [_comparison("type", *cells)], ""
    else:
        rows, note = [], trial.fault.message
        for number, (actual, expected) in enumerate(zip(trial.actual, trial.expected, strict=True)):
            name = f"result {number}" if len(trial.actual) > 1 else ""
            for flat in np.flatnonzero(wrong_elements(actual, expected))[:_MOST_ROWS]:
                place = [int(each) for each in np.unravel_index(flat, actual.shape)]
                values = str(expected.flat[flat]), str(actual.flat[flat])
                rows.append(_comparison(f"{name}{place}", *values))
    header = (
        '<tr><th>At</th><th class="tg-right">Expected</th><th class="tg-right">Actual</th></tr>'
    )
    return f"<div>{_heading('Results', note)}{_table(rows[:_MOST_ROWS], header)}</div>"


def _comparison(place: str, expected: str, actual: str) -> str:
    cells = "".join(f'<td class="tg-right"><code>{each}</code></td>' for each in (expected, actual))
    return f"<tr><td><code>{place}</code></td>{cells}</tr>"


def _brief(array: Array) -> str:
    shown = [
        f"{each:.5g}" if isinstance(each, float) else str(each) for each in array.flat[:3].tolist()
    ]
    return ", ".join(shown) + ", …" * (array.size > len(shown))


def _first_of(count: int) -> str:
    return f"the first {_MOST_ROWS} of {count:,}" if count > _MOST_ROWS else ""


def _table(rows: Sequence[str], header: str = "") -> str:
    return f'<table class="tg-table">{header}{"".join(rows)}</table>'
