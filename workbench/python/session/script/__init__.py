"""A branch as a script, with which a fresh kernel arrives at the same IR."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.loops.apply_records import ApplyRecords
from tensorglass.compiler.passes.memory.pools import NO_POOLS
from tensorglass.workbench.session.edits import changed_options, lineage
from tensorglass.workbench.session.script.literals import (
    NotALiteralError,
    comment,
    literal,
    text_block,
)
from tensorglass.workbench.session.script.passes import PassWriter
from tensorglass.workbench.session.script.pools import pools_source
from tensorglass.workbench.session.script.program import program_source


@dataclass(frozen=True)
class Script:
    text: str
    weights: Path | None  # the file that was written for it
    omissions: list[str]  # what it needs, but does not hold


def to_python(trace: Trace) -> str:
    """Large constants that come from no model file are saved in an .npz, which the script names."""
    return write_script(trace).text


def write_script(trace: Trace) -> Script:
    root, *branches = lineage(trace)
    omissions: list[str] = []
    writer = PassWriter(omissions)
    program, weights = program_source(root.source, omissions)
    options = _options(root.context, writer)
    calls = [_call(branch, writer) for branch in branches]
    refused = [each.info.name for each, steps in root.plan if not steps and not root.failure]
    omissions += [f"the instrument that refused {name}" for name in refused]

    definitions = list(writer.definitions.values())
    names = NameSupply(name for each in definitions for name in each.names)
    mod, result = names.fresh("mod"), names.fresh("trace")
    imports = ["import tensorglass as tg"]
    keep = ", keep_failure=True" if root.failure else ""
    pools = "" if root.pools == NO_POOLS else f", pools={pools_source(root.pools)}"
    target = literal(root.targets.descriptions)
    first = f"{result} = tg.trace({mod}, target={target}{pools}{_records(root)}{keep})"
    lines = [f"with tg.PassContext({options}):\n    {first}" if options else first]
    lines += [f"{result} = {result}.{call}" for call in calls]
    if trace.failure:
        lines.append(comment(f"{trace.failure.name} raises: see {result}.failure.error."))

    loading = f"weights = np.load({literal(weights)})\n" if weights else ""
    users = [block for each in definitions for block in each.source()]
    body = [*users, *writer.prerequisites, "\n".join([f"{loading}{mod} = {program}", *lines])]
    if any(re.search(r"\bnp\.", block) for block in body):
        imports.insert(0, "import numpy as np")
    body = [block for block in body if block not in imports]

    omissions = list(dict.fromkeys(omissions))
    notes = [f"NOT INCLUDED: {each}." for each in omissions]
    notes += ["Add what is missing before you run this."] if omissions else []
    notes += [f"The large constants were saved in {weights.name}. Keep it."] if weights else []
    header = "\n".join([*map(comment, notes), *imports])
    return Script(_joined([header, *body]), weights, omissions)


def _records(root: Trace) -> str:
    """The tuning records themselves, as their log may change or stay behind."""
    for each, _ in root.plan:
        if isinstance(each, ApplyRecords):
            return f", records={literal([record.to_json() for record in each.records.values()])}"
    return ""


def _options(context: PassContext, writer: PassWriter) -> str:
    options, config = changed_options(context)
    entries = []
    for key, value in config.items():
        try:
            entries.append(f"{literal(key)}: {writer.value(value)}")
        except NotALiteralError:
            writer.omissions.append(f"the value of the config key {key}")
    arguments = [f"{name}={literal(value)}" for name, value in options.items()]
    arguments += [f"config={{{', '.join(entries)}}}"] if entries else []
    return ", ".join(arguments)


def _call(branch: Trace, writer: PassWriter) -> str:
    assert branch.edit and branch.parent
    parent = branch.parent

    def step(reference: int | str | None) -> str:
        """By name where that is enough: a name means the first step that has it."""
        if isinstance(reference, int):
            name = parent.step_names[reference]
            is_first = parent.position_of(name) == parent.position_of(reference)
            return literal(name if is_first else reference)
        return literal(reference)

    match branch.edit.method, branch.edit.args:
        case "without", (int(removed),) if not _is_the_only_run(parent, removed):
            arguments = literal(removed)
        case "without", (removed,):
            arguments = step(removed)
        case "moving", (moved, after):
            arguments = f"{step(moved)}, after={step(after)}"
        case "inserting", (new_pass, after):
            arguments = f"{writer.value(new_pass)}, after={step(after)}"
        case "editing", (text, after):
            arguments = f"{text_block(text)}, after={step(after)}"
        case _, args:
            arguments = ", ".join(map(writer.value, args))
    return f"{branch.edit.method}({arguments})"


def _is_the_only_run(trace: Trace, step: int) -> bool:
    """Whether `without` would leave out just this step, given its name."""
    return trace.positions_of(trace.step_names[step]) == trace.positions_of(step)


def _joined(blocks: list[str]) -> str:
    """Blank lines go around each block of several lines."""
    text = blocks[0]
    for previous, block in pairwise(blocks):
        is_apart = "\n" in previous or "\n" in block or previous is blocks[0] or block is blocks[-1]
        text += ("\n\n" if is_apart else "\n") + block
    return text + "\n"
