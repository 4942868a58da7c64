"""What the estimators of β share: groups, fixed effects, and the regression's variables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.graph import named_like
from netgame.data.ids import as_ids, encode, locate
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.game.peers.block import CACHED_CELLS, Block
from netgame.limits import row_blocks
from netgame.options import option

EFFECTS = {
    "none": "no user or item effects",
    "user": "user effects",
    "item": "item effects",
    "both": "user and item effects",
}
NORMAL_95 = 1.959963984540054
FLAT = 1e-12  # variation this small a share of the values is rounding
COLLINEAR = 1e-8
_SPARSE_STEP = 4  # a step of a product of two sparse matrices costs about so many dense ones
_REACHED_AT_ONCE = 10_000_000


@dataclass(frozen=True, eq=False)
class Estimates:
    """β, then γ, θ and the constant as far as the model has them, with their covariance."""

    values: np.ndarray
    covariance: np.ndarray
    least_squares: float
    method: str
    errors: str
    first_stage_f: float | None = None


class Groups:
    """A partition of the users. J is the projection that takes out each group's mean."""

    def __init__(self, codes: np.ndarray) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)
        self.count, users = len(self.sizes), len(codes)
        self.members = sparse.csr_array((np.ones(users), (codes, np.arange(users))))

    @classmethod
    def single(cls, users: int) -> "Groups":
        return cls(np.zeros(users, np.intp))

    @property
    def clusters(self) -> int:
        """How many groups have two users or more. A lone user is absorbed by their group's mean."""
        return int((self.sizes > 1).sum())

    @property
    def shares(self) -> np.ndarray:
        """Each user's share in their group's mean."""
        return np.asarray(1 / self.sizes[self.codes])

    def demeaned(self, values: np.ndarray) -> np.ndarray:
        """J times a vector, or times each column."""
        if self.count == 1:
            return np.asarray(values - values.mean(axis=0))
        return np.asarray(values - ((self.members @ values).T / self.sizes).T[self.codes])

    def crossings(self, weights: sparse.csr_array) -> int:
        """How many of the weights join users of different groups."""
        return int((self.codes[entry_rows(weights)] != self.codes[weights.indices]).sum())

    def spread(self, scores: np.ndarray) -> np.ndarray:
        """The covariance of the sum of users' scores, if only groups are independent."""
        sums = self.members @ scores
        return np.asarray(sums.T @ sums * self.clusters / (self.clusters - 1))


def as_groups(groups: Any, given: Actions, users: pd.Index) -> Groups:
    """From a Series or a mapping by id, or from a list in the order of the `given` table's rows."""
    if isinstance(groups, str) or hasattr(groups, "__fspath__"):
        raise InputError(f"Groups were expected, not the path {groups}. Give a Series by user id.")
    by_id = isinstance(groups, Mapping | pd.Series)
    if np.ndim(groups) > 1:
        raise InputError("The groups have several columns. Give one label for each user.")
    labels = pd.Series(groups if by_id else list(groups))
    table = Actions(encode(labels, "group")[0][:, None], labels.index if by_id else None)
    codes = rows_of(users, named_like(given, table), "the groups").to_numpy()[:, 0]
    found = Groups(np.unique(codes, return_inverse=True)[1])
    if found.count in (1, len(users)):
        raise InputError(
            f"The {len(users):,} users are in {found.count:,} group(s), so group effects would "
            f"{'be the constant' if found.count == 1 else 'absorb everything'}. Give each user's "
            f"class, village or the like, or leave out {option('groups')}."
        )
    return found


def rows_of(users: pd.Index, table: Actions, name: str) -> Actions:
    """These users' rows of a table about users, which must have them all."""
    if table.positional and len(table.users) == len(users):
        table = replace(table, users=as_ids(users, "user"))
    if table.users.equals(users):
        return table
    locate(users, table.users, "user", name)
    return table.select(users=users)


def less_effects(
    actions: Actions, weights: sparse.csr_array, effects: str, groups: Groups | None
) -> Iterator[tuple[Block, Block]]:
    """Blocks of columns of A and of GA, less the effects, in units of `scale_of(actions)`."""
    (users, items), unit = actions.shape, scale_of(actions)
    has_groups = groups is not None and groups.count > 1
    means = user_means(actions) / unit
    centres = [means, weights @ means]
    if effects in ("none", "item"):
        centres = [np.full(users, centre.mean()) for centre in centres]
    values, cells, stays_sparse = actions.values, CACHED_CELLS, False
    if actions.is_sparse:
        values = with_data(values, values.data - actions.fill).tocsc()
        fill = actions.fill / unit
        centres = [centres[0] - fill, centres[1] - fill * weights.sum(axis=1)]
        # A record reaches every user within two steps, where a dense block has a cell for all.
        degrees = np.diff(weights.indptr)
        reached = values.nnz * (1 + np.square(degrees, dtype=float).mean())
        dense_work = items * (weights.nnz + 10.0 * users)
        if stays_sparse := not has_groups and _SPARSE_STEP * reached < dense_work:
            cells = int(_REACHED_AT_ONCE * users * items / max(reached, 1))
    variation, rounding = np.zeros(2), np.zeros(2)
    for start, stop in row_blocks(items, users, cells):
        part = values[:, start:stop] / np.float64(unit)
        if actions.is_sparse:
            part = part.tocsr() if stays_sparse else part.toarray(order="C")
        blocks = []
        for side, raw in enumerate((part, weights @ part)):
            block = Block.of(raw).less_outer(centres[side], np.ones(stop - start))
            if groups and has_groups:
                block = Block.of(groups.demeaned(block.cells))
            elif groups or effects in ("item", "both"):
                block = block.without(np.full(users, users**-0.5))
            variation[side] += block.by_user(block).sum()
            rounding[side] += FLAT * (raw.data @ raw.data) if stays_sparse else 0
            blocks.append(block)
        yield blocks[0], blocks[1]
    least = FLAT**2 * users * items * np.array([1, weights.data.max() ** 2]) + rounding
    if (variation <= least).any():
        raise InputError(
            f"With {EFFECTS[effects]}, no variation is left in the actions or in friends' "
            "actions, so beta cannot be estimated. Use more games, or fewer effects with "
            f"{option('effects')}."
        )


