"""Copying an object for a worker process, with the functions of the user's that it needs."""

import io
import marshal
import sys
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from tensorglass.runtime.core.errors import BadTypeError


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, CodeType):  # cloudpickle would drop its file, which errors name
            return marshal.loads, (marshal.dumps(thing),)
        name = thing.__module__ if isinstance(thing, FunctionType | type) else None
        if name in sys.modules and name != "__main__" and not _can_be_imported(name):
            cloudpickle.register_pickle_by_value(sys.modules[name])
        return super().reducer_override(thing)


def _can_be_imported(module: str) -> bool:
    """One that was loaded by its path, as a test's may be, has to travel whole."""
    package = module.partition(".")[0]
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


def pickled(content: object, what: str) -> bytes:
    """For `cloudpickle.loads`. `what` names the content in an error."""
    try:
        _Pickler(data := io.BytesIO()).dump(content)
    except Exception as error:
        raise BadTypeError(
            f"{what} cannot be copied to a worker process: {error}.",
            remedy="Keep widgets, locks, open files and the like out of it.",
        ) from None
    return data.getvalue()
