"""Write api.md, the list of all that we promise, from the code and from api.toml.

    python docs/api.py

It refuses to write a page that breaks a promise of the present one.
"""

import argparse
import builtins
import dataclasses
import inspect
import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dis import get_instructions
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from promises import broken_promises

import tensorglass as tg
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.pytorch.options import BACKEND_OPTIONS, MODULE_OPTIONS
from tensorglass.workbench import magics
from tensorglass.workbench.cli import arguments
from tensorglass.workbench.course.grading.running import LimitedExecute
from tensorglass.workbench.views.registry import all_views

PAGE = Path(__file__).with_suffix(".md")
TABLE = tomllib.loads(PAGE.with_suffix(".toml").read_text(encoding="utf-8"))
HEADING = """# API reference

**What this page lists is promised.** A program that uses these names as the manual describes works
in every later release, and so do [stored files](formats.md). Everything else is internal, and may
change at any time:

- The packages `tensorglass.compiler`, `tensorglass.runtime` and `tensorglass.workbench`.
- Members and constructors that are not listed here, even if their names have no underscore.
- The text of messages, which passes run, and the code that they generate.

`python docs/api.py` writes this page, and a test compares it with the code. To promise a new name,
add it to its namespace, or a member to [api.toml](api.toml), and run that command. It refuses to
remove a name, or to change a signature so that a call could break.

Here `tg` is `tensorglass`. A parameter called `mod` takes a module or a lone function.
"""
NO_DOCSTRING = "*It has no docstring.*"


def page() -> str:
    namespaces = {f"tg.{name}": getattr(tg, name) for name in dir(tg)}
    sections = {"tg": exported("tg", tg)}
    for name, value in namespaces.items():
        if isinstance(value, ModuleType):
            sections[name] = exported(name, value)
    sections["What calls return"] = returned()
    sections["Options"] = options()
    sections["Commands and magics"] = commands()
    return HEADING + "".join(f"\n## {title}\n\n{''.join(each)}" for title, each in sections.items())


def item(pieces: Iterable[str], summary: str = "", *, is_nested: bool = False) -> str:
    code = ", ".join(f"`{piece}`" for piece in pieces)
    return f"{'  ' * is_nested}- {code}{': ' * bool(summary)}{summary}\n" if code else ""


def exported(prefix: str, namespace: ModuleType) -> Iterator[str]:
    """Functions and constants, then classes. Names with one summary share an item."""
    names = sorted(dir(tg) if namespace is tg else namespace.__all__, key=str.swapcase)
    values = {f"{prefix}.{name}": getattr(namespace, name) for name in names}
    by_summary: dict[str, list[str]] = {}
    for name, value in values.items():
        if not isinstance(value, type | ModuleType):
            is_call = callable(value) and not isinstance(value, tg.passes.Pass)
            piece = name + (parameters(value) if is_call else "")
            by_summary.setdefault(summary_of(name, value), []).append(piece)
    yield from (item(pieces, summary) for summary, pieces in by_summary.items())
    for name, value in values.items():
        if isinstance(value, type):
            yield item([name + constructor(name, value)], summary_of(name, value))
            yield item((f"extends {base}" for base in public_bases(value)), is_nested=True)
            yield from members(name, value)


def constructor(name: str, value: type) -> str:
    promised = TABLE.get(name, {}).get("constructor", not issubclass(value, Exception))
    if isinstance(promised, list):
        inspect.signature(value).bind(*promised)  # raises unless it takes so many
        return f"({', '.join([*promised, '/'])})" if promised else "()"
    return parameters(value) if promised else ""


def returned() -> Iterator[str]:
    yield "These objects are not made by hand, and the names of their classes are only labels.\n\n"
    for name, entry in TABLE.items():
        if "class" in entry:
            yield item([name], entry["summary"])
            yield from members(name, resolve_name(f"tensorglass.{entry['class']}"))


def members(label: str, owner: type) -> Iterator[str]:
    """Its attributes in one item, then an item for each method."""
    attributes, methods = [], []
    for name in TABLE.get(label, {}).get("members", "").split():
        member = inspect.getattr_static(owner, name, None)
        if not hasattr(owner, name) and name not in instance_attributes(owner):
            raise ValueError(f"api.toml promises {label}.{name}, which does not exist.")
        if name == "__getitem__":
            attributes.append("[...]")
        elif inspect.isroutine(member) and not isinstance(member, cached_property):
            method = getattr(owner, name)
            piece = f".{name}{parameters(method, has_self=inspect.isfunction(member))}"
            methods.append(item([piece], summary_of(f"{label}.{name}", method), is_nested=True))
        else:
            attributes.append(f".{name}")
    yield item(attributes, is_nested=True)
    yield from methods


def instance_attributes(owner: type) -> set[str]:
    names: set[str] = set()
    for base in owner.__mro__:
        if base.__module__.startswith("tensorglass"):
            names.update(inspect.get_annotations(base))
            methods = [each for each in vars(base).values() if inspect.isfunction(each)]
            names.update(name for each in methods for name in assigned_by(each))
    return names


def assigned_by(method: Any) -> set[str]:
    return {each.argval for each in get_instructions(method) if each.opname == "STORE_ATTR"}