def user_means(actions: Actions) -> np.ndarray:
    """Each user's mean action."""
    values, items = actions.values, actions.shape[1]
    if not actions.is_sparse:
        return np.asarray(values.mean(axis=1, dtype=np.float64))
    return np.asarray(
        with_data(values, values.data - actions.fill).sum(axis=1) / items + actions.fill
    )


def scale_of(actions: Actions) -> float:
    """The largest size of any action, by which they are divided so that no square overflows."""
    return float(max(abs(actions.values).max(), abs(actions.fill)) or 1.0)


class Design:
    """The regression (I − βG)a = c + Xγ + GXθ + errors, with a constant c or one for each group.

    Covariates are the same in every game, so `a` is each user's mean action. The variables are held
    less their groups' means, and `columns` are the regressors, standardised.
    """

    def __init__(
        self,
        means: np.ndarray,
        weights: sparse.csr_array,
        covariates: Actions,
        groups: Groups | None,
        contextual: bool,
    ) -> None:
        if covariates.is_sparse and covariates.entries < covariates.shape[0] * covariates.shape[1]:
            raise InputError(
                "Some covariates are missing. Give every user a value for each, in a table with a "
                "row a user (a header, the id first)."
            )
        self.means, self.weights, self.groups, self.contextual = means, weights, groups, contextual
        self.names, self.own = list(covariates.items), covariates.to_numpy()
        (users, count), absorbed = self.own.shape, groups.count if groups else 0
        if users <= (needed := (3 + contextual) * count + 2 + absorbed):
            raise InputError(
                f"{count:,} covariates and their instruments need more than {needed:,} users, "
                f"and there are {users:,}. Use fewer covariates."
            )
        raw = np.column_stack([self.own, weights @ self.own]) if contextual else self.own
        centred = (groups or Groups.single(users)).demeaned(raw)
        self._require_independent(raw, centred)
        self._scales, self._centres = centred.std(axis=0), raw.mean(axis=0)
        self.columns = centred / self._scales
        if not groups:
            self.columns = np.column_stack([self.columns, np.ones(users)])
        self.freedom = users - absorbed
        self.outcome, self.peers = self.within(means), self.within(weights @ means)
        for left, whole in ((self.outcome, means), (self.peers, weights @ means)):
            if np.linalg.norm(self.residual(left)) <= 1e-12 * np.linalg.norm(whole):
                raise InputError(
                    "Beyond the covariates and the effects, no variation is left in the actions "
                    "or in friends' actions, so beta cannot be estimated. Use fewer of them."
                )

    def within(self, values: np.ndarray) -> np.ndarray:
        """Less the groups' means, if there are groups."""
        return self.groups.demeaned(values) if self.groups else values

    def residual(self, values: np.ndarray) -> np.ndarray:
        """What the regressors leave unexplained."""
        return np.asarray(values - self.columns @ np.linalg.lstsq(self.columns, values)[0])

    def in_own_units(
        self, values: np.ndarray, covariance: np.ndarray, method: str, errors: str
    ) -> Estimates:
        """From estimates of β and of the coefficients of `columns`."""
        constant = [] if self.groups else [1.0]
        change = np.diag(np.r_[1, 1 / self._scales, constant])
        if not self.groups:
            change[-1, 1:-1] = -self._centres / self._scales
        left = self.residual(self.peers)
        plain = float(left @ self.outcome / (left @ left))
        return Estimates(change @ values, change @ covariance @ change.T, plain, method, errors)

    def _require_independent(self, raw: np.ndarray, centred: np.ndarray) -> None:
        """The first column that adds nothing to those before it is refused."""
        added = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
        least = COLLINEAR * np.linalg.norm(centred, axis=0) + 1e-14 * np.linalg.norm(raw, axis=0)
        if (added <= least).any():
            is_friends, place = divmod(int(np.argmax(added <= least)), len(self.names))
            kind = "contextual covariate" if is_friends else "covariate"
            constant = "constant within each group" if self.groups else "constant"
            fix = f", or leave out {option('contextual', True)}" if is_friends else ""
            raise InputError(
                f"The {kind} {self.names[place]!r} is collinear: it is {constant}, or a "
                f"combination of the other covariates. Remove it{fix}; a constant is always "
                "included."
            )
