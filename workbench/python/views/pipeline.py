"""The list of passes and the page for one of them, for the explorer and for viewers without it."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TypedDict

from tensorglass.workbench.session.stages import Stage
from tensorglass.workbench.views.fragments import Fragment
from tensorglass.workbench.views.listings import listings_view
from tensorglass.workbench.views.notes import notes_view

_STATIC_LINES = 24
_STATIC_WIDTH = 160

_PRODUCTS = {
    "llvm": "the LLVM IR of each kernel",
    "asm": "the instructions of each kernel",
    "bytecode": "what the virtual machine runs",
}


class Entry(TypedDict):
    """A row of the list of passes, ready to show."""

    name: str
    changed: bool
    time: str
    size: str
    rewrites: int
    remarks: int


@dataclass(frozen=True)
class Page:
    summary: str
    sides: list[str]  # a label for each column
    choices: list[tuple[str, str]]  # a function's name and its label; the first is for them all
    code: Fragment
    notes: Fragment


def entry_of(stage: Stage) -> Entry:
    return Entry(
        name=stage.name,
        changed=stage.is_changed,
        time="" if stage.seconds is None else f"{stage.seconds * 1000:,.1f}",
        size=_size_change(stage),
        rewrites=len(stage.rewrites),
        remarks=len(stage.remarks),
    )


def page_of(stage: Stage, function: str | None = None) -> Page:
    """Show the chosen function if the stage has it, and otherwise all that the stage changed."""
    listings = stage.listings()
    changed = [each for each in listings if each.status != "unchanged"]
    shown = [each for each in listings if each.name == function] or changed or listings
    everything = "All changes" if stage.language == "ir" and changed else "Everything"
    choices = [("", f"{everything} ({len(changed or listings):,})")]
    for each in listings:
        is_plain = each.status == "generated" or not changed
        choices.append((each.name, each.name if is_plain else f"{each.name} ({each.status})"))
    sides = [f"Before {stage.name}", f"After {stage.name}"]
    if not any(each.status == "changed" for each in shown):
        sides = []
    code = listings_view(shown) if shown else Fragment('<p class="tg-empty">There is no code.</p>')
    return Page(_summary(stage), sides, choices, code, notes_view(stage))


def static_html(stages: Sequence[Stage], current: Stage) -> str:
    """The list of passes and the start of one diff, in HTML that needs no script or style sheet."""
    headings = _table_row("th", ["Pass", "ms", "Size", "Rewrites", "Remarks"])
    rows = "".join(_table_row("td", _static_cells(entry_of(stage))) for stage in stages)
    return (
        f"<table><thead>{headings}</thead><tbody>{rows}</tbody></table>"
        f"<p><b>{escape(current.name)}</b>: {escape(_summary(current))}</p>"
        f"<pre>{escape(_excerpt(current))}</pre>"
        "<p><i>Run this cell to step through the passes.</i></p>"
    )


def _size_change(stage: Stage) -> str:
    if stage.sizes is None:
        return "LLVM" if stage.language == "llvm" else ""
    before, after = stage.sizes
    if before == after:
        return "\N{PLUS-MINUS SIGN}0" if stage.is_changed else "="
    return f"{after - before:+,}".replace("-", "\N{MINUS SIGN}")


def _summary(stage: Stage) -> str:
    if stage.sizes is None:
        return _PRODUCTS[stage.language]
    before, after = stage.sizes
    if not stage.is_changed:
        return f"no change, {after:,} nodes"
    return f"{before:,} \N{RIGHTWARDS ARROW} {after:,} nodes"


def _static_cells(entry: Entry) -> list[str]:
    counts = [str(entry["rewrites"] or ""), str(entry["remarks"] or "")]
    return [entry["name"], entry["time"], entry["size"], *counts]


def _table_row(tag: str, cells: list[str]) -> str:
    name, *numbers = map(escape, cells)
    rest = "".join(f"<{tag}>{number}</{tag}>" for number in numbers)
    return f'<tr><{tag} style="text-align: left">{name}</{tag}>{rest}</tr>'


def _excerpt(stage: Stage) -> str:
    listing = next((each for each in stage.listings() if each.status != "unchanged"), None)
    signs = ("", "") if stage.sizes is None else ("- ", "+ ")
    lines = [
        sign + line.text
        for row in (listing.rows if listing else ())
        if row.is_changed
        for sign, line in zip(signs, row, strict=True)
        if line is not None
    ]
    shown = [_shortened(line) for line in lines[:_STATIC_LINES]]
    return "\n".join(shown + ["\N{HORIZONTAL ELLIPSIS}"] * (len(lines) > len(shown)))


def _shortened(line: str) -> str:
    return line if len(line) <= _STATIC_WIDTH else line[:_STATIC_WIDTH] + "\N{HORIZONTAL ELLIPSIS}"
