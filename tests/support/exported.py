"""Link an exported model with gcc and run it, knowing only what its header says."""

import re
import subprocess
from pathlib import Path

import numpy as np
from support import aarch64
from support.native import assert_close, floats

import tensorglass as tg
from tensorglass.compiler.interpreter.graphs import leaves_of

STRICT = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
MEMORY_FUNCTIONS = {"memcpy", "memmove", "memset"}
LIBM = {
    name + suffix
    for names in ("exp log pow sin cos atan", "sqrt tanh erf fmod floor ceil rint")
    for name in names.split()
    for suffix in ("", "f")
}

CONV_NET = """
@graph
def main(image: f32[1, 3, 20, 20]):
    a = relu(conv(image, const("first"), padding=1))
    b = max_pool(a, window=2)
    c = relu(conv(b, const("second"), padding=1) + b)
    d = average_pool(c, window=2)
    return softmax(matmul(reshape(d, (1, 400)), const("dense")))
"""


class RunError(Exception):
    """Its arguments are the status, the value, the limit and the message."""


def conv_net():
    shapes = {"first": (16, 3, 3, 3), "second": (16, 16, 3, 3), "dense": (400, 10)}
    return tg.parse(CONV_NET, {name: floats(*shape) / 9 for name, shape in shapes.items()})


def tool(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def gcc(folder, *arguments):
    aarch64.require_tools(["gcc", "nm"], "gcc and libc6-dev")
    tool(folder, "gcc", *arguments, "-lm", "-o", "program")
    return str(folder / "program")


def symbols(path, *flags, nm="nm"):
    return set(tool(path.parent, nm, "--format=just-symbols", *flags, path.name).decode().split())


def macros(folder):
    text = (folder / "model.h").read_text()
    return {name: int(value) for name, value in re.findall(r"#define MODEL_(\w+) (\d+)", text)}


class Exported:
    def __init__(self, executable, folder):
        executable.export_c(folder)
        self.folder, self.header = folder, (folder / "model.h").read_text()
        self.command = [str(folder / "program")]
        flags = [*self.lists(), f"-I{folder}", "-Wl,-z,now"]
        if "model_map_inputs" in self.header:
            flags.append("-DIO_IN_WORKSPACE")
        sources = [Path(__file__).with_name("export_driver.c"), "model.o", "model_constants.S"]
        if executable.processor == tg.Target(aarch64.TARGET).processor:
            aarch64.require_aarch64_tools()
            tool(folder, aarch64.COMPILER, *flags, *sources, "-lm", "-o", "program")
            self.command = [aarch64.QEMU, *aarch64.QEMU_OPTIONS, *self.command]
        else:
            gcc(folder, *flags, *sources)
        assert symbols(folder / "model.o", "--undefined-only") <= MEMORY_FUNCTIONS | LIBM
        assert symbols(folder / "model.o", "--defined-only", "--extern-only") == {"model_run"}

    def fields(self, struct, kind=r".*"):
        body = re.search(rf"{{([^{{]*)}} model_{struct};", self.header)[1]
        return re.findall(rf"(?m)^ *{kind} \*(\w+);", body)

    def lists(self):
        lists = {
            "WORKSPACES": self.fields("pools", "void"),
            "CONSTANTS": re.findall(r"model_(\w+)_data\[", self.header),
            "INPUTS": self.fields("inputs"),
            "OUTPUTS": self.fields("outputs"),
        }
        for name, fields in lists.items():
            yield f"-D{name}=" + " ".join(f"X({field}, {field.upper()})" for field in fields)

    def run(self, *inputs, like=()):
        """Return the outputs, as arrays of the types of `like`."""
        given = b"".join(np.asarray(each).tobytes() for each in leaves_of(inputs))
        done = subprocess.run(self.command, input=given * 2, capture_output=True, timeout=300)
        assert 0 <= done.returncode < 100, done.stderr
        if done.returncode:
            value, limit, message = done.stderr.decode().split(" ", 2)
            raise RunError(done.returncode, int(value), int(limit), message)
        outputs, at = [], 0
        for each in like:
            outputs.append(
                np.frombuffer(done.stdout, each.dtype, each.size, at).reshape(each.shape)
            )
            at += each.nbytes
        assert done.stdout == done.stdout[:at] * 2, "The garbage changed a result."
        return tuple(outputs)

    def assert_agrees(self, module, *inputs):
        expected = tuple(map(np.asarray, leaves_of(tg.interpret(module, *inputs))))
        assert_close(self.run(*inputs, like=expected), expected)
