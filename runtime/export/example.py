"""The example `main.c`. Its first line has a checksum of the rest, to tell if it was edited."""

import zlib
from string import Template

from tensorglass.runtime.export.interface import Interface

_EXAMPLE = Template("""\
/* Build and run:
       cc main.c $prefix.o ${prefix}_constants.S -lm -o example
       ./example [a file of raw elements for each input]
   Inputs without a file are zeros. */
#include <stdio.h>
#include <string.h>

#include "$prefix.h"

$arrays

static int fill(void *input, size_t bytes, int argc, char **argv, int position) {
    memset(input, 0, bytes);
    if (position >= argc) return 1;
    FILE *file = fopen(argv[position], "rb");
    int fits = file && fread(input, 1, bytes, file) == bytes && fgetc(file) == EOF;
    if (file) fclose(file);
    if (!fits) fprintf(stderr, "%s is no file of %ld bytes.\\n", argv[position], (long)bytes);
    return fits;
}

#define SHOW(field, elements) do { \\
    printf(#field ":"); \\
    for (long i = 0; i < elements && i < 8; i++) printf(" %g", (double)outputs.field[i]); \\
    printf(elements > 8 ? " ...\\n" : "\\n"); \\
} while (0)

int main(int argc, char **argv) {
$body
    return 0;
}
""")


def example_text(interface: Interface) -> str:
    arrays = [
        f"static _Alignas({interface.macro(field, 'alignment')}) unsigned char "
        f"{field}_array[{interface.macro(field, 'bytes')}];"
        for field, pool in interface.pools.items()
        if pool.kind == "workspace" and pool.size
    ]
    ports = {} if interface.io_in_workspace else interface.inputs | interface.outputs
    for field, port in ports.items():
        length = interface.macro(field, "elements") if port.tensor.elements else "1"
        arrays.append(f"static {port.c_type} {field}_array[{length}];")
    body = "\n".join(f"    {line}".rstrip() for line in _statements(interface))
    text = _EXAMPLE.substitute(prefix=interface.prefix, arrays="\n".join(arrays), body=body)
    return _first_line(text.encode()) + text


def is_unedited(example: bytes) -> bool:
    first, newline, rest = example.partition(b"\n")
    return first + newline == _first_line(rest).encode()


def _first_line(rest: bytes) -> str:
    checksum = zlib.crc32(rest)
    return f"/* An example. Once you edit it, a new export leaves it alone. ({checksum:08x}) */\n"


def _statements(interface: Interface) -> list[str]:
    prefix = interface.prefix
    memory = {f: f"{f}_array" if pool.size else "NULL" for f, pool in interface.pools.items()}
    memory |= {field: interface.data_symbol(field) for field in interface.constant_pools}
    lines = [f"{prefix}_pools pools = {_initialiser(memory)};"]
    for struct, ports in [("inputs", interface.inputs), ("outputs", interface.outputs)]:
        value = _initialiser({field: f"{field}_array" for field in ports})
        if interface.io_in_workspace:
            value = f"{prefix}_map_{struct}(&pools)"
        lines.append(f"{prefix}_{struct} {struct} = {value};")
    for position, (field, port) in enumerate(interface.inputs.items(), start=1):
        array = f"inputs.{field}" if interface.io_in_workspace else f"{field}_array"
        size = f"{interface.macro(field, 'elements')} * sizeof({port.c_type})"
        lines.append(f"if (!fill({array}, {size}, argc, argv, {position})) return 2;")
    if not interface.inputs:
        lines.append("(void)argc, (void)argv, (void)fill, (void)inputs;")
    arguments = ", ".join(f"&{name}" for name in [*interface.arguments, "failure"])
    return [
        *lines,
        "",
        f"{prefix}_failure failure;",
        f"if ({prefix}_run({arguments}) != {interface.macro('ok')}) {{",
        '    fprintf(stderr, "%s\\n", failure.message);',
        "    return 1;",
        "}",
        *(f"SHOW({field}, {interface.macro(field, 'elements')});" for field in interface.outputs),
    ]


def _initialiser(values: dict[str, str]) -> str:
    return "{" + (", ".join(f".{field} = {value}" for field, value in values.items()) or "0") + "}"
