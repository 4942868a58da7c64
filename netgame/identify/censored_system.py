"""The censored game's equations and inequalities, as one sparse matrix. `censored` defines them.

The unknowns are |β| × weight, so that in a stable game each is below 1.

On a scale where an absent cell is worth f ≠ 0, as it is after a logarithm, the game is
a = max(f, b + βGa), and every pair enters every equation. The matrix stays sparse because each
user's total weight is an unknown of its own: Σ_j G_ij a_jk = Σ_j G_ij (a_jk − f) + f Σ_j G_ij.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.graph import Graph
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.identify.precision import Precision
from netgame.options import option

MAX_COEFFICIENTS = 12_000_000  # past it, inequalities and then the most held items are left out
_MAX_BENEFITS = 4_000_000  # past it, the inequalities are not even listed
ROUNDING = 1e-12  # in an equilibrium, relative to the terms of its equation


def has_absent_cells(actions: Actions) -> bool:
    """Whether a cell is not listed, or is zero in a table with no negative value."""
    values = actions.values.data if actions.is_sparse else actions.values
    return bool(values.size < np.prod(actions.shape) or values.min() == actions.fill)


@dataclass(frozen=True, eq=False)
class Cells:
    """A table as the censored game reads it."""

    users: pd.Index
    items: pd.Index
    above: sparse.csr_array  # the present cells: how far each is above `floor`
    floor: float  # what an absent cell is worth
    precision: Precision
    withheld: sparse.csr_array  # a mask of the cells that are neither present nor absent

    @classmethod
    def of(cls, actions: Actions, noise: float | None = None, transform: str = "none") -> "Cells":
        """The cells of `actions.transformed(transform)`, none of them withheld."""
        cells = actions.to_scipy().astype(np.float64)
        if cells.nnz and cells.data.min() >= actions.fill:
            cells = _where(cells, cells.data != actions.fill)
        listed = replace(actions, values=cells)
        scaled = listed.transformed(transform)
        return cls(
            actions.users,
            actions.items,
            with_data(scaled.values, scaled.values.data - scaled.fill),
            scaled.fill,
            Precision.of(listed, noise, transform),
            sparse.csr_array(actions.shape, dtype=bool),
        )

    def without(self, withheld: sparse.sparray | np.ndarray) -> "Cells":
        """These cells withheld too: a users × items mask, of present or absent cells."""
        mask = sparse.csr_array(self.withheld + sparse.csr_array(withheld, dtype=bool))
        mask.eliminate_zeros()
        is_kept = ~np.isin(_keys(self.above), _keys(mask))
        return replace(self, above=_where(self.above, is_kept), withheld=mask)


@dataclass(frozen=True, eq=False)
class Values:
    """What the observer knows in numbers."""

    beta: float | None  # None if it is unknown
    weights: sparse.csr_array  # N × N, read only inside S
    benefits: sparse.csr_array | None = None  # a stored cell is known, and any other is not
    roundings: tuple[float, float] = (0.0, 0.0)  # standard deviations: benefits, weights
    influence: sparse.csr_array | None = None  # in place of benefits: GA at the present cells

    @classmethod
    def of_graph(cls, cells: Cells, truth: Graph) -> "Values":
        """The values under which `cells`, before any is withheld, are an equilibrium on `truth`."""
        weights = sparse.csr_array(truth.aligned(cells.users).weights, dtype=np.float64)
        pattern = with_data(cells.above, np.ones(cells.above.nnz))
        influence = (weights @ cells.above).multiply(pattern)
        influence += sparse.diags_array(cells.floor * weights.sum(axis=1)) @ pattern
        # Any β gives the same pairs. With this one the unknowns are at most 1.
        beta = 1 / (np.abs(weights.data).max(initial=0) or 1.0)
        return cls(beta, weights, influence=sparse.csr_array(influence))


@dataclass(frozen=True, eq=False)
class CensoredSystem:
    """matrix @ x = right, or ≤ in the rows that are bounds. Each user's rows are together.

    The first columns are the pairs that enter some row. With a floor, each user's total weight
    follows. If β is unknown it is the last column, and the others are β × weight.
    """

    users: int
    matrix: sparse.csr_array
    right: np.ndarray
    spreads: np.ndarray  # the standard deviation of each row's error
    owner: np.ndarray  # each row's user
    is_bound: np.ndarray
    hidden: sparse.csr_array  # like `matrix`: the pairs through which a row holds a withheld cell
    is_hidden: np.ndarray  # the rows that hold one through a known tie
    is_flipped: np.ndarray  # bounds from below, which a withheld term makes void
    first: np.ndarray  # the pairs' users, first < second, in ascending order
    second: np.ndarray
    values: Values | None
    non_negative: bool
    is_exact: bool
    weight_scale: float  # an unknown with a larger error is not determined
    all_rows: int  # before any was left out
    all_coefficients: int

    @classmethod
    def of(
        cls,
        cells: Cells,
        p: np.ndarray,
        s: np.ndarray,
        values: Values | None,
        *,
        non_negative: bool = False,
        unknown_beta: bool = False,
    ) -> "CensoredSystem":
        """The system for P and S. Only with `non_negative` does it hold the inequalities."""
        if non_negative and (values is None or unknown_beta):
            raise InputError(
                "Using G ≥ 0 in the censored game needs the true ties, or the benefits with "
                f"{option('beta')}, at least with the right sign."
            )
        beta = 1.0 if values is None or values.beta is None else values.beta
        users, items = cells.above.shape
        rows, unlisted = _rows(cells, p, values, non_negative)
        holders, absentees = cells.above.T.tocsr(), cells.withheld.T.tocsr()
        if cells.floor:  # an item that everyone holds defines the total weights
            holders = sparse.vstack([holders, np.ones((1, users))], format="csr")
            absentees.resize(holders.shape)
            totals = pd.DataFrame({"user": np.flatnonzero(p), "item": items, "is_bound": False})
            rows = pd.concat([rows, totals.assign(right=0.0, size=0.0)], ignore_index=True)
        widths = (np.diff(holders.indptr) + np.diff(absentees.indptr))[rows.item.to_numpy()]
        order = np.lexsort((widths, rows.is_bound))
        kept = rows.iloc[order[np.cumsum(widths[order]) <= MAX_COEFFICIENTS]]
        kept = kept.sort_values(["user", "item"])
        owner, item, is_bound = (kept[name].to_numpy() for name in ("user", "item", "is_bound"))

        terms, inside = _split(holders[item], owner, s)
        hidden, hidden_inside = _split(absentees[item], owner, s)
        keys, matrix, hidden = _by_pair(terms, hidden, owner)
        known = _known_weights(inside, owner, values)
        pull = _row_sums(inside, inside.data * known)
        right = np.sign(beta) * kept.right.to_numpy()

        spreads = ROUNDING * (kept["size"].to_numpy() + np.abs(beta * pull))
        spreads += ROUNDING / 100 * _row_sums(matrix, np.abs(matrix.data))
        noise, per_weight = _errors(cells, values)
        spreads += noise + per_weight * _row_sums(inside, np.abs(beta * inside.data) * (known != 0))

        further = []
        if cells.floor:
            factors = np.where(item == items, -1.0, cells.floor)
            places = np.arange(len(owner)), np.cumsum(p)[owner] - 1
            further.append(sparse.csr_array((factors, places), (len(owner), p.sum())))
        if unknown_beta:
            further.append(sparse.csr_array(pull[:, None]))
        else:
            right -= abs(beta) * pull
        if further:
            matrix = sparse.hstack([matrix, *further], format="csr")
            hidden.resize(matrix.shape)
        is_flipped = is_bound & (beta < 0)
        matrix.data[np.repeat(is_flipped, np.diff(matrix.indptr))] *= -1
        return cls(
            users=users,
            matrix=matrix,
            right=np.where(is_flipped, -right, right),
            spreads=spreads,
            owner=owner,
            is_bound=is_bound,
            hidden=hidden,
            is_hidden=_row_sums(hidden_inside, _known_weights(hidden_inside, owner, values)) > 0,
            is_flipped=is_flipped,
            first=keys // users,
            second=keys % users,
            values=values,
            non_negative=non_negative,
            is_exact=noise <= ROUNDING * np.abs(cells.above.data).max(initial=0) and not per_weight,
            weight_scale=cells.precision.weight_scale if noise else 1.0,
            all_rows=len(rows) + unlisted,
            all_coefficients=int(widths.sum()) + unlisted * users,
        )

    @property
    def pairs(self) -> int:
        """How many of the columns are pairs."""
        return len(self.first)

    @property
    def is_complete(self) -> bool:
        """Whether no row was left out."""
        return len(self.right) == self.all_rows

    def columns_of(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """These pairs' columns, or −1 for a pair that enters no row."""
        keys = np.minimum(first, second).astype(np.int64) * self.users + np.maximum(first, second)
        return np.asarray(pd.Index(self.first * self.users + self.second).get_indexer(keys))

    def as_pairs(self, columns: np.ndarray) -> sparse.csr_array:
        """A value for each column, as a symmetric N × N matrix of those that are not zero."""
        used = np.flatnonzero(columns[: self.pairs])
        ends = self.first[used], self.second[used]
        upper = sparse.csr_array((columns[used], ends), (self.users,) * 2)
        return sparse.csr_array(upper + upper.T)


