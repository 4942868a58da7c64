"""The default on records: one linear model over the features, with a kind of platform's weights.

A pair feature, HNL's score among them, enters as −log of the share of pairs that score at least as
high. That scale is the same on every platform, so weights that were fitted on one carry over to
another. A user feature is a logarithm relative to the table's mean, or a share, already.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from math import comb
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse
from scipy.spatial.distance import squareform

from netgame.data.condensed import Condensed, sort_in_place
from netgame.data.device_scores import DeviceScores, holds_all_pairs
from netgame.data.ids import canonical_order
from netgame.data.ranking import (
    MatrixScorer,
    Scorer,
    cells_of,
    graph_cells,
    top_pairs,
    united,
)
from netgame.data.table import Actions
from netgame.learn.candidates import CandidateScores, announce
from netgame.learn.combined import shipped_weights
from netgame.learn.estimator import Workspace
from netgame.learn.features import FROM_TIMES, LABELS, OF_USERS, Features
from netgame.learn.game_fit import LearnedGame
from netgame.learn.kinds import Kind
from netgame.learn.scores import PRECOMPUTED_UP_TO, Parts, Rescaled, contributions, sum_on_device
from netgame.limits import memory_budget, row_blocks

SUBSTITUTES = "substitutes"  # the kind that only the sign of β chooses
BY_USER = (*OF_USERS, "quieter", "busier")  # the features that enter as they are
KEPT = Condensed | DeviceScores  # a feature whose values on all pairs are stored
_KNOTS = 64
_KEPT_UNIT, _KEPT_BYTES = 1 / 2048, 50  # a kept value's step; what all features take for a pair
_TABULATED_HEIGHT, _TABLE_STEPS = 2.5, 8192
_CACHED_CELLS = 65_536
_SAMPLED_PAIRS = 200_000
_FROM_GAME, _AMONG_BUSIEST = 10, 10  # candidates for each user, on average


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KindFit(LearnedGame):
    """The default's scores on records. Its game has the likeliest pairs, weighted as in `fit`."""

    kind: Kind
    weights: Mapping[str, float]
    fit: Any  # HNL's, or under substitutes `Independent`'s
    parts: Parts

    def contributions(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        """Each feature's part of some pairs' scores, under a name for a reader."""
        return contributions(self.parts, first, second)

    def benefits(self) -> Actions:
        """The benefits in that fit's objective."""
        benefits: Actions = self.fit.benefits()
        return benefits

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"kind": asdict(self.kind) | {"weights": dict(self.weights)}}

    def _weights(self) -> np.ndarray | sparse.csr_array:
        return self.fit._weights()

    def __repr__(self) -> str:
        return f"KindFit({self.actions.shape[0]:,} users, {self.kind.name})"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KindFitOfAll(KindFit, MatrixScorer):
    """A `KindFit` that scores every pair."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KindFitOfCandidates(KindFit, CandidateScores):
    """A `KindFit` in which all but the candidate pairs tie for last place."""


def fit_kind(workspace: Workspace, kind: Kind, game: Any, on_candidates: bool) -> KindFit:
    """Score the pairs with this kind's weights. `game` was fitted to the same table."""
    rows = shipped_weights()["kinds"] | {SUBSTITUTES: {"avoidance": 1.0}}
    weights = {
        name: weight
        for name, weight in rows[kind.name].items()
        if workspace.has_times or name not in FROM_TIMES
    }
    users, features = workspace.shape[0], features_for(workspace, kind.name)
    pairs = (
        SomePairs(_candidates(workspace, features, game, weights), workspace)
        if on_candidates
        else every_pair(workspace, keeps=workspace.is_shared and can_keep(users))
    )
    parts: list[tuple[str, float, Scorer]] = []
    forgets = on_candidates and not workspace.is_shared

    def terms() -> Iterator[tuple[float, Any]]:
        for name, scorer, scores in scaled(features, game, list(weights), pairs):
            workspace.progress("Weighing features", len(parts), len(weights))
            if forgets and name != "hnl" and isinstance(scorer, TailShare):
                features.forget(name)  # a large table has no room for all features at once
                scorer = replace(scorer, scorer=_Recomputed(features, name))
            parts.append((LABELS[name], weights[name], scorer))
            yield weights[name], scores
        workspace.progress("Weighing features", len(parts), len(weights))

    total = pairs.total(terms())
    found = {field.name: getattr(game, field.name) for field in fields(LearnedGame)}
    found |= {"kind": kind, "weights": weights, "fit": game, "parts": tuple(parts)}
    if isinstance(pairs, EveryPair):
        return KindFitOfAll(total, **found)
    announce("auto", users, pairs.count)
    return KindFitOfCandidates(users, *pairs.candidates, total, **found)


