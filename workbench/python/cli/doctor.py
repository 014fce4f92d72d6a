"""The `doctor` command: describe the installation, and prove that it works."""

import json
import platform
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

from tensorglass.runtime.core.errors import Error

_PACKAGES = ("tensorglass", "numpy", "llvmlite", "onnx", "jupyterlab", "anywidget", "matplotlib")
_TOLERANCE = 1e-4


def check_installation(arguments: Namespace) -> None:
    # Each check imports what it needs, so that one broken package does not hide the others.
    checks: dict[str, Callable[[], str]] = {
        "python": lambda: f"{platform.python_version()} on {platform.system()}",
        **{package: partial(version, package) for package in _PACKAGES},
        "processor": _processor,
        "threads": _threads,
        "cache": _cache,
        "compiler": partial(_compile_and_run, "cpu"),
        "simulator": partial(_compile_and_run, "gpusim"),
        "cuda": _cuda,
        "explorer": _explorer,
        "extension": _extension,
    }
    failed = []
    for name, check in checks.items():
        try:
            finding = check()
        except Exception as error:  # Whatever is wrong, reporting it is this command's job.
            finding = f"FAILED: {type(error).__name__}: {error}"
            failed.append(name)
        print(f"{name:<12} {finding}", flush=True)
    if failed:
        raise Error(f"These checks failed: {', '.join(failed)}.")


def _processor() -> str:
    from tensorglass.compiler.target import Target

    target = Target("cpu")
    processor = target.processor
    return f"{processor.name} ({processor.triple}), {8 * target.vector_bytes}-bit vectors"


def _threads() -> str:
    from tensorglass.runtime.cpu.thread_pool import default_thread_count

    return str(default_thread_count())


def _cache() -> str:
    from tensorglass.compiler.codegen.disk_cache import cache_folder

    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        return f"{folder} cannot be written ({error.strerror}); set TENSORGLASS_CACHE to another"
    return str(folder)


def _cuda() -> str:
    """Having no CuPy is no fault. With it, a GPU is expected to work."""
    from tensorglass.runtime.core.devices import cuda
    from tensorglass.runtime.cuda.discovery import find_card, load_cupy

    if sys.modules.get("cupy") is None and find_spec("cupy") is None:
        return "absent: for an NVIDIA GPU, install tensorglass[cuda12] or tensorglass[cuda13]"
    card = find_card(cuda(0))
    return f"{_compile_and_run(card.target)}, on {card}, with CuPy {load_cupy().__version__}"


def _compile_and_run(target: str) -> str:
    from tensorglass.compiler.driver.build import compile
    from tensorglass.compiler.interpreter import interpret
    from tensorglass.runtime.cuda.arrays import on_host
    from tensorglass.runtime.vm import VirtualMachine
    from tensorglass.workbench.examples import stroke_classifier, stroke_images

    module, images = stroke_classifier(), stroke_images()
    executable = compile(module, target)
    result = on_host(VirtualMachine(executable, executable.devices)["main"](images))
    error = abs(result - interpret(module, images)).max()
    if not error <= _TOLERANCE:
        raise Error(f"The compiled example differs from the interpreter by {error:.1e}.")
    return f"ok: the compiled example agrees with the interpreter to {error:.1e}"


def _explorer() -> str:
    from tensorglass.workbench.examples import stroke_classifier
    from tensorglass.workbench.widgets.explorer import explore

    return f"ok: {len(explore(stroke_classifier()).trace.steps)} steps"


def _extension() -> str:
    from jupyter_core.paths import jupyter_path
    from jupyterlab_server.config import get_static_page_config

    remedy = "Install Tensorglass with pip into the environment that runs JupyterLab."
    folders = (Path(each, "tensorglass") for each in jupyter_path("labextensions"))
    folder = next((each for each in folders if (each / "package.json").exists()), None)
    if folder is None:
        raise Error("JupyterLab cannot find the extension.", remedy=remedy)
    package = json.loads((folder / "package.json").read_text(encoding="utf-8"))
    if not (folder / package["jupyterlab"]["_build"]["load"]).exists():
        raise Error(f"The extension in {folder} is incomplete.", remedy=remedy)
    if package["version"] != version("tensorglass"):
        raise Error(f"The extension in {folder} is version {package['version']}.", remedy=remedy)
    if get_static_page_config(level="all").get("disabledExtensions", {}).get("tensorglass"):
        return "disabled: run `jupyter labextension enable tensorglass` to use it"
    return f"ok: {folder}"
