"""The workbench as one HTML file, which needs no kernel and no network.

It holds the front end's code and, in advance, the answer to every question that a view lists as
`offline`. Those are packed (packing.py) and written in base64, so that no name from the model can
ever be read as markup. workbench/ui/src/report/report.entry.ts unpacks them and starts the frame.
"""

from contextlib import suppress
from html import escape
from pathlib import PurePath

from tensorglass.compiler.driver.checking.work import Work, finish
from tensorglass.compiler.ir.module import IRModule
from tensorglass.runtime.core.errors import BadValueError, Error
from tensorglass.runtime.core.files import PathLike, atomic_write
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.opening import opening
from tensorglass.workbench.views.registry import all_views
from tensorglass.workbench.views.report.packing import Packer
from tensorglass.workbench.views.report.paths import path_remover, sources_of

VERSION = 1
MOST_BINDINGS = 20_000
MOST_BYTES = 200_000_000  # of answers, before compression: a browser must hold them all

# The policy makes the browser itself refuse every use of the network.
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta name="generator" content="Tensorglass report {version}">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data: blob:; \
style-src 'unsafe-inline'; script-src 'unsafe-inline' 'wasm-unsafe-eval' blob:; connect-src data:">
<link rel="icon" href="data:,">
<title>{title} · Tensorglass</title>
<style>html, body, main {{ height: 100%; margin: 0; font-family: system-ui, sans-serif }}</style>
<main><p>This Tensorglass report needs JavaScript, and opens in a moment.</p></main>
<script type="application/gzip" id="packed">{packed}</script>
<script type="module">{loader}</script>
</html>
"""


def write_report(session: Session, path: PathLike) -> None:
    with atomic_write(path) as file:  # first, so that a bad path is refused before the work
        file.write(finish(report_text(session), "Exporting").encode())


def require_exportable(module: IRModule) -> None:
    count = sum(len(function.bindings) for function in module.graphs)
    if count > MOST_BINDINGS:
        raise BadValueError(
            f"The program has {count:,} bindings, and a report holds at most {MOST_BINDINGS:,}.",
            remedy="Share the notebook, or report on a part of the model.",
        )


def report_name(session: Session) -> str:
    return f"{_title(session)}.html"


def report_text(session: Session) -> Work[str]:
    for trace in session.branches:
        if trace.is_running:
            raise BadValueError("The compilation is still running.", remedy="Wait for its end.")
        for module in (trace.source, *(step.after for step in trace.steps)):
            require_exportable(module)
    packer = Packer(path_remover(session))
    start = opening(session) | {"session": "", "answers": []}
    assets = ["frame.js", "layout-worker.js"]
    answers = []
    for view in all_views():
        if view.offline is None:
            continue
        assets.append(view.script)
        for count, (request, params) in enumerate(view.offline(session), start=1):
            yield f"{view.title}, part {count:,}"
            # What a view refuses to answer here, it would refuse with a kernel too.
            with suppress(Error):
                answer = view.ask(session, request, params)
                answers.append(packer.add([view.name, request, params, answer]))
            if packer.size > MOST_BYTES:
                raise BadValueError(
                    f"The report would hold more than {MOST_BYTES // 10**6} MB of listings.",
                    remedy="Share the notebook, or report on a part of the model.",
                )
    yield "compressing"
    code = {name: read_asset(name) for name in assets}
    packed = packer.pack({"opening": packer.add(start), "answers": answers, "assets": code})
    title, loader = escape(_title(session)), read_asset("report.js")
    return _PAGE.format(version=VERSION, title=title, packed=packed, loader=loader)


def _title(session: Session) -> str:
    """The name of the model's file, if it came from one."""
    paths = map(PurePath, sources_of(session.trace(0).source))
    return next((path.stem for path in paths if path.suffix in (".onnx", ".tgir")), "report")
