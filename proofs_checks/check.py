"""The shape of a check, and the search for the modules that hold them."""

import importlib
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import proofs_checks


@dataclass(frozen=True)
class Check:
    """A claim, whether it held when computed, and the numbers that decided it."""

    claim: str
    holds: bool
    detail: str


def discover() -> dict[str, Callable[[], Iterator[Check]]]:
    """The `checks` function of every module in this package that has one, by module name."""
    names = sorted(found.name for found in pkgutil.iter_modules(proofs_checks.__path__))
    modules = {
        name: importlib.import_module(f"proofs_checks.{name}")
        for name in names
        if not name.startswith("_")
    }
    return {name: module.checks for name, module in modules.items() if hasattr(module, "checks")}
