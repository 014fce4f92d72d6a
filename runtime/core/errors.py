"""The errors that Tensorglass raises on purpose.

Each one is also the built-in error that fits, so `except ValueError` works as well as
`except tg.Error`.
"""


class Error(Exception):
    """Something that the user can put right: what happened, where, and what to do about it."""

    def __init__(self, cause: str, place: str = "", remedy: str = "") -> None:
        super().__init__(cause, place, remedy)
        self.cause = cause
        self.place = place
        self.remedy = remedy

    def __str__(self) -> str:
        return "\n  ".join(part for part in (self.cause, self.place, self.remedy) if part)


class BadValueError(Error, ValueError):
    """An argument of the right type whose value cannot be used."""


class BadTypeError(Error, TypeError):
    """An argument of the wrong type, or the wrong number of arguments."""


class UnknownNameError(Error, KeyError):
    """A name that nothing is registered or defined under."""


class FormatError(Error, ValueError):
    """A file that is truncated, damaged, of another kind or of an unknown version."""


class FileAccessError(Error, OSError):
    """A file that cannot be read or written."""


class MissingFileError(FileAccessError, FileNotFoundError):
    """A file that does not exist."""


class PackageError(Error, ImportError):
    """An optional package that is missing, broken or too old."""


class OutOfRangeError(Error, IndexError):
    """An index outside its tensor, found while a program ran."""


class DivisionByZeroError(Error, ZeroDivisionError):
    """An integer division by zero, found while a program ran."""


class OutOfMemoryError(Error, MemoryError):
    """A request for more memory than a device can give."""


class DeviceError(Error, RuntimeError):
    """A GPU, its driver or CuPy that is missing, too old or failing."""


class BusyError(Error, RuntimeError):
    """A workspace that another run is using."""


class TooDeepError(BadValueError, RecursionError):
    """A recursion that does not end, or not soon enough."""
