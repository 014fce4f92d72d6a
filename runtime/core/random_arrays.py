"""Made-up arrays, for running a program without data."""

from collections.abc import Sequence

import numpy as np

from tensorglass.runtime.core.dtypes import Array, is_float, to_numpy
from tensorglass.runtime.core.errors import OutOfMemoryError

# A program does not say what its integers are for, so these are tried in turn. Zero indexes even
# a table of one row, and one is a safe divisor.
SAFE_INTEGERS = ((0, 1), (0,), (1,))


def random_array(
    shape: Sequence[int], dtype: str, integers: Sequence[int], random: np.random.Generator
) -> Array:
    """Floats are standard normal. Other dtypes are drawn from `integers`."""
    try:
        if is_float(dtype):
            return np.asarray(random.standard_normal(shape), to_numpy(dtype))
        return np.asarray(random.choice(integers, shape)).astype(to_numpy(dtype))
    except (MemoryError, OverflowError, ValueError):
        raise OutOfMemoryError(
            f"{dtype}{list(shape)} does not fit in memory.", remedy="Use smaller shapes."
        ) from None
