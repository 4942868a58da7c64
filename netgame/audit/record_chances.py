"""The chance that each cell of a release holds a true record, and shared items on such chances.

`record_chances` is for noise on every cell. A cell is modelled as noise alone, or as noise plus a
positive value. The spread of those values, each item's popularity and each user's activity are all
learned from the release (empirical Bayes). `author_chances` is for records that `reassign` may have
moved. `soft_overlap` ranks pairs from either.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special, stats
from sklearn.utils.extmath import randomized_svd

from netgame.data.arrays import entry_rows, with_data
from netgame.data.condensed import Condensed
from netgame.data.ranking import Scorer
from netgame.learn.scores import (
    PRECOMPUTED_UP_TO,
    ProductScorer,
    reciprocal,
    scale_columns,
    scale_rows,
)
from netgame.limits import memory_budget, row_blocks

# Cells are kept as one-byte codes: their distance above an absent cell, in standard deviations.
_LOWEST, _HIGHEST, _STEP = -5.0, 10.0, 0.125
_LEVELS = np.arange(_LOWEST, _HIGHEST + _STEP, _STEP)
_EDGES = np.concatenate([[-np.inf], _LEVELS[:-1] + _STEP / 2, [np.inf]])
_RECORD_VALUES = np.arange(1.0, _HIGHEST + 1, 0.5)  # smaller ones cannot be told from absence
_SURE = 1e8  # the largest likelihood ratio
_LIKELIEST = 0.9  # the largest prior
_TASTES = 20
_TASTE_SHARE = 0.5  # of a cell's prior

_FEWEST_RECORDS = 2  # of the least active user after reassign; real tables have users with fewer
_ROUNDS = 2
_SMOOTHING = 0.1  # of the typical record's expected support
_MOST_USERS = 10_000  # whose products are computed in advance

# Noise on every cell.


@dataclass(frozen=True)
class CellNoise:
    """What an absent cell looks like in a release."""

    absent: float
    deviation: float  # the standard deviation
    is_laplace: bool


def measure_noise(cells: np.ndarray, absent: float) -> CellNoise | None:
    """Records lie above `absent`, so the cells below it are noise. None if there are few."""
    depths = absent - cells[cells < absent].astype(np.float64)
    if len(depths) < max(2, cells.size / 100):
        return None
    mean = float(depths.mean())
    ratio = float(np.sqrt(np.mean((depths / mean) ** 2)))  # 1.25 if Gaussian, 1.41 if Laplace
    return CellNoise(absent, mean * ratio, is_laplace=ratio > 1.33)


def record_chances(values: np.ndarray, noise: CellNoise) -> np.ndarray:
    """Users × items posterior chances in float32."""
    codes = _encode(values, noise)
    item_counts = _code_counts(codes.T)
    ratios = _likelihood_ratios(item_counts, noise)
    popularity = _rates(item_counts, ratios)
    evidence = ratios.astype(np.float32)[codes]
    prior = _with_activity(popularity.astype(np.float32), evidence)
    return _posterior(_with_tastes(prior, evidence), evidence)


def _posterior(prior: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """Bayes' rule, from a prior chance and a likelihood ratio."""
    weighted = prior * ratio
    total = 1 - prior
    total += weighted
    weighted /= total
    return np.asarray(weighted)


def _encode(values: np.ndarray, noise: CellNoise) -> np.ndarray:
    codes = np.empty(values.shape, np.uint8)
    for start, stop in row_blocks(*values.shape):
        levels = (values[start:stop] - noise.absent) / noise.deviation
        codes[start:stop] = np.rint((levels.clip(_LOWEST, _HIGHEST) - _LOWEST) / _STEP)
    return codes


def _code_counts(codes: np.ndarray) -> np.ndarray:
    """How often each code occurs in each row."""
    return np.array([np.bincount(row, minlength=len(_LEVELS)) for row in codes], dtype=np.float64)


