"""The types of a model's inputs: what it declares, narrowed by the user's `shapes`."""

from collections.abc import Mapping, Sequence

import numpy as np
from onnx import ValueInfoProto

from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.frontends.onnx.tensors import dtype_of
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.errors import BadTypeError, BadValueError

# A number, a name that stands for the same size wherever it appears, or None for an open size.
Size = int | str | None
Shapes = Mapping[str, Sequence[Size]]


def input_types(
    inputs: Sequence[ValueInfoProto], shapes: Shapes | None, names: NameSupply
) -> list[TensorType]:
    """A type for each input. Its symbolic sizes take their identifiers from `names`."""
    given = _checked(shapes, [info.name for info in inputs])
    fixed: dict[str, int | str] = {}
    narrowed = [_narrow(info, given.get(info.name), fixed) for info in inputs]
    symbols: dict[str, Var] = {}

    def as_dimension(size: Size, hint: str) -> Dim:
        if size is None:
            return Var(names.fresh(hint))
        if isinstance(size, str) and size not in symbols:
            symbols[size] = Var(names.fresh(size))
        return symbols[size] if isinstance(size, str) else size

    types = []
    for info, shape in zip(inputs, narrowed, strict=True):
        dims = [
            as_dimension(_chosen(declared, wanted, fixed), f"{info.name}_size{axis}")
            for axis, (declared, wanted) in enumerate(shape)
        ]
        dtype = dtype_of(info.type.tensor_type.elem_type, f'The input "{info.name}"')
        types.append(TensorType(dims, dtype))
    return types


def _chosen(declared: Size, wanted: Size, fixed: Mapping[str, int | str]) -> Size:
    size = declared if wanted is None else wanted
    return fixed.get(size, size) if isinstance(size, str) and size == declared else size


def _checked(shapes: object, inputs: Sequence[str]) -> dict[str, tuple[Size, ...]]:
    if shapes is None:
        return {}
    example = f"Write shapes={{{inputs[0] if inputs else 'x'!r}: (1, 'n')}}."
    if not isinstance(shapes, Mapping):
        raise BadTypeError(f"shapes is a {type(shapes).__name__}, not a dict.", remedy=example)
    checked = {}
    for name, shape in shapes.items():
        if name not in inputs:
            raise BadValueError(
                f"shapes names {name!r}, which is not an input of the model.",
                remedy=f"Its inputs are: {', '.join(inputs) or 'none'}.",
            )
        shape = shape.tolist() if isinstance(shape, np.ndarray) else shape
        if not isinstance(shape, tuple | list):
            raise BadTypeError(f"The shape of {name} is {shape!r}, not a tuple.", remedy=example)
        checked[name] = tuple(_checked_size(size, name) for size in shape)
    return checked


def _checked_size(size: object, name: str) -> Size:
    size = int(size) if isinstance(size, np.integer) else size
    if size is None or (type(size) is int and size >= 0) or (isinstance(size, str) and size):
        return size
    raise BadValueError(
        f"The shape of {name} has the size {size!r}.",
        remedy="Give a whole number from 0, a name for a symbolic size, or None to leave it be.",
    )


def _declared_shape(info: ValueInfoProto) -> tuple[Size, ...] | None:
    if not info.type.HasField("tensor_type"):
        raise DiagnosticError(
            f'The input "{info.name}" is not a tensor.',
            remedy="Export the model without sequences, maps and optional inputs.",
        )
    if not info.type.tensor_type.HasField("shape"):
        return None
    sizes: list[Size] = []
    for dim in info.type.tensor_type.shape.dim:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            sizes.append(dim.dim_value)
        else:
            sizes.append(None if dim.dim_param in ("", "?") else dim.dim_param)
    return tuple(sizes)


def _narrow(
    info: ValueInfoProto, wanted: tuple[Size, ...] | None, fixed: dict[str, int | str]
) -> list[tuple[Size, Size]]:
    """Pair each declared size with the wanted one. Notes in `fixed` what named sizes become."""
    declared = _declared_shape(info)
    if declared is None:
        if wanted is None:
            raise DiagnosticError(
                f'The model does not say how many axes its input "{info.name}" has.',
                remedy=f"Give its shape, as in shapes={{{info.name!r}: (1, 'n')}}.",
            )
        declared = (None,) * len(wanted)
    if wanted is None:
        wanted = (None,) * len(declared)
    cause = f"shapes gives {info.name} the shape {wanted}, but the model declares {declared}."
    if len(wanted) != len(declared):
        raise BadValueError(cause, remedy=f"Give {len(declared)} size(s).")
    pairs = list(zip(declared, wanted, strict=True))
    for old, new in pairs:
        if isinstance(old, int) and new not in (None, old):
            raise BadValueError(cause, remedy=f"Keep the {old}, or export with that axis dynamic.")
        if isinstance(old, str) and new not in (None, old) and fixed.setdefault(old, new) != new:
            raise BadValueError(
                f"shapes sets {old} to both {fixed[old]!r} and {new!r}.",
                remedy=f"The model uses {old} in several places; give them all one size.",
            )
    return pairs
