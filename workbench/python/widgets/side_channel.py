"""A second line to the kernel, for the few requests that cannot wait for a running cell.

A kernel reads its messages between cells. A subshell is a thread of the kernel that reads its own
at any time, and workbench/ui/src/side-channel.ts starts one. The requests have a comm of their own,
because a kernel sends a comm's messages to the thread that last spoke on it. For the same reason,
their handlers must not change the session, which would speak to its widgets.
"""

from functools import cache
from typing import Any

import comm

from tensorglass.workbench.session.session import find_session
from tensorglass.workbench.views.registry import find_view
from tensorglass.workbench.widgets.connection import reply_to

COMM_ID = "tensorglass-side"


@cache
def open_side_channel() -> None:
    line = comm.create_comm(target_name=COMM_ID, comm_id=COMM_ID, primary=False)

    def answer(message: dict[str, Any]) -> None:
        request = message["content"]["data"]
        session = find_session(request["session"])
        if session and request["request"] in find_view(request["view"]).urgent:
            line.send(reply_to(session, request))

    line.on_msg(answer)
    comm.get_comm_manager().register_comm(line)