def features_for(workspace: Workspace, kind: str) -> Features:
    """The table's features. Counts that were logged a use at a time become the values."""
    records = workspace.records
    if kind != "counts" or records is None or np.ptp(records.values):
        return Features.of(workspace)

    def of_counts() -> Features:
        cells = records.rows, records.columns
        counts = sparse.csr_array((np.ones(len(records)), cells), workspace.shape)
        table = Actions(counts, records.users, records.items)
        device, progress = workspace.device, workspace.progress
        return Features(Workspace(table, records=records, device=device, progress=progress))

    return workspace.cached("features of counts", of_counts)


def scaled(
    features: Features, game: Scorer, names: Sequence[str], pairs: "EveryPair | SomePairs"
) -> Iterator[tuple[str, Scorer, Any]]:
    """Each feature's name, its scorer on the model's scale, and its values for these pairs.

    The values of a feature that is kept are that scorer itself.
    """

    def computed(name: str) -> tuple[Scorer, Any]:
        scorer = game if name == "hnl" else features.raw(name)
        return scorer, pairs.scores(scorer)

    def in_steps(name: str) -> Condensed | DeviceScores:
        scorer, scores = computed(name)
        return pairs.tail(scorer, scores).in_steps(scores, pairs.users)

    for name in names:
        if name in BY_USER:
            yield name, *computed(name)
        elif pairs.keeps:
            build, source = partial(in_steps, name), features.source(name)
            kept = build() if name == "hnl" else source.cached(("scaled", name), build)
            yield name, kept, kept
        else:
            scores = computed(name)[1]
            tail = tail_of(features, game, name, pairs, scores)
            yield name, tail, tail.of(scores)


def tail_of(
    features: Features, game: Scorer, name: str, pairs: "EveryPair | SomePairs", scores: Any = None
) -> "TailShare":
    """A feature on the model's scale. Attackers who share a workspace estimate that only once."""

    def build() -> TailShare:
        scorer = game if name == "hnl" else features.raw(name)
        return pairs.tail(scorer, pairs.scores(scorer) if scores is None else scores)

    source = features.source(name)
    return source.cached(("tail", name), build) if source.is_shared and name != "hnl" else build()


def can_keep(users: int) -> bool:
    """Whether there is room for every feature of every pair."""
    return users <= PRECOMPUTED_UP_TO and _KEPT_BYTES * comb(users, 2) <= memory_budget() / 4


