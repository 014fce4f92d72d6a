"""Reads what a version of api.md promises, and finds what another version no longer keeps."""

import ast
import re
from collections.abc import Iterator
from inspect import Parameter

# A promise is a piece of code at the start of an item. A nested item belongs to the one above.
_ITEM = re.compile(r"(?m)^( *)- (`[^`]+`(?:, `[^`]+`)*)")
_BY_POSITION = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_NAME = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


def read_promises(page: str) -> dict[str, str]:
    """Each name, with its parameters in parentheses if it has any."""
    promises, owner = {}, ""
    for indent, pieces in _ITEM.findall(page):
        for piece in re.findall("`([^`]+)`", pieces):
            call = re.fullmatch(r"([\w.]+)(\(.*\))", piece)
            name, parameters = call.groups() if call else (piece, "")
            if indent:
                promises[owner + (name if name[0] in ".[" else f" {name}")] = parameters
            else:
                owner, promises[name] = name, parameters
    return promises


def broken_promises(old_page: str, new_page: str) -> list[str]:
    """A sentence for each way in which a program for the old page could fail with the new."""
    new, broken = read_promises(new_page), []
    for name, parameters in read_promises(old_page).items():
        if name not in new:
            broken.append(f"{name} is gone.")
        elif bool(parameters) != bool(new[name]):
            broken.append(f"{name} is {'no longer' if parameters else 'now'} a call.")
        elif parameters:
            changes = _breaking_changes(_parse(parameters), _parse(new[name]))
            broken += [f"{name}: {change}." for change in changes]
    return broken


def _breaking_changes(old: list[Parameter], new: list[Parameter]) -> Iterator[str]:
    unclaimed = list(new)
    for position, before in enumerate(old):
        after = _successor(before, position, new)
        if after is None:
            yield f"{before.name} cannot be passed as before"
            continue
        unclaimed = [each for each in unclaimed if each is not after]
        if before.default not in (Parameter.empty, after.default):
            yield f"the default of {before.name} is no longer {before.default}"
    had_star = any(each.kind is Parameter.VAR_POSITIONAL for each in old)
    for added in unclaimed:
        if added.default is Parameter.empty and added.kind in (*_BY_POSITION, *_BY_NAME):
            yield f"{added.name} is new, and has no default"
        elif had_star and added.kind in _BY_POSITION:
            yield f"{added.name} takes the first of the starred arguments"


def _successor(old: Parameter, position: int, new: list[Parameter]) -> Parameter | None:
    """The parameter that gets the argument, however an old call passed it."""
    found = new
    if old.kind in _BY_POSITION:
        found = [each for each in found[position : position + 1] if each.kind in _BY_POSITION]
    if old.kind in _BY_NAME:
        found = [each for each in found if each.name == old.name and each.kind in _BY_NAME]
    if old.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        found = [each for each in found if each.kind is old.kind]
    return found[0] if found else None


def _parse(parameters: str) -> list[Parameter]:
    """Defaults stay as text, and are never evaluated."""
    [function] = ast.parse(f"def f{parameters}: pass").body
    assert isinstance(function, ast.FunctionDef)
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = dict(zip(reversed(positional), reversed(given.defaults), strict=False))
    defaults |= {k: v for k, v in zip(given.kwonlyargs, given.kw_defaults, strict=True) if v}
    kinds = {
        Parameter.POSITIONAL_ONLY: given.posonlyargs,
        Parameter.POSITIONAL_OR_KEYWORD: given.args,
        Parameter.VAR_POSITIONAL: [given.vararg],
        Parameter.KEYWORD_ONLY: given.kwonlyargs,
        Parameter.VAR_KEYWORD: [given.kwarg],
    }
    texts = {each: ast.unparse(default) for each, default in defaults.items()}
    return [
        Parameter(each.arg, kind, default=texts.get(each, Parameter.empty))
        for kind, listed in kinds.items()
        for each in listed
        if each
    ]
