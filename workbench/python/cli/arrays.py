"""The files of arrays that commands read and write."""

from collections.abc import Mapping, Sequence

from tensorglass.runtime.core.array_files import load_arrays, save_arrays
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.files import as_path, atomic_write, open_for_reading


def read_arrays(path: str) -> Array | dict[str, Array]:
    """The array of an .npy file, or the named arrays of an .npz."""
    with open_for_reading(path) as file:
        return load_arrays(file, path, "Save arrays of numbers with numpy.save or numpy.savez.")


def write_arrays(path: str, arrays: Mapping[str, Array]) -> None:
    with atomic_write(path) as file:
        save_arrays(file, arrays)


def split_input(text: str) -> tuple[str, str]:
    """The name and the path in `[NAME=]FILE`. Either may hold an equals sign of its own."""
    readings = [("", text)]
    readings += [(text[:at], text[at + 1 :]) for at, letter in enumerate(text) if letter == "="]
    existing = (reading for reading in readings if as_path(reading[1]).exists())
    return next(existing, readings[-1])


def read_inputs(texts: Sequence[str]) -> tuple[list[Array], dict[str, Array]]:
    """The positional and the named arguments that the `--input` flags give."""
    positional: list[Array] = []
    named: dict[str, Array] = {}
    for name, path in map(split_input, texts):
        loaded = read_arrays(path)
        if isinstance(loaded, dict) and name:
            raise BadValueError(f"{path} names its own arrays.", remedy=f"Write --input {path}.")
        arrays = loaded if isinstance(loaded, dict) else {name: loaded}
        for key, array in arrays.items():
            if key in named:
                raise BadValueError(f"The input {key!r} is given twice.", remedy="Drop one.")
            # numpy.savez calls its unnamed arrays arr_0, arr_1 and so on.
            if not key or key == f"arr_{len(positional)}":
                positional.append(array)
            else:
                named[key] = array
    return positional, named
