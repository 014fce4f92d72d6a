"""Where the time of a run goes."""

from tensorglass.runtime.profiling.report import Group, Profile, Row

__all__ = ["Group", "Profile", "Row"]
