"""Synthetic users under user-level DP, fitted to a noisy count of which items go together.

The measurements are in `_drawn`. The fit in `made_up_rows` sees only their noisy answers, and so
costs no privacy. docs/methods/guarantees.md has the method and its proof.

Games and graphs are in `made_up_players.py`.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.records import Records
from netgame.limits import memory_budget
from netgame.privacy.mechanism import Bounds, Draw, Facts, Mechanism, Plan
from netgame.privacy.mechanisms.measurements import (
    Budget,
    Stages,
    Values,
    cut,
    highest,
    length_counts,
    strengths,
    table_of,
    unit_sums,
    unit_weights,
)
from netgame.privacy.people import People, Rows
from netgame.privacy.sampler import Entropy, random_words, system_entropy

_COUNT_SHARE, _LENGTH_SHARE, _VALUE_SHARE = 0.005, 0.02, 0.1
_BYTES_PER_PAIR = 80
# With fewer people for each 1 of noise, or of an item's threshold, even plain tastes are lost.
_PEOPLE_PER_NOISE, _PEOPLE_PER_THRESHOLD = 50, 10
_SWEEPS = 3
_MOST_WORK = 1.5e9  # rows × their length × items, in a sweep
_FEWEST_BATCHES, _MOST_CELLS = 1500, 1 << 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Synthetic(Mechanism):
    """Made-up users who resemble the real ones as a whole. It protects each whole person.

    A table gives made-up records, a graph made-up ties with about the same degrees, and a game the
    equilibrium of made-up players. None needs a list of users.

    Args:
        epsilon: The privacy loss for all of one person's records, ties and benefits, and for their
            being there.
        delta: Its failure term, such as 1e-6. Only a table needs one.
        bounds: For a table, `value_min` and `value_max`, to release values too; those outside are
            not used. A game needs `benefit`, `weight` and `rho`, and takes `benefit_min`.
        unit: "person", which is its only one.

    Examples:
        >>> synthetic = ng.Synthetic(epsilon=3, delta=1e-6)
        >>> ng.release(reviews, synthetic).card
        Card(synthetic: epsilon 3, delta 1e-06, unit person)
        >>> ng.release(friends, ng.Synthetic(epsilon=1)).card
        Card(synthetic: epsilon 1, delta 0, unit person)
    """

    name = "synthetic"
    epsilon: float | None = None
    delta: float | None = None
    unit: str | None = None
    bounds: Bounds = field(default_factory=Bounds)

    def plan(self, facts: Facts) -> Plan:
        """The card needs no size: how much is measured follows from a noisy count of the people."""
        if facts.input != "actions":
            # It loads SciPy's solvers, which a table's release does without.
            from netgame.privacy.mechanisms.made_up_players import plan_game, plan_graph

            return plan_game(self, facts) if facts.input == "game" else plan_graph(self, facts)
        budget = Budget.of(self, facts)
        by_chance = (
            "A made-up row can equal a real one by chance. That does not show that it was there."
        )

        def prepare(people: People) -> Draw:
            table, items = table_of(people, self.bounds), people.items
            scores = budget.item_scores(table)

            def draw(entropy: Entropy = system_entropy) -> Records:
                return _drawn(table, scores, items, Stages(budget, entropy), self.bounds)

            return draw

        drowned = budget.drowns(facts, _PEOPLE_PER_NOISE, _PEOPLE_PER_THRESHOLD)
        return Plan(budget.card(self, by_chance), prepare, drowned=drowned)

    @classmethod
    def candidates(cls, users: int, *, bounds: Bounds, delta: float, **_: Any) -> list[Mechanism]:
        """Three strengths, with values if their bounds are given."""
        return strengths(cls, bounds, delta)


def _drawn(
    table: Rows, scores: np.ndarray, items: pd.Index, stages: Stages, bounds: Bounds
) -> Records:
    random = np.random.default_rng(random_words(4, stages.entropy))  # for the fit alone
    chosen, popularity = _popular_items(table, scores, stages)
    if not len(chosen):
        return Records.from_columns([], [])
    rows, values = table.columns(chosen), None
    tops = 2 ** np.arange(math.ceil(math.log2(len(chosen))) + 1)
    lengths = stages.lengths(rows, tops, _LENGTH_SHARE)
    low, high = bounds.value_min, bounds.value_max
    if low is not None and high is not None:
        values = Values.measured(stages, rows, unit_weights, low, high, _VALUE_SHARE)
    together = stages.measure(rows.summed(_together), stages.left)
    made = made_up_rows((together + together.T) / 2, popularity, lengths, random)
    users = pd.Index([f"made-up-{number}" for number in range(made.shape[0])], dtype=object)
    records = Records(entry_rows(made), made.indices, made.data, users, items[chosen])
    if values is None:
        return records
    means = values.item_means(unit_sums(made))
    return replace(records, values=values.drawn(means, made.indices, random))


def _popular_items(table: Rows, sums: np.ndarray, stages: Stages) -> tuple[np.ndarray, np.ndarray]:
    """The columns to make up rows on. The more people there are for the noise, the more of them."""
    people = stages.measure(table.summed(length_counts, [table.width]), _COUNT_SHARE)[0]
    depth = math.sqrt(max(people / stages.budget.noise.scale, 1))
    wanted = int(np.clip(8 * depth, 30, max(30, math.sqrt(memory_budget() / _BYTES_PER_PAIR))))
    share = float(np.clip(2.8 / depth, 0.025, 0.15))
    kept, first, _ = stages.likely_items(sums, share, max(table.width // 8, 2 * wanted, 500))
    scores = (first + stages.measure(table.columns(kept).summed(unit_sums), share)) / 2
    best = highest(scores, wanted)
    return kept[best], np.maximum(scores[best], 1e-3)


def _together(rows: sparse.csr_array) -> np.ndarray:
    """Σ xxᵀ/d. A person's d² cells of 1/d have a length of 1."""
    lengths = np.diff(rows.indptr)
    weighted = with_data(rows, cut(np.repeat(1 / np.maximum(lengths, 1), lengths)))
    holders = with_data(rows, np.ones(rows.nnz)).T.tocsr()
    return np.asarray((holders @ weighted).toarray())