def _rows(
    cells: Cells, p: np.ndarray, values: Values | None, with_bounds: bool
) -> tuple[pd.DataFrame, int]:
    """(P's usable cells, how many more were not listed).

    The columns are user, item, right (a − b), size (|a| + |b|) and is_bound.
    """
    present = _where(cells.above, p[entry_rows(cells.above)])
    user, item, actions = entry_rows(present), present.indices, present.data + cells.floor
    rows = pd.DataFrame({"user": user, "item": item, "is_bound": False})
    if values is None:
        return rows.assign(right=0.0, size=np.abs(actions)), 0
    if (benefits := values.benefits) is None:
        right = (values.beta or 1.0) * entries_at(values.influence, user, item)
        return rows.assign(right=right, size=np.abs(right)), 0
    own = entries_at(benefits, user, item)
    rows = rows.assign(right=actions - own, size=np.abs(actions) + np.abs(own))
    rows = rows[entries_at(with_data(benefits, np.ones(benefits.nnz, bool)), user, item) > 0]
    if not with_bounds:
        return rows, 0
    if benefits.nnz > _MAX_BENEFITS:
        return rows, benefits.nnz - len(rows)
    is_absent = ~np.isin(_keys(benefits), np.append(_keys(present), _keys(cells.withheld)))
    absent = _where(benefits, is_absent & p[entry_rows(benefits)])
    bounds = pd.DataFrame({"user": entry_rows(absent), "item": absent.indices, "is_bound": True})
    sizes = abs(cells.floor) + np.abs(absent.data)
    return pd.concat([rows, bounds.assign(right=cells.floor - absent.data, size=sizes)]), 0