@dataclass(frozen=True, eq=False)
class TailShare(Rescaled):
    """−log of the share of pairs that score at least as high, interpolated between `knots`."""

    knots: np.ndarray
    heights: np.ndarray

    @classmethod
    def from_strata(cls, scorer: Scorer, strata: list[tuple[np.ndarray, float]]) -> "TailShare":
        """From groups of scores, each with the number of pairs that one of them stands for."""
        ordered = [(sort_in_place(scores.copy()), count) for scores, count in strata if len(scores)]
        knots = np.unique(np.concatenate([scores[-_ranks(len(scores))] for scores, _ in ordered]))
        above = np.sum([n * (len(scores) - scores.searchsorted(knots)) for scores, n in ordered], 0)
        return cls(scorer, knots, np.log(above[0] / above))

    def on(self, users: int, device: str) -> DeviceScores:
        return self.of(DeviceScores.of(self.scorer, users, device))

    def of(self, scores: Any) -> Any:
        """These raw scores on that scale. In float32, scores that differ by rounding are equal."""
        if isinstance(scores, DeviceScores):
            return DeviceScores.computed(_interpolated, scores.device, scores, self._all_knots())
        return np.interp(np.asarray(scores, np.float32), self.knots, self.heights)

    def in_steps(self, scores: Any, users: int) -> Condensed | DeviceScores:
        """The same in steps of `_KEPT_UNIT`. For speed, all but the highest come from a table."""
        lowest, high = self.knots[0], self.knots[self.heights <= _TABULATED_HEIGHT][-1]
        table = np.rint(self.of(np.linspace(lowest, high, _TABLE_STEPS + 1)) / _KEPT_UNIT)
        table, step = table.astype(np.uint16), (high - lowest) / _TABLE_STEPS or np.float32(1)
        if isinstance(scores, DeviceScores):
            inputs = scores, self._all_knots(), table, np.array([lowest, high, step], np.float32)
            return DeviceScores.computed(_in_steps, scores.device, *inputs)
        steps = np.empty(len(scores), np.uint16)
        for start, stop in row_blocks(len(scores), 1, _CACHED_CELLS):
            part, found = scores[start:stop], steps[start:stop]
            places = np.ceil((part.clip(max=high) - lowest) / step)
            table.take(places.astype(np.intp), mode="clip", out=found)
            above = np.flatnonzero(part > high)
            found[above] = np.rint(self.of(part[above]) / _KEPT_UNIT)
        return Condensed(steps, users, _KEPT_UNIT)

    def _all_knots(self) -> np.ndarray:
        """The knots and their heights, the last repeated so that one program serves all."""
        padding = (0, 0), (0, 2 * _KNOTS - len(self.knots))
        return np.pad([self.knots, self.heights], padding, mode="edge")


def _ranks(count: int) -> np.ndarray:
    return np.geomspace(1, count, _KNOTS).round().astype(int)


@jax.jit
def _interpolated(scores: jax.Array, knots: jax.Array) -> jax.Array:
    """A sum over the knots' intervals, which a GPU does in one pass. It has no search."""
    rough = jax.lax.reduce_precision(scores, exponent_bits=8, mantissa_bits=23)[..., None]
    widths, rises = jnp.diff(knots)
    shares = ((rough - knots[0, :-1]) / jnp.where(widths > 0, widths, 1)).clip(0, 1)
    return knots[1, 0] + (shares * rises).sum(axis=-1)


@jax.jit
def _in_steps(scores: jax.Array, knots: jax.Array, table: jax.Array, span: jax.Array) -> jax.Array:
    (lowest, high, step), rough = span, scores.astype(np.float32)
    places = jnp.ceil((rough.clip(max=high) - lowest) / step).astype(int)
    exact = jnp.rint(_interpolated(scores, knots) / _KEPT_UNIT)
    return jnp.where(rough > high, exact, table.take(places, mode="clip")) * _KEPT_UNIT


@dataclass(frozen=True)
class _Recomputed:
    """A feature that is computed again only if a score is to be explained."""

    features: Features
    name: str

    def rows(self, start: int, stop: int) -> np.ndarray:
        return self.features.raw(self.name).rows(start, stop)

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return self.features.raw(self.name).pairs(i, j)


class EveryPair:
    """All pairs i < j, in order. With `keeps`, a feature's values are kept for other attackers."""

    def __init__(self, users: int, keeps: bool = False) -> None:
        self.users, self.count, self.keeps = users, comb(users, 2), keeps

    def scores(self, scorer: Scorer) -> Any:
        return Condensed.of(scorer, self.users, np.float32).values

    def tail(self, scorer: Scorer, scores: Any) -> TailShare:
        return TailShare.from_strata(scorer, [(scores, 1.0)])

    def total(self, terms: Iterable[tuple[float, Any]]) -> np.ndarray:
        """The sum of weight × scores, as an N × N array."""
        return np.asarray(squareform(_sum(terms, self.count), checks=False))


