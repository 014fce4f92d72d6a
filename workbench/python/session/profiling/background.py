"""Do some work on a thread of its own. Kernels release the GIL, so the notebook stays usable."""

import atexit
import threading
from collections.abc import Iterator
from weakref import WeakSet

from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.core.stopping import Stopped, stop_if_asked, stop_request

_running: "WeakSet[Background]" = WeakSet()


class Background:
    def __init__(self, title: str, work: Iterator[str]) -> None:
        self.title, self.activity = title, "starting"
        self.problem = ""  # the error that ended it
        self._stop = threading.Event()
        self._thread = threading.Thread(
            target=self._do, args=(work,), name="tensorglass-profiler", daemon=True
        )
        stop_all()
        _running.add(self)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive() and not self._stop.is_set()

    def stop(self, patience: float | None = 0.5) -> None:
        """The thread ends with its current kernel. This waits for that, but not for long."""
        self._stop.set()
        self._thread.join(patience)

    def _do(self, work: Iterator[str]) -> None:
        stop_request.set(self._stop)
        try:
            for self.activity in work:
                stop_if_asked()
        except Stopped:
            pass
        except Exception as error:  # Nobody is there to catch it, so the view shows it.
            self.problem = str(error) if isinstance(error, Error) else repr(error)


def stop_all(patience: float | None = 0.5) -> None:
    """Two measurements would disturb each other, and a cell that is run again forgets its last."""
    for each in list(_running):
        each.stop(patience)


atexit.register(stop_all, None)  # Native code must not be running when Python unloads it.
