"""`Actions`: a users × items table that carries its ids, and the transforms of its values."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from netgame.data.arrays import (
    Frame,
    as_column,
    as_matrix,
    as_pandas,
    entry_rows,
    first_non_finite,
    has_index,
    is_frame,
    is_path,
    with_data,
)
from netgame.data.ids import as_ids, locate, positions
from netgame.data.provenance import Provenance, Traced, noted_origin
from netgame.data.records import Records
from netgame.errors import InputError, require_choice, require_number
from netgame.feedback import log
from netgame.limits import require_memory, row_blocks
from netgame.options import option

TRANSFORMS = ("none", "log", "log1p")
LOG_OFFSET = 1e-3  # the paper's log(A + 1e-3)

if TYPE_CHECKING:  # a type checker cannot tell from `is_sparse` which of the two it has
    Cells: TypeAlias = Any
else:
    Cells = np.ndarray | sparse.sparray


@dataclass(frozen=True, eq=False, repr=False)
class Actions(Traced):
    """What each user did with each item: the paper's A. Benefits use the same type.

    `values` stays dense or sparse. In a sparse table every stored cell is present, zeros too, and
    every other cell is worth `fill`. In a dense table the cells that differ from `fill` are
    present. `table[positions]` picks users by position, and `select` by id.

    Args:
        values: A NumPy array or a SciPy sparse matrix, with a row for each user.
        users: The rows' ids; by default "0", "1", ….
        items: The columns' ids, likewise.
        fill: The value of an absent cell.
        transform: The one that `values` have already had.
        positional: Whether the user ids are only row numbers, which must not be matched against
            real ones. It is true without `users`.
        provenance: Where it came from, which netgame fills in and a guarantee relies on.

    Examples:
        >>> ng.Actions([[5, 0], [4, 1]], ["ann", "bob"], ["jazz", "folk"]).entries
        3
    """

    values: Cells
    users: pd.Index = None
    items: pd.Index = None
    fill: float = field(default=0.0, kw_only=True)
    transform: str = field(default="none", kw_only=True)
    positional: bool = field(default=False, kw_only=True)
    provenance: Provenance = field(default=Provenance(), kw_only=True)

    def __post_init__(self) -> None:
        values = as_matrix(self.values, "The table")
        if 0 in values.shape:
            raise InputError(
                f"The table is empty ({values.shape[0]} users × {values.shape[1]} items). "
                "Give at least one user and one item."
            )
        require_choice("transform", self.transform, TRANSFORMS)
        require_number("fill", self.fill)
        object.__setattr__(self, "positional", self.positional or self.users is None)
        object.__setattr__(self, "values", values)
        object.__setattr__(self, "users", as_ids(self.users, "user", values.shape[0]))
        object.__setattr__(self, "items", as_ids(self.items, "item", values.shape[1]))
        if (cell := first_non_finite(values)) is not None:
            raise InputError(
                f"The value for user {self.users[cell[0]]!r} and item {self.items[cell[1]]!r} is "
                f"{values[cell]}. Replace it with a number, or leave that record out."
            )

    @classmethod
    def from_records(
        cls,
        users: Iterable[Hashable],
        items: Iterable[Hashable],
        values: Iterable[float] | None = None,
        *,
        repeats: str = "mean",
    ) -> "Actions":
        """A sparse table from parallel columns. Ids are sorted, so their order changes nothing.

        Args:
            users: Each record's user.
            items: Each record's item.
            values: Each record's value; by default 1.
            repeats: How a repeated (user, item) merges: "mean", "sum", "max" or "min".
        """
        return cls.merged(Records.from_columns(users, items, values), repeats)

    @classmethod
    def merged(cls, records: Records, repeats: str = "mean") -> "Actions":
        """The sparse table of `records`, with repeats merged."""
        # The spare columns go with the records.
        provenance = replace(records.provenance, spare_columns={}, spare_texts={})
        cells = records.to_matrix(repeats)
        if merged := len(records) - cells.nnz:
            log.info(
                f"Merged {merged:,} repeated (user, item) records by their {repeats}; "
                f"{option('repeats')} changes that."
            )
        return cls(cells, records.users, records.items, provenance=provenance)

    @classmethod
    def from_frame(cls, frame: Frame) -> "Actions":
        """A dense table from a wide frame, in its order. `read_actions` takes any frame.

        Args:
            frame: Users in the index, and a column of numbers for each item.
        """
        given, frame = frame, as_pandas(frame)
        names = {str(name).lower().replace("_", "").removesuffix("id") for name in frame.columns}
        text = [name for name, kind in frame.dtypes.items() if kind.kind not in "biuf"]
        if text or "user" in names:
            raise InputError(
                f"The DataFrame's column {(text or list(frame.columns))[0]!r} looks like ids, not "
                "an item's values. Give it to netgame.read_actions first, which finds what each "
                "column holds, or name the columns in Actions.from_records."
            )
        users = frame.index if has_index(given, frame) else None
        table = cls(frame.to_numpy(np.float64, na_value=np.nan), users, frame.columns)
        return table.with_provenance(origin=noted_origin(frame))

    @property
    def shape(self) -> tuple[int, int]:
        """(users, items)."""
        return len(self.users), len(self.items)

    @property
    def is_sparse(self) -> bool:
        """Whether `values` is a CSR matrix."""
        return bool(sparse.issparse(self.values))

    @property
    def entries(self) -> int:
        """How many cells are present."""
        if self.is_sparse:
            return int(self.values.nnz)
        return sum(int(np.count_nonzero(block != self.fill)) for _, block in self.blocks())

    def rows(self, start: int, stop: int) -> np.ndarray:
        """Rows `start` to `stop` as a dense float64 array, absent cells filled in.

        Args:
            start: The first row, from 0.
            stop: The row after the last.
        """
        part = self.values[start:stop]
        if not self.is_sparse:
            return np.asarray(part, dtype=np.float64)
        block = np.full(part.shape, float(self.fill))
        block[entry_rows(part), part.indices] = part.data
        return block

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """(first row, dense rows) for the whole table, a few megabytes at a time."""
        for start, stop in row_blocks(*self.shape):
            yield start, self.rows(start, stop)

    def transformed(self, transform: str) -> "Actions":
        """The table on another scale. Sparse stays sparse.

        Args:
            transform: "log" for log(A + 1e-3), "log1p" or "none".
        """
        if transform == "none":
            return self
        if self.transform != "none":
            raise InputError(
                f"The table has already had the {self.transform} transform. Use "
                f"{option('transform', 'none')}."
            )
        if self.is_sparse:
            values = with_data(self.values, apply_transform(transform, self.values.data))
        else:
            values = apply_transform(transform, self.to_numpy())
        fill = float(apply_transform(transform, np.array([self.fill], dtype=np.float64))[0])
        return replace(self, values=values, fill=fill, transform=transform)

    def select(
        self, users: Iterable[Hashable] | None = None, items: Iterable[Hashable] | None = None
    ) -> "Actions":
        """The table for these ids, in this order. An unknown id is an error.

        Args:
            users: The users to keep; by default all.
            items: The items to keep; by default all.
        """
        values, kept_users, kept_items = self.values, self.users, self.items
        if users is not None:
            rows = locate(users, self.users, "user", "the table")
            values, kept_users = values[rows], self.users[rows]
        if items is not None:
            columns = locate(items, self.items, "item", "the table")
            values, kept_items = values[:, columns], self.items[columns]
        return replace(self, values=values, users=kept_users, items=kept_items)

    def to_numpy(self) -> np.ndarray:
        """The whole table as a dense float64 array."""
        users, items = self.shape
        if self.is_sparse:
            require_memory(
                8.0 * users * items,
                f"A dense table of {users:,} users × {items:,} items",
                "Keep fewer users or items.",
            )
        return self.rows(0, users)

    def to_scipy(self) -> sparse.csr_array:
        """The present cells as a CSR matrix. Every other cell is worth `fill`."""
        if self.is_sparse:
            return self.values.copy()
        parts = []
        for _, block in self.blocks():
            cells = np.nonzero(block != self.fill)
            parts.append(sparse.csr_array((block[cells], cells), shape=block.shape))
        return sparse.vstack(parts, format="csr")

    def to_frame(self) -> pd.DataFrame:
        """A wide DataFrame: users in the index, a column for each item."""
        frame = pd.DataFrame(self.to_numpy(), self.users.rename("user"), self.items, copy=True)
        return self._noted(frame)

    def as_records(self) -> Records:
        """The present cells, one record each."""
        cells = self.to_scipy()
        parts = entry_rows(cells), cells.indices, cells.data, self.users, self.items
        return Records(*parts, positional=self.positional, provenance=self.provenance)

    def to_records(self) -> pd.DataFrame:
        """The present cells as a long DataFrame with columns user, item and value."""
        return self.as_records().to_frame()

    def __getitem__(self, rows: Any) -> "Actions":
        """The users at these positions, which is how scikit-learn makes a fold."""
        rows = positions(rows, len(self.users))
        return replace(self, values=self.values[rows], users=self.users[rows])

    __iter__ = None

    def __repr__(self) -> str:
        storage = f"sparse, {self.entries:,} filled cells" if self.is_sparse else "dense"
        return f"Actions({self.shape[0]:,} users × {self.shape[1]:,} items, {storage})"


TableLike: TypeAlias = "Actions | Records | Frame | pd.Series | sparse.sparray | ArrayLike"


def as_actions(table: Any) -> Actions:
    """`Actions` from itself, a wide DataFrame, a Series, a sparse matrix or an array.

    A Series or a vector is one game: a single column.
    """
    if isinstance(table, Actions):
        return table
    if isinstance(table, Records):
        return Actions.merged(table)
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if is_frame(table):
        return Actions.from_frame(table)
    if is_path(table):
        raise InputError(f"A table was expected, not the path {table}. Use netgame.read_actions.")
    table = as_column(table, "values")
    is_flat_list = isinstance(table, list | tuple) and all(map(np.isscalar, table))
    if not sparse.issparse(table) and (is_flat_list or getattr(table, "ndim", None) == 1):
        table = np.asarray(table)[:, None]
    return Actions(table)


def apply_transform(name: str, values: np.ndarray) -> np.ndarray:
    """Transformed values. Both logarithms refuse negative input."""
    require_choice("transform", name, TRANSFORMS)
    if name == "none":
        return values
    if values.size and values.min() < 0:
        raise InputError(
            f"The {name} transform needs values of 0 or more, but the table holds "
            f"{values.min():g}. Use {option('transform', 'none')}."
        )
    return np.log(values + LOG_OFFSET) if name == "log" else np.log1p(values)


def undo_transform(name: str, values: np.ndarray) -> np.ndarray:
    """The inverse of `apply_transform`."""
    require_choice("transform", name, TRANSFORMS)
    if name == "none":
        return values
    return np.exp(values) - LOG_OFFSET if name == "log" else np.expm1(values)
