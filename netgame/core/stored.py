"""The envelope of every stored JSON file: a format name, a version, and no NaN."""

import math
from collections.abc import Mapping
from typing import Any

from netgame.core.errors import InputError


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