def public_bases(value: type) -> list[str]:
    """Those on which `except`, `isinstance` or an inherited member may rely."""
    spaces = [builtins, tg, tg.course, tg.passes, tg.profiling, tg.tuning, tg.arith]
    return [
        base.__name__
        for base in value.__mro__[1:]
        if base not in (object, int, BaseException, Exception)
        and any(getattr(space, base.__name__, None) is base for space in spaces)
    ]


def summary_of(name: str, value: Any) -> str:
    """The first paragraph of its docstring."""
    if "summary" in TABLE.get(name, {}):
        return str(TABLE[name]["summary"])
    if isinstance(value, Operator):
        return f"[Operators](operators.md) of the kind *{value.kind.value}*."
    text = inspect.cleandoc(value.__doc__ or "")
    is_made_up = dataclasses.is_dataclass(value) and re.match(r"\w+\(.*\)", text)
    if not text or is_made_up:
        return NO_DOCSTRING
    return " ".join(text.split("\n\n")[0].split())


def parameters(value: Any, *, has_self: bool = False) -> str:
    """The signature without its annotations, whose spelling depends on Python's version."""
    signature = call_of(value) if isinstance(value, Operator) else inspect.signature(value)
    plain = []
    for each in list(signature.parameters.values())[has_self:]:
        default = each.default
        if dataclasses.is_dataclass(value) and repr(default) == "<factory>":
            default = value.__dataclass_fields__[each.name].default_factory()
        plain.append(each.replace(annotation=each.empty, default=default))
    return str(inspect.Signature(plain)).replace("'", '"').replace("=Ellipsis", "=...")


def call_of(operator: Operator) -> inspect.Signature:
    """Attributes may follow a fixed number of inputs by position. `...` marks a required one."""
    listed = list(operator.signature.parameters.values())
    is_variadic = any(each.kind is each.VAR_POSITIONAL for each in listed)
    for at, each in enumerate(listed):
        if each.kind is each.KEYWORD_ONLY:
            listed[at] = each.replace(
                kind=each.kind if is_variadic else each.POSITIONAL_OR_KEYWORD,
                default=... if each.default is each.empty else each.default,
            )
    return inspect.Signature(listed)


def options() -> Iterator[str]:
    def with_defaults(defaults: dict[str, Any]) -> str:
        pieces = (f"{key}={value!r}".replace("'", '"') for key, value in defaults.items())
        return item(pieces, is_nested=True)

    yield item(["PassContext.config"], "Its [keys](passes.md#passcontext).")
    yield with_defaults(built_in_config())
    yield item(["compile_torch"], "Its [options](pytorch.md#compiled-modules).")
    yield with_defaults(MODULE_OPTIONS)
    yield item(['backend="tensorglass"'], "Its [options](pytorch.md#the-torchcompile-backend).")
    yield with_defaults(BACKEND_OPTIONS)
    yield item(["views"], "Their names, for `tg.explore`.")
    yield item(sorted(view.name for view in all_views()), is_nested=True)
    yield item(["LimitedExecute"], "Its [settings](teaching.md#limits), in `nbgrader_config.py`.")
    limits = ("cpu_seconds", "memory_mib", "timeout")
    yield with_defaults({name: getattr(LimitedExecute, name).default() for name in limits})
    yield item(["os.environ"], "The [variables](cli.md#environment-variables) that are read.")
    yield item(environment_variables(), is_nested=True)


def built_in_config() -> dict[str, Any]:
    """Asks a new process, since a program may have registered keys of its own in this one."""
    script = "import json, tensorglass as tg; print(json.dumps(tg.PassContext.list_configs()))"
    described = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    return {key: each["default"] for key, each in described.items()}


def environment_variables() -> list[str]:
    root = PAGE.parents[1]
    folders = [root / "compiler", root / "runtime", root / "workbench" / "python"]
    source = "".join(path.read_text("utf-8") for each in folders for path in each.rglob("*.py"))
    return sorted(set(re.findall(r'"(TENSORGLASS_[A-Z_]+)"', source)))


def commands() -> Iterator[str]:
    yield "[The command line](cli.md) explains the flags.\n\n"
    main = arguments.make_parser()
    [subcommands] = [each for each in main._actions if each.dest == "command"]
    parsers = {
        "tensorglass": main,
        **{f"tensorglass {name}": each for name, each in subcommands.choices.items()},
        "%%tensorglass": magics.make_parser(),
        "%%tensorglass_profile": magics.profile.make_parser(),
    }
    for name, parser in parsers.items():
        yield item([name], parser.description or "")
        given = [each for each in parser._actions if each.dest not in ("command", "help")]
        yield item((piece for each in given for piece in spellings(each)), is_nested=True)


def spellings(flag: argparse.Action) -> list[str]:
    """Each way to write it. A default that is not empty follows its long name, after `=`."""
    *short, long = flag.option_strings or [flag.dest.upper()]
    has_default = flag.nargs != 0 and flag.default not in (None, [])
    choices = [f"{long} {choice}" for choice in flag.choices or ()]
    return [*short, f"{long}={flag.default}" if has_default else long, *choices]


if __name__ == "__main__":
    new_page = page()
    if broken := broken_promises(PAGE.read_text(encoding="utf-8"), new_page):
        sys.exit("\n".join(["These promises of api.md would be broken:", *broken]))
    PAGE.write_text(new_page, encoding="utf-8")
