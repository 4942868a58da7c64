"""Noise-aware estimators: those that an attacker adds on knowing, or guessing, the mechanism.

Most first estimate each cell's chance of holding a true record (`record_chances`), and count shared
items on those chances. The rest filter the eigenvalues of the users' covariance. A released graph
has estimators of its own, in `released_graph`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from netgame.audit.panel import Negated
from netgame.audit.record_chances import (
    CellNoise,
    author_chances,
    guess_moved_share,
    measure_noise,
    precomputed_products,
    record_chances,
    soft_overlap,
)
from netgame.data.ranking import Scorer
from netgame.data.table import LOG_OFFSET, Actions
from netgame.learn.combined import Ensemble
from netgame.learn.estimator import Blockwise, Cost, Estimator, Workspace, blocked_cost
from netgame.learn.scores import ProductScorer, UserPair, reciprocal, scale_columns, scale_rows
from netgame.privacy.card import Card
from netgame.privacy.registry import offered

_WITHHELD_GUESSES = (
    "both withheld",
    "with the busiest",
    "with the quietest",
    "with the most mainstream",
    "with the most unusual",
)
_SAMPLE_CELLS = 400_000
_FEW_VALUES = 20  # a table with no more than these holds ratings, not noise
_LEAST_MOVED = 0.02
_MOST_RECORDS = 0.25  # of the cells
_COUNTED_FROM, _SHARED_FROM = 0.8, 0.95  # quantiles of the cells
# Ridges, in units of the median eigenvalue.
_PARTIAL_RIDGE, _CORRELATION_RIDGE = 2.0, 10.0
_UNMIX_RIDGE = 0.2  # of the median eigenvalue, for a square table
_ROUNDING = 1e-6  # eigenvalues below this share of the largest are float32's own error
_OFFSETS = {"log": LOG_OFFSET, "log1p": 1.0}
_TINY = 1e-19  # what exp loses when the offset is taken off


def noise_aware_estimators(workspace: Workspace, card: Card | None) -> tuple[Estimator, ...]:
    """The estimators to run beside the ordinary ones; none if the table shows nothing to undo.

    Without a card, every mechanism that could have made such a table is countered.
    """
    procedure = offered(card.input).get(card.mechanism) if card else None
    counter = procedure.counter if procedure else None
    if counter == "withheld":
        return tuple(map(Withheld, _WITHHELD_GUESSES))
    if counter == "cuts":  # every record is real, and what was cut distorts activity and popularity
        return _overlaps(KeptRecords())
    if counter == "authors" or (counter is None and not _looks_noisy(workspace.actions)):
        moved = card.scale if card and card.scale is not None else _guess_moved(workspace)
        return _overlaps(MovedRecords(moved)) if moved >= _LEAST_MOVED else ()

    # Only an indirect release of observed actions has had its transform undone.
    cells = _sample(workspace.actions)
    is_undone = card is None or (counter, card.input) == ("mixing", "actions")
    transform = likely_transform(cells) if is_undone else "none"
    sources: list[NoisyCells | MixedCells] = []
    if counter != "mixing" and (noise := _cell_noise(cells, card)):
        sources.append(NoisyCells(noise))
    if counter != "cells":
        sources.append(MixedCells(transform))
    estimators = [one for source in sources for one in _overlaps(source)]
    if sources:
        estimators.append(LargestCells(sources[0]))
    if counter != "cells":
        estimators += [HighCells(shared=False), HighCells(shared=True)]
    for partial in (False, True):
        estimators += [ShrunkCorrelation(transform, partial, opposed) for opposed in (False, True)]
    return tuple(estimators)


# How a release hides its records. Each gives the chance that a cell holds a true one.


@dataclass(frozen=True)
class NoisyCells:
    """The direct mechanism on records: every cell has noise of its own."""

    noise: CellNoise
    label = "records"
    transform = "none"

    def chances(self, workspace: Workspace) -> np.ndarray:
        table = workspace.actions
        return record_chances(table.to_numpy() if table.is_sparse else table.values, self.noise)


@dataclass(frozen=True)
class MixedCells:
    """The indirect mechanism on records: noisy cells, then mixed among users."""

    transform: str
    label = "unmixed"

    def chances(self, workspace: Workspace) -> np.ndarray:
        table = _unmixed(_working_table(workspace.actions, self.transform))
        noise = measure_noise(table[_sample_rows(workspace.shape)], 0.0)
        return record_chances(table, noise or CellNoise(0.0, 1.0, is_laplace=False))


@dataclass(frozen=True)
class MovedRecords:
    """The reassign mechanism: a share of the records stands under a random user."""

    moved: float
    label = "authors"
    transform = "none"

    def chances(self, workspace: Workspace) -> sparse.csr_array:
        return author_chances(workspace.presence(), self.moved)


@dataclass(frozen=True)
class KeptRecords(MovedRecords):
    """The trim mechanism: all records are true, and a user at the limit had more."""

    moved: float = 0.0
    label = "cuts"

    def chances(self, workspace: Workspace) -> sparse.csr_array:
        records = sparse.csr_array(workspace.presence(), dtype=np.float64)
        counts = np.diff(records.indptr)
        # What such users share is a sample of what they really do, so it counts for more.
        return sparse.diags_array(np.where(counts == counts.max(), 1.0, 0.7)) @ records


Source = NoisyCells | MixedCells | MovedRecords


# The estimators.


class _OnFullTable:
    """An estimator that holds every cell of a release, on the scale that it was published on."""

    def cost(self, shape: tuple[int, int]) -> Cost:
        users, items = shape
        scoring = blocked_cost(shape)
        return Cost(
            memory=scoring.memory + 32.0 * users * items + 32.0 * min(shape) ** 2,
            operations=scoring.operations + 4.0 * users**2 * items + 10.0 * min(shape) ** 3,
        )

    def transform_for(self, workspace: Workspace) -> str:
        return "none"


@dataclass(frozen=True)
class RecoveredOverlap(_OnFullTable):
    """Shared items, counted by each cell's chance of holding a true record."""

    source: Source
    beyond: str | None  # what is taken out: "popularity", "activity" or nothing

    @property
    def name(self) -> str:
        name = f"noise-aware {self.source.label}"
        return f"{name} beyond {self.beyond}" if self.beyond else name

    def cost(self, shape: tuple[int, int]) -> Cost:
        return blocked_cost(shape) if isinstance(self.source, MovedRecords) else super().cost(shape)

    def transform_for(self, workspace: Workspace) -> str:
        return self.source.transform

    def fit(self, workspace: Workspace) -> Scorer:
        chances = workspace.cached(self.source, lambda: self.source.chances(workspace))
        return soft_overlap(chances, self.beyond)


