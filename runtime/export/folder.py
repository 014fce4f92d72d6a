"""`exe.export_c`: make every file, then put them all in place."""

import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.core.files import PathLike, as_path, atomic_write, make_folder
from tensorglass.runtime.executable import Executable
from tensorglass.runtime.export.constants import assembly_text, pool_file_name, write_pool
from tensorglass.runtime.export.entry import flatten
from tensorglass.runtime.export.example import example_text, is_unedited
from tensorglass.runtime.export.header import header_text
from tensorglass.runtime.export.interface import interface_of
from tensorglass.runtime.export.linking import link
from tensorglass.runtime.export.names import identifier
from tensorglass.runtime.export.run_function import run_function_text


def export_c(executable: Executable, path: PathLike, name: str, function: str) -> list[Path]:
    folder = as_path(path)
    if not isinstance(name, str):
        raise BadTypeError(f"A name is a string, not {name!r}.", remedy='Write name="model".')
    program = flatten(executable, function)
    interface = interface_of(program, name)
    prefix = interface.prefix
    kernels = {
        f"{prefix}_kernel{number}_{identifier(kernel.name, 'of')}": kernel
        for number, kernel in enumerate(program.kernels)
    }
    symbols = {kernel.name: symbol for symbol, kernel in kernels.items()}
    linked = link(run_function_text(program, interface, symbols), kernels, executable.processor)
    files = {
        f"{prefix}.h": header_text(interface, executable.processor, linked.stack_bytes).encode(),
        f"{prefix}.o": linked.object_code,
        f"{prefix}_constants.S": assembly_text(interface).encode(),
    }
    if _may_replace(folder / "main.c"):
        files["main.c"] = example_text(interface).encode()
    pools = {pool_file_name(interface, f): pool for f, pool in interface.constant_pools.items()}

    make_folder(folder)
    # No draft takes its place until all are written, so a failure leaves the old export whole.
    with ExitStack() as drafts:
        for file_name in [*files, *pools]:
            draft = drafts.enter_context(atomic_write(folder / file_name))
            if file_name in pools:
                write_pool(draft, pools[file_name])
            else:
                draft.write(files[file_name])
            draft.flush()
    return [folder / file_name for file_name in [*files, *pools]]


def _may_replace(example: Path) -> bool:
    with suppress(OSError):
        if example.is_file() and not is_unedited(example.read_bytes()):
            message = f"{example} is yours, so it was kept. Delete it to get a new example."
            warnings.warn(message, stacklevel=4)
            return False
    return True
