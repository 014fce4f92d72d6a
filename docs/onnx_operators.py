"""Write onnx_operators.md from the importer's table of converters and the installed onnx package.

python docs/onnx_operators.py
"""

from itertools import groupby
from pathlib import Path

import onnx

from tensorglass.compiler.frontends.onnx.functions import has_body
from tensorglass.compiler.frontends.onnx.importer import OLDEST_OPSET
from tensorglass.compiler.frontends.onnx.registry import find_converter, find_schema

PAGE = Path(__file__).with_suffix(".md")
NEWEST_OPSET = onnx.defs.onnx_opset_version()
HEADING = f"""# ONNX operators

`python docs/onnx_operators.py` writes this page. A *converter* is code of the importer. A
*definition* is the standard's own body for an operator, made of other nodes. Some operators have
[limits](onnx.md#limits).

Opsets {OLDEST_OPSET} to {NEWEST_OPSET} are read.

| Operator | Opsets | Imported by |
|---|---|---|
"""


def route(op_type: str, opset: int) -> str | None:
    """How an operator is imported. None if it is not, or if this opset lacks it."""
    schema = find_schema(op_type, opset)
    if find_converter(onnx.helper.make_node(op_type, [], []), opset):
        return "converter"
    if schema is None or not has_body(schema):
        return None
    takes_tensors = all(any(t.startswith("tensor") for t in x.types) for x in schema.inputs)
    return "definition" if takes_tensors else None


def rows_of(op_type: str) -> list[str]:
    rows = []
    for way, run in groupby(range(OLDEST_OPSET, NEWEST_OPSET + 1), lambda n: route(op_type, n)):
        opsets = list(run)
        ending = "on" if opsets[-1] == NEWEST_OPSET else f"to {opsets[-1]}"
        if way:
            rows.append(f"| `{op_type}` | {opsets[0]} {ending} | {way} |\n")
    return rows


def page() -> str:
    names = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    rows = {name: rows_of(name) for name in sorted(names, key=str.lower)}
    table = "".join(row for each in rows.values() for row in each)
    missing = ", ".join(f"`{name}`" for name in rows if not rows[name])
    return f"{HEADING}{table}\n## Not supported\n\n{missing}\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
