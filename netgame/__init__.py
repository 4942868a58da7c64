"""Measure and reduce how much of a social network leaks from published behaviour.

Names load on first use, so that importing netgame does not import JAX, SciPy or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from netgame.core.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from netgame._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        # `from netgame import core` asks here first, and must not load everything else.
        if name == "__all__" or not (name.startswith("_") or _is_subpackage(name)):
            api = import_module("netgame._api")
            if name == "__all__" or name in api.__all__:
                return getattr(api, name)
        if _is_subpackage(name):
            return import_module(f"netgame.{name}")
        raise AttributeError(f"module 'netgame' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*import_module("netgame._api").__all__, "__version__"]


def _is_subpackage(name: str) -> bool:
    from pathlib import Path

    return (Path(__file__).parent / name / "__init__.py").is_file()
