"""β by the method of moments: the value at which tied users' errors are uncorrelated.

The errors are E = (I − βG)A less the effects, and the moment is tr(EᵀPE). P is G with three things
taken out, each of which would pass for a peer effect in a real table:

- each item's mean (in each group), since popular items are popular with friends too;
- each item's slope on a user's number of ties, since heavy users have more friends;
- its diagonal, since heavy users' errors are larger.

So the moment has mean zero whenever users' errors are independent, whatever their sizes and however
one user's are correlated over the items. Its variance is 2 Σ Pᵢⱼ² (eᵢ·eⱼ)².
"""

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, cg

from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.game.peers.design import (
    COLLINEAR,
    NORMAL_95,
    Estimates,
    Groups,
    less_effects,
    scale_of,
)
from netgame.game.peers.likelihood import CLEAR, DROWNED, LEAST_CLUSTERS

_NOTHING_LEFT = 1e-6  # a share of G's sum of squares


def estimate(
    actions: Actions,
    weights: sparse.csr_array,
    effects: str,
    groups: Groups | None,
    cluster: bool,
    noise: float,
) -> Estimates | None:
    """β, from actions that may each have independent `noise`. None if no β sets the moment to 0."""
    contrast = _Contrast(weights, groups)
    if contrast.is_empty:
        return None
    items = actions.shape[1]
    games = items - 1 if effects in ("user", "both") else items
    from_noise = games * (noise / scale_of(actions)) ** 2
    blocks, plain = [], np.zeros(2)
    for own, peers in less_effects(actions, weights, effects, contrast.groups):
        plain += own.by_user(peers).sum(), peers.by_user(peers).sum()
        own, peers = own.without(contrast.slope), peers.without(contrast.slope)
        friends, onward = own.through(contrast.inner), peers.through(contrast.one_way)
        pairs = (own, friends), (peers, friends), (peers, onward)
        blocks.append([one.by_item(other) for one, other in pairs])
    by_item = np.hstack(blocks)
    if noise:
        twice = weights @ weights.T
        added = from_noise * np.array([0, contrast.sum_of_squares, contrast.trace(twice)])
        by_item -= added[:, None] / items
        if not by_item[1].sum() > CLEAR * from_noise * np.sqrt(2 * twice.power(2).sum() / games):
            raise InputError(DROWNED)
    sums = by_item.sum(axis=1)

    # The moment is sums[0] − 2β sums[1] + β² sums[2], and the estimate is where it falls through 0.
    if (discriminant := sums[1] ** 2 - sums[0] * sums[2]) <= 0:
        return None
    steepness = np.sqrt(discriminant)
    beta = sums[0] / (sums[1] + steepness)

    errors = "clustered" if cluster else "clustered by user"
    spreads = {errors: _variance(actions, weights, contrast, effects, beta, from_noise, cluster)}
    if items >= LEAST_CLUSTERS and not cluster:  # beta may differ by game, and noise adds to it
        scores = np.array([1, -2 * beta, beta**2]) @ by_item
        spreads["clustered by game"] = scores @ scores * items / (games - 1)
    errors, spread = max(spreads.items(), key=lambda kind: kind[1])
    covariance, least_squares = np.array([[spread / (2 * steepness) ** 2]]), plain[0] / plain[1]
    return Estimates(np.array([beta]), covariance, least_squares, "method of moments", errors)


