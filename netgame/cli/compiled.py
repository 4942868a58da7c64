"""The folder in which the command line keeps JAX's compiled programs between runs."""

import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

# What JAX warns of when a kill or a full disk has cut a file short. It never replaces that file.
_DAMAGED = re.compile(r"Error (?:reading|writing) persistent compilation cache entry for '(.+?)'")


def keep_compiled_programs() -> None:
    """In JAX's own cache, in a folder that only this user can read. JAX's variables override it."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError, RuntimeError):  # a read-only or missing home costs only time
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "netgame")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
            _delete_when_damaged(folder)


def _delete_when_damaged(folder: Path) -> None:
    """In place of the warning, delete that program's files. JAX then compiles and saves it anew."""
    show = warnings.showwarning

    def delete_or_show(message: Warning | str, *details: Any, **options: Any) -> None:
        if damaged := _DAMAGED.match(str(message)):
            for file in folder.glob(f"{damaged[1]}-*"):
                with suppress(OSError):
                    file.unlink()
        else:
            show(message, *details, **options)

    warnings.filterwarnings("always", _DAMAGED.pattern)
    warnings.showwarning = delete_or_show
