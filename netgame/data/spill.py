"""`Spill`: a list that lives on disk, for private data that does not fit in memory."""

import errno
import os
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Generic, TypeVar

from netgame.errors import InputError

Held = TypeVar("Held")
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Spill(Generic[Held]):
    """Values in a temporary file that has no name, and that only this user may open.

    The system frees such a file when its process ends, however it ends. So nothing is left after
    an error, Ctrl-C, a closed terminal or a kill. Nobody else can write to it either, which is why
    it may hold pickles.
    """

    def __init__(self, values: Iterable[Held] = ()) -> None:
        self._file = tempfile.TemporaryFile(prefix="netgame-")  # noqa: SIM115
        self._starts: list[int] = []
        weakref.finalize(self, _discard, self._file)
        for value in values:
            self.append(value)

    def append(self, value: Held) -> None:
        """Add a value at the end."""
        try:
            self._starts.append(self._file.seek(0, os.SEEK_END))
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            if error.errno in _FULL:
                raise _no_room(f"the disk filled up ({error.strerror})") from None
            raise

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, position: int) -> Held:
        self._file.seek(self._starts[position])
        value: Held = pickle.load(self._file)
        return value

    def __iter__(self) -> Iterator[Held]:
        return (self[position] for position in range(len(self)))


def require_spill_space(needed: float) -> None:
    """Refuse work whose temporary files would need more bytes than their disk has free."""
    free = shutil.disk_usage(tempfile.gettempdir()).free
    if needed > free:
        raise _no_room(f"they need about {needed / 1e9:,.2f} GB, and {free / 1e9:,.2f} GB is free")


def _no_room(cause: str) -> InputError:
    return InputError(
        f"The table is too large for memory, so its parts go to temporary files in "
        f"{tempfile.gettempdir()}, but {cause}. Nothing was charged. Make room, or set TMPDIR to a "
        "folder on another disk."
    )


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # a full disk cannot take what is still buffered
        file.close()
