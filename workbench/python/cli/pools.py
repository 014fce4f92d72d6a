"""Memory pools, as the command line describes them: `--pool sram,size_cap=64K,alignment=16`."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # A saved executable runs without the compiler.
    from tensorglass.compiler.passes.memory.pools import Pools

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}


def add_pool_flags(parser: ArgumentParser) -> None:
    for flag, contents in [("--pool", "intermediates"), ("--constant-pool", "weights")]:
        parser.add_argument(
            flag,
            type=_pool_options,
            action="append",
            metavar="NAME[,OPTION...]",
            help=f"a pool for {contents}, such as sram,size_cap=64K; repeat in order of preference",
        )
    parser.add_argument(
        "--pool-algorithm", metavar="NAME", help="that packs the pools (default: hill_climb)"
    )


def pools_of(arguments: Namespace) -> "Pools":
    from tensorglass.compiler.passes.memory import pools

    workspace = pools.WorkspaceMemoryPools(
        [pools.PoolInfo(**options) for options in arguments.pool or ()],
        algorithm=arguments.pool_algorithm or pools.WorkspaceMemoryPools.algorithm,
        io_in_workspace=getattr(arguments, "io_in_workspace", False),  # only `compile` has it
    )
    constants = [pools.PoolInfo(**options) for options in arguments.constant_pool or ()]
    return pools.Pools(workspace, pools.ConstantMemoryPools(constants))


def _pool_options(text: str) -> dict[str, Any]:
    """The arguments of a PoolInfo."""
    name, *settings = (part.strip() for part in text.split(","))
    if not name or "=" in name:
        raise ArgumentTypeError(f"{text!r} does not start with a name, as sram,size_cap=64K does")
    options: dict[str, Any] = {"name": name}
    for setting in settings:
        match [part.strip() for part in setting.split("=")]:
            case [key, *_] if key in options:
                raise ArgumentTypeError(f"{text!r} gives the {key} twice")
            case [("size_cap" | "alignment") as key, size]:
                options[key] = _byte_count(size)
            case ["device", device]:
                options["device"] = device
            case ["external"]:
                options["external"] = True
            case _:
                known = "size_cap=BYTES, alignment=BYTES, device=NAME and external"
                raise ArgumentTypeError(f"{setting!r} is no option of a pool. They are {known}")
    return options


def _byte_count(text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,20})([KMG]?)", text.upper())):
        raise ArgumentTypeError(f"{text!r} is not a number of bytes, such as 65536, 64K or 2M")
    return int(match[1]) * _UNITS[match[2]]
