"""Saying where a value lives, and moving it. PlanDevices turns the first into the second."""

from typing import Any

from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.ir.handles import holds_function
from tensorglass.compiler.ir.operator import Kind, Operator, register_operator
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.ops.checks import as_flag
from tensorglass.compiler.ops.definition import define
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error


def as_place(device: Any, scope: Any = "", target: Any = None) -> VirtualDevice:
    try:
        return VirtualDevice(device, target, scope)
    except Error as error:
        raise ShapeError(error.cause, remedy=error.remedy) from None


def on_device_attrs(
    x: TensorType,
    *,
    device: object,
    constrain_body: object,
    constrain_result: object,
    scope: object,
    target: object,
) -> dict[str, Any]:
    """`device` ends up with all that is stated."""
    place = as_place(device, scope, target)
    return {
        "device": None if place.is_open else str(place),
        "constrain_body": as_flag("constrain_body", constrain_body),
        "constrain_result": as_flag("constrain_result", constrain_result),
        "scope": "",
        "target": None,
    }


def on_device_type(
    x: TensorType,
    *,
    device: str | None = None,
    constrain_body: bool = True,
    constrain_result: bool = False,
    scope: str = "",
    target: str | None = None,
) -> TensorType:
    return x


on_device = register_operator(
    Operator(
        "on_device",
        Kind.OPAQUE,
        on_device_type,
        canonical_attrs=on_device_attrs,
        takes_handles=True,
    )
)

# The short forms of the text, with their values of constrain_body and constrain_result.
SHORT_FORMS = {
    "on": (True, False),
    "pin": (True, True),
    "to": (False, True),
    "free": (False, False),
}


def device_copy_attrs(x: TensorType, *, src: object, dst: object) -> dict[str, Any]:
    return {"src": str(as_place(src)), "dst": str(as_place(dst))}


def device_copy_type(x: TensorType, *, src: str, dst: str) -> TensorType:
    if holds_function(x):
        cause = f"A {x} cannot be copied, as a function runs where it was planned to."
        raise ShapeError(cause, remedy="Copy its arguments or its result.")
    return x


def device_copy_reference(x: Array, *, src: str, dst: str) -> Array:
    return x


device_copy = define(
    "device_copy",
    Kind.OPAQUE,
    device_copy_type,
    None,
    device_copy_reference,
    canonical_attrs=device_copy_attrs,
    takes_handles=True,
    is_copy=True,
)
