"""docs/operators.md says what the code does."""

import re
from pathlib import Path

from tensorglass.compiler import ops

PAGE = (Path(__file__).parents[2] / "docs" / "operators.md").read_text(encoding="utf-8")


def spelling(parameter):
    if parameter.kind is parameter.KEYWORD_ONLY:
        default = "..." if parameter.default is parameter.empty else repr(parameter.default)
        return f"{parameter.name}={default}".replace("'", '"')
    return f"*{parameter.name}" if parameter.kind is parameter.VAR_POSITIONAL else parameter.name


def test_tables_give_every_signature_and_kind():
    rows = re.findall(r"^\| (`\w+\(.*?) \| (.*?) \|", PAGE, re.MULTILINE)
    listed = {call: kind for calls, kind in rows for call in re.findall("`(.*?)`", calls)}
    operators = [getattr(ops, name) for name in ops.__all__]
    assert listed == {
        f"{op.name}({', '.join(map(spelling, op.signature.parameters.values()))})": op.kind.value
        for op in operators
    }