def _errors(cells: Cells, values: Values | None) -> tuple[float, float]:
    """The standard deviations of a row's error from the inputs, and of a known weight's."""
    if values is not None and values.influence is not None:
        return 0.0, 0.0
    in_benefits, in_weights = (0.0, 0.0) if values is None else values.roundings
    # No row of a stable βG is longer than 1, so friends pass on no more noise than a user has.
    return float(np.hypot(2**0.5 * cells.precision.rows.max(), in_benefits)), in_weights


def _split(
    terms: sparse.csr_array, owner: np.ndarray, s: np.ndarray
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Rows × users, without each row's own user: (the unknown pairs' terms, those inside S)."""
    user = np.repeat(owner.astype(np.int32), np.diff(terms.indptr))
    is_other, is_inside = terms.indices != user, s[user] & s[terms.indices]
    return _where(terms, is_other & ~is_inside), _where(terms, is_other & is_inside)


def _known_weights(
    inside: sparse.csr_array, owner: np.ndarray, values: Values | None
) -> np.ndarray:
    """The weight that goes with each term inside S. Without values they are generic."""
    if values is not None:
        return entries_at(values.weights, owner[entry_rows(inside)], inside.indices)
    keys, index = np.unique(_pair_keys(inside, owner), return_inverse=True)
    return np.random.default_rng(0).uniform(1, 2, len(keys))[index]


def _by_pair(
    terms: sparse.csr_array, hidden: sparse.csr_array, owner: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array, sparse.csr_array]:
    """(the pairs that occur, and both matrices with a column for each pair and not each user)."""
    both = [_pair_keys(part, owner) for part in (terms, hidden)]
    keys = np.sort(np.concatenate(both))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    terms, hidden = (
        sparse.csr_array(
            (part.data, np.searchsorted(keys, own).astype(part.indptr.dtype), part.indptr),
            (len(owner), len(keys)),
        )
        for part, own in zip((terms, hidden), both, strict=True)
    )
    return keys, terms, hidden


def _pair_keys(terms: sparse.csr_array, owner: np.ndarray) -> np.ndarray:
    user = np.repeat(owner.astype(np.int64), np.diff(terms.indptr))
    return np.asarray(
        np.minimum(user, terms.indices) * terms.shape[1] + np.maximum(user, terms.indices)
    )


def _keys(cells: sparse.csr_array) -> np.ndarray:
    """One number for each stored cell."""
    return np.asarray(entry_rows(cells).astype(np.int64) * cells.shape[1] + cells.indices)


def _row_sums(matrix: sparse.csr_array, data: np.ndarray) -> np.ndarray:
    return np.asarray(with_data(matrix, data) @ np.ones(matrix.shape[1]))


def entries_at(
    matrix: sparse.csr_array | np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """A matrix's entries at these places, of which there may be none."""
    return np.asarray(matrix[rows, columns], np.float64) if len(rows) else np.zeros(0)


def _where(matrix: sparse.csr_array, is_kept: np.ndarray) -> sparse.csr_array:
    """The matrix with only these of its stored cells. Stored zeros stay."""
    ends = np.append(0, np.cumsum(is_kept))[matrix.indptr].astype(matrix.indices.dtype)
    return sparse.csr_array((matrix.data[is_kept], matrix.indices[is_kept], ends), matrix.shape)
