"""Lets another thread stop a measurement in the middle of a long run."""

import threading
from contextvars import ContextVar


class Stopped(Exception):
    """Ends the work of a thread whose `stop_request` is set."""


stop_request: ContextVar[threading.Event | None] = ContextVar("stop request", default=None)


def stop_if_asked(*ignored: object) -> None:
    """Also serves as an instrument."""
    if (request := stop_request.get()) and request.is_set():
        raise Stopped
