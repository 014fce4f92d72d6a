"""The built-in operators. This is `tg.ops`.

Each call of `define` in a file of this folder makes one, such as `ops.matmul`.
"""

from typing import TYPE_CHECKING

from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ops.copying import close_built_ins
from tensorglass.runtime.core.discovery import import_folder

import_folder(__name__)
_BUILT_IN = close_built_ins()
globals().update(_BUILT_IN)
__all__ = sorted(_BUILT_IN)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Operator: ...
