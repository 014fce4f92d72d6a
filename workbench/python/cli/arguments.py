"""The subcommands and their flags."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from importlib.metadata import version

from tensorglass.workbench.cli.pools import add_pool_flags


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    parser = make_parser()
    arguments, unknown = parser.parse_known_args(argv)
    if arguments.command == "lab":
        arguments.jupyter = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return arguments


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="tensorglass",
        description="A tensor compiler that shows everything it does.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('tensorglass')}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, handler: str, summary: str) -> ArgumentParser:
        # An abbreviation would stop working as soon as a new flag shared its letters.
        made = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        made.set_defaults(handler=handler)
        return made

    lab = command("lab", "lab:open_lab", "open JupyterLab on the tour")
    lab.epilog = "Any other option, such as --no-browser or --port=8890, goes to JupyterLab."
    lab.add_argument("--folder", help="where to keep your copy of the notebooks")

    compile_ = command("compile", "models:compile_model", "compile a model to an executable")
    compile_.add_argument("model", help="an .onnx file, or IR text in a .tgir file")
    compile_.add_argument("-o", "--output", metavar="FILE", help="save the executable")
    compile_.add_argument(
        "--print",
        choices=["ir", "lowered", "memory", "llvm", "asm", "ptx", "bytecode"],
        help="write this form of the program to standard output",
    )
    compile_.add_argument("--export-c", metavar="FOLDER", help="write the files for a C program")
    compile_.add_argument("--name", help="what their names start with (default: model)")
    compile_.add_argument(
        "--io-in-workspace", action="store_true", help="put inputs and results in the pools too"
    )
    _add_compiler_flags(compile_)

    run = command("run", "running:run_model", "run a model or an executable")
    _add_running_flags(run)
    run.add_argument("-o", "--output", metavar="FILE", help="save the results as .npz")
    _add_compiler_flags(run)

    profile = command("profile", "profiling:profile_model", "time each kernel of a run")
    _add_running_flags(profile)
    profile.add_argument("--csv", metavar="FILE", help="save a row for each call as CSV")
    profile.add_argument("--json", metavar="FILE", help="save the whole profile as JSON")
    profile.add_argument("--trace", metavar="FILE", help="save trace events, for Perfetto")
    profile.add_argument("--html", metavar="FILE", help="save the linked views as one HTML file")
    profile.add_argument("--plot", metavar="FILE", help="save a chart, as .png, .svg or .pdf")
    profile.add_argument(
        "--kind",
        default="kernels",
        choices=[
            "kernels",
            "roofline",
            "losses",
            "timeline",
            "memory",
            "flame",
            "latency",
            "passes",
        ],
        help="of the chart (default kernels)",
    )
    profile.add_argument("--seconds", type=float, default=1.0, help="to measure for (default 1)")
    _add_compiler_flags(profile)

    tune = command("tune", "models:tune_model", "measure other schedules of a model's kernels")
    tune.add_argument("model", help="an .onnx file, or IR text in a .tgir file")
    tune.add_argument(
        "--log", metavar="FILE", default="tuning.jsonl", help="to extend (default: tuning.jsonl)"
    )
    tune.add_argument("--trials", type=int, default=200, metavar="N", help="in all (default 200)")
    tune.add_argument("--seconds", type=float, metavar="S", help="stop after about this long")
    tune.add_argument("--tuner", default="xgb", choices=["xgb", "random", "grid", "genetic"])
    tune.add_argument("--threads", type=int, metavar="N", help="default: one for each processor")
    tune.add_argument("--seed", type=_seed, default=0, help="of the search (default 0)")
    tune.add_argument("--scheduler", metavar="ADDRESS", help="measure on this Dask cluster")
    tune.add_argument("--key", help="the resource that its devices declare")
    _add_compiler_flags(tune, is_for_tuning=True)

    report = command("report", "models:report_model", "write the workbench as one HTML file")
    report.add_argument("model", help="an .onnx file, or IR text in a .tgir file")
    report.add_argument(
        "-o", "--output", metavar="FILE", default="report.html", help="default: report.html"
    )
    _add_compiler_flags(report)

    command("doctor", "doctor:check_installation", "check that this installation works")
    return parser


def _add_compiler_flags(parser: ArgumentParser, is_for_tuning: bool = False) -> None:
    if not is_for_tuning:
        add_pool_flags(parser)
        parser.add_argument("--records", metavar="FILE", help="a log of `tensorglass tune` to use")
    parser.add_argument(
        "--shape",
        type=_named_shape,
        action="append",
        default=[],
        metavar="NAME=1,128",
        help="the shape of an input; repeat for each",
    )
    parser.add_argument("--weights", metavar="FILE", help="an .npz of the constants of IR text")
    parser.add_argument(
        "--target",
        action="append",
        help='"cpu" (the default), or such as "cpu -arch=x86-64-v3"; one for each kind of device',
    )
    parser.add_argument(
        "--opt-level", type=int, metavar="N", help="0 turns optimisation off (default 2)"
    )


def _add_running_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", help="a saved executable, an .onnx file or a .tgir file")
    parser.add_argument(
        "-i",
        "--input",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="an .npy, or an .npz of named inputs; repeat for each (default: random inputs)",
    )
    parser.add_argument("--seed", type=_seed, default=0, help="for random inputs (default 0)")
    parser.add_argument("--threads", type=int, metavar="N", help="default: one for each processor")


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    sizes = sizes.strip(" ()[],")
    parts = re.split(r"\s*[,x]\s*", sizes) if sizes else []
    if not name or not all(part.isdecimal() for part in parts):
        raise ArgumentTypeError(f"{text!r} is not a name and a shape, such as input_ids=1,128")
    return name, tuple(map(int, parts))


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)
