"""A file's bytes and text, the sheet that its name chooses, and the errors around reading it."""

import codecs
import gzip
import io
import logging
import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from netgame.errors import InputError, TooLargeError
from netgame.feedback import log
from netgame.limits import memory_budget, require_memory
from netgame.options import option, option_name

PathLike = str | os.PathLike[str]
_COPIES = 3  # of a file's bytes, while it is read
_BYTES_PER_CELL = 24  # of text, once it is read
_KEEP_LESS = "Keep fewer users, items or columns in the file."
GZIP_START = b"\x1f\x8b"
_CHUNK, _GLIMPSE = 1 << 24, 1 << 16
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # netgame gives its own notice
_WITH_PART = re.compile(r"(?is)(.+?\.(?:xls[xm]|mat|npz|db3?|sqlite3?|duckdb|ddb)(?:\.gz)?):(.+)")


def read_bytes(path: PathLike, most: int | None = None) -> bytes:
    """The content of a file or pipe, or its first `most` bytes, with gzip undone."""
    with _unpacked(path) as (stream, raw):
        if most is not None:
            return bytes(stream.read(most))
        return _within_room(stream, Path(path).stat().st_size if stream is raw else 0, path)


def text_pieces(
    path: Path, size: int, encoding: str, *, strict: bool, setting: str
) -> Iterator[tuple[str, float]]:
    """Whole lines of about `size` characters, as `decode` gives all, and the share that is read."""
    errors, longest = "replace" if strict else "strict", int(memory_budget() / _BYTES_PER_CELL)
    with _unpacked(path) as (stream, raw), io.TextIOWrapper(stream, encoding, errors) as lines:
        try:
            text = lines.read(size).removeprefix("\ufeff")
            while text:
                text += lines.readline(longest + 1)
                require_room(f"one line of {path}", _BYTES_PER_CELL * (len(text) - size))
                yield text, raw.tell() / path.stat().st_size
                text = lines.read(size)
        except UnicodeError:
            raise InputError(
                f"{path} is not text in {encoding}. Give its encoding with {option(setting)}."
            ) from None


@contextmanager
def _unpacked(path: PathLike) -> Iterator[tuple[Any, Any]]:
    """A stream of the content, with gzip undone, and the stream of the file's own bytes."""
    try:
        with Path(path).open("rb", buffering=0) as file, io.BufferedReader(file, _GLIMPSE) as raw:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_START) else raw, raw
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def unzipped(content: bytes, path: PathLike) -> tuple[bytes, str]:
    """The content and the name of the one file in a zip archive."""
    with parsing(path, "a zip archive"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        files = [one for one in archive.infolist() if not one.is_dir()]
        files = [one for one in files if not Path(one.filename).name.startswith(".")]
        if len(files) != 1:
            raise InputError(
                f"{path} is a zip archive of {len(files):,} files. Unpack it, and give the table."
            )
        with archive.open(files[0]) as stream:
            return _within_room(stream, files[0].file_size, path), files[0].filename


def decode(
    content: bytes,
    path: PathLike,
    told: str | None = None,
    *,
    strict: bool = False,
    setting: str | None = None,
) -> tuple[str, str]:
    """The text, and its encoding: as `told`, or else guessed. `setting` is what can tell it.

    Under `strict` an encoding must be told, and a stray byte spoils only its own cell.
    """
    if told is None:
        text, encoding = _guessed_text(content, path, setting)
    else:
        name = option_name(setting or "encoding")
        try:
            text = content.decode(told, "replace" if strict else "strict")
        except LookupError:
            raise InputError(f"{name} cannot be {told!r}. Name one such as utf-8.") from None
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(f"{path}, line {line} is not text in {told}. Check {name}.") from None
        encoding = codecs.lookup(told).name
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff"), encoding


def split_part(path: PathLike) -> tuple[str, str | None]:
    """The file, and any sheet, table or variable after a colon, as in `book.xlsx:Plays`.

    A file that has the whole name comes first.
    """
    found = _WITH_PART.fullmatch(str(path))
    return (found[1], found[2]) if found and not Path(path).exists() else (str(path), None)


def choose_part(path: str, kind: str, names: Sequence[str], likely: Sequence[str]) -> str:
    """The part that `path` names, or else the only `likely` one. Doubt is an error."""
    file, part = split_part(path)
    if not names:
        raise InputError(f"{file} has no {kind} with data. Check that it is the right file.")
    if part in names:
        return str(part)
    if part is not None:
        likely = [name for name in names if name.strip().casefold() == part.strip().casefold()]
    if len(likely) == 1:
        return likely[0]
    doubt = f"it is not clear which {kind} to read" if part is None else f"no {kind} is {part!r}"
    raise InputError(
        f"{file}: {doubt}. It holds {', '.join(map(repr, names[:20]))}. Name one after a colon, "
        f"as in {file}:{(likely or names)[0]}."
    )


def require_room(path: PathLike, needed: float) -> None:
    """Refuse a file whose reading needs more bytes than the memory budget."""
    require_memory(needed, f"Reading {path}", _KEEP_LESS)


@contextmanager
def if_too_large(way_out: str) -> Iterator[None]:
    """Around reading a file that must not be cut down: its refusal names this way out instead."""
    try:
        yield
    except TooLargeError as error:
        raise TooLargeError(str(error).replace(_KEEP_LESS, way_out)) from None


@contextmanager
def parsing(
    path: PathLike, form: str, fix: str = "Export it again, or save it as CSV"
) -> Iterator[None]:
    """Around another library's parser: whatever a damaged file makes it raise is an InputError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:
        cause = (str(error) or type(error).__name__).splitlines()[0][:200]
        raise InputError(f"{path} cannot be read as {form} ({cause}). {fix}.") from None


@contextmanager
def blaming(path: object) -> Iterator[None]:
    """Put the file's name before an error about what was read from it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None


def _within_room(stream: Any, size: int, path: PathLike) -> bytes:
    """All of a stream, unless reading its table would pass the memory limit. `size` may be 0."""
    opening = stream.peek(_GLIMPSE)[:_GLIMPSE]
    gaps = max(map(opening.count, b",;\t|")) or opening.count(b" ")
    cost = _COPIES + _BYTES_PER_CELL * (gaps + opening.count(b"\n")) / max(len(opening), 1)
    require_room(path, cost * size)
    chunks = [stream.read(size)] if size else []  # a plain file is not copied again
    while chunk := stream.read(_CHUNK):
        chunks.append(chunk)
        require_room(f"just the start of {path}", cost * sum(map(len, chunks)))
    return b"".join(chunks)


def _guessed_text(content: bytes, path: PathLike, setting: str | None) -> tuple[str, str]:
    from bs4 import UnicodeDammit

    found = UnicodeDammit(content, user_encodings=("utf-8", "cp1252"))
    encoding = codecs.lookup(found.original_encoding or "utf-8").name
    if not encoding.startswith("utf"):
        if not content.decode(errors="ignore").isascii():  # one id could become two
            line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
            fix = f", or give {option(setting)}" if setting else ""
            raise InputError(f"{path} is UTF-8 in part, but not on line {line}. Mend that{fix}.")
        log.warning(f"{path} is not UTF-8; read it as {encoding}.")
    return found.unicode_markup or "", encoding
