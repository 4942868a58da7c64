"""Files that cannot be made again: they appear together, survive a crash and replace nothing."""

import hashlib
import os
import re
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from netgame.core.errors import InputError, NetgameError
from netgame.io.atomic import PathLike

_PLACEHOLDER = re.compile(r"\.netgame-[0-9a-f]{16}\.done/[^/]+")


def sha256_of(path: PathLike) -> str:
    """The SHA-256 of a file's bytes, in hexadecimal."""
    try:
        with Path(path).open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def sync_folders(folder: Path) -> None:
    """Make the names in `folder`, and the way to it, survive a power cut."""
    for place in (folder, *folder.parents):
        with _opened(place) as descriptor:
            if descriptor is not None and os.access(place, os.W_OK):
                os.fsync(descriptor)


def taken(folder: Path, names: Collection[str]) -> list[str]:
    """Those of `names` that are in use in `folder`. A killed run's dead links do not count."""
    return [n for n in names if os.path.lexists(folder / n) and not _is_dead_link(folder / n)]


@contextmanager
def files_together(path: PathLike, reserved: Collection[str]) -> Iterator[Path]:
    """An empty folder whose files all become readable in `path` at one instant.

    If a `reserved` name was taken meanwhile, the files are kept aside and the error says where.
    """
    folder = Path(os.path.realpath(path))
    home = folder if folder.exists() else folder.parent
    scratch = home / f".netgame-{secrets.token_hex(8)}.tmp"
    try:
        scratch.mkdir(parents=True)
        yield scratch
        sync_folders(scratch)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    if folder.exists() or not _renamed(scratch, folder):
        _join(scratch, folder, reserved)
    sync_folders(folder)


def _renamed(scratch: Path, folder: Path) -> bool:
    try:
        scratch.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise
        return False
    return True


def _join(scratch: Path, folder: Path, reserved: Collection[str]) -> None:
    """Add files to a folder in use: dead links first, which one rename brings to life."""
    names = sorted(file.name for file in scratch.iterdir())
    done = folder / scratch.with_suffix(".done").name
    with _alone_in(folder):
        if clash := taken(folder, reserved):
            kept = scratch.rename(folder / scratch.stem.lstrip("."))
            raise NetgameError(
                f"{folder / clash[0]} appeared during this run and was left alone. "
                f"This run's files are in {kept}: use them from there."
            )
        for name in reserved:
            (folder / name).unlink(missing_ok=True)
        # Where links do not exist the files arrive one by one, each of them whole.
        with suppress(OSError):
            for name in names:
                (folder / name).symlink_to(f"{done.name}/{name}")
        scratch.rename(done)
        for name in names:
            (done / name).replace(folder / name)
        done.rmdir()


def _is_dead_link(path: Path) -> bool:
    dead = path.is_symlink() and not path.exists()
    return dead and _PLACEHOLDER.fullmatch(path.readlink().as_posix()) is not None


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    with _opened(folder) as descriptor:
        if sys.platform != "win32" and descriptor is not None:
            import fcntl

            with suppress(OSError):  # some network file systems cannot lock a folder
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _opened(folder: Path) -> Iterator[int | None]:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:  # Windows, or a folder that may be entered but not listed
        descriptor = None
    try:
        yield descriptor
    finally:
        if descriptor is not None:
            os.close(descriptor)
