"""What a check found: in a sentence, and step by step."""

from html import escape

from tensorglass.compiler.driver.checking.blame import Blame
from tensorglass.compiler.driver.checking.faults import Kind
from tensorglass.compiler.driver.checking.inputs import SEED
from tensorglass.compiler.driver.checking.stages import Verdict
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.closeness import TOLERANCE
from tensorglass.runtime.core.dtypes import Array, dtype_name

_ACCUSATIONS: dict[Kind, str] = {
    "wrong value": "is the first pass that changes the result.",
    "wrong type": "is the first pass that changes the result's type.",
    "raises": "raises an error.",
    "invalid IR": "makes invalid IR.",
    "fails when run": "makes a program that fails when it runs.",
}
_SIGNS = {"unchanged": "=", "agrees": "✓", "wrong": "✕", "not run": "·"}
_MOST_INPUTS = 6


def type_of(array: Array) -> str:
    return str(TensorType(array.shape, dtype_name(array.dtype)))


def headline_html(trace: Trace, blame: Blame, is_running: bool) -> str:
    skipped = next((each for each in blame.verdicts if each.outcome == "not run"), None)
    done = f"{len(blame.verdicts)} of {len(trace.steps)} steps"
    if blame.fault:
        tone, detail = "wrong", blame.fault.message
        title = f"✕ <code>{escape(str(blame.name))}</code> {_ACCUSATIONS[blame.fault.kind]}"
    elif is_running:
        tone, title, detail = "open", "Checking…", f"{done} are done."
    elif not blame.is_finished:
        tone, title, detail = "open", "The check was stopped.", f"{done} were checked, and agree."
    elif skipped:
        tone, title = "open", "No pass changes the result, but the native code was not run."
        detail = skipped.detail
    else:
        tone, title = "right", "✓ No pass changes the result."
        detail = (
            f"Every stage and the native code agree with the source, "
            f"to {TOLERANCE:g} of the largest value."
        )
    return (
        f'<div class="tg-check-verdict" data-tone="{tone}"><div><b>{title}</b></div>'
        f'<div>{escape(detail)}</div><div class="tg-muted">{escape(_inputs(blame))}</div></div>'
    )


def _inputs(blame: Blame) -> str:
    if not blame.source_inputs:
        return ""
    types = [type_of(array) for array in blame.source_inputs[:_MOST_INPUTS]]
    whose = f"Random inputs (seed {SEED})" if blame.is_seeded else "Your inputs"
    more = ", …" if len(blame.source_inputs) > _MOST_INPUTS else ""
    return f"{whose}: {', '.join(types)}{more}"


def stages_html(trace: Trace, blame: Blame) -> str:
    names = [step.name for step in trace.steps] + ([trace.failure.name] if trace.failure else [])
    verdicts = blame.verdicts
    verdicts += [Verdict(name, "not run") for name in names[len(verdicts) :]]
    rows = "".join(_stage(index, verdict) for index, verdict in enumerate(verdicts))
    note = "and the largest error after each" + ", up to the first wrong one" * bool(blame.fault)
    heading = f'<h4>Steps <span class="tg-muted">{note}</span></h4>'
    return f'{heading}<div class="tg-check-stages">{rows}</div>'


def _stage(index: int, verdict: Verdict) -> str:
    figure: str = "" if verdict.outcome == "not run" else verdict.outcome
    if verdict.error is not None:
        figure = f"{verdict.error:.1e}" if verdict.error else "exact"
    words = f"{verdict.name}: {verdict.outcome}. {verdict.detail}".strip()
    return (
        f'<button data-step="{index}" data-outcome="{verdict.outcome}" title="{escape(words)}"'
        f' tabindex="-1"><span>{_SIGNS[verdict.outcome]}</span><span>{escape(verdict.name)}</span>'
        f"<span>{figure}</span></button>"
    )
