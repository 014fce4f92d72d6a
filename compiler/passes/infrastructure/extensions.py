"""The config keys that put a user's passes into the pipeline of `tg.compile`."""

from collections.abc import Iterable, Sequence
from typing import Any

from tensorglass.compiler.passes.infrastructure.base import Pass, as_pass
from tensorglass.compiler.passes.infrastructure.config import register_config
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import find_pass, pass_names, suggest_pass
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, UnknownNameError

LAST_PHASE = 3


def lower_passes(phase: int) -> list[Pass]:
    """The current context's extra passes for a phase. The last phase includes all higher ones."""
    pairs = sorted(PassContext.current().config["add_lower_pass"], key=lambda pair: pair[0])
    return [pass_ for wanted, pass_ in pairs if min(wanted, LAST_PHASE) == phase]


def with_graph_passes(pipeline: Iterable[Pass]) -> list[Pass]:
    """Insert each of the current context's extra passes after the first one of the given name."""
    waiting: dict[str, list[Pass]] = {}
    for name, pass_ in PassContext.current().config["add_graph_pass"]:
        waiting.setdefault(name, []).append(pass_)
    extended = []
    for member in pipeline:
        extended += [member, *waiting.pop(member.info.name, ())]
    if waiting:
        names = dict.fromkeys(member.info.name for member in extended)
        raise UnknownNameError(
            f"add_graph_pass names {', '.join(waiting)}, which the pipeline does not have.",
            remedy=f"Choose from {', '.join(names)}.",
        )
    return extended


def _read_lower_passes(entries: Sequence[Any]) -> tuple[tuple[int, Pass], ...]:
    pairs = _pairs(entries, "add_lower_pass", "(1, my_pass)")
    for phase, pass_ in pairs:
        cause = f"add_lower_pass gives {pass_.info.name} the phase {phase!r}."
        remedy = "A phase is a whole number: 0, 1, 2, or 3 and above."
        if not isinstance(phase, int) or isinstance(phase, bool):
            raise BadTypeError(cause, remedy=remedy)
        if phase < 0:
            raise BadValueError(cause, remedy=remedy)
    return pairs


def _read_graph_passes(entries: Sequence[Any]) -> tuple[tuple[str, Pass], ...]:
    pairs = _pairs(entries, "add_graph_pass", '("FoldConstant", my_pass)')
    names = pass_names([after for after, _ in pairs], "add_graph_pass")
    for name in names:
        if find_pass(name) is None:
            raise UnknownNameError(
                f"add_graph_pass names {name!r}, but no pass is called that.",
                remedy=suggest_pass(name),
            )
    return tuple((name, pass_) for name, (_, pass_) in zip(names, pairs, strict=True))


def _pairs(entries: Sequence[Any], key: str, example: str) -> tuple[tuple[Any, Pass], ...]:
    for entry in entries:
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise BadTypeError(
                f"{key} takes a list of pairs, but has {entry!r}.", remedy=f"Write [{example}]."
            )
    return tuple((where, as_pass(pass_)) for where, pass_ in entries)


register_config(
    "add_lower_pass",
    list,
    (),
    "(phase, pass) pairs. Each pass runs during kernel lowering, at its phase, from 0 to 3.",
    read=_read_lower_passes,
)
register_config(
    "add_graph_pass",
    list,
    (),
    "(name, pass) pairs. Each pass runs after the first built-in pass of that name.",
    read=_read_graph_passes,
)
