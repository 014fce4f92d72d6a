"""Compiling a module's graphs for one more device."""

from collections.abc import Sequence

from tensorglass.compiler.driver import build
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.frontends.pytorch.tensors import as_torch
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.pytorch.assets import MANIFEST, Assets, encode_manifest, executable_name
from tensorglass.compiler.pytorch.options import context_for
from tensorglass.compiler.pytorch.signatures import Json
from tensorglass.compiler.pytorch.tuning import Tuning
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.devices import Device


def build_for(
    device: Device,
    target: Target,
    modules: Sequence[IRModule],
    manifest: Json,
    tuning: Tuning | None = None,
) -> tuple[Assets, dict[int, Trace]]:
    """The new executables, and a manifest that has them too. With `debug`, their traces."""
    builds, assets, traces = list(manifest["builds"]), {}, {}
    for number, module in enumerate(modules):
        with context_for(device, manifest["precision"], manifest["layout"]):
            records = tuning.records_for(module, target) if tuning else None
            if manifest["debug"]:
                traces[len(builds)] = build.trace(module, target, records=records)
                executable = traces[len(builds)].executable
            else:
                executable = build.compile(module, target, records=records)
        assets[executable_name(len(builds))] = as_torch(executable.to_bytes())
        builds.append({"graph": number, "device": str(device), "target": target.description})
    assets[MANIFEST] = encode_manifest({**manifest, "builds": builds, "device": str(device)})
    return assets, traces
