"""A profile as JSON. Each version has only added fields, so one reader serves them all."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from tensorglass.runtime.core.errors import FormatError

T = TypeVar("T")

_FORMAT = "tensorglass-profile"
_VERSIONS = (1, 2)
_LARGEST = 1e30  # and sums of such numbers still do not overflow
_REMEDY = "Pass the text that profile.to_json() returned."

_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def write_json(profile: dict[str, Any]) -> str:
    device_totals: dict[str, float] = defaultdict(float)
    for row in profile["rows"]:
        device_totals[row.device] += row.duration_us
    head = {"format": _FORMAT, "version": _VERSIONS[-1], "device_totals_us": device_totals}
    rest = {name: value for name, value in profile.items() if name != "rows"}
    lines = [f" {_text(name)}: {_text(value)}" for name, value in (head | rest).items()]
    calls = ",\n".join(f"  {_text(row)}" for row in profile["rows"])
    return "{\n" + ",\n".join([*lines, f' "calls": [\n{calls}\n ]']) + "\n}\n"


def _text(value: object) -> str:
    return json.dumps(value, default=vars)


def read_json(text: str | bytes, profile_type: type[T]) -> T:
    try:
        data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (TypeError, ValueError, RecursionError) as error:
        raise FormatError(f"The profile is not valid JSON: {error}.", remedy=_REMEDY) from None
    match data:
        case {"format": kind, "version": version} if kind == _FORMAT and version not in _VERSIONS:
            raise FormatError(
                f"The profile has version {version}, but this Tensorglass reads {_VERSIONS[-1]}.",
                remedy="Upgrade Tensorglass.",
            )
        case {"format": kind, "version": _, "calls": list(calls)} if kind == _FORMAT:
            row_type, _ = get_args(_hints(profile_type)["rows"])
            rows = [_read(call, row_type, f"Call {index}") for index, call in enumerate(calls)]
            profile: T = _read(data | {"rows": rows}, profile_type, "The head")
            return profile
    raise FormatError("This JSON is not a Tensorglass profile.", remedy=_REMEDY)


def _read(value: Any, kind: Any, part: str) -> Any:
    """Follow a type annotation. Every number of a profile is finite, and none is negative."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else _read(value, arguments[0], part)
    if origin is tuple and isinstance(value, list):
        kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(kinds) == len(value):
            return tuple(_read(*each, part) for each in zip(value, kinds, strict=True))
    elif kind is float or kind is int:
        if type(value) in (int, kind) and 0 <= value < _LARGEST:
            return value
    elif origin is not tuple and isinstance(value, origin or kind):
        return value
    elif isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        wanted = [f.name for f in fields(kind) if f.name in value or f.default is MISSING]
        read = {name: _read(value.get(name, MISSING), _hints(kind)[name], part) for name in wanted}
        return kind(**read)
    cause = f"{part} of the profile lacks a field, or has one of the wrong type or range."
    raise FormatError(cause, remedy=_REMEDY)
