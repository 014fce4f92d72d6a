"""The tuples, lists and dicts around a call's tensors, described as JSON data.

    ["tensor", 0]                      the first of the flat list of tensors
    ["number", 1]                      the second, which the caller sees as a Python number
    ["value", None]                    a plain value, fixed when the model was captured
    ["tuple", [part, ...]]             and "list" likewise
    ["dict", [part, ...], keys]
    ["class", [part, ...], context, name]    a named tuple, or a class that PyTorch can flatten

PyTorch's own descriptions hold classes, so storing them needs pickle or the model's source.
"""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from tensorglass.runtime.core.errors import BadTypeError, BadValueError

Structure = list[Any]

_PLAIN = {tuple: "tuple", list: "list", dict: "dict"}
_described_classes: dict[str, type] = {}  # a class that is local to a function has no other address


def describe(spec: Any, leaves: Iterator[Structure]) -> Structure:
    """`spec` is PyTorch's description, and `leaves` yields ours of each leaf."""
    if spec.is_leaf():
        return next(leaves)
    children = spec.children() if hasattr(spec, "children") else spec.children_specs
    parts = [describe(child, leaves) for child in children]
    if spec.type in (tuple, list):
        return [_PLAIN[spec.type], parts]
    is_named_tuple = isinstance(spec.context, type) and issubclass(spec.context, tuple)
    kind, context = (spec.context, None) if is_named_tuple else (spec.type, spec.context)
    if not _survives_json(context):
        cause = f"A {kind.__name__} with {context!r} cannot be an argument or a result."
        raise BadTypeError(cause, remedy="Use tuples, lists, and dicts whose keys are strings.")
    if kind is dict:
        return ["dict", parts, context]
    _described_classes[_address(kind)] = kind
    return ["class", parts, context, _address(kind)]


def _survives_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except (TypeError, ValueError):
        return False


def _address(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def classes_in(structure: Structure) -> dict[str, type]:
    """Those that this process has already: nothing is imported because a file names it."""
    kind, parts, *rest = structure
    found: dict[str, type] = {}
    for part in parts if kind in (*_PLAIN.values(), "class") else ():
        found |= classes_in(part)
    if kind == "class":
        address = rest[1]
        module, _, name = address.partition(":")
        known = {_address(each): each for each in pytree.SUPPORTED_NODES if isinstance(each, type)}
        named = getattr(sys.modules.get(module), "__dict__", {}).get(name)
        if isinstance(named, type) and issubclass(named, tuple) and hasattr(named, "_fields"):
            known[address] = named
        if chosen := _described_classes.get(address) or known.get(address):
            found[address] = chosen
    return found


def assemble(
    structure: Structure, tensors: Sequence[torch.Tensor], classes: Mapping[str, type]
) -> Any:
    """Without its class, a result becomes a dict if it has keys, and else a tuple."""
    kind, content = structure[0], structure[1]
    if kind == "value":
        return content
    if kind in ("tensor", "number"):
        return tensors[content] if kind == "tensor" else tensors[content].item()
    parts = [assemble(part, tensors, classes) for part in content]
    context = structure[2] if len(structure) > 2 else None
    if kind == "class" and structure[3] in classes:
        chosen = classes[structure[3]]
        if hasattr(chosen, "_fields") and chosen not in pytree.SUPPORTED_NODES:
            return chosen(*parts)
        return pytree.SUPPORTED_NODES[chosen].unflatten_fn(parts, context)
    if context and len(context) == len(parts) and not isinstance(context[0], list):
        return dict(zip(context, parts, strict=True))
    return {} if kind == "dict" else parts if kind == "list" else tuple(parts)


def take_apart(structure: Structure, value: Any, path: str) -> list[tuple[str, torch.Tensor]]:
    """The tensors in an argument, each with the way to it. The rest must be as it was."""
    kind, content = structure[0], structure[1]
    if kind == "tensor":
        if not isinstance(value, torch.Tensor):
            raise BadTypeError(f"The input {path} must be a tensor, not a {type(value).__name__}.")
        return [(path, value)]
    if kind == "number":
        return [(path, torch.scalar_tensor(value, dtype=torch.int64))]
    if kind == "value":
        if isinstance(value, torch.Tensor) or value != content:
            raise BadValueError(
                f"The input {path} was {content!r} when the model was compiled, and is fixed.",
                remedy="Pass that again, or make it a tensor in the example.",
            )
        return []
    keys, parts = _parts_of(structure, value)
    if parts is None or len(parts) != len(content):
        expected = f"the keys {keys}" if kind == "dict" else f"{len(content)} item(s)"
        raise BadTypeError(f"The input {path} must be a {kind} with {expected}, as in the example.")
    found = []
    for key, part, item in zip(keys, content, parts, strict=True):
        found += take_apart(part, item, f"{path}[{key!r}]")
    return found


def _parts_of(structure: Structure, value: Any) -> tuple[list[Any], list[Any] | None]:
    context = structure[2] if len(structure) > 2 else None
    if structure[0] == "dict" or (isinstance(value, Mapping) and context):
        is_alike = isinstance(value, Mapping) and set(value) == set(context or ())
        return context or [], [value[key] for key in context or ()] if is_alike else None
    positions = list(range(len(structure[1])))
    if isinstance(value, tuple | list):
        return positions, list(value)
    node = pytree.SUPPORTED_NODES.get(type(value)) if structure[0] == "class" else None
    return positions, list(node.flatten_fn(value)[0]) if node else None
