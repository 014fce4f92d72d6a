"""A tensor that the user keeps on a device, from one call to the next."""

from dataclasses import dataclass

from tensorglass.runtime.builtins.tensors import Tensor
from tensorglass.runtime.core.devices import Device, Location
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.executable import TensorSpec


@dataclass(frozen=True)
class DeviceTensor:
    """An array that is on its device already, so that a call need not move it there."""

    location: Location
    tensor: Tensor

    @property
    def device(self) -> Device:
        return self.location.device

    def numpy(self) -> Array:
        """Return a copy, on the host."""
        return self.tensor.numpy().copy()

    def __repr__(self) -> str:
        return f"<{TensorSpec(self.tensor.dtype, self.tensor.shape)} on {self.location}>"
