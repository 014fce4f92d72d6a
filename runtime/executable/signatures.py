"""The builtins that bytecode may call: their names, and their arguments in order.

A size is an immediate or a register, and a tensor is a register or a constant. A text is an
immediate string. An argument written `*kind` stands for any number of that kind.
"""

from enum import StrEnum


class Builtin(StrEnum):
    signature: tuple[str, ...]

    def __new__(cls, name: str, signature: str = "") -> "Builtin":
        member = str.__new__(cls, name)
        member._value_ = name
        member.signature = tuple(signature.split())
        return member

    # (bytes) -> a workspace, 64-byte aligned
    ALLOC_WORKSPACE = "vm.alloc_workspace", "size"
    # (name of one of the executable's pools) -> that workspace, which the application may own
    OPEN_POOL = "vm.open_pool", "text"
    # (workspace, byte offset, dtype, *dimensions) -> a tensor within the workspace
    TENSOR_AT = "vm.tensor_at", "register size dtype *size"
    # (dtype, *dimensions) -> a tensor with storage of its own, which is returned without a copy
    ALLOC_TENSOR = "vm.alloc_tensor", "dtype *size"
    # (bytes) -> a tensor of that many u8 zeros
    ALLOC_STORAGE = "vm.alloc_storage", "size"
    # (tensor, byte offset, dtype, tensor of dimensions) -> a view of some of its bytes
    TENSOR_IN = "vm.tensor_in", "tensor size dtype tensor"
    # (register): empty the register. Storage is freed once no tensor refers to it.
    RELEASE = "vm.release", "register"
    # (value) -> that same value: joins two branches, or loads a constant or an immediate
    MOVE = "vm.move", "value"
    # (tensor, *dimensions) -> a view of the same elements
    RESHAPE = "vm.reshape", "tensor *size"
    # (tensor, tensor of dimensions, of which one may be -1) -> a view of the same elements
    RESHAPE_BY = "vm.reshape_by", "tensor tensor"
    # (tensor) -> a copy with storage of its own
    COPY = "vm.copy", "tensor"
    # (tensor or tuple, device such as "cpu:1" or "cpu:1/A") -> a copy in that memory
    COPY_TO_DEVICE = "vm.copy_to_device", "tensor device"
    # (tensor, device, tensor of the same shape in that memory) -> the latter, now a copy
    COPY_INTO = "vm.copy_into", "tensor device register"

    # (tensor, axis) -> the length of that axis: how bytecode learns the value of a symbol
    DIMENSION = "vm.dimension", "tensor size"
    # (tensor, flat index) -> that element of an integer or boolean tensor, as a size
    READ_SIZE = "vm.read_size", "tensor size"
    # () -> how many times this machine has called it before
    TICK = "vm.tick", ""
    # (left, right) -> a size. Division rounds down.
    ADD = "vm.add", "size size"
    SUB = "vm.sub", "size size"
    MUL = "vm.mul", "size size"
    FLOORDIV = "vm.floordiv", "size size"
    MOD = "vm.mod", "size size"
    MIN = "vm.min", "size size"
    MAX = "vm.max", "size size"
    # (actual, relation, expected, message): raise the message unless the relation holds.
    # "{actual}" and "{expected}" in the message stand for the two sizes.
    CHECK_SIZE = "vm.check_size", "size relation size text"

    # (*values) -> a tuple
    MAKE_TUPLE = "vm.make_tuple", "*value"
    # (tuple, index) -> that field
    TUPLE_ITEM = "vm.tuple_item", "register size"
    # (bytecode function, *values for its first parameters) -> a closure
    MAKE_CLOSURE = "vm.make_closure", "function *value"
    # (closure, *values for the other parameters) -> what its function returns
    INVOKE_CLOSURE = "vm.invoke_closure", "register *value"
    # (name, dtype, rank, *arguments) -> a copy of what the registered function returns when it
    # is called with NumPy arrays. The bytecode then reads or checks the result's dimensions.
    CALL_REGISTERED = "vm.call_registered", "text dtype size *value"


DEVICE_COPIES = (Builtin.COPY_TO_DEVICE, Builtin.COPY_INTO)
COPIES = (Builtin.COPY, *DEVICE_COPIES)

BUILTINS: dict[str, Builtin] = {builtin.value: builtin for builtin in Builtin}

RELATIONS = ("==", "!=", "<", "<=", ">", ">=")
