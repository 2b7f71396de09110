"""Imports put off until first use. A worker then starts without xarray, pandas or Zarr."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def on_first_use(package: str, **names: list[str]) -> Callable[[str], Any]:
    """A package's ``__getattr__``, which finds a name in the first module that lists it."""

    def find(name: str) -> Any:
        for module, listed in names.items():
            if name in listed:
                return getattr(import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
