"""Knowing again, when it is read, what netgame worked out from many people's data.

A guarantee for one person's or one tie's part of such an input would be false. Only names, headers
and netgame's own records have a say here, and never the data.
"""

from pathlib import Path
from typing import Any

from netgame.data.provenance import FROM_BEHAVIOUR, noted_origin
from netgame.errors import InputError
from netgame.io.cells import Hints
from netgame.io.formats.frames import Held, Origin
from netgame.io.saving import CARD_FILE
from netgame.io.stored import read_json


def found_origin(data: Any, source: Origin, hints: Hints) -> str | None:
    """The `Provenance.origin` of the table or graph that was read from `source`."""
    if hints.used.get("layout") in ("wide", "matrix") and _is_embedding(data):
        return "learned"
    if isinstance(source, Held):
        return noted_origin(source.data)
    try:
        return _origin_beside(Path(source).absolute()) or _origin_beside(Path(source).resolve())
    except (InputError, OSError):
        if hints.strict:  # a guarantee must not rest on a record that cannot be read
            raise
        return None


def _is_embedding(data: Any) -> bool:
    """Whether its columns are z0, z1, …, as `Encoder.embed` names them."""
    items = getattr(data, "items", ())
    return len(items) > 1 and all(f"z{number}" in items for number in range(len(items)))


def _origin_beside(file: Path) -> str | None:
    """By the record of the game, or the card of the release, in whose folder the file lies."""
    name = file.name.removesuffix(".gz")
    if name in ("graph.csv", "benefits.csv"):
        origin = _record(file.with_name("game.json")).get("origin")
        is_observed = (name, origin) == ("graph.csv", "fitted")
        return origin if origin in FROM_BEHAVIOUR and not is_observed else None
    if name.startswith("release.") and (card := _record(file.with_name(CARD_FILE))):
        return released_origin(card.get("input"), card.get("unit"))
    return None


def released_origin(input: str | None, unit: str | None) -> str | None:
    """That of a release. In a table of real users, one person can move the others' rows."""
    return "fitted" if input in ("actions", "game") and unit != "person" else None


def _record(file: Path) -> dict[str, Any]:
    return read_json(file) if file.is_file() else {}
