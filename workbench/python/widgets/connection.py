"""The whole protocol between a front end and a session, in JSON, over any transport.

From the front end                      From the kernel
  hello                                   opening {opening}
  update {client, change}                 state {state, client}, also when anybody else changes it
  ask {id, view, request, params}         reply {id, result, keep} or {id, error}
  asset {id, name}                        reply, likewise
                                          branches {branches}, whenever they change

The other half is workbench/ui/src/frame/link.ts.
"""

from collections.abc import Callable
from typing import Any

from tensorglass.runtime.core.errors import Error
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.opening import branch_summaries, opening
from tensorglass.workbench.views.registry import find_view

Message = dict[str, Any]


class Connection:
    def __init__(self, session: Session, send: Callable[[Message], None]) -> None:
        self.session = session
        self._send = send
        session.observe(self._announce)

    def close(self) -> None:
        self.session.unobserve(self._announce)

    def receive(self, message: Message) -> None:
        match message.get("type"):
            case "hello":
                self._send({"type": "opening", "opening": opening(self.session)})
            case "update":
                self._update(message)
            case "ask" | "asset":
                self._send(
                    {"type": "reply", "id": message["id"], **reply_to(self.session, message)}
                )

    def _update(self, message: Message) -> None:
        try:
            self.session.update(**message["change"])
        finally:
            # The sender trusts its own state until it hears that its last change has arrived.
            self._send({"type": "state", "state": self.session.state, "client": message["client"]})

    def _announce(self, what: str) -> None:
        if what == "state":
            self._send({"type": "state", "state": self.session.state})
        else:
            self._send({"type": "branches", "branches": branch_summaries(self.session)})


def reply_to(session: Session, message: Message) -> Message:
    try:
        if message["type"] == "asset":
            return {"result": read_asset(message["name"]), "keep": True}
        view, request = find_view(message["view"]), message["request"]
        result = view.ask(session, request, message["params"])
    except Error as error:
        return {"error": str(error)}
    except KeyboardInterrupt:
        return {"error": "Interrupted."}
    except Exception as error:  # A view must never be left waiting.
        return {"error": f"{type(error).__name__}: {error}"}
    return {"result": result, "keep": request not in view.actions}
