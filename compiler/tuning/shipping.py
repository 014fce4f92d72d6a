"""Sending a worker what the caller has set up: a fresh process knows none of it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any

import cloudpickle

from tensorglass.compiler.driver.pickling import pickled
from tensorglass.compiler.passes.infrastructure.config import read_config
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.registry import register_pass, users_passes
from tensorglass.compiler.target import Targets
from tensorglass.compiler.target.backends import BACKENDS
from tensorglass.runtime.core.devices import BUILT_IN_KINDS, DEVICE_KINDS


@dataclass(frozen=True)
class Parcel:
    """Something to send, with the devices and the build functions of its targets."""

    data: bytes

    @staticmethod
    def of(content: object, targets: Targets, what: str) -> "Parcel":
        kinds = [each.kind for each in targets.given]
        own = {k: (DEVICE_KINDS[k], BACKENDS[k]) for k in kinds if k not in BUILT_IN_KINDS}
        return Parcel(pickled((own, content), what))

    def open(self) -> Any:
        own, content = cloudpickle.loads(self.data)
        for kind, (device, backend) in own.items():
            DEVICE_KINDS[kind], BACKENDS[kind] = device, backend
        return content


def packed_context(overrides: Mapping[str, Any]) -> bytes:
    """The current context, and the user's passes that its own passes require by name."""
    context, checked = copy(PassContext.current()), read_config(overrides)
    context.config = {**context.config, **{key: checked[key] for key in overrides}}
    for instrument in context.instruments:
        pickled(instrument, f"The instrument {type(instrument).__name__}")
    pending = [
        each for key in ("add_lower_pass", "add_graph_pass") for _, each in context.config[key]
    ]
    known, required = users_passes(), {}
    while pending:
        for name in pending.pop().info.required:
            if name in known and name not in required:
                required[name] = known[name]
                pending.append(known[name])
    return pickled((context, required), "The PassContext")


def unpacked_context(data: bytes) -> PassContext:
    context: PassContext
    context, required = cloudpickle.loads(data)
    for name, pass_ in required.items():
        register_pass(name, pass_, is_builtin=False)
    return context
