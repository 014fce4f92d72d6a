"""The keys of `PassContext(config=...)`. Each is registered with a type and a default."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from tensorglass.runtime.core.errors import BadTypeError, UnknownNameError


@dataclass(frozen=True)
class ConfigKey:
    type: type
    default: Any
    description: str
    # Checks a value of the right type more closely, and returns it in its stored form.
    read: Callable[[Any], Any] | None = None


_keys: dict[str, ConfigKey] = {}
_defaults: dict[str, Any] = {}


def register_config(
    key: str,
    type: type,
    default: Any,
    description: str = "",
    *,
    read: Callable[[Any], Any] | None = None,
) -> None:
    """Declare an option, which passes then find in `context.config[key]`."""
    declared = ConfigKey(type, default, description, read)
    _defaults[key] = None if default is None else _checked(key, declared, default)
    _keys[key] = declared


def describe_configs() -> dict[str, dict[str, Any]]:
    return {
        name: {"type": key.type.__name__, "default": key.default, "description": key.description}
        for name, key in sorted(_keys.items())
    }


def read_config(config: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """Check the given options. The result has a value for every registered key."""
    if not isinstance(config, Mapping | None):
        raise BadTypeError(f"config must be a dict, but got {config!r}.", remedy=_valid_keys())
    given = {}
    for name, value in (config or {}).items():
        if name not in _keys:
            raise UnknownNameError(f"There is no config key {name!r}.", remedy=_valid_keys())
        given[name] = _checked(name, _keys[name], value)
    return MappingProxyType(ChainMap(given, _defaults))


def _checked(name: str, key: ConfigKey, value: Any) -> Any:
    also_accepted: dict[type, type] = {float: int, list: tuple, tuple: list}
    is_accepted = isinstance(value, (key.type, also_accepted.get(key.type, key.type)))
    # Python counts True as a number, but nobody who writes it means 1.
    if not is_accepted or (isinstance(value, bool) and key.type in (int, float)):
        raise BadTypeError(
            f"The config key {name!r} takes a value of type {key.type.__name__}, "
            f"but got {value!r}.",
            remedy=_valid_keys(),
        )
    return key.read(value) if key.read else value


def _valid_keys() -> str:
    listed = (f"{name} ({key.type.__name__})" for name, key in sorted(_keys.items()))
    return f"The valid keys are: {', '.join(listed)}."
