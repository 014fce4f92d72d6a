"""Words for the options that a branch ran under, and for its failure."""

from tensorglass.compiler.driver.plan_run import Failure
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.workbench.session.edits import changed_options


def option_labels(trace: Trace) -> list[str]:
    """The target, the level, and whatever else differs from the defaults."""
    context = trace.context
    _, config = changed_options(context)
    return [
        *(each.description for each in trace.targets.given),
        f"opt_level {context.opt_level}",
        *(f"{name} disabled" for name in context.disabled),
        *(f"{name} required" for name in context.required),
        *(f"{key} = {_brief(value)}" for key, value in config.items()),
    ]


def failure_message(failure: Failure) -> str:
    return f"{type(failure.error).__name__}: {failure.error}"


def _brief(value: object) -> str:
    """A setting may hold passes, whose own `repr` says more than a label has room for."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:60]}\N{HORIZONTAL ELLIPSIS}"
