"""The line between a kernel and the pages that show it: one comm, on Jupyter's own connection.

The extension greets each kernel by setting `sys.tensorglass_panel`. Whichever comes later, that
greeting or `import tensorglass`, calls `connect`. With no greeting this module is never loaded.

The comm has a fixed id and is never opened or closed, so a reloaded page finds it as it was.

From a page                             From the kernel
  {method, params}, one of `_methods`     reply {result} or {error}
                                          list {compilations}, whenever they change
                                          tab {session, message}, from a session's Connection
"""

import os
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import comm

from tensorglass.compiler.driver.tracing import Trace, watchers
from tensorglass.runtime.core.errors import Error, UnknownNameError
from tensorglass.workbench.extension.compilations import Compilations
from tensorglass.workbench.extension.files import Opened, open_file, version_of
from tensorglass.workbench.session.choices import opening_step
from tensorglass.workbench.session.session import find_session, session_of
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.registry import all_views
from tensorglass.workbench.widgets.connection import Connection, Message

COMM_ID = "tensorglass"

# The server throws messages away, the user's output among them, if they come too fast.
_SECONDS_BETWEEN_LISTS = 0.05


def connect() -> None:
    _the_link().announce()


@cache
def _the_link() -> "Link":
    return Link()


class Link:
    def __init__(self) -> None:
        self._shell = import_module("IPython").get_ipython()
        self._process = os.getpid()
        self._compilations = Compilations(self._announce_soon)
        self._is_announcement_due = False
        self._announcing = threading.Lock()
        self._is_opening = False
        self._file: tuple[object, Opened] = (None, Opened())
        self._methods: dict[str, Callable[..., Any]] = {
            "asset": read_asset,
            "views": lambda: [{"name": each.name, "title": each.title} for each in all_views()],
            "keep": self._keep,
            "drop": self._compilations.drop,
            "go_to": self._go_to,
            "relay": self._relay,
            "open": self._open,
        }
        self._comm = comm.create_comm(target_name=COMM_ID, comm_id=COMM_ID, primary=False)
        self._comm.on_msg(self._answer)
        comm.get_comm_manager().register_comm(self._comm)
        watchers.append(self._watch)

    def announce(self) -> None:
        with self._announcing:
            self._is_announcement_due = False
            summaries = [each.summary() for each in self._compilations.newest_first()]
            self._comm.send({"type": "list", "compilations": summaries})

    def _announce_soon(self, *_: object) -> None:
        if not self._is_announcement_due:
            self._is_announcement_due = True
            threading.Timer(_SECONDS_BETWEEN_LISTS, self.announce).start()

    def _watch(self, trace: Trace) -> None:
        if trace.parent is not None or os.getpid() != self._process:
            return
        if trace.is_running and not trace.steps:
            # Views compile too, when a slider moves for instance. That is not the user's work.
            request = self._shell.kernel.get_parent().get("header", {}).get("msg_type")
            if request == "execute_request":
                cell = len(self._shell.history_manager.input_hist_raw) - 1
                self._compilations.keep(session_of(trace), cell)
            elif self._is_opening:
                self._compilations.keep(session_of(trace))
        elif not trace.is_running and not self._is_opening:  # A file opens as it was written.
            session = session_of(trace)
            session.update(step=opening_step(session, 0))
        self._announce_soon()

    def _answer(self, message: Message) -> None:
        request = message["content"]["data"]
        try:
            reply = {"result": self._methods[request["method"]](**request["params"])}
        except Error as error:
            reply = {"error": str(error)}
        except (Exception, KeyboardInterrupt) as error:  # A page must never be left waiting.
            reply = {"error": f"{type(error).__name__}: {error}"}
        self._comm.send({"type": "reply", **reply})

    def _keep(self, id: str) -> None:
        """List a compilation that an inline view still holds."""
        session = find_session(id)
        if session is None:
            raise UnknownNameError("That compilation is gone.", remedy="Run its cell again.")
        self._compilations.keep(session)
        self.announce()

    def _go_to(self, id: str, step: int) -> None:
        self._compilations.find(id).session.update(branch=0, step=step)

    def _relay(self, id: str, message: Message) -> None:
        def send(answer: Message) -> None:
            self._comm.send({"type": "tab", "session": id, "message": answer})

        compilation = self._compilations.find(id)
        compilation.connection = compilation.connection or Connection(compilation.session, send)
        compilation.connection.receive(message)

    def _open(self, name: str) -> Message:
        """Open a file of the kernel's folder. Asked again, as after a reload, nothing is redone."""
        path = Path(".", name).absolute()
        version, opened = self._file
        if version != (latest := version_of(path)):
            if opened.session:
                self._compilations.drop(opened.session.id)
            self._is_opening = True
            try:
                opened = open_file(path)
            finally:
                self._is_opening = False
            self._file = (latest, opened)
        if opened.session is None:
            return {"problem": opened.problem}
        self._keep(opened.session.id)
        return {"session": opened.session.id}
