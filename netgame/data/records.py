"""`Records`: behaviour as it was logged, one (user, item, value) a row, repeats not merged."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.ids import encode
from netgame.data.provenance import Provenance, Traced
from netgame.errors import InputError, require_choice

REPEATS = ("mean", "sum", "max", "min")
TIME_STEPS = {"day": "D", "month": "M", "year": "Y"}
_MERGE = {"mean": np.add, "sum": np.add, "max": np.maximum, "min": np.minimum}


@dataclass(frozen=True, eq=False, repr=False)
class Records(Traced):
    """Behaviour as it was logged, with repeats and times kept. `read_records` makes it.

    Record r says that `users[rows[r]]` gave `items[columns[r]]` the value `values[r]`.

    Attributes:
        rows: Each record's position in `users`.
        columns: Each record's position in `items`.
        values: Each record's value.
        users: The users' ids.
        items: The items' ids.
        times: Each record's time in Unix seconds, or None.
        extra: Further columns as text, by name.
        positional: Whether the users are only the row numbers of a matrix.
        provenance: Where it came from, which netgame fills in and a guarantee relies on.

    Examples:
        >>> ng.read_records(plays)
        Records(5 users × 5 items, 9 records, with times)
    """

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    users: pd.Index
    items: pd.Index
    times: np.ndarray | None = None
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)
    positional: bool = False
    provenance: Provenance = field(default=Provenance(), kw_only=True)

    @classmethod
    def from_columns(
        cls,
        users: Iterable[Hashable],
        items: Iterable[Hashable],
        values: Iterable[float] | None = None,
    ) -> "Records":
        """Records from parallel columns.

        Args:
            users: Each record's user.
            items: Each record's item.
            values: Each record's value; by default 1.
        """
        rows, user_ids = encode(users, "user")
        columns, item_ids = encode(items, "item")
        numbers = np.ones(len(rows)) if values is None else as_numbers(values, "values")
        if not len(rows) == len(columns) == len(numbers):
            raise InputError(
                f"There are {len(rows):,} users, {len(columns):,} items and {len(numbers):,} "
                "values. Give one of each for every record."
            )
        if not np.isfinite(numbers).all():
            bad = int(np.argmin(np.isfinite(numbers)))
            raise InputError(
                f"The value for user {user_ids[rows[bad]]!r} and item {item_ids[columns[bad]]!r} "
                f"is {numbers[bad]}. Replace it with a number, or leave that record out."
            )
        return cls(rows, columns, numbers, user_ids, item_ids)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: np.ndarray) -> "Records":
        """Some of the records, with every column.

        Args:
            index: Their positions, or a mask.
        """
        parts = {name: getattr(self, name)[index] for name in ("rows", "columns", "values")}
        extra = {name: column[index] for name, column in self.extra.items()}
        times = None if self.times is None else self.times[index]
        spare = {name: codes[index] for name, codes in self.provenance.spare_columns.items()}
        return replace(self, **parts, times=times, extra=extra).with_provenance(spare_columns=spare)

    def canonical(self) -> "Records":
        """Sorted on every column, so that the order tells nothing that the records do not."""
        keys = [pd.factorize(column, sort=True)[0] for column in self.extra.values()]
        if self.times is not None:
            keys.append(self.times)
        return self.take(np.lexsort((*keys, self.values, self.columns, self.rows)))

    def in_use(self) -> "Records":
        """The same records, without the ids that none of them has."""
        users, rows = np.unique(self.rows, return_inverse=True)
        items, columns = np.unique(self.columns, return_inverse=True)
        return replace(
            self, rows=rows, columns=columns, users=self.users[users], items=self.items[items]
        )

    def rounded(self, unit: str) -> "Records":
        """The records with each time cut to the start of its period, in UTC.

        Args:
            unit: "day", "month" or "year".
        """
        if self.times is None:
            return self
        cut = np.floor(self.times).astype("datetime64[s]").astype(f"datetime64[{TIME_STEPS[unit]}]")
        return replace(self, times=(cut - np.datetime64(0, "s")) / np.timedelta64(1, "s"))

    def to_frame(self) -> pd.DataFrame:
        """A DataFrame with columns user, item and value, then any time and further columns."""
        ids = {"user": self.users[self.rows], "item": self.items[self.columns]}
        times = {} if self.times is None else {"time": self.times}
        return self._noted(pd.DataFrame({**ids, "value": self.values, **times, **self.extra}))

    def to_matrix(self, repeats: str = "mean") -> sparse.csr_array:
        """A CSR matrix with one stored cell for each distinct (user, item), zeros included."""
        require_choice("repeats", repeats, REPEATS)
        shape = len(self.users), len(self.items)
        cells = self.rows.astype(np.int64) * shape[1] + self.columns
        order = _sorting(cells)
        is_first = np.diff(cells[order], prepend=-1) != 0
        starts = np.flatnonzero(is_first)
        if len(starts) == len(cells):
            data = self.values[order]
        else:
            # Sorting repeats by value too fixes the order of each sum, and so its rounding.
            places = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
            repeated = order[places]
            order[places] = repeated[np.lexsort((self.values[repeated], cells[repeated]))]
            data = _MERGE[repeats].reduceat(self.values[order], starts)
            if repeats == "mean":
                data = data / np.diff(starts, append=len(cells))
        first = order[starts]
        pointers = np.searchsorted(self.rows[first], np.arange(shape[0] + 1))
        return sparse.csr_array((data, self.columns[first], pointers), shape=shape)

    def __repr__(self) -> str:
        timed = "" if self.times is None else ", with times"
        shape = f"{len(self.users):,} users × {len(self.items):,} items"
        return f"Records({shape}, {len(self):,} records{timed})"


def _sorting(keys: np.ndarray) -> np.ndarray:
    """`np.argsort` of keys from 0 up. Sorting each with its position in one number is quicker."""
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits > 63:
        return np.argsort(keys)
    return np.asarray(np.sort(keys << bits | np.arange(len(keys))) & (2**bits - 1))


def as_numbers(values: Iterable[float], name: str) -> np.ndarray:
    """A float64 vector from any column of numbers."""
    try:
        listed = values if hasattr(values, "__array__") else list(values)
        return np.asarray(listed, dtype=np.float64).reshape(-1)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {name} must be numbers: {error}.") from None
