"""Checks of options and of optional packages, made before any slow work."""

from importlib import import_module
from math import inf
from numbers import Integral, Real
from typing import Any

from tensorglass.runtime.core.errors import BadValueError, PackageError


def require_count(name: str, value: object, lowest: int = 1) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < lowest:
        raise BadValueError(f"{name} must be a whole number from {lowest} up, but is {value!r}.")


def require_positive(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < inf:
        raise BadValueError(f"{name} must be a number above 0, but is {value!r}.")


def import_extra(package: str, instead: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        remedy = f'Run: pip install "tensorglass[tune]", or {instead}.'
        raise PackageError(f"{package} cannot be imported: {error}.", remedy=remedy) from None
