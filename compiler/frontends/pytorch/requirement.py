"""PyTorch is optional. Where it cannot be used, the error says which of three reasons holds."""

import re
from importlib import import_module

from tensorglass.runtime.core.errors import PackageError

OLDEST_VERSION = (2, 4)
_INSTALL = 'Run: pip install "tensorglass[torch]"'


def require_torch() -> None:
    try:
        version = str(import_module("torch").__version__)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "torch":
            raise PackageError("PyTorch is not installed.", remedy=_INSTALL) from None
        raise PackageError(
            f"PyTorch is installed, but importing it fails: {type(error).__name__}: {error}",
            remedy="Repair that installation, so that `import torch` works.",
        ) from error
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        cause = f"PyTorch {version} is installed, but Tensorglass needs {oldest} or later."
        raise PackageError(cause, remedy=_INSTALL)
