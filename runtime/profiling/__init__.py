"""Where the time of a run goes."""

from tensorglass.runtime.profiling.profile import Profile
from tensorglass.runtime.profiling.rows import Group, Row

__all__ = ["Group", "Profile", "Row"]