class EveryPairOnDevice(EveryPair):
    """The same, with the scores as `DeviceScores`."""

    def __init__(self, users: int, keeps: bool, device: str) -> None:
        super().__init__(users, keeps)
        self._device = device

    def scores(self, scorer: Scorer) -> DeviceScores:
        return DeviceScores.of(scorer, self.users, self._device)

    def tail(self, scorer: Scorer, scores: DeviceScores) -> TailShare:
        picked, as_high = scores.at_ranks(_ranks(self.count))
        knots, first = np.unique(picked, return_index=True)
        return TailShare(scorer, knots, np.log(as_high[first[0]] / as_high[first]))

    def total(self, terms: Iterable[tuple[float, DeviceScores]]) -> np.ndarray:
        total = (
            sum_on_device(terms, self.users, self._device).rows(0, self.users).astype(np.float32)
        )
        np.fill_diagonal(total, 0)
        return total


def every_pair(workspace: Workspace, keeps: bool) -> EveryPair:
    """On a GPU if it has room, also for the features that are kept."""
    users, device = workspace.shape[0], workspace.device
    if holds_all_pairs(device, users, kept=len(LABELS) * keeps):
        return EveryPairOnDevice(users, keeps, device)
    return EveryPair(users, keeps)


class SomePairs:
    """The candidate pairs, and a random sample that stands for the rest."""

    def __init__(self, cells: np.ndarray, workspace: Workspace) -> None:
        users, self.count = workspace.shape[0], len(cells)
        self.users, self.keeps, self.candidates = users, False, np.divmod(cells, users)
        order = canonical_order(workspace.actions.users)
        i, j = order[np.random.default_rng(0).integers(users, size=(2, _SAMPLED_PAIRS))]
        drawn = united(cells_of(i[i != j], j[i != j], users))
        drawn = drawn[cells.take(cells.searchsorted(drawn), mode="clip") != drawn]
        self._sample = np.divmod(drawn, users)
        self._stands_for = (comb(users, 2) - len(cells)) / max(len(drawn), 1)

    def scores(self, scorer: Scorer) -> np.ndarray:
        return _listed_scores(scorer, *self.candidates)

    def tail(self, scorer: Scorer, scores: np.ndarray) -> TailShare:
        others = _listed_scores(scorer, *self._sample)
        return TailShare.from_strata(scorer, [(scores, 1.0), (others, self._stands_for)])

    def total(self, terms: Iterable[tuple[float, np.ndarray]]) -> np.ndarray:
        """The sum of weight × scores, for each candidate."""
        return _sum(terms, self.count).astype(np.float64)


def _sum(terms: Iterable[tuple[float, np.ndarray | Condensed]], count: int) -> np.ndarray:
    total = np.zeros(count, np.float32)
    for weight, scores in terms:
        for start, stop in row_blocks(count, 1, _CACHED_CELLS):
            if isinstance(scores, Condensed):
                total[start:stop] += weight * scores.scaled(scores.values[start:stop])
            else:
                total[start:stop] += weight * scores[start:stop]
    return total


def _listed_scores(scorer: Scorer, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    scores = np.empty(len(i), np.float32)
    for start, stop in row_blocks(len(i), 1):
        scores[start:stop] = scorer.pairs(i[start:stop], j[start:stop])
    return scores


def _best_cells(scorer: Scorer, workspace: Workspace, count: int) -> np.ndarray:
    i, j, _ = top_pairs(scorer, workspace.actions.users, count)
    return cells_of(i, j, workspace.shape[0])


def _candidates(
    workspace: Workspace, features: Features, game: Any, weights: Mapping[str, float]
) -> np.ndarray:
    """The cells of the games' best pairs, of best matches, and of the busiest users' pairs."""
    users = workspace.shape[0]
    games = [game, features.raw("censored")] if "censored" in weights else [game]
    order = canonical_order(workspace.actions.users)
    order = order[np.argsort(-features.user("activity")[order], kind="stable")]
    busiest = order[: int(np.sqrt(2 * _AMONG_BUSIEST * users))]
    a, b = np.triu_indices(len(busiest), 1)
    return united(
        *(_best_cells(one, workspace, _FROM_GAME * users) for one in games),
        cells_of(busiest[a], busiest[b], users),
        features.likely_pairs(weights),
        graph_cells(features.resource_graph),
    )