@dataclass(frozen=True)
class LargestCells(_OnFullTable):
    """`Ensemble` on a release's largest cells, as many as seem to hold records.

    Under light noise their values still say much, which a count of shared items leaves unused.
    """

    source: NoisyCells | MixedCells
    name = "noise-aware largest cells"

    def fit(self, workspace: Workspace) -> Scorer:
        chances = workspace.cached(self.source, lambda: self.source.chances(workspace))
        share = min(float(chances.mean(dtype=np.float64)), _MOST_RECORDS)
        values = workspace.actions.to_numpy()
        cut = np.quantile(values, 1 - share, method="lower")
        cells = np.nonzero(values > cut)
        above = sparse.csr_array((values[cells] - cut, cells), values.shape)
        records = Actions(above, workspace.actions.users)
        device, progress = workspace.device, workspace.progress
        return Ensemble().fit(Workspace(records, device=device, progress=progress))


@dataclass(frozen=True)
class HighCells(_OnFullTable):
    """Counts of a release's highest cells, which outlast noise too heavy to be unmixed.

    shared: count those that two users share, and not the product of their own numbers.
    """

    shared: bool

    @property
    def name(self) -> str:
        return "noise-aware " + ("shared high cells" if self.shared else "number of high cells")

    def fit(self, workspace: Workspace) -> Scorer:
        quantile = _SHARED_FROM if self.shared else _COUNTED_FROM
        high = workspace.actions.to_numpy() > np.quantile(_sample(workspace.actions), quantile)
        if not self.shared:
            return ProductScorer(high.sum(axis=1, dtype=np.float64)[:, None])
        return precomputed_products(
            ProductScorer(sparse.csr_array(high, dtype=np.float32)), len(high)
        )