def made_up_rows(
    together: np.ndarray, popularity: np.ndarray, lengths: np.ndarray, random: np.random.Generator
) -> sparse.csr_array:
    """Rows of ones whose Σ xxᵀ/d comes near the noisy matrix `together`.

    `lengths` counts the rows with 1, 2, 3–4, 5–8, … items. Rows can only hold whole items, so
    fitting them is what removes the noise. Past a limit of work, fewer rows are fitted, and each is
    used several times.
    """
    people, items = round(lengths.sum()), len(together)
    if not people:
        return sparse.csr_array((0, items))
    top = 2 ** random.choice(len(lengths), people, p=lengths / lengths.sum())
    sizes = np.minimum(random.integers(top // 2 + 1, top + 1), items)
    sizes = np.sort(sizes[: max(1, int(_MOST_WORK / (sizes.mean() * items)))])
    fit = _Fit(together.astype(np.float32), people / len(sizes))
    batches = []
    for own in _batches(sizes, items):
        race = random.exponential(size=(len(own), items)) / popularity
        batches.append((np.argsort(race, axis=1)[:, : own[-1]].copy(), own))
        fit.add(*batches[-1], -1)
    for _ in range(_SWEEPS):
        for number in random.permutation(len(batches)):
            fit.improve(*batches[number])
    columns = np.concatenate([held[_in_use(own)] for held, own in batches])
    rows = sparse.csr_array(
        (np.ones(len(columns)), columns, np.r_[0, sizes.cumsum()]), (len(sizes), items)
    )
    rows.sort_indices()
    return rows[random.permutation(people) % len(sizes)]


class _Fit:
    """What the rows so far leave unexplained. Each stands for `weight` people."""

    def __init__(self, residual: np.ndarray, weight: float) -> None:
        self.residual, self.weight = residual, weight

    def add(self, held: np.ndarray, sizes: np.ndarray, sign: int) -> None:
        used = _in_use(sizes)
        cells = (held[:, :, None] * len(self.residual) + held[:, None])[
            used[:, :, None] & used[:, None]
        ]
        terms = np.repeat((sign * self.weight / sizes).astype(np.float32), sizes**2)
        np.add.at(self.residual.reshape(-1), cells, terms)

    def improve(self, held: np.ndarray, sizes: np.ndarray) -> None:
        """With R the residual less a row's own term, swap each of its items in turn for the j that
        maximises R_jj/2 + Σ R_ij over its other items i."""
        residual, before, used = self.residual, held.copy(), _in_use(sizes)
        own = np.zeros((len(sizes), len(residual)), np.float32)  # the row's term, at its items
        own[np.nonzero(used)[0], held[used]] = np.repeat(self.weight / sizes, sizes)
        has = (own > 0).astype(np.float32)
        gains = residual.diagonal() / 2 + sparse.csr_array(has) @ residual
        gains += own * (sizes[:, None] + 0.5).astype(np.float32)
        taken = np.where(own > 0, np.float32(np.inf), np.float32(0))
        for place in range(held.shape[1]):
            first = int(np.searchsorted(sizes, place, side="right"))  # shorter rows are done
            rows, old = np.arange(first, len(sizes)), held[first:, place]
            gains[first:] -= residual[old] + own[first:] * has[rows, old, None]
            taken[rows, old] = 0
            new = held[first:, place] = (gains[first:] - taken[first:]).argmax(axis=1)
            gains[first:] += residual[new] + own[first:] * has[rows, new, None]
            taken[rows, new] = np.inf
        self.add(before, sizes, 1)
        self.add(held, sizes, -1)


def _batches(sizes: np.ndarray, items: int) -> list[np.ndarray]:
    """Rows that move at once chase the same gaps, so a batch is a small part of all."""
    batches, start = [], 0
    while start < len(sizes):
        room = _MOST_CELLS // max(4 * items, 4 * int(sizes[start]) ** 2)
        batches.append(sizes[start : start + max(1, min(len(sizes) // _FEWEST_BATCHES, room))])
        start += len(batches[-1])
    return batches


def _in_use(sizes: np.ndarray) -> np.ndarray:
    return np.asarray(np.arange(sizes[-1]) < sizes[:, None])
