"""The schedule playground: one kernel's loop nest, order of accesses and time, as controls move.

Requests carry `settings`, which is {sizes, tiles, order, switches}.
"""

from html import escape

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Const, Var
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.arith.walk import substitute
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.loops import For, Kernel, Store
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.text.printer import function_lines
from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.session.playground import pictures
from tensorglass.workbench.session.playground.controls import Controls
from tensorglass.workbench.session.playground.stopwatch import Job, Stopwatch
from tensorglass.workbench.session.playground.subject import (
    Sizes,
    Subject,
    naive_kernels,
    subject_of,
)
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.highlight import split_words, words_html
from tensorglass.workbench.views.loops.choice import kernel_entries
from tensorglass.workbench.views.registry import JSON, View
from tensorglass.workbench.views.static import excerpt, shortened

_LINE_WIDTH = 1000
_TYPICAL_SIZE = 128  # for comparing the work of kernels with symbolic sizes
_STATIC_PICTURES = 4

_stopwatch = Stopwatch()


def _static(session: Session, state: State) -> str:
    listed = kernels(session, state["branch"])
    if not listed:
        return "<p>There is no kernel to schedule.</p>"
    names = [each["name"] for each in listed]
    subject = subject_of(session, state["branch"], _chosen(names, state["function"]))
    note = "<p>Run the cell to change this schedule, and to time it.</p>"
    if len(names) > 1:  # A model's explorer must open quickly, and pictures take time.
        return excerpt(str(subject.start).splitlines()) + note
    drawn = _drawn(subject, Controls(), subject.sizes({}), _STATIC_PICTURES)
    figures = "".join(
        '<div style="display: inline-block; margin: 0 16px 8px 0">'
        f'<img src="{each["image"]}" style="width: 128px; height: {_static_height(each)}px"'
        f' alt="The order in which {escape(shortened(each["name"]))} is first touched"><br>'
        f"<b>{escape(shortened(each['name']))}</b> {escape(shortened(each['stride']))}</div>"
        for each in drawn["buffers"]
    )
    legend = "<p>Stronger blue is first touched later.</p>" if figures else ""
    return f"{excerpt(str(subject.start).splitlines())}<div>{figures}</div>{legend}{note}"


def _chosen(names: list[str], function: str | None) -> str:
    return function if function in names else names[0]


def _static_height(picture: JSON) -> int:
    return max(8, min(128, int(128 * picture["rows"] / picture["columns"])))


VIEW = View(name="playground", title="Playground", static=_static)


@VIEW.answers
def kernels(session: Session, branch: int) -> JSON:
    """Those with the most arithmetic come first."""

    def work(kernel: Kernel) -> int:
        return evaluate_dim(count_flops(kernel), dict.fromkeys(kernel.sizes, _TYPICAL_SIZE))

    found = (kernel for kernel, _ in naive_kernels(session.trace(branch)).values())
    return kernel_entries(session, branch, sorted(found, key=work, reverse=True))


# The controls have too many positions for their answers to be worth keeping in the browser.
@VIEW.performs
def arrange(session: Session, branch: int, kernel: str, settings: JSON) -> JSON:
    subject = subject_of(session, branch, kernel)
    controls, sizes = _read(subject, settings)
    arrangement, values = subject.arrangement(controls), subject.values(sizes)
    answer: JSON = {
        "sizes": {var.name: size for var, size in values.items()},
        "loops": [_loop(loop, values) for loop in arrangement.untiled],
        "order": list(arrangement.order.items()),
        "refusals": arrangement.refusals,
        "result": None,
    }
    if arrangement.is_legal:
        python = subject.to_python(arrangement.schedule)
        answer["result"] = {
            "nest": _nest(session, arrangement.schedule.kernel),
            "python": python,
            "pythonLines": [_html(line) for line in python.splitlines()],
            "text": str(arrangement.schedule),
            **_drawn(subject, controls, sizes),
        }
    return answer


@VIEW.performs
def moment(session: Session, branch: int, kernel: str, settings: JSON, time: int, way: int) -> JSON:
    subject = subject_of(session, branch, kernel)
    return pictures.moment(*subject.drawing(*_read(subject, settings)), time, way)


@VIEW.performs
def measure(
    session: Session, branch: int, kernel: str, settings: JSON, client: str, round: int = 0
) -> JSON:
    """Returns at once. A measurement that is not ready is None: ask again."""
    subject = subject_of(session, branch, kernel)
    controls, sizes = _read(subject, settings)
    yours = subject.arrangement(controls).schedule.kernel
    timed = {"yours": yours, "default": subject.default, "naive": subject.naive}
    named_sizes = tuple((var.name, size) for var, size in subject.values(sizes).items())
    jobs = {}
    for name, each in timed.items():
        if each is not None:
            subject.require_small(each, sizes)
            target = subject.target.description
            jobs[name] = Job(str(each), str(subject.naive), named_sizes, target, round)
    results = dict(zip(jobs, _stopwatch.poll(list(jobs.values()), client), strict=True))
    unscheduled = {"default": {"error": "No default schedule fits this kernel."}}
    return {"flops": subject.flops(sizes), "results": unscheduled | results}


def _read(subject: Subject, settings: JSON) -> tuple[Controls, Sizes]:
    controls = Controls(
        tuple(sorted(settings.get("tiles", {}).items())),
        tuple(settings.get("order", ())),
        frozenset(settings.get("switches", ())),
    )
    return controls, subject.sizes(settings.get("sizes", {}))


def _loop(loop: For, sizes: dict[Var, int]) -> JSON:
    extent = simplify(substitute(loop.extent, sizes))
    return {
        "name": loop.var.name,
        "extent": extent.value if isinstance(extent, Const) else None,
        "kind": loop.kind,
    }


def _nest(session: Session, kernel: Kernel) -> JSON:
    lines = list(function_lines(kernel, IRModule([kernel])))
    return [
        {
            "html": _html(line.text.removeprefix("    ").replace("    ", "  ")),
            "origins": session.origins.ids(line.node.origins if line.node else ()),
            "isStore": isinstance(line.node, Store),
        }
        for line in lines[2:]  # the decorator and the signature never change
    ]


def _html(line: str) -> str:
    return words_html(split_words(shortened(line, _LINE_WIDTH), "ir"))


def _drawn(subject: Subject, controls: Controls, sizes: Sizes, most: int | None = None) -> JSON:
    """A kernel whose order cannot be drawn can still be scheduled."""
    try:
        timeline, found = subject.drawing(controls, sizes)
        buffers = [pictures.describe(each, timeline) for each in found[:most]]
    except Error as error:
        return {"buffers": [], "length": 0, "problem": f"{error.cause} {error.remedy}".strip()}
    return {"buffers": buffers, "length": timeline.length, "problem": ""}