@dataclass(frozen=True)
class ShrunkCorrelation(_OnFullTable):
    """Correlation between users, with the directions that are mostly noise turned down.

    partial: flatten the strong directions too, which leaves direct ties and drops chains of them.
    opposed: rank opposite behaviour first, as a negative β makes it.
    """

    transform: str
    partial: bool
    opposed: bool

    @property
    def name(self) -> str:
        kind = "partial correlation" if self.partial else "correlation"
        return f"noise-aware negative {kind}" if self.opposed else f"noise-aware {kind}"

    def transform_for(self, workspace: Workspace) -> str:
        return self.transform

    def fit(self, workspace: Workspace) -> Scorer:
        if self.opposed:
            return Negated(workspace.fitted(replace(self, opposed=False)))
        key = ("spectrum", self.transform)
        values, vectors = workspace.cached(key, lambda: self._centred_spectrum(workspace.actions))
        if self.partial:
            gains = values / (values + _PARTIAL_RIDGE)
        else:
            signal = np.maximum(values - min(1.0, len(values) / len(vectors)), 0)
            gains = signal / (signal + _CORRELATION_RIDGE)
        # The correlations of the covariance whose eigenvalues are the gains.
        features = scale_columns(vectors[:, gains > 0], np.sqrt(gains[gains > 0]))
        features = scale_rows(features, reciprocal(np.linalg.norm(features, axis=1)))
        return precomputed_products(ProductScorer(features), len(vectors))

    def _centred_spectrum(self, actions: Actions) -> tuple[np.ndarray, np.ndarray]:
        table = _working_table(actions, self.transform)
        table -= table.mean(axis=0)
        return _spectrum(table)


@dataclass(frozen=True)
class Withheld(Blockwise):
    """Against strangers, whose published users are not friends: every tie has a withheld end.

    An attacker who has the list of all users pairs withheld ones with each other, or with the
    published users who seem likeliest to have many friends.
    """

    guess: str

    @property
    def name(self) -> str:
        return f"noise-aware withheld, {self.guess}"

    def fit(self, workspace: Workspace) -> Scorer:
        presence = workspace.presence()
        counts = np.asarray(presence.sum(axis=1), dtype=np.float64)
        if self.guess == _WITHHELD_GUESSES[0]:
            return UserPair(1.0 * (counts == 0))
        taste = presence @ np.log1p(workspace.popularity()) / np.maximum(counts, 1)
        promises = dict(zip(_WITHHELD_GUESSES[1:], (counts, -counts, taste, -taste), strict=True))
        promise = promises[self.guess]
        return UserPair(np.where(counts > 0, 2 + promise - promise.min(), 0), _one_withheld)


def _one_withheld(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first * second == 0) * (first + second).clip(min=1.0)


def _overlaps(source: Source) -> tuple[Estimator, ...]:
    """Where every cell has some chance, the plain overlap would be mostly that background."""
    plain = (None,) if isinstance(source, MovedRecords) else ()
    return tuple(RecoveredOverlap(source, beyond) for beyond in (*plain, "popularity", "activity"))


# Telling from a release how it was made.


def likely_transform(cells: np.ndarray) -> str:
    """The transform whose undoing these cells show: the one that leaves their bulk least skewed."""
    fitting = ["none", *(name for name, offset in _OFFSETS.items() if cells.min() >= -offset)]
    quartiles = np.quantile(cells, [0.1, 0.5, 0.9])

    def skew(transform: str) -> float:
        below, above = np.diff(_logged(quartiles, transform))
        return float(abs(above - below) / (above + below)) if above + below else np.inf

    return min(fitting, key=skew)


