"""The compiler behind ONNX's standard interface for runtimes, which its test suite drives."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import Backend, BackendRep, namedtupledict

from tensorglass.compiler.driver import build
from tensorglass.compiler.frontends.onnx import from_onnx
from tensorglass.compiler.frontends.onnx.settings import setting_inputs, with_constants
from tensorglass.compiler.frontends.onnx.small_types.formats import small_type_of
from tensorglass.runtime.core.devices import cpu
from tensorglass.runtime.core.dtypes import in_native_order
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.vm import VirtualMachine

MOST_VARIANTS = 16  # kept for each model, one for each value of its shape-carrying inputs
_RANDOM = ("Random", "Bernoulli", "Multinomial")  # how such operators' names begin


class PreparedModel(BackendRep):
    """A model, compiled for each value of the inputs that carry its shapes or axes."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        weights = {tensor.name for tensor in model.graph.initializer}
        self.input_names = [info.name for info in model.graph.input if info.name not in weights]
        self.settings = setting_inputs(model.graph)
        self._variants: dict[str, Callable[..., Any]] = {}
        self._results = namedtupledict("Outputs", [info.name for info in model.graph.output])
        if not self.settings:
            self._compiled({})

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list in the model's order, a dict by name, or a lone array."""
        feed = self._by_name(inputs)
        main = self._compiled({name: in_native_order(feed.pop(name)) for name in self.settings})
        inputs, outputs = self.model.graph.input, self.model.graph.output
        results = main(*(_as_codes(feed[info.name], info) for info in inputs if info.name in feed))
        return self._results(
            *map(_as_declared, results if len(outputs) > 1 else [results], outputs)
        )

    def _by_name(self, inputs: Any) -> dict[str, Any]:
        remedy = f"Its inputs are: {', '.join(self.input_names) or 'none'}."
        if isinstance(inputs, Mapping):
            if set(inputs) != set(self.input_names):
                raise BadValueError(f"The model was given {list(inputs)}.", remedy=remedy)
            return dict(inputs)
        values = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        if len(values) != len(self.input_names):
            raise BadValueError(f"The model was given {len(values)} input(s).", remedy=remedy)
        return dict(zip(self.input_names, values, strict=True))

    def _compiled(self, settings: dict[str, Any]) -> Callable[..., Any]:
        for name, value in settings.items():
            if value.dtype.kind not in "iuf" and value.dtype.name != "bfloat16":
                raise BadTypeError(f"The input {name} is {value!r}.", remedy="Pass numbers.")
        key = repr([(value.dtype, value.shape, value.tolist()) for value in settings.values()])
        if key not in self._variants:
            model = with_constants(self.model, settings) if settings else self.model
            main = VirtualMachine(build.compile(from_onnx(model)), cpu())["main"]
            if len(self._variants) == MOST_VARIANTS:
                del self._variants[next(iter(self._variants))]
            self._variants[key] = main
        return self._variants[key]


def _as_codes(value: Any, info: onnx.ValueInfoProto) -> Any:
    """Compiled code takes the elements of a small type as the bytes that they are."""
    small = small_type_of(info)
    if small and getattr(value, "dtype", None) != small.numpy:
        remedy = f"Convert it with .astype(ml_dtypes.{small.name})."
        raise BadTypeError(
            f"The input {info.name} must be an array of {small.name}.", remedy=remedy
        )
    return np.asarray(value).view(np.uint8) if small else value


def _as_declared(result: Any, info: onnx.ValueInfoProto) -> Any:
    small = small_type_of(info)
    return result.view(small.numpy) if small and result.dtype == np.uint8 else result


class OnnxBackend(Backend):
    """`OnnxBackend.prepare(model).run(inputs)` compiles a model for the CPU, and runs it."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Only the CPU is supported."""
        return device in ("CPU", "CPU:0")

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto, device: str = "CPU", random: bool = False, **kwargs: Any
    ) -> PreparedModel:
        """Make a model ready to `run`. One that draws random numbers needs `random=True`.

        This interface serves to compare runtimes, so random results have to be asked for.
        """
        if not isinstance(model, onnx.ModelProto):
            raise BadTypeError(
                f"OnnxBackend cannot prepare a {type(model).__name__}.",
                remedy="Pass an onnx.ModelProto, or use tg.from_onnx for a file.",
            )
        if not cls.supports_device(device):
            raise BadValueError(f"OnnxBackend has no device {device!r}.", remedy='Use "CPU".')
        drawing = [node.op_type for node in model.graph.node if node.op_type.startswith(_RANDOM)]
        if drawing and not random:
            raise BadValueError(
                f"{drawing[0]} draws random numbers, so no other runtime would give its result.",
                remedy="Pass random=True to run it anyway, or use tg.from_onnx.",
            )
        return PreparedModel(model)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[Any, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the opset `opset_version` or else the newest."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            cause = f"{node.op_type} was given {len(inputs)} input(s)."
            raise BadValueError(cause, remedy=f"Its inputs are: {', '.join(names) or 'none'}.")
        feed = dict(zip(names, map(in_native_order, inputs), strict=True))
        helper = onnx.helper
        infos = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], node.op_type, infos, results)
        model = helper.make_model(graph, opset_imports=[opset])
        with suppress(onnx.shape_inference.InferenceError):  # the importer says it better
            model = onnx.shape_inference.infer_shapes(model)  # for results of a small type
        return cls.prepare(model, device, kwargs.get("random", False)).run(feed)
