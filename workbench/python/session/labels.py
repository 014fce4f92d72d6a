"""Words for a branch: the edit that made it, and the options that it ran under."""

from tensorglass.compiler.driver.tracing import StepRef, Trace
from tensorglass.compiler.passes.infrastructure.base import as_pass
from tensorglass.compiler.passes.infrastructure.context import PassContext


def edit_label(trace: Trace) -> str:
    if trace.parent is None or trace.edit is None:
        return "original"
    parent = trace.parent
    names = [step.name for step in parent.steps] + ([parent.failure.name] if parent.failure else [])

    def name(step: StepRef) -> str:
        return step if isinstance(step, str) else names[step]

    def place(after: StepRef | None) -> str:
        return "first" if after is None else f"after {name(after)}"

    match trace.edit.method, trace.edit.args:
        case "without", (step,):
            return f"without {name(step)}"
        case "inserting", (new_pass, after):
            return f"{as_pass(new_pass).info.name} {place(after)}"
        case "moving", (step, after):
            return f"{name(step)} moved {place(after)}"
        case "editing", (_, after):
            return f"edited {place(after)}"
        case "forbidding_fusion", (value,):
            return f"{value} not fused"
    return trace.edit.method.replace("_", " ")


def option_labels(trace: Trace) -> list[str]:
    """The target, the level, and whatever else differs from the defaults."""
    context, defaults = trace.context, PassContext().config
    labels = [str(trace.target), f"opt_level {context.opt_level}"]
    labels += [f"{name} disabled" for name in context.disabled]
    labels += [f"{name} required" for name in context.required]
    changed = {key: value for key, value in context.config.items() if value != defaults.get(key)}
    return labels + [f"{key} = {value!r}" for key, value in changed.items()]
