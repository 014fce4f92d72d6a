"""Which exercises a cell's source answers or checks. Cells move and split, but names stay."""

import re

_ANSWER = re.compile(r"""(?m)^[^#\n]*\bcourse\.answer\(\s*["']([^"']+)""")
_CHECK = re.compile(r"""(?m)^[^#\n]*\bcourse\.check\(\s*["']([^"']+)""")
_ANY_CHECK = re.compile(r"(?m)^[^#\n]*\bcourse\.check\(")


def answered_in(source: str) -> set[str]:
    return set(_ANSWER.findall(source))


def checked_in(source: str) -> set[str]:
    return set(_CHECK.findall(source))


def is_check(source: str) -> bool:
    return _ANY_CHECK.search(source) is not None
