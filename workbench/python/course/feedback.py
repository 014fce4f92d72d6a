"""The Exercise view. It is plain HTML, so that it also works in nbgrader's feedback files."""

import re
from collections.abc import Iterator, Sequence
from html import escape
from textwrap import indent

from tensorglass.compiler.text.printer import HEADER
from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.course.report import NOT_RUN, QUESTIONS, Counterexample, Report
from tensorglass.workbench.views.plain_html import code_box

# A sign and a word say it all. The colours are middle tones, which suit both themes.
_COLOURS = {"✓": "#2f8a3c", "✗": "#d2504a", "·": "#7a7a7a"}
_HEADER = re.compile(rf"\A{HEADER}.*")
_CELL = "padding: 2px 12px 2px 0; text-align: left; vertical-align: top"
_TEXT = "white-space: pre-wrap; overflow-wrap: anywhere"


def feedback_text(report: Report) -> str:
    lines = [_marks(report)]
    lines += [f"  {sign} {name}: {tally}" for name, sign, tally in _verdicts(report)]
    if failure := report.failure:
        lines += ["", _title(failure), failure.message]
        for title, text in (_programs(failure) | _details(failure)).items():
            lines += [f"{title}:", indent(text, "    ")]
    return "\n".join(lines)


def marks_html(report: Report) -> str:
    return f"<div>{_signed('✓' if report.passed else '✗', _marks(report))}</div>"


def feedback_html(report: Report, has_pass_view: bool = False) -> str:
    rows = "".join(
        f'<div><span style="display: inline-block; width: 9em">{_signed(sign, name)}</span>'
        f"{escape(tally)}</div>"
        for name, sign, tally in _verdicts(report)
    )
    if report.passed:
        return f"<div>{rows}</div>"
    example = _counterexample(report.failure, has_pass_view) if report.failure else ""
    return f"<div>{rows}{example}{_cases(report)}{_hints(report.hints)}</div>"


def _marks(report: Report) -> str:
    unit = "point" if report.points == 1 else "points"
    return f"{report.exercise}: {report.marks:g} of {report.points:g} {unit}"


def _verdicts(report: Report) -> Iterator[tuple[str, str, str]]:
    """A case reaches a question only by passing those before it."""
    total = len(report.outcomes)
    reached = [each for each in report.outcomes if each.failed != NOT_RUN]
    for question in QUESTIONS:
        passed = [each for each in reached if each.failed != question]
        if not reached:
            yield question.title(), "·", "not reached"
            continue
        sign = "✓" if len(passed) == len(reached) else "✗"
        rest = f"; {total - len(reached)} not reached" * (len(reached) < total)
        yield (
            question.title(),
            sign,
            f"holds on {len(passed)} of {counted(len(reached), 'case')}{rest}",
        )
        reached = passed


def _signed(sign: str, text: str) -> str:
    return f'<b><span style="color: {_COLOURS[sign]}">{sign}</span> {escape(text)}</b>'


def _title(failure: Counterexample) -> str:
    if not failure.case:
        return "Nothing was run"
    return f"Counterexample, {'shrunk from ' * failure.is_shrunk}{failure.case}"


def _programs(failure: Counterexample) -> dict[str, str]:
    texts = {"Program": failure.before, "After your answer": failure.after}
    if failure.after == failure.before:
        texts = {"Program, which your answer left as it was": failure.before}
    return {title: _HEADER.sub("", text).strip() for title, text in texts.items() if text}


def _details(failure: Counterexample) -> dict[str, str]:
    rewrites = "\n".join(f"{rule}: {old} -> {new}" for rule, old, new in failure.rewrites)
    return ({"Rewrites": rewrites} if rewrites else {}) | failure.sections


def _counterexample(failure: Counterexample, has_pass_view: bool) -> str:
    heading = f'<div style="margin-top: 10px"><b>{escape(_title(failure))}</b></div>'
    message = f'<div style="{_TEXT}; margin: 2px 0 6px">{_prose(failure.message)}</div>'
    programs = "" if has_pass_view else _side_by_side(_programs(failure))
    return heading + message + programs + _side_by_side(_details(failure))


def _side_by_side(sections: dict[str, str]) -> str:
    boxes = "".join(
        '<div style="display: inline-block; vertical-align: top; max-width: 100%; '
        f'margin-right: 20px"><i>{escape(title)}</i>{code_box(text, "ir")}</div>'
        for title, text in sections.items()
    )
    return f"<div>{boxes}</div>"


def _cases(report: Report) -> str:
    if not report.outcomes:
        return ""
    rows = "".join(
        f'<tr><td style="{_CELL}; white-space: nowrap">{escape(each.case)}</td>'
        f'<td style="{_CELL}; white-space: nowrap">'
        f"{_signed('✗' if each.failed else '✓', each.failed or 'passed')}</td>"
        f'<td style="{_CELL}; {_TEXT}">{_prose(each.message)}</td></tr>'
        for each in report.outcomes
    )
    return _folded("Every case", f'<table style="margin: 4px 0; table-layout: auto">{rows}</table>')


def _hints(hints: Sequence[str]) -> str:
    """Each hint holds the next, so they can only be opened in turn."""
    html = ""
    for number, hint in reversed(list(enumerate(hints, start=1))):
        text = f'<div style="{_TEXT}; margin: 2px 0 2px 16px">{_prose(hint)}</div>'
        html = _folded(f"Hint {number} of {len(hints)}", text + html)
    return html


def _folded(title: str, html: str) -> str:
    return f'<details><summary style="cursor: pointer">{title}</summary>{html}</details>'


def _prose(text: str) -> str:
    """Plain text, in which `backticks` mark code."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", escape(text))
