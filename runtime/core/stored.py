"""What the readers of all stored formats share: the check of a version, and JSON read by its types.

A format is declared as dataclasses, and `JsonReader.read` follows their annotations. So the code
after it can trust every field, and a bad one is named: "calls[3].flops is 'many', but must be a
whole number". Keys that the dataclass lacks are ignored, and a field with a default may be absent.
"""

import json
import reprlib
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from tensorglass.runtime.core.errors import FormatError

T = TypeVar("T")

_LARGEST_FLOAT = 1e30  # and sums of such numbers still do not overflow
_DEEPEST = 250

# For each annotation: the types that JSON data may have in its place, and what to call them.
_FORMS: dict[object, tuple[tuple[type, ...], str]] = {
    NoneType: ((NoneType,), "null"),
    bool: ((bool,), "true or false"),
    int: ((int, float), "a whole number"),
    float: ((int, float), "a number"),
    str: ((str,), "a string"),
    list: ((list, tuple), "a list"),
    tuple: ((list, tuple), "a list"),
    dict: ((dict,), "an object"),
    Mapping: ((dict,), "an object"),
}
_ANY_JSON = (NoneType, bool, str, list[Any], dict[str, Any], int, float)

_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


class VersionError(FormatError):
    """Data from a later release."""


def require_version(found: object, newest: int, subject: str) -> None:
    """Versions count from 1, and a release reads all up to the one that it writes."""
    if not isinstance(found, int | float) or found % 1 != 0 or found < 1:
        cause = f"{subject} is damaged: its version is {reprlib.repr(found)}."
        raise FormatError(cause, remedy=f"This Tensorglass writes version {newest}.")
    if found > newest:
        raise VersionError(
            f"{subject} has format version {found}, but this Tensorglass reads up to {newest}.",
            remedy="A later release wrote it. Upgrade Tensorglass.",
        )


@dataclass(frozen=True)
class JsonReader:
    subject: str  # what errors call the data, such as the path of its file
    remedy: str
    allows_negatives: bool = True

    def parse(self, text: str | bytes) -> Any:
        try:
            return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except (ValueError, RecursionError) as error:
            raise self.damaged(f"it is not valid JSON. {error}") from None

    def damaged(self, problem: str) -> FormatError:
        return FormatError(f"{self.subject} is damaged: {problem}.", remedy=self.remedy)

    def wrong(self, path: str, value: object, expected: str) -> FormatError:
        return self.damaged(f"{path or 'it'} is {reprlib.repr(value)}, but must be {expected}")

    def read(self, kind: type[T], value: Any, path: str = "") -> T:
        """`Any` stands for any JSON data, and `object` for data that the caller checks itself."""
        result: T = self._read(kind, value, path, 0)
        return result

    def _read(self, kind: Any, value: Any, path: str, depth: int) -> Any:
        if kind is object:
            return value
        if depth > _DEEPEST:
            raise self.damaged(f"{path[:40]}... is nested more than {_DEEPEST} deep")
        if kind is Any and isinstance(value, int | float) and not isinstance(value, bool):
            return self._number(value, path, is_signed=True)
        kind, origin, parts = self._choose(kind, value, path)
        if origin in (int, float):
            return self._number(origin(self._number(value, path)), path)
        if origin is str:
            # JSON can spell half of a surrogate pair, which could never be printed.
            return value.encode(errors="backslashreplace").decode()
        if origin in (list, tuple):
            if origin is list or parts[-1] is ...:
                parts = parts[:1] * len(value)
            if len(parts) != len(value):
                raise self.wrong(path, value, f"a list of {len(parts)}")
            items = enumerate(zip(parts, value, strict=True))
            return origin([self._read(*item, f"{path}[{at}]", depth + 1) for at, item in items])
        if origin in (dict, Mapping):
            entries = ((self._read(str, key, path, depth), each) for key, each in value.items())
            return {k: self._read(parts[1], v, f"{path}[{k!r}]", depth + 1) for k, v in entries}
        if is_dataclass(kind):
            return self._record(kind, value, f"{path}." if path else "", depth + 1)
        return kind(value) if isinstance(kind, type) and issubclass(kind, Enum) else value

    def _choose(self, kind: Any, value: Any, path: str) -> tuple[Any, Any, tuple[Any, ...]]:
        """The member of a union that the value is meant for, with its origin and its arguments."""
        options = _options(kind)
        for option in options:
            if option.admits(value):
                return option.kind, option.origin, get_args(option.kind)
        raise self.wrong(path, value, " or ".join(option.name for option in options))

    def _number(self, value: float, path: str, is_signed: bool = False) -> float:
        if value < 0 and not (is_signed or self.allows_negatives):
            raise self.wrong(path, value, "0 or more")
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise self.wrong(path, value, "within 64 bits")
        if not abs(value) < _LARGEST_FLOAT:
            raise self.wrong(path, value, f"a number below {_LARGEST_FLOAT:g}")
        return value

    def _record(self, kind: Any, data: dict[str, Any], prefix: str, depth: int) -> Any:
        values = {}
        for each in fields(kind):
            name, path = each.name, prefix + each.name
            if name in data:
                values[name] = self._read(_hints(kind)[name], data[name], path, depth)
            elif each.default is MISSING and each.default_factory is MISSING:
                raise self.damaged(f"it lacks {path}")
        return kind(**values)


@dataclass(frozen=True)
class _Option:
    kind: Any
    origin: Any  # `tuple` for `tuple[int, ...]`
    types: tuple[type, ...]
    name: str
    values: tuple[Any, ...] = ()  # if only these will do

    def admits(self, value: object) -> bool:
        # To Python, True is an int. To some programs that write JSON, 2 is 2.0.
        if not isinstance(value, self.types) or isinstance(value, bool) != (self.origin is bool):
            return False
        if self.origin is int and isinstance(value, float):
            return value.is_integer()
        return not self.values or value in self.values


@cache
def _options(kind: Any) -> list[_Option]:
    origin = get_origin(kind) or kind
    if kind is Any or origin in (Union, UnionType):
        return [option for each in get_args(kind) or _ANY_JSON for option in _options(each)]
    if origin in _FORMS:
        return [_Option(kind, origin, *_FORMS[origin])]
    if is_dataclass(kind):
        return [_Option(kind, origin, *_FORMS[dict])]
    values = get_args(kind) if origin is Literal else tuple(member.value for member in kind)
    name = f"one of {', '.join(map(repr, values))}"
    return [_Option(kind, origin, tuple(map(type, values)), name, values)]
