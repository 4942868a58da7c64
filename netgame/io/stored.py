"""netgame's own files: JSON records that state their format and version, and settings in TOML."""

import json
import math
import tomllib
from collections.abc import Mapping
from typing import Any

from netgame.errors import InputError
from netgame.io.content import PathLike, decode, read_bytes
from netgame.io.saving import atomic_file

JSON_FIX = "Correct it, or export the file again"


def write_json(path: PathLike, record: Mapping[str, Any], *, shared: bool = False) -> None:
    """Write one JSON object. NaN and infinity become null. `shared` is as in `atomic_file`."""
    with atomic_file(path, shared=shared) as stream:
        stream.write(json.dumps(plain(record), indent=2, allow_nan=False) + "\n")


def read_json(path: PathLike) -> dict[str, Any]:
    """The JSON object in a file."""
    text, _ = decode(read_bytes(path), path)
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{json_fault(path, error)}. {JSON_FIX}.") from None
    if not isinstance(record, dict):
        raise InputError(f"{path} must hold one JSON object, in braces. Check that it is the file.")
    return record


def stamp(kind: str, version: int, fields: Mapping[str, Any]) -> dict[str, Any]:
    """A record of format "netgame.<kind>", ready for `json.dumps`."""
    return {"format": f"netgame.{kind}", "version": version, **plain(fields)}


def check_stamp(record: Any, kind: str, newest: int) -> int:
    """The version of a record that must be of this kind and no newer than `newest`."""
    if not isinstance(record, Mapping) or record.get("format") != f"netgame.{kind}":
        raise InputError(
            f'This is not a netgame {kind} file: its "format" is not "netgame.{kind}". '
            "Give the file that netgame wrote."
        )
    version = record.get("version")
    if type(version) is not int or not 1 <= version <= newest:
        raise InputError(
            f"This {kind} file has format version {version!r}, and this netgame reads up to "
            f"version {newest}. Upgrade netgame."
        )
    return version


def plain(value: Any) -> Any:
    """`value` in JSON's own types. NaN and infinity become None."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def json_fault(path: PathLike, error: Exception, first_line: int = 1) -> str:
    """Where and why text that starts at `first_line` of a file is no JSON."""
    if not isinstance(error, json.JSONDecodeError):
        return f"{path}: not valid JSON ({error})"
    cause = f"{error.msg.removesuffix(' at')} at character {error.colno:,}"
    return f"{path}, line {first_line + error.lineno - 1:,}: not valid JSON ({cause})"


def read_settings(path: PathLike) -> dict[str, Any]:
    """The keys of a TOML file, with their values."""
    try:
        return tomllib.loads(decode(read_bytes(path), path)[0])
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not TOML: {error}. Write each flag once, on a line of its own, as in "
            "epsilon = 3 or users = 'users.txt', with text in straight quotes."
        ) from None