class _Contrast:
    """P = J(G − D)J, for the symmetric part of G.

    J takes out the groups' means and the slope on the number of ties. The diagonal matrix D is the
    one that leaves P with a diagonal of zeros. Where groups are cliques, P `is_empty`.
    """

    def __init__(self, weights: sparse.csr_array, groups: Groups | None) -> None:
        users = weights.shape[0]
        self.groups = groups or Groups.single(users)
        self._averages = sparse.diags_array(1 / self.groups.sizes) @ self.groups.members
        degrees = weights.sum(axis=1)
        slope = self.groups.demeaned(degrees)
        length = np.linalg.norm(slope)
        self.slope = slope / length if length > COLLINEAR * degrees.max() else np.zeros(users)

        mutual, everyone = sparse.csr_array(weights + weights.T) / 2, np.arange(users)
        self.first, self.second = sparse.triu(mutual, format="coo").coords

        def diagonal_of(shift: np.ndarray) -> np.ndarray:
            return self.projected(sparse.diags_array(shift, format="csr"), everyone, everyone)

        shift, _ = cg(
            LinearOperator((users, users), diagonal_of, dtype=float),
            self.projected(mutual, everyone, everyone),
            rtol=1e-10,
            atol=1e-12 * mutual.data.max(),
        )
        self.kept = np.maximum(1 - self.groups.shares - self.slope**2, 0.1)  # J's diagonal
        self.inner = mutual - sparse.diags_array(shift)
        # The same quadratic form with each tie once, read from its end with fewer ties.
        ties, order = mutual.tocoo(), np.argsort(np.argsort(np.diff(mutual.indptr)))
        doubled = 2 * ties.data * (order[ties.row] > order[ties.col])
        self.one_way = sparse.csr_array((doubled, ties.coords), ties.shape) - sparse.diags_array(
            shift
        )
        self.on_ties = self.projected(self.inner, self.first, self.second)
        self.sum_of_squares = 2 * self.on_ties @ mutual[self.first, self.second]  # tr(P²) = tr(PG)
        self.is_empty = self.sum_of_squares <= _NOTHING_LEFT * (mutual.data @ mutual.data)

    def projected(
        self, matrix: sparse.csr_array, rows: np.ndarray, columns: np.ndarray
    ) -> np.ndarray:
        """These entries of JXJ, for a sparse, symmetric X."""
        codes, slope = self.groups.codes, self.slope
        means = self._averages @ matrix
        means.sort_indices()  # or each look-up would read a whole group's row
        entries = matrix[rows, columns] - means[codes[rows], columns] - means[codes[columns], rows]
        entries += (means @ self._averages.T)[codes[rows], codes[columns]]
        along = self.groups.demeaned(matrix @ slope)
        along -= slope * (slope @ along) / 2
        return np.asarray(entries - slope[rows] * along[columns] - along[rows] * slope[columns])

    def trace(self, matrix: sparse.csr_array) -> float:
        """tr(PX), for a sparse, symmetric X."""
        cells = self.inner.tocoo()
        return float(cells.data @ self.projected(matrix, *cells.coords))


def _variance(
    actions: Actions,
    weights: sparse.csr_array,
    contrast: _Contrast,
    effects: str,
    beta: float,
    from_noise: float,
    cluster: bool,
) -> float:
    """The moment's variance. Untied pairs weigh little in P, and are taken to vary as ties do."""
    first, second, users = contrast.first, contrast.second, actions.shape[0]
    products, squares, by_user = np.zeros(len(first)), np.zeros(users), np.zeros(users)
    for own, peers in less_effects(actions, weights, effects, contrast.groups):
        errors = own.less(beta, peers).without(contrast.slope)
        if cluster:
            by_user += errors.by_user(errors.through(contrast.inner))
        else:
            squares += errors.by_user(errors)
            products += errors.by_pair(first, second)
    if cluster:
        return float(contrast.groups.spread(by_user))

    # Taking out the effects ties users' errors a little, and so does noise on friends' actions.
    expected = sparse.diags_array(squares / contrast.kept, format="csr")
    if from_noise:
        system = sparse.eye_array(users, format="csr") - beta * weights
        shared = from_noise * system @ system.T
        expected = expected + shared - sparse.diags_array(shared.diagonal())
    products -= contrast.projected(expected, first, second)
    shares = contrast.on_ties**2 / (contrast.on_ties @ contrast.on_ties)
    typical = shares @ (products**2 / (contrast.kept[first] * contrast.kept[second]))
    few_ties = special.stdtrit(1 / (shares @ shares), 0.975) / NORMAL_95
    return float(2 * contrast.sum_of_squares * typical * few_ties**2)