def _likelihood_ratios(item_counts: np.ndarray, noise: CellNoise) -> np.ndarray:
    """For each code, how much likelier it is in a cell with a record than in one without."""
    law = stats.laplace(scale=np.sqrt(0.5)) if noise.is_laplace else stats.norm()
    centres = np.concatenate([[0.0], _RECORD_VALUES])
    chances = np.maximum(-np.diff(law.sf(_EDGES[:, None] - centres), axis=0), 1e-30)
    # The fullest items show records' values best: elsewhere the noise's own tail outnumbers them.
    fullest = np.argsort(-item_counts @ _LEVELS)[: max(20, len(item_counts) // 50)]
    shares = _mixture_shares(chances, item_counts[fullest].sum(axis=0), rounds=500)[1:] + 1e-12
    ratios = chances[:, 1:] @ (shares / shares.sum()) / chances[:, 0]
    return np.asarray(ratios.clip(1 / _SURE, _SURE))


def _rates(counts: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """The posterior mean share of records in each row of counts, under a prior fitted to all."""
    rates = np.geomspace(0.5 / counts[0].sum(), _LIKELIEST, 30)
    fits = counts @ np.log1p(np.outer(ratios - 1, rates))
    fits = np.exp(np.maximum(fits - fits.max(axis=1, keepdims=True), -100))
    fits *= _mixture_shares(fits, np.ones(len(fits)), rounds=100)
    return np.asarray(fits @ rates / fits.sum(axis=1))


def _mixture_shares(likelihoods: np.ndarray, counts: np.ndarray, rounds: int) -> np.ndarray:
    """The maximum-likelihood weights of a mixture whose components are columns, by EM."""
    shares = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(rounds):
        shares *= (counts / (likelihoods @ shares)) @ likelihoods / counts.sum()
        shares = np.maximum(shares, 1e-30)
    return shares


def _with_activity(popularity: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Each cell's prior: its item's popularity times its user's activity."""
    prior = np.broadcast_to(popularity, evidence.shape)
    for _ in range(3):
        activity = (_posterior(prior, evidence).sum(axis=1) + 1) / (popularity.sum() + 1)
        prior = np.minimum(np.outer(activity, popularity), _LIKELIEST)
    return prior


def _with_tastes(prior: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """The prior, moved towards what a few shared tastes predict from the user's other cells."""
    rank = min(_TASTES, min(prior.shape) // 10)
    if rank == 0:
        return prior
    spread = prior.mean(axis=0) ** 0.25
    residuals = (_posterior(prior, evidence) - prior) / spread
    users, strengths, items = randomized_svd(residuals, rank, n_iter=3, random_state=0)
    # A cell must not vouch for itself, through its user's tastes or through its item's.
    residuals *= np.add.outer((users**2).sum(axis=1), (items**2).sum(axis=0))
    shift = np.subtract((users * strengths) @ items, residuals, out=residuals)
    shift *= spread
    np.maximum(shift, -prior, out=shift)
    shift *= _TASTE_SHARE
    shift += prior
    return np.asarray(shift.clip(0, _LIKELIEST, out=shift))


# Moved records.


def guess_moved_share(counts: np.ndarray) -> float:
    """From each user's number of records. Moved ones fall on everyone, and raise the least."""
    if counts.min() < _FEWEST_RECORDS:
        return 0.0
    strays = special.pdtri(counts.min(), 1 / len(counts))  # the Poisson mean with such a minimum
    # Strays vary as much as a Poisson count, so even counts rule them out.
    strays = min(strays, counts.var())
    return float(min(strays / counts.mean(), 0.5))


def author_chances(presence: Any, moved: float) -> sparse.csr_array:
    """A sparse table of chances, from each user's activity and each record's fit to the others."""
    records = sparse.csr_array(presence, dtype=np.float64)
    odds = _own_odds(np.diff(records.indptr), moved)[entry_rows(records)]
    chances = with_data(records, odds / (1 + odds))
    for _ in range(_ROUNDS):
        updated = odds * _support_ratios(chances)
        chances = with_data(records, updated / (1 + updated))
    return chances


def _own_odds(counts: np.ndarray, moved: float) -> np.ndarray:
    """Each user's own records for every stray, shrunk as far as chance explains the counts."""
    mean = counts.mean()
    strays = max(moved * mean, 1e-6)
    luck = strays * (2 - moved)  # the variance of what a user gains and loses
    trust = max(0.0, 1 - luck / counts.var()) if counts.var() else 0.0
    own = mean - strays + trust * (counts - mean)
    return np.asarray(np.maximum(own, max((mean - strays) / 5, 1e-6)) / strays)


def _support_ratios(chances: sparse.csr_array) -> np.ndarray:
    """How much more than chance the item's other holders share the user's other items."""
    rows, items, own = entry_rows(chances), chances.indices, chances.data
    holders = chances.sum(axis=0)
    weighted = scale_columns(chances, reciprocal(holders))
    with_self = chances.multiply(weighted).sum(axis=1)[rows]
    others, share = holders[items] - own, weighted.data
    support = _paths(weighted, chances) - own * with_self
    support -= share * (chances.multiply(chances).sum(axis=0)[items] - own**2)
    overlap = chances.sum(axis=1)[rows] - with_self - share * others
    expected = np.maximum(overlap * others, 0) / chances.shape[0]
    smoothing = _SMOOTHING * np.median(expected) + 1e-9
    return np.asarray((np.maximum(support, 0) + smoothing) / (expected + smoothing))


def _paths(weighted: sparse.csr_array, chances: sparse.csr_array) -> np.ndarray:
    """W·Qᵀ·Q at Q's stored cells, multiplied in the cheaper order."""
    users, items = chances.shape
    by_item = sparse.csr_array(chances.T)
    parts = []
    if items < users:
        together = by_item @ chances
        for start, stop in row_blocks(users, items):
            block = weighted[start:stop]
            parts.append((block @ together).toarray()[entry_rows(block), block.indices])
        return np.concatenate(parts)
    # Only an item's own holders lead to its cells, so a rare item costs little.
    visits = np.bincount(entry_rows(chances), np.diff(by_item.indptr)[chances.indices], users)
    for start, stop in row_blocks(users, max(users, int(visits.max()))):
        block = weighted[start:stop]
        overlaps, holders = (block @ by_item).toarray(), by_item[block.indices]
        owners = entry_rows(block).repeat(np.diff(holders.indptr))
        holders.data *= overlaps[owners, holders.indices]
        parts.append(holders.sum(axis=1))
    return np.concatenate(parts)


# Shared items, where each cell holds only a chance of a record.


def soft_overlap(chances: Any, beyond: str | None) -> Scorer:
    """Expected shared items, rare ones counting for more, less what `beyond` explains.

    "popularity" takes out the items' popularity, and "activity" the two users' activity as well.
    That wins where a few users are far busier than the rest, and loses where they have more ties.
    """
    users = chances.shape[0]
    holders = chances.sum(axis=0, dtype=np.float64)
    if beyond == "activity":
        weights, power = (holders + 2) ** -0.25, 0.25
        shares = chances.sum(axis=1, dtype=np.float64) / (holders.sum() or 1.0)
    else:
        weights, power = np.log(holders + 2) ** -0.5, 0.0
        shares = np.full(users, 1 / users if beyond else 0.0)
    scorer = _centred_products(scale_columns(chances, weights), shares, holders * weights, power)
    return scorer if sparse.issparse(chances) else precomputed_products(scorer, users)


def precomputed_products(scorer: Scorer, users: int) -> Scorer:
    """The same scores computed once, if they fit: long dense rows make single pairs slow."""
    fits = users <= PRECOMPUTED_UP_TO or 2.0 * users**2 <= memory_budget() / 20
    return Condensed.of(scorer, users, np.float32) if fits and users <= _MOST_USERS else scorer


def _centred_products(
    features: Any, shares: np.ndarray, means: np.ndarray, power: float
) -> ProductScorer:
    """Inner products of the rows of F − a·mᵀ, each divided by (its squared length)^`power`.

    F may be sparse, so it is never centred in place. Only each row's part along m changes: the
    offset takes the old part away, and a further column holds the new one.
    """
    length = float(np.linalg.norm(means)) or 1.0
    before = features @ (means / length).astype(features.dtype)
    after = (before - shares * length).astype(features.dtype)
    squares = (features * features).sum(axis=1) - before**2 + after**2
    # The lower limit keeps a user with next to no records from matching everyone.
    scales = reciprocal(np.maximum(squares, np.median(squares) / 4)) ** power
    if not shares.any():
        return ProductScorer(scale_rows(features, scales))
    parts = [features, after[:, None]]
    rows = sparse.hstack(parts, format="csr") if sparse.issparse(features) else np.hstack(parts)
    return ProductScorer(scale_rows(rows, scales), offset=before * scales)
