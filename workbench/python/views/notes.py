"""What a pass said about its work: its rewrites by rule, and its remarks by message."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from html import escape
from typing import TypeVar

from tensorglass.compiler.diagnostics.report import Remark, Rewrite
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.workbench.session.stages import Stage
from tensorglass.workbench.views.fragments import Fragment, count, join, paged
from tensorglass.workbench.views.highlight import split_words, words_html

Note = TypeVar("Note", Remark, Rewrite)

_LIST_SIZE = 20_000  # characters of HTML
_GROUP_SIZE = 1_000

_QUOTED_NAME = re.compile(r"`([^`]*)`")


def notes_view(stage: Stage) -> Fragment:
    rewrites = _grouped(stage.rewrites, "rewrite", lambda each: each.rule, _rewrite_view)
    remarks = _grouped(stage.remarks, "remark", _gist, _remark_view)
    return join([rewrites, remarks])


def _grouped(
    notes: Iterable[Note],
    noun: str,
    title_of: Callable[[Note], str],
    render: Callable[[Note], Fragment],
) -> Fragment:
    groups: dict[str, list[Note]] = defaultdict(list)
    for note in notes:
        groups[title_of(note)].append(note)
    if not groups:
        return Fragment()

    def group_view(title: str) -> Fragment:
        members = groups[title]
        summary = (
            f"<summary><i>{len(members):,}\N{MULTIPLICATION SIGN}</i>{escape(title)}</summary>"
        )
        body = paged(members, render, f"{noun}:{title}", noun, _GROUP_SIZE)
        return join(["<details>", summary, body, "</details>"])

    heading = f'<div class="tg-caption">{count(sum(map(len, groups.values())), noun)}</div>'
    return join([heading, paged(list(groups), group_view, f"{noun}s:", "kind", _LIST_SIZE)])


def _rewrite_view(rewrite: Rewrite) -> Fragment:
    before, after = (
        words_html(split_words(text, "ir")) for text in (rewrite.before, rewrite.after)
    )
    change = f"<code>{before}</code><code>\N{RIGHTWARDS ARROW} {after}</code>"
    return Fragment(f'<div class="tg-note">{change}{_origins_html(rewrite.origins)}</div>')


def _gist(remark: Remark) -> str:
    """Remarks that differ only in the names that they quote belong together."""
    return _QUOTED_NAME.sub("\N{HORIZONTAL ELLIPSIS}", remark.message)


def _remark_view(remark: Remark) -> Fragment:
    message = ""
    if _gist(remark) != remark.message:
        message = _QUOTED_NAME.sub(r"<code>\1</code>", escape(remark.message))
    return Fragment(
        f'<div class="tg-note"><div>{message}</div>{_origins_html(remark.origins)}</div>'
    )


def _origins_html(origins: Origins) -> str:
    label = origins[0].label if origins else "origin unknown"
    others = f" and {len(origins) - 1:,} more" if len(origins) > 1 else ""
    return f'<span class="tg-origin">{escape(label)}{others}</span>'
