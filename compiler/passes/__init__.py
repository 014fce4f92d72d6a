"""The built-in passes, and the means to write more. This is `tg.passes`.

Importing anything from this package runs this file first. So by the time that a `PassContext`
checks its lists, it knows every pass and every config key that is imported here.
"""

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
from tensorglass.compiler.passes.infrastructure.registry import PassInfo
from tensorglass.compiler.passes.infrastructure.sequential import Sequential

__all__ = [
    "Pass",
    "PassInfo",
    "Sequential",
    "emit",
    "graph_pass",
    "kernel_pass",
    "module_pass",
    "record_passes",
    "register_config",
    "remark",
]
