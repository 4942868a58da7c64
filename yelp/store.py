"""Finished steps on disk, so that an interrupted study goes on where it stopped."""

import hashlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

Result = dict[str, Any]  # arrays, and values that JSON can hold

_RECORD = "record.json"


@dataclass(frozen=True)
class Store:
    """A file for each step, holding its result and a digest of all that it depends on."""

    folder: Path
    say: Callable[[str], None]

    def step(self, name: str, depends_on: object, compute: Callable[[], Result]) -> Result:
        """The stored result if it was made from the same things, else a new one."""
        path = self.folder / (name.lower().replace(" ", "-") + ".npz")
        key = digest(repr((name, depends_on)))
        if (stored := _load(path, key)) is not None:
            self.say(f"{name}: already done")
            return stored
        self.say(f"{name} ...")
        result = compute()
        arrays: Result = {k: v for k, v in result.items() if isinstance(v, np.ndarray)}
        values = {k: v for k, v in result.items() if k not in arrays}
        arrays[_RECORD] = json.dumps({"key": key, "values": values}, default=lambda x: x.tolist())
        with whole_file(path) as stream:
            np.savez(stream, **arrays)
        # Read back, so that a fresh run and a resumed one go on from the same thing.
        return _load(path, key) or result


def digest(*parts: str | np.ndarray) -> str:
    """A SHA-256 of texts and arrays."""
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(np.ascontiguousarray(part).tobytes()).digest())
    return total.hexdigest()


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """A binary file that takes the name `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _load(path: Path, key: str) -> Result | None:
    try:
        with path.open("rb") as stream, np.load(stream) as stored:
            record: Mapping[str, Any] = json.loads(stored[_RECORD].item())
            if record["key"] != key:
                return None
            return {**record["values"], **{k: stored[k] for k in stored.files if k != _RECORD}}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
