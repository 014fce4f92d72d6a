"""The C header: the pools' sizes, the structs of pointers, and the run function."""

from string import Template

from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.export.interface import Interface, Port, Status
from tensorglass.runtime.export.names import in_comment
from tensorglass.runtime.export.program import Region

_HEADER = Template("""\
/* A model exported by Tensorglass for $processor.
   It uses no heap, no threads and no writable memory of its own.
   Tensors are dense and row-major, and a bool is a byte that holds 0 or 1. */
#ifndef ${PREFIX}_EXPORTED_H
#define ${PREFIX}_EXPORTED_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most stack that ${prefix}_run takes, not counting the C library's functions. */
#define ${PREFIX}_STACK_BYTES $stack_bytes

$macros

$structs

enum {
$statuses
};

typedef struct {
    int64_t value, limit; /* for a bad index: the index, and the length of the axis */
    const char *message;
} ${prefix}_failure;

/* Returns ${PREFIX}_OK, or another status. Then it also fills in `failure`, unless that is null.
   What it writes must overlap nothing else that it is given. */
int ${prefix}_run($parameters,
    ${prefix}_failure *failure);
$maps
#ifdef __cplusplus
}
#endif

#endif
""")

_MAP = Template("""
/* $remark */
static inline ${prefix}_$struct ${prefix}_map_$struct(const ${prefix}_pools *pools) {
    ${prefix}_$struct mapped = {
$addresses
    };
    (void)pools;
    return mapped;
}
""")


def header_text(interface: Interface, processor: Processor, stack_bytes: int) -> str:
    prefix, ports = interface.prefix, interface.inputs | interface.outputs
    macros = [_pool_macros(interface, field, pool) for field, pool in interface.pools.items()]
    macros += [_port_macros(interface, field, port) for field, port in ports.items()]
    pools = [f"{_const(pool)}void *{field};" for field, pool in interface.pools.items()]
    inputs, outputs = (
        [f"{_const(port.tensor.region)}{port.c_type} *{field};" for field, port in each.items()]
        for each in (interface.inputs, interface.outputs)
    )
    structs = {"pools": pools, "inputs": inputs, "outputs": outputs}
    return _HEADER.substitute(
        prefix=prefix,
        PREFIX=interface.macro(),
        processor=in_comment(f"{processor.name} ({processor.triple})"),
        stack_bytes=stack_bytes,
        macros="\n\n".join(macros),
        structs="\n\n".join(_struct(f"{prefix}_{name}", each) for name, each in structs.items()),
        statuses=",\n".join(f"    {interface.macro(each.name)} = {each.value}" for each in Status),
        parameters=", ".join(f"const {prefix}_{name} *{name}" for name in interface.arguments),
        maps=_maps(interface) if interface.io_in_workspace else "",
    )


def _const(region: Region) -> str:
    return "const " if region.kind in ("constant", "input") else ""


def _struct(name: str, fields: list[str]) -> str:
    lines = [f"    {field}" for field in fields or ["char unused; /* C has no empty structs */"]]
    return "\n".join(["typedef struct {", *lines, f"}} {name};"])


def _pool_macros(interface: Interface, field: str, pool: Region) -> str:
    remark = "" if pool.size else " It is empty, so its pointer may be null."
    lines = [
        f"/* The {pool.kind} pool {in_comment(pool.name)}.{remark} */",
        f"#define {interface.macro(field, 'bytes')} {pool.size}",
        f"#define {interface.macro(field, 'alignment')} {pool.alignment}",
    ]
    if field in interface.constant_pools:
        symbol, source = interface.data_symbol(field), f"{interface.prefix}_constants.S"
        lines.append(f"extern const unsigned char {symbol}[]; /* in {source} */")
    return "\n".join(lines)


def _port_macros(interface: Interface, field: str, port: Port) -> str:
    role, tensor = "input" if field in interface.inputs else "output", port.tensor
    return (
        f"/* The {role} {in_comment(port.name)}: {tensor.dtype}{list(tensor.shape)}. */\n"
        f"#define {interface.macro(field, 'elements')} {tensor.elements}"
    )


def _maps(interface: Interface) -> str:
    fields = {pool: field for field, pool in interface.pools.items()}

    def address(port: Port) -> str:
        base = f"(unsigned char *)pools->{fields[port.tensor.region]}"
        return f"        ({port.c_type} *)({base} + {port.tensor.offset}),"

    return "".join(
        _MAP.substitute(
            prefix=interface.prefix,
            struct=struct,
            remark=remark,
            addresses="\n".join(map(address, ports.values())) or "        0",
        )
        for struct, ports, remark in [
            ("inputs", interface.inputs, "Write these before each run, which may overwrite them."),
            ("outputs", interface.outputs, "These last until the workspace is next written."),
        ]
    )
