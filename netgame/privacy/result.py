"""`Release`: protected data with its card, and a checksum that ties the two together."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.errors import InputError
from netgame.notebook import Shown
from netgame.privacy.card import Card
from netgame.privacy.ledger import Ledger
from netgame.privacy.mechanism import Released
from netgame.privacy.pseudonyms import renamed


@dataclass(frozen=True, eq=False, repr=False)
class Release(Shown):
    """Protected data, and the card to publish beside it.

    Attributes:
        data: `Actions`, `Records` or a `Graph`; a DataFrame from `Totals` or `Statistics`.
        card: What is protected, and what is not.
        key: Each user's pseudonym, or None. Never publish it.
        is_rerun: Whether an earlier release with this label was given back, at no cost.

    Examples:
        >>> ng.release(plays, ng.Reassign(epsilon=2), ids_are_public=True).data
        Records(5 users × 5 items, 9 records)
    """

    data: Released
    card: Card
    key: pd.Series | None = None
    is_rerun: bool = False
    _seal: int | None = None
    _ledger: Ledger | None = None  # of a labelled release, to be told where it is saved

    def linked(self) -> "Release":
        """The release under its users' real ids, to audit it as if every pseudonym were undone."""
        if self.key is None:
            raise InputError("The release has no key to pseudonyms. Audit it as it is.")
        return Release(
            renamed(self.data, pd.Series(self.key.index, self.key.to_numpy())), self.card
        )

    def __repr__(self) -> str:
        if isinstance(self.data, pd.DataFrame):
            return f"Release({len(self.data):,} {self.card.mechanism}, {self.card!r})"
        return f"Release({self.data!r}, {self.card!r})"


def sealed(made: Release) -> Release:
    """The release with a checksum, by which an edit is noticed before it is saved."""
    return replace(made, _seal=_checksum(made.data, made.card))


def require_unchanged(made: Release) -> None:
    """Refuse data that its card was not made for."""
    if made._seal != _checksum(made.data, made.card):
        raise InputError(
            "This release was edited, linked to real ids or put together by hand, so its card may "
            "be false. Save what netgame.release returned, and make changes on a copy of its data."
        )


def _checksum(data: Released, card: Card) -> int:
    """It guards against a slip, and not against forgery."""
    if isinstance(data, pd.DataFrame):
        parts: list[Any] = [data.columns, data]
    else:
        parts = [getattr(data, field.name) for field in fields(data) if field.name != "provenance"]
    seal = 0
    for part in (*parts, card.to_record()):
        for piece in _pieces(part):
            seal = zlib.crc32(piece, seal)
    return seal


def _pieces(part: Any) -> Iterator[Any]:
    if sparse.issparse(part):
        part.sort_indices()  # which some of SciPy's operations would do later
        yield from (part.indptr, part.indices, part.data)
    elif isinstance(part, pd.DataFrame | pd.Index):
        yield pd.util.hash_pandas_object(part, index=False).to_numpy()
    elif isinstance(part, np.ndarray):
        yield np.ascontiguousarray(part)
    else:
        yield repr(part).encode()
