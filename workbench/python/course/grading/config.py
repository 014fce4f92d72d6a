"""The one call that an `nbgrader_config.py` needs."""

import os
import shutil
import sysconfig
from importlib import import_module
from typing import Any

from traitlets.config.loader import Config, LazyConfigValue

from tensorglass.runtime.core.errors import BadTypeError, PackageError

STUB = "# YOUR CODE HERE"


def configure_nbgrader(config: Config) -> None:
    """Make nbgrader release and grade exercises. Call it last in `nbgrader_config.py`."""
    if not isinstance(config, Config):
        raise BadTypeError(
            f"Expected nbgrader's configuration, but got a {type(config).__name__}.",
            remedy="In nbgrader_config.py, write: course.configure_nbgrader(get_config())",
        )
    require_nbgrader()
    # nbgrader runs alembic by name, which fails in a virtual environment that is not activated.
    if not shutil.which("alembic"):
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])

    from nbgrader.converters import Autograde, GenerateAssignment
    from nbgrader.preprocessors import ClearSolutions, Execute

    from tensorglass.workbench.course.grading.export import ExportWithReasons
    from tensorglass.workbench.course.grading.release import RemoveTeacherMaterial, RequireReports
    from tensorglass.workbench.course.grading.running import LimitedExecute
    from tensorglass.workbench.course.grading.submission import SubmissionReader

    # nbgrader's stub raises, but a starter must run, so that a student can check it.
    stubs = _setting(config, ClearSolutions, "code_stub")
    config.ClearSolutions.code_stub = {**stubs, "python": STUB}

    # nbgrader reads a config file more than once, so each change here must bear repeating.
    steps = _setting(config, GenerateAssignment, "preprocessors")
    ours = [RemoveTeacherMaterial, RequireReports]
    config.GenerateAssignment.preprocessors = ours + [step for step in steps if step not in ours]

    executes = (Execute, "nbgrader.preprocessors.Execute")
    steps = _setting(config, Autograde, "autograde_preprocessors")
    config.Autograde.autograde_preprocessors = [
        LimitedExecute if step in executes else step for step in steps
    ]
    config.Autograde.exporter_class = SubmissionReader
    config.ExportApp.setdefault("plugin_class", ExportWithReasons)


def require_nbgrader() -> None:
    try:
        import_module("nbgrader")
    except ImportError as error:
        remedy = 'Run: pip install "tensorglass[course]"'
        raise PackageError(f"nbgrader cannot be imported: {error}.", remedy=remedy) from None


def _setting(config: Config, owner: Any, name: str) -> Any:
    """What the teacher's file has made of a setting so far, or else nbgrader's default."""
    default = owner.class_traits()[name].default()
    value = config[owner.__name__].get(name, default)
    return value.get_value(default) if isinstance(value, LazyConfigValue) else value
