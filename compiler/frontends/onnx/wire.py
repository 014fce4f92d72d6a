"""Just enough of the protobuf wire format to find the weights in a file without copying them.

A message is a run of fields. Each starts with a variable-length integer that holds the field's
number and its wire type; text, bytes and nested messages then give their length and their data.
"""

from google.protobuf.message import DecodeError

_VARIABLE, _LENGTH_PREFIXED = 0, 2
_FIXED_LENGTHS = {1: 8, 5: 4}


class TruncatedError(DecodeError):
    """The message ends inside a field."""


def take_field(message: memoryview, wanted: int) -> tuple[bytes, list[memoryview]]:
    """Split a message into a copy without the field numbered `wanted`, and views of that field."""
    rest = bytearray()
    taken = []
    position = 0
    while position < len(message):
        start = position
        tag, position = _read_integer(message, position)
        number, wire_type = divmod(tag, 8)
        if number == 0:
            raise DecodeError("a field has no number")
        if wire_type == _VARIABLE:
            length, (_, position) = 0, _read_integer(message, position)
        elif wire_type == _LENGTH_PREFIXED:
            length, position = _read_integer(message, position)
        elif wire_type in _FIXED_LENGTHS:
            length = _FIXED_LENGTHS[wire_type]
        else:
            raise DecodeError("a field has an unknown wire type")
        position += length
        if position > len(message):
            raise TruncatedError
        if (number, wire_type) == (wanted, _LENGTH_PREFIXED):
            taken.append(message[position - length : position])
        else:
            rest += message[start:position]
    return bytes(rest), taken


def _read_integer(message: memoryview, position: int) -> tuple[int, int]:
    """Seven bits to a byte, lowest first; a byte's top bit says that more follow."""
    value = 0
    for count, byte in enumerate(message[position : position + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, position + count + 1
    raise TruncatedError
