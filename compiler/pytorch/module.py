"""The `nn.Module` that `compile_torch` returns. All of its state is its assets, as buffers."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Self

import torch

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.frontends.pytorch.tensors import TORCH_DTYPES, as_array
from tensorglass.compiler.pytorch import assets as files
from tensorglass.compiler.pytorch.assets import GRAPHS, MANIFEST, PARAMETERS, Assets
from tensorglass.compiler.pytorch.building import build_for
from tensorglass.compiler.pytorch.custom_operator import runner_for
from tensorglass.compiler.pytorch.devices import (
    as_device,
    effect_of,
    require_available,
    require_on,
    target_for,
)
from tensorglass.compiler.pytorch.intermediates import intermediates
from tensorglass.compiler.pytorch.runner import Runner, refuse_gradients
from tensorglass.compiler.pytorch.signatures import Inputs, Json, choose_graph, flat_inputs
from tensorglass.compiler.pytorch.stored_graphs import decode_graph
from tensorglass.compiler.pytorch.structures import assemble, classes_in
from tensorglass.runtime.core.devices import DEVICE_KINDS, HOST, Device
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, FormatError
from tensorglass.runtime.core.files import PathLike, as_path
from tensorglass.runtime.executable import Executable


def _buffer_name(asset: str) -> str:
    return asset.replace(".", "_")


def _is_exporting() -> bool:
    """Whether `torch.export` is tracing. Then it is the operator that refuses gradients, later."""
    if hasattr(torch.compiler, "is_exporting"):
        return bool(torch.compiler.is_exporting())
    return bool(torch.compiler.is_compiling() and not torch.compiler.is_dynamo_compiling())


class CompiledModule(torch.nn.Module):  # type: ignore[misc]
    """A compiled model. Call it as you would call the original."""

    def __init__(self, assets: Assets, traces: Mapping[int, Trace] | None = None) -> None:
        super().__init__()
        self.training = False
        self._traces = dict(traces or {})  # by build
        self._adopt(assets)

    def _adopt(self, assets: Assets) -> None:
        """Work out here all that `forward` needs, so that PyTorch can trace that."""
        manifest = files.decode_manifest(as_array(assets[MANIFEST]).tobytes())
        for name, tensor in assets.items():
            self.register_buffer(_buffer_name(name), tensor)
        self._manifest = manifest
        self._classes = classes_in(manifest["call"]["result"])
        self._signatures = [json.dumps(graph) for graph in manifest["graphs"]]
        self._builds = _builds_on(manifest, manifest["device"])
        self._executables = [_buffer_name(files.executable_name(at)) for at in self._builds]

    def _asset(self, name: str) -> torch.Tensor:
        return getattr(self, _buffer_name(name))

    @property
    def flavour(self) -> str:
        """Either "graph", for fixed shapes and no control flow, or "vm"."""
        return str(self._manifest["flavour"])

    @property
    def device(self) -> Device:
        return as_device(self._manifest["device"])

    @property
    def executables(self) -> list[Executable]:
        """Those for the current device: one for each set of input shapes."""
        return [self._runner(graph).executable for graph in range(len(self._builds))]

    @property
    def traces(self) -> list[Trace]:
        """With `debug`, their compilations. Those stay in the process that made them."""
        return [self._traces[build] for build in self._builds if build in self._traces]

    def extra_repr(self) -> str:
        names = ", ".join(name for name, _ in self._manifest["call"]["arguments"])
        return f"{self._manifest['title']}({names}), flavour={self.flavour}, device={self.device}"

    # Running

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run the build that fits these arguments. The results have no gradient."""
        graph, inputs = self.choose_build(args, kwargs)
        if not _is_exporting():
            refuse_gradients(inputs)
        executable, tensors = getattr(self, self._executables[graph]), [x for _, x in inputs]
        outputs = torch.ops.tensorglass.run.default(executable, tensors, self._signatures[graph])
        return assemble(self._manifest["call"]["result"], outputs, self._classes)

    def choose_build(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, Inputs]:
        """Which of `executables` serves a call, and the tensors that it gets."""
        inputs = flat_inputs(self._manifest["call"], args, kwargs)
        for name, tensor in inputs:
            require_on(self._manifest["device"], tensor, name)
        return choose_graph(self._manifest["graphs"], inputs), inputs

    def profile(self, /, *args: Any, **kwargs: Any) -> Any:
        """Time each kernel of this call. A row's `origins` are its PyTorch operators."""
        graph, inputs = self.choose_build(args, kwargs)
        return self._runner(graph).profile([x for _, x in inputs])

    def intermediates(self, /, *args: Any, **kwargs: Any) -> dict[str, torch.Tensor]:
        """The result of each of PyTorch's operators in this call, by its node's name."""
        graph, inputs = self.choose_build(args, kwargs)
        if not self.traces:
            raise BadValueError("This module kept no traces.", remedy="Compile with debug=True.")
        return intermediates(self.traces[graph], [x for _, x in inputs])

    def _runner(self, graph: int, folder: PathLike = "") -> Runner:
        name = files.executable_name(self._builds[graph])
        return runner_for(self._asset(name), str(as_path(folder) / name))

    # Moving

    def to(self, /, *args: Any, **kwargs: Any) -> Self:
        """As for any module. The device may also be one that only Tensorglass knows."""
        device = args[0] if args else kwargs.get("device")
        is_named = isinstance(device, str) and device.partition(":")[0] in DEVICE_KINDS
        if not is_named and not isinstance(device, Device):
            super().to(*args, **kwargs)
            return self
        self._require_dtype(args[1] if len(args) > 1 else kwargs.get("dtype"))
        self._move(as_device(device))
        return self

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """PyTorch's way to every `.to`, `.cpu` and `.half`, a parent's too."""
        device, dtype = effect_of(fn, TORCH_DTYPES[self._manifest["dtype"]])
        self._require_dtype(dtype)
        if device is not None:
            self._move(device)
        return self

    def _require_dtype(self, dtype: torch.dtype | None) -> None:
        if dtype not in (None, TORCH_DTYPES[self._manifest["dtype"]]):
            raise BadTypeError(
                f"A compiled module cannot be converted to {dtype}.",
                remedy='Compile with precision="float16", or convert the original first.',
            )

    def _move(self, device: Device) -> None:
        """Nothing changes until the new builds exist, so a failure leaves the module as it was."""
        require_available(device)
        if _builds_on(self._manifest, str(device)):
            self._adopt({MANIFEST: files.encode_manifest(self._manifest | {"device": str(device)})})
            return
        stored = as_array(self._asset(GRAPHS)), as_array(self._asset(PARAMETERS))
        modules = [decode_graph(*stored, number) for number in range(len(self._builds))]
        assets, traces = build_for(device, target_for(device, None), modules, self._manifest)
        self._adopt(assets)
        self._traces |= traces

    # Saving

    def export(self, folder: PathLike) -> None:
        """Write a folder that `load_torch` reads, wherever it is moved."""
        names = [MANIFEST, *files.asset_names(self._manifest)]
        files.write_folder(folder, {name: self._asset(name) for name in names})

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_traces": {}, "_classes": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._adopt({MANIFEST: self._asset(MANIFEST)})

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *rest: Any) -> None:
        """Another module's assets have other lengths, so make room for them first."""
        if (stored := state.get(prefix + _buffer_name(MANIFEST))) is not None:
            names = files.asset_names(files.decode_manifest(as_array(stored).tobytes()))
            keys = {name: prefix + _buffer_name(name) for name in [MANIFEST, *names]}
            if missing := [key for key in keys.values() if key not in state]:
                raise FormatError(f"The state lacks {missing[0]}.", remedy="Load all of it.")
            self._buffers.clear()
            self._traces = {}
            self._adopt({name: state[key].clone() for name, key in keys.items()})
        super()._load_from_state_dict(state, prefix, *rest)


def _builds_on(manifest: Json, device: str) -> list[int]:
    """In the order of their graphs."""
    return [at for at, build in enumerate(manifest["builds"]) if build["device"] == device]


def load_torch(folder: PathLike, device: Any = None) -> CompiledModule:
    """Read a folder that `export` wrote. It holds native code: load only what you would run."""
    module = CompiledModule(files.read_folder(folder))
    module._move(module.device if device is None else as_device(device))
    for graph, build in enumerate(module._builds):
        needed = module._runner(graph, folder).executable.devices
        if {*needed} != {HOST.device, module.device}:
            raise FormatError(
                f"{as_path(folder) / files.executable_name(build)} was built for {needed[-1]}, "
                f"but the manifest says {module.device}.",
                remedy="Export the model again.",
            )
    return module
