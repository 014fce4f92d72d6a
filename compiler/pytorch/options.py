"""The options of `compile_torch` and of the backend, checked before any work is done."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from typing import Any

from tensorglass.compiler.passes.graph.convert_layout import ConvertLayout
from tensorglass.compiler.passes.graph.mixed_precision import PRECISIONS
from tensorglass.compiler.passes.infrastructure.config import read_config
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.placement.plan_devices import DEFAULT_DEVICE
from tensorglass.runtime.core.devices import HOST, Device
from tensorglass.runtime.core.errors import BadTypeError, BadValueError

_FOR_BOTH: dict[str, Any] = {
    "target": None,
    "precision": None,
    "layout": None,
    "tuning_n_trials": 0,
    "tuner": "xgb",
    "early_stopping": 60,
    "tuning_log_file": None,
}

BACKEND_OPTIONS = {**_FOR_BOTH, "fallback": False}
MODULE_OPTIONS = {
    "example_kwargs": None,
    "input_infos": None,
    "default_dtype": "float32",
    "dynamic_shapes": None,
    "flavour": "auto",
    "device": None,
    **_FOR_BOTH,
    "export_dir": None,
    "debug": False,
}

_CHOICES: dict[str, tuple[Any, ...]] = {
    "flavour": ("auto", "graph", "vm"),
    "precision": (None, *PRECISIONS),
    "layout": (None, "NHWC", "NCHW"),
    "debug": (False, True),
    "fallback": (False, True),
}


def read_options(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    for name, value in given.items():
        if name not in defaults:
            remedy = f"The options are: {', '.join(defaults)}."
            raise BadTypeError(f"There is no option {name!r}.", remedy=remedy)
        elif name in _CHOICES and value not in _CHOICES[name]:
            remedy = f"Use {' or '.join(map(repr, _CHOICES[name]))}."
            raise BadValueError(f"{name} cannot be {value!r}.", remedy=remedy)
    return {name: given.get(name, default) for name, default in defaults.items()}


def context_for(
    device: Device, precision: str | None, layout: str | None
) -> AbstractContextManager[object]:
    """The current context, changed only in what these ask for."""
    if (device, precision, layout) == (HOST.device, None, None):
        return nullcontext()
    context = copy(PassContext.current())
    changes = {"precision": precision, DEFAULT_DEVICE: device != HOST.device and str(device)}
    checked = read_config({key: value for key, value in changes.items() if value})
    context.config = {**context.config, **{key: checked[key] for key in changes if changes[key]}}
    name = ConvertLayout.info.name
    if layout == "NHWC":
        context.required = (*context.required, name)
        context.disabled = tuple(each for each in context.disabled if each != name)
    elif layout == "NCHW":
        context.disabled = (*context.disabled, name)
    return context
