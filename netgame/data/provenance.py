"""Where a table or a graph came from. Matching by position and every guarantee rely on it."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from netgame.data.arrays import is_networkx

FROM_BEHAVIOUR = ("learned", "fitted")  # origins of a game that one record can move all of
_NOTE = "netgame_origin"


@dataclass(frozen=True, eq=False)
class Reading:
    """How a file or a frame was read."""

    choices: Mapping[str, Any]  # which a release's card states
    is_strict: bool  # whether by flags, header and fixed rules alone
    guessed: tuple[str, ...]  # the choices that a strict reading would not have made
    unused: tuple[str, ...]  # the columns that were not read
    dropped: Mapping[str, int]  # how many faulty records, cells and so on were left out


@dataclass(frozen=True, eq=False)
class FileOrder:
    """The order in which a file had its users, if that is not their sorted one."""

    users: pd.Index  # as reading sorted them. It says nothing of a table with other rows
    rows: pd.Index | None  # None for a list of records or edges, which has no row for each user

    @classmethod
    def of(cls, users: pd.Index, rows: pd.Index) -> Self | None:
        """For a file with a row for each user."""
        return None if rows.equals(users) else cls(users, rows)


@dataclass(frozen=True)
class Sample:
    """Some of a table's people, each with all their records."""

    people: int
    records: int
    all_records: int
    surviving_ties: float | None  # of these people's ties, the share that is among them

    @property
    def in_words(self) -> str:
        chosen = "chosen at random, so that most of their ties lead out of the sample"
        if self.surviving_ties is not None:
            chosen = f"chosen in groups of friends, so that {self.surviving_ties:.0%} of their ties"
            chosen += " lie within the sample"
        return (
            f"This is a sample of {self.people:,} people, with {self.records:,} of the table's "
            f"{self.all_records:,} records, {chosen}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Provenance:
    """Facts that stay with a table or a graph through every method, and never reach a release."""

    reading: Reading | None = None
    origin: str | None = None  # one of `FROM_BEHAVIOUR`, if netgame worked it out from many people
    ids_from_ties: bool = False  # its ids are whichever occur in a list of edges
    ids_by_position: bool = False  # it was a bare matrix, and took another input's ids
    is_standardised: bool = False  # it stands for row-standardised weights
    is_fold: bool = False  # it was cut from another by position
    file_order: FileOrder | None = None
    sample: Sample | None = None  # if these are only some of a table's people
    uncut: Any = None  # the `Graph` before a game cut it to the users who have benefits
    # For an audit to screen: each record's code in each unused column, or -1 for a blank.
    spare_columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    spare_texts: Mapping[str, np.ndarray] = field(default_factory=dict)  # of those codes

    @property
    def unused_columns(self) -> tuple[str, ...]:
        """The columns of its file or frame that were not read."""
        return self.reading.unused if self.reading else ()

    def __repr__(self) -> str:
        return f"Provenance(origin={self.origin!r}, was_read={self.reading is not None})"


class Traced:
    """A frozen table or graph with a field `provenance`."""

    provenance: Provenance
    users: pd.Index

    def with_provenance(self, provenance: Provenance | None = None, **facts: Any) -> Self:
        """The same data, with this provenance or else its own, and with these facts changed."""
        twin = copy.copy(self)  # which is known to be valid, so nothing is checked again
        vars(twin)["provenance"] = replace(provenance or self.provenance, **facts)
        return twin

    def _noted(self, converted: Any) -> Any:
        """This data as a frame or a NetworkX graph, with any origin noted for `noted_origin`."""
        if self.provenance.origin:
            _notes_of(converted)[_NOTE] = self.provenance.origin
        return converted

    @property
    def file_order(self) -> FileOrder | None:
        """Its file's order, if that was not the sorted one and the users are still as read."""
        order = self.provenance.file_order
        return order if order is not None and order.users.equals(self.users) else None


def noted_origin(data: Any) -> str | None:
    """The origin of the table or graph from which this frame or NetworkX graph was made."""
    origin = _notes_of(data).get(_NOTE)
    return origin if origin in FROM_BEHAVIOUR else None


def _notes_of(data: Any) -> dict[str, Any]:
    notes = data.attrs if isinstance(data, pd.DataFrame) else {}
    return data.graph if is_networkx(data) else notes
