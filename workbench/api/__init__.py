"""Tensorglass: a tensor compiler that shows everything it does.

Each public name is imported on first use. That keeps `import tensorglass` quick, and lets a
saved executable run without loading the compiler. docs/api.md lists what is promised.
"""

# The underscores keep these out of the reach of `tg.`.
import sys as _sys
from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from typing import Any as _Any

from tensorglass.runtime.core.dtypes import DTYPES as _DTYPES
from tensorglass.runtime.core.garbage import without_collections as _without_collections
from tensorglass.runtime.core.hooks import provide_hook as _provide_hook

# Each is a file in this folder, which holds the public names of a package and nothing else.
_NAMESPACES = {
    "accelerator",
    "arith",
    "course",
    "examples",
    "instruments",
    "ops",
    "passes",
    "profiling",
    "pytorch",
    "te",
    "tuning",
}

_NAMES = {
    "Allocator": "runtime.core.allocators",
    "ConstantMemoryPools": "compiler.passes.memory.pools",
    "DiagnosticError": "compiler.diagnostics.errors",
    "Error": "runtime.core.errors",
    "IRModule": "compiler.ir.module",
    "NO_OP": "runtime.vm.instrument",
    "OnnxBackend": "compiler.driver.onnx_backend",
    "OutOfMemoryError": "runtime.core.errors",
    "PassContext": "compiler.passes.infrastructure.context",
    "PlacementError": "compiler.placement.solver",
    "PooledAllocator": "runtime.core.allocators",
    "PoolInfo": "compiler.passes.memory.pools",
    "PoolOverflowError": "compiler.packing.overflow",
    "SKIP_RUN": "runtime.vm.instrument",
    "Schedule": "compiler.schedule.schedule",
    "Target": "compiler.target",
    "VirtualDevice": "compiler.ir.virtual_device",
    "VirtualMachine": "runtime.vm",
    "WorkspaceMemoryPools": "compiler.passes.memory.pools",
    "check_gpu": "compiler.driver.gpu_checking.check",
    "compile": "compiler.driver.build",
    "compile_torch": "compiler.pytorch.compiling",
    "cpu": "runtime.core.devices",
    "cuda": "runtime.core.devices",
    "gpusim": "runtime.core.devices",
    "explore": "workbench.widgets.explorer",
    "from_onnx": "compiler.frontends.onnx",
    "from_torch": "compiler.frontends.pytorch.importer",
    "get_global_func": "runtime.core.registry",
    "graph": "compiler.text.decorators",
    "interpret": "compiler.interpreter",
    "kernel": "compiler.text.decorators",
    "list_global_func_names": "runtime.core.registry",
    "load": "runtime.executable",
    "load_torch": "compiler.pytorch.module",
    "lower": "compiler.driver.build",
    "pack_buffers": "compiler.packing.pack_buffers",
    "parse": "compiler.text.parser",
    "place": "compiler.passes.placement.place_operators",
    "plan_devices": "compiler.passes.placement.plan_devices",
    "playground": "workbench.widgets.playground",
    "profile": "workbench.profiling",
    "register_device": "runtime.core.devices",
    "register_func": "runtime.core.registry",
    "register_target": "compiler.target",
    "register_packer": "compiler.packing.packers",
    "register_view": "workbench.views.table",
    "remove_global_func": "runtime.core.registry",
    "structural_equal": "compiler.ir.equality",
    "trace": "compiler.driver.build",
    "tune": "compiler.tuning.entry",
    "verify": "compiler.ir.verifier",
    # The annotations of `@graph` and `@kernel` functions.
    **dict.fromkeys([*_DTYPES, "index", "Out"], "compiler.text.annotations"),
}

# `import *` must neither hide built-ins nor need PyTorch.
_NEED_TORCH = {"compile_torch", "from_torch", "load_torch", "pytorch"}
__all__ = sorted({*_NAMESPACES, *_NAMES} - {"bool", "compile"} - _NEED_TORCH)

_provide_hook("display", "tensorglass.workbench.views.displays:display_of")
_provide_hook("ir.print", "tensorglass.compiler.text.printer:print_ir")
_provide_hook("progress.notebook", "tensorglass.workbench.widgets.progress_line:open_progress_line")
_provide_hook("memory.plot", "tensorglass.workbench.views.memory.figure:plot_memory")
_provide_hook("profile.plot", "tensorglass.workbench.views.profile.figures:plot_profile")
_provide_hook("comparison.plot", "tensorglass.workbench.views.profile.figures:plot_comparison")
_provide_hook("sweep.plot", "tensorglass.workbench.views.profile.figures:plot_sweep")


def load_ipython_extension(shell: _Any) -> None:
    """`%load_ext tensorglass` adds the cell magics."""
    _import_module("tensorglass.workbench.magics").register(shell)


@_without_collections()
def __getattr__(name: str) -> _Any:
    if name in _NAMESPACES:
        value = _import_module(f"tensorglass.{name}")
    elif name in _NAMES:
        value = getattr(_import_module(f"tensorglass.{_NAMES[name]}"), name)
    else:
        raise AttributeError(f"module 'tensorglass' has no attribute {name!r}")
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    # `help(tg)` fetches each of these, so none may need a package that is missing.
    missing = set() if _find_spec("torch") else _NEED_TORCH
    return sorted({*_NAMESPACES, *_NAMES} - missing)


# The JupyterLab extension leaves this mark on the kernels that it listens to.
if hasattr(_sys, "tensorglass_panel"):
    _import_module("tensorglass.workbench.extension.link").connect()
