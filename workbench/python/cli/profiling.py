"""The `profile` command."""

from argparse import Namespace

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.files import as_path, atomic_write, write_text
from tensorglass.runtime.profiling import Profile
from tensorglass.runtime.profiling.losses import Losses
from tensorglass.runtime.vm.arguments import in_order
from tensorglass.workbench import profiling
from tensorglass.workbench.cli.running import prepare
from tensorglass.workbench.session.profiling.sizes import main_function
from tensorglass.workbench.widgets.profiles import LinkedProfile

_CHART_FORMATS = ("png", "svg", "pdf")
_LOSSES_SHOWN = 10


def profile_model(arguments: Namespace) -> None:
    if arguments.plot is not None and _format_of(arguments.plot) not in _CHART_FORMATS:
        raise BadValueError(
            f"Cannot tell the format of {arguments.plot}.", remedy="End it in .png, .svg or .pdf."
        )
    needs_trace = arguments.html is not None or arguments.kind == "passes"
    outputs = [arguments.csv, arguments.json, arguments.trace, arguments.html, arguments.plot]
    vm, trace, positional, named = prepare(arguments, outputs, needs_trace)
    inputs = in_order(main_function(vm.executable), positional, named)
    profile = profiling.profile(trace or vm, *inputs, threads=vm.threads, seconds=arguments.seconds)
    forms = (profile.to_csv, profile.to_json, profile.to_chrome_trace)
    for path, form in zip(outputs, forms, strict=False):
        if path is not None:
            write_text(path, form())
    if arguments.html is not None:
        from tensorglass.workbench.views.report import write_report

        assert isinstance(profile, LinkedProfile)
        write_report(profile.session, arguments.html)
    if arguments.plot is not None:
        _save_chart(profile, arguments.kind, arguments.plot)
    print(profile.table(), end="\n\n")
    print(*(f"{name}: {text}" for name, text in profile.summary().items()), sep="\n")
    print(f"\nWhere time is lost\n{Losses(profile.losses().ranked[:_LOSSES_SHOWN])}")


def _format_of(path: str) -> str:
    return as_path(path).suffix.lower().removeprefix(".")


def _save_chart(profile: Profile, kind: str, path: str) -> None:
    import matplotlib

    matplotlib.use("agg")  # No window is wanted, and there may be no screen.
    with atomic_write(path) as file:
        profile.plot(kind).savefig(file, format=_format_of(path), dpi=200)
