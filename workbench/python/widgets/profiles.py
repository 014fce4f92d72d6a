"""Profiles that know their compilation, and so show in a notebook as its linked views."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.once import cached_property
from tensorglass.runtime.profiling import Profile
from tensorglass.workbench.session.profiling.desk import Desk
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.registry import all_views

if TYPE_CHECKING:
    from tensorglass.workbench.widgets.explorer import Explorer


class _Shown:
    session: Session
    branch: int

    @property
    def trace(self) -> Trace:
        return self.session.trace(self.branch)

    @cached_property
    def explorer(self) -> "Explorer":
        """The views of the compilation, at its last step and with the profile in front."""
        from tensorglass.workbench.widgets.explorer import Explorer  # widgets load slowly

        views = [view for view in all_views() if view.name != "pipeline"]
        self.session.update(branch=self.branch, step=len(self.trace.steps) - 1)
        return Explorer(self.session, sorted(views, key=lambda view: view.name != "profile"))

    def _ipython_display_(self) -> None:
        from tensorglass.workbench.widgets.live_passes import is_in_kernel

        if is_in_kernel():
            self.explorer._ipython_display_()
        else:
            print(self)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LinkedProfile(Profile, _Shown):
    session: Session
    branch: int


class Live(_Shown):
    """A program that is being profiled in the background."""

    def __init__(self, desk: Desk, branch: int) -> None:
        assert desk.task
        self.session, self.branch = desk.session, branch
        self._desk, self._task = desk, desk.task
        self._earlier = desk.profiles.get(branch)

    @property
    def is_running(self) -> bool:
        return self._task.is_running

    @property
    def profile(self) -> Profile:
        """That of the latest runs. This waits for the first."""
        while self.is_running and self._desk.profiles.get(self.branch) in (None, self._earlier):
            time.sleep(0.02)
        if self._task.problem or self.branch not in self._desk.profiles:
            raise BadValueError(self._task.problem or "It was stopped before its first run ended.")
        return self._desk.profiles[self.branch]

    def stop(self) -> None:
        """End the runs. `profile` keeps the latest."""
        self._task.stop()
        self._desk.announce_end()

    def __repr__(self) -> str:
        return f"<Live profile: {self._task.activity if self.is_running else 'stopped'}>"
