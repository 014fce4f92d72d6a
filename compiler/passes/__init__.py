"""The built-in passes, and the means to write more. This is `tg.passes`.

Importing anything from this package runs this file first. So by the time that a `PassContext`
checks its lists, it knows every pass and every config key that the folders below define.
"""

from typing import TYPE_CHECKING, Any

from tensorglass.compiler.diagnostics.report import emit, remark
from tensorglass.compiler.passes.infrastructure import extensions as extensions
from tensorglass.compiler.passes.infrastructure.base import Pass
from tensorglass.compiler.passes.infrastructure.config import register_config
from tensorglass.compiler.passes.infrastructure.decorators import (
    graph_pass,
    kernel_pass,
    module_pass,
)
from tensorglass.compiler.passes.infrastructure.records import record_passes
from tensorglass.compiler.passes.infrastructure.registry import PassInfo, register_pass
from tensorglass.compiler.passes.infrastructure.sequential import Sequential
from tensorglass.compiler.passes.rewriting.patterns import (
    Match,
    any_attributes,
    any_constant,
    wildcard,
    wildcards,
)
from tensorglass.compiler.passes.rewriting.rewriter import rewrite_bindings
from tensorglass.compiler.passes.rewriting.rules import Rule, rewrite
from tensorglass.runtime.core.discovery import import_folder

_FOLDERS = ("placement", "graph", "fusion", "loops", "memory")
_PRIVATE = ("ApplyRecords", "PlaceOperators", "RecheckKernels")  # functions make these for users


def _find_passes() -> dict[str, Any]:
    """Each variable in those folders that holds the pass, or the class of passes, of its name."""
    found = {}
    for folder in _FOLDERS:
        for module in import_folder(f"{__name__}.{folder}"):
            for name, value in vars(module).items():
                info = getattr(value, "info", None)
                if isinstance(info, PassInfo) and info.name == name and name not in _PRIVATE:
                    found[name] = value
    return found


_BUILT_IN = _find_passes()
globals().update(_BUILT_IN)

# The last step belongs to a higher layer. Its name is reserved until that layer is imported.
register_pass("GenerateCode", PassInfo("GenerateCode"), is_builtin=True)

__all__ = [
    "Match",
    "Pass",
    "PassInfo",
    "Rule",
    "Sequential",
    "any_attributes",
    "any_constant",
    "emit",
    "graph_pass",
    "kernel_pass",
    "module_pass",
    "record_passes",
    "register_config",
    "remark",
    "rewrite",
    "rewrite_bindings",
    "wildcard",
    "wildcards",
]
__all__ += sorted(_BUILT_IN)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