def _cell_noise(cells: np.ndarray, card: Card | None) -> CellNoise | None:
    """The card's noise where it gives one, else the noise that the cells show."""
    logged = math.log(LOG_OFFSET)
    is_logged = card.transform == "log" if card else np.median(cells) < logged / 2
    absent = logged if is_logged else 0.0
    if card and card.scale:
        is_laplace = card.noise == "laplace"
        deviation = card.scale * math.sqrt(2) if is_laplace else card.scale
        return CellNoise(absent, deviation, is_laplace)
    return measure_noise(cells, absent)


def _guess_moved(workspace: Workspace) -> float:
    presence = workspace.presence()
    if not sparse.issparse(presence) and presence.mean() > 0.5:
        return 0.0
    return guess_moved_share(np.asarray(presence.sum(axis=1), dtype=np.float64))


def _looks_noisy(table: Actions) -> bool:
    """Clean records are mostly one value, the absent one, or take only a few."""
    if 2 * table.entries < table.shape[0] * table.shape[1]:
        return False
    cells = _sample(table)
    counts = np.unique(cells, return_counts=True)[1]
    return bool(counts.max() <= cells.size / 2 and len(counts) > min(_FEW_VALUES, cells.size / 2))


def _sample(actions: Actions) -> np.ndarray:
    return np.concatenate([actions.rows(row, row + 1) for row in _sample_rows(actions.shape)])


def _sample_rows(shape: tuple[int, int]) -> np.ndarray:
    count = min(shape[0], max(20, _SAMPLE_CELLS // shape[1]), 2_000)
    return np.linspace(0, shape[0] - 1, count).astype(int)


# The eigenvalues of a full table's users × users covariance.


def _working_table(actions: Actions, transform: str) -> np.ndarray:
    """A float32 copy on the scale that the noise was added on, with values of size 1 at most."""
    largest = max(np.abs(_logged(block, transform)).max() for _, block in actions.blocks())
    table = np.empty(actions.shape, np.float32)
    for start, block in actions.blocks():
        table[start : start + len(block)] = _logged(block, transform) / (largest or 1.0)
    return table


def _spectrum(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positive eigenvalues of TTᵀ, in units of their median, and their eigenvectors."""
    is_wide = table.shape[0] <= table.shape[1]
    values, vectors = np.linalg.eigh(table @ table.T if is_wide else table.T @ table)
    positive = values > _ROUNDING * max(values[-1], 0)
    values, vectors = values[positive], vectors[:, positive]
    if not is_wide:
        vectors = table @ (vectors / np.sqrt(values))
    return values / (np.median(values) if len(values) else 1), vectors


def _unmixed(table: np.ndarray) -> np.ndarray:
    """Close to the noisy benefits behind an indirect release, at unit noise for each item and user.

    The release is MB for one symmetric M = (I − βG)⁻¹. Most cells of B are independent noise, so
    the users' covariance is near M², and its inverse square root takes the mixing out again.
    """
    table = table - np.median(table, axis=1, keepdims=True)
    table -= np.median(table, axis=0)
    values, vectors = _spectrum(scale_columns(table, reciprocal(np.linalg.norm(table, axis=0))))
    ridge = _UNMIX_RIDGE * table.shape[0] / table.shape[1]
    shrink = 1 - np.sqrt(ridge / (values + ridge))
    table -= (vectors * shrink) @ (vectors.T @ table)
    table -= np.median(table, axis=0)
    for axis in (0, 1):  # records lie above the median, so the cells below it show the noise
        variances = 2 * np.mean(np.minimum(table, 0) ** 2, axis=axis, keepdims=True)
        table *= reciprocal(np.sqrt(variances))
    return table


def _logged(values: np.ndarray, transform: str) -> np.ndarray:
    """Unlike `apply_transform`, this takes the slightly negative values that noise leaves."""
    if transform == "none":
        return values
    return np.asarray(np.log(np.maximum(values + _OFFSETS[transform], _TINY)))
