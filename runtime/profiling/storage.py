"""A profile as JSON, with one line for each call."""

import json
from collections import defaultdict
from typing import Any, TypeVar

from tensorglass.runtime.core.errors import BadTypeError, FormatError
from tensorglass.runtime.core.stored import JsonReader, require_version

T = TypeVar("T")

VERSION = 1

_FORMAT = "tensorglass-profile"
_READER = JsonReader(
    "The profile", "Pass the text that profile.to_json() returned.", allows_negatives=False
)


def write_json(profile: dict[str, Any]) -> str:
    device_totals: dict[str, float] = defaultdict(float)
    for row in profile["rows"]:
        device_totals[row.device] += row.duration_us
    head = {"format": _FORMAT, "version": VERSION, "device_totals_us": device_totals}
    rest = {name: value for name, value in profile.items() if name != "rows"}
    lines = [f" {_text(name)}: {_text(value)}" for name, value in (head | rest).items()]
    rows = ",\n".join(f"  {_text(row)}" for row in profile["rows"])
    return "{\n" + ",\n".join([*lines, f' "rows": [\n{rows}\n ]']) + "\n}\n"


def _text(value: object) -> str:
    return json.dumps(value, default=vars)


def read_json(text: str | bytes, profile_type: type[T]) -> T:
    if not isinstance(text, str | bytes):
        cause = f"from_json takes text, but got a {type(text).__name__}."
        raise BadTypeError(cause, remedy="For a file, pass path.read_bytes().")
    data = _READER.parse(text)
    if not isinstance(data, dict) or data.get("format") != _FORMAT:
        raise FormatError("This JSON is not a Tensorglass profile.", remedy=_READER.remedy)
    require_version(data.get("version"), VERSION, _READER.subject)
    return _READER.read(profile_type, data)
