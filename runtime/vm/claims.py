"""Which workspaces are in use. Machines may share a buffer, so it is known by its addresses."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from tensorglass.runtime.core.errors import BusyError

Extents = Mapping[str, range]  # the addresses of each pool

_lock = threading.RLock()
_claims: dict[object, Extents] = {}  # for each run that is under way


def run_claiming(extents: Extents, run: Callable[[], Any]) -> Any:
    """Run with these addresses to itself, or raise if another run has any of them."""
    ticket = object()
    try:
        with _lock:
            for claimed in list(_claims.values()):
                _require_apart(extents, claimed)
            _claims[ticket] = extents
        return run()
    finally:
        _claims.pop(ticket, None)


def _require_apart(wanted: Extents, claimed: Extents) -> None:
    for name, ours in wanted.items():
        if any(max(ours.start, t.start) < min(ours.stop, t.stop) for t in claimed.values()):
            raise BusyError(
                f"The workspace pool {name!r} is busy: its memory is in use by another run.",
                remedy="Wait for that run to end, or give each machine a buffer of its own.",
            )


def _forget_other_threads() -> None:
    _claims.clear()
    _lock.release()


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_other_threads
)
