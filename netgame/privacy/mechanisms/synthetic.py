"""Synthetic users under user-level DP, fitted to a noisy count of which items go together.

`MadeUpUsers` makes the measurements. The fit in `made_up_rows` sees only their noisy answers, and
so costs no privacy. docs/methods/guarantees.md has the proof.

Games and graphs are in `made_up_players.py`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import with_data
from netgame.data.records import Records
from netgame.errors import InputError, require_choice
from netgame.feedback import Progress, log
from netgame.limits import memory_budget, require_memory
from netgame.options import option, option_name
from netgame.privacy.mechanism import Draw, Facts, Plan
from netgame.privacy.mechanisms import set_union
from netgame.privacy.mechanisms.counts_by_keys import digest_of
from netgame.privacy.mechanisms.fitting import (
    blocks,
    drawn_sizes,
    generator,
    made_up_names,
    non_negative,
    shrunk_towards,
)
from netgame.privacy.mechanisms.item_groups import Groups, Tastes, group_numbers
from netgame.privacy.mechanisms.made_up_times import STEPS, Times, measured_times
from netgame.privacy.mechanisms.measurements import (
    Stages,
    Values,
    cut,
    highest,
    length_counts,
    table_of,
    unit_sums,
    unit_weights,
)
from netgame.privacy.mechanisms.set_union import UnionBudget
from netgame.privacy.mechanisms.user_level import UserLevel, on_calendar, stated
from netgame.privacy.people import People, Rows
from netgame.privacy.sampler import Entropy, system_entropy

_COUNT_SHARE, _LENGTH_SHARE, _VALUE_SHARE = 0.005, 0.02, 0.1
_POPULARITY_PARTS = 0.3, 0.4  # of the spare share, in the two rounds, at full trust in groups
_MORE_WITH_GROUPS = 1.5  # the further items whose pairs are then measured, over the usual number
_AMPLE_DEPTH = 25  # from which one round finds enough items, and more would only dilute their pairs
_BYTES_PER_PAIR, _BYTES_PER_CELL = 80, 8  # of items; and of the made-up table, until it is written
# With fewer people for each 1 of noise, or of an item's threshold, even plain tastes are lost.
_PEOPLE_PER_NOISE, _PEOPLE_PER_THRESHOLD = 50, 10
_SWEEPS = 3
_FITTING, _FILLING = "Fitting made-up users", "Filling in their records"
_ON_TIMES = "time_step", "first_day", "last_day", "time_zone"
_BY_CHANCE = "A made-up row can equal a real one by chance. That does not show that it was there."
_TIMED = (
    "When people as a whole are active: the trend, the rhythm of the week, also by item or "
    "group, and how often they repeat an item. A made-up time is drawn from these, and is nobody's."
)
_MOST_WORK = 1.5e9  # rows × their length × items, in a sweep
_FEWEST_BATCHES, _MOST_CELLS = 1500, 1 << 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Synthetic(UserLevel):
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
        time_step: For a table, "hour", "day" or "month". Records then come with repeats, and each
            has a time, which is the start of such a step.
        first_day: With `time_step`: the first day whose records count, such as "2024-01-01".
            Without it the range of times is chosen privately.
        last_day: The last such day.
        time_zone: With `time_step`: the zone of the days and of the released times, as in `Totals`.

    Examples:
        >>> synthetic = ng.Synthetic(epsilon=3, delta=1e-6)
        >>> ng.release(reviews, synthetic).card
        Card(synthetic: epsilon 3, delta 1e-06, unit person)
        >>> ng.release(friends, ng.Synthetic(epsilon=1)).card
        Card(synthetic: epsilon 1, delta 0, unit person)
    """

    name = "synthetic"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.time_step is not None:
            require_choice("time_step", self.time_step, STEPS)

    def plan(self, facts: Facts) -> Plan:
        """The card needs no size: how much is measured follows from a noisy count of the people."""
        if facts.input != "actions":
            # It loads SciPy's solvers, which a table's release does without.
            from netgame.privacy.mechanisms.made_up_players import plan_game, plan_graph

            return plan_game(self, facts) if facts.input == "game" else plan_graph(self, facts)
        if (words := stated(self, *_ON_TIMES)) and not self.time_step:
            needing = option_name(next(iter(words)))
            raise InputError(f"{needing} needs {option('time_step')}. Give that too.")
        budget = UnionBudget.of(self, facts, _ON_TIMES)
        groups = None
        if facts.item_table is not None and facts.item_group is not None:
            groups = group_numbers(facts.item_table[facts.item_group])
            words |= {"item_table": digest_of(facts.item_table), "item_group": facts.item_group}
        elif facts.item_table is not None and len(facts.item_table.columns):
            log.info(
                f"The item table serves only as a catalogue. {option_name('item_group')} would "
                "name its column of groups."
            )

        def prepare(people: People) -> Draw:
            columns = 3 + (self.bounds.value_min is not None) + bool(self.time_step)
            require_memory(
                _BYTES_PER_CELL * columns * people.size,
                f"Making up as many as {people.size:,} records",
                "Release a random share of the people, which at this size loses little.",
            )
            people = on_calendar(people, self)
            table = table_of(people, self.bounds)
            return MadeUpUsers(people, table, budget.item_scores(table), groups, budget, self)

        drowned = budget.drowns(facts, _PEOPLE_PER_NOISE, _PEOPLE_PER_THRESHOLD)
        card = budget.card(self, _BY_CHANCE, *([_TIMED] if self.time_step else []))
        return Plan(replace(card, settings=words or None), prepare, drowned=drowned)


@dataclass(frozen=True, eq=False)
class MadeUpUsers:
    """The `Draw` of a table."""

    people: People
    table: Rows
    scores: np.ndarray  # from `UnionBudget.item_scores`
    groups: np.ndarray | None  # of the items
    budget: UnionBudget
    settings: Synthetic

    def __call__(self, entropy: Entropy = system_entropy) -> Records:
        random = generator(entropy)
        if measured := self._measured(Stages(self.budget, entropy)):
            with self.people.parts.workers.progress() as progress:
                return measured.records(self.people.items, random, progress)
        nothing = Records.from_columns([], [])
        return replace(nothing, times=np.zeros(0)) if self.settings.time_step else nothing

    def _measured(self, stages: Stages) -> "_Measured | None":
        """Every stage, or as many as show that there is nothing to release.

        The more people there are for the noise, the more is measured, and with smaller shares.
        """
        table, step, bounds = self.table, self.settings.time_step, self.settings.bounds
        count = stages.measure(table.summed(length_counts, [table.width]), _COUNT_SHARE)[0]
        depth, groups = math.sqrt(max(count / self.budget.noise.scale, 1)), None
        if self.groups is not None:
            groups = Groups.measured(stages, table, self.groups, _within(8 / depth, 0.02, 0.2))
        on_times = _within(6 / depth, 0.02, 0.2) if step else 0
        spare = stages.left - on_times - _VALUE_SHARE - 2 * _LENGTH_SHARE
        trust = groups.trust if groups else 0
        chosen, popularity = self._popular_items(stages, depth, trust, spare)
        if not len(chosen):
            return None
        rows, others = table.columns(chosen), np.delete(np.arange(table.width), chosen)
        lengths, values, times = _lengths(rows, stages), None, None
        more = _lengths(table.columns(others), stages) if trust and len(others) else np.zeros(0)
        if (low := bounds.value_min) is not None and (high := bounds.value_max) is not None:
            values = Values.measured(stages, rows, unit_weights, low, high, _VALUE_SHARE)
        if step:
            kinds, used = np.full(table.width, -1), slice(None) if trust else chosen
            kinds[used] = np.arange(len(chosen)) if self.groups is None else self.groups[used]
            times = measured_times(stages, self.people, step, self.settings.days, kinds, on_times)
            if times is None:
                return None
        variance = stages.scale(stages.left) ** 2 / 2
        together = stages.measure(rows.summed(_together), stages.left)
        together = (together + together.T) / 2
        tastes = Tastes.fitted(groups, popularity) if groups and trust else None
        if tastes and lengths.any():
            expected = tastes.together(chosen, lengths)
            together += trust * (shrunk_towards(expected, together, variance) - together)
        together = together.astype(np.float32)
        return _Measured(chosen, popularity[chosen], lengths, together, values, tastes, more, times)

    def _popular_items(
        self, stages: Stages, depth: float, trust: float, spare: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The columns whose pairs are to be measured, and the popularity of all.

        With `trust` in groups, every item's popularity is needed, and gets much of the `spare`
        share. Groups also tell what to expect of faint pairs, so more of those are measured.
        """
        table, most = self.table, max(30, math.sqrt(memory_budget() / _BYTES_PER_PAIR))
        wanted = int(_within(8 * depth * (1 + _MORE_WITH_GROUPS * trust), 30, most))
        least = _within(2.8 / depth, 0.025, 0.15)
        spare *= trust * min(60 / depth, 1)
        shares = [max(least, spare * part) for part in _POPULARITY_PARTS]
        if self.budget.threshold_delta is None:
            scores = stages.measure(self.scores, shares[0])
            kept = highest(scores, max(table.width // 8, 2 * wanted, 500))
        else:
            if depth < _AMPLE_DEPTH:
                kept, passed, scale = set_union.chosen_items(table, self.scores, stages)
            else:
                kept, passed, scale = stages.named_items(self.scores)
            scores, shares[0] = np.zeros(table.width), (self.budget.noise.scale / scale) ** 2
            scores[kept] = passed
        second = stages.measure(table.columns(kept).summed(unit_sums), shares[1])
        if trust:
            scores = _all_popularities(scores, kept, second, *map(stages.scale, shares))
        else:
            scores[kept] = np.maximum(np.average([scores[kept], second], 0, shares), 1e-3)
        return kept[highest(scores[kept], wanted)], scores


@dataclass(frozen=True, eq=False)
class _Measured:
    """One draw's noisy answers. What is made from them costs no privacy."""

    chosen: np.ndarray  # the most popular columns, which the next four fields are about
    popularity: np.ndarray
    lengths: np.ndarray
    together: np.ndarray
    values: Values | None
    tastes: Tastes | None  # with which the other items are drawn too
    other_lengths: np.ndarray
    times: Times | None

    def records(self, items: pd.Index, random: np.random.Generator, progress: Progress) -> Records:
        fitted, copies = made_up_rows(
            self.together, self.popularity, self.lengths, random, progress
        )
        progress(_FILLING, 0, 2)
        made, used = fitted.astype(bool)[copies], self.chosen
        if self.tastes:
            tastes = self.tastes.of_rows(fitted, self.chosen, random)[copies]
            made = self.tastes.extended(made, tastes, self.chosen, self.other_lengths, random)
            used = np.arange(len(items))
        people, columns = made.shape[0], made.indices
        rows = np.arange(people, dtype=np.int32).repeat(np.diff(made.indptr))
        values = np.broadcast_to(1.0, len(rows))
        if self.values:
            means = np.full(len(items), self.values.mean)
            weights = unit_sums(fitted) * len(copies) / max(fitted.shape[0], 1)
            means[self.chosen], values = self.values.item_means(weights), np.empty(len(rows))
            for block in blocks(len(rows)):
                values[block] = self.values.drawn(means[used], columns[block], random)
        records = Records(rows, columns, values, made_up_names(people), items[used])
        progress(_FILLING, 1, 2)
        records = self.times.given_to(records, used, random) if self.times else records
        progress(_FILLING, 2, 2)
        return records


def _within(value: float, least: float, most: float) -> float:
    return min(max(value, least), most)


def _all_popularities(
    first: np.ndarray, kept: np.ndarray, second: np.ndarray, scale: float, second_scale: float
) -> np.ndarray:
    """A positive score for every item, from a round on all of them and one on those `kept`.

    Rows are shorter in the second round, so each item counts for more there.
    """
    total = max(first.sum(), scale * math.sqrt(len(first)))
    gain = max(second.sum() / non_negative(first, scale, total)[kept].sum(), 1)
    scores, scales = first.copy(), np.full(len(first), scale)
    precisions = [scale**-2, (second_scale / gain) ** -2]
    scores[kept] = np.average([first[kept], second / gain], 0, precisions)
    scales[kept] = sum(precisions) ** -0.5
    return non_negative(scores, scales, total)


def _lengths(rows: Rows, stages: Stages) -> np.ndarray:
    """How many people have 1, 2, 3–4, 5–8, … of these items."""
    tops = 2 ** np.arange(math.ceil(math.log2(rows.width)) + 1)
    return stages.lengths(rows, tops, _LENGTH_SHARE)


def _together(rows: sparse.csr_array) -> np.ndarray:
    """Σ xxᵀ/d. A person's d² cells of 1/d have a length of 1."""
    lengths = np.diff(rows.indptr)
    weighted = with_data(rows, cut(np.repeat(1 / np.maximum(lengths, 1), lengths)))
    holders = with_data(rows, np.ones(rows.nnz)).T.tocsr()
    return np.asarray((holders @ weighted).toarray())


def made_up_rows(
    together: np.ndarray,
    popularity: np.ndarray,
    lengths: np.ndarray,
    random: np.random.Generator,
    progress: Progress,
) -> tuple[sparse.csr_array, np.ndarray]:
    """Rows of ones whose Σ xxᵀ/d comes near the noisy matrix `together`, and each person's row.

    `lengths` counts the rows with 1, 2, 3–4, 5–8, … items. Rows can only hold whole items, so
    fitting them is what removes the noise. Past a limit of work, fewer rows are fitted, and each is
    used several times.
    """
    people, items = round(lengths.sum()), len(together)
    if not people:
        return sparse.csr_array((0, items)), np.zeros(0, int)
    sizes = np.minimum(drawn_sizes(lengths, people, random), items)
    sizes = np.sort(sizes[: max(1, int(_MOST_WORK / (sizes.mean() * items)))])
    fit = _Fit(together.astype(np.float32, order="C"), people / len(sizes))
    batches, planned = [], _batches(sizes, items)
    steps = (1 + _SWEEPS) * len(planned)
    for own in planned:
        race = random.exponential(size=(len(own), items)) / popularity
        batches.append((np.argsort(race, axis=1)[:, : own[-1]].copy(), own))
        fit.add(*batches[-1], -1)
        progress(_FITTING, len(batches), steps)
    order = [number for _ in range(_SWEEPS) for number in random.permutation(len(batches))]
    for done, number in enumerate(order, len(batches) + 1):
        fit.improve(*batches[number])
        progress(_FITTING, done, steps)
    columns = np.concatenate([held[_in_use(own)] for held, own in batches])
    pointers = np.r_[0, sizes.cumsum()].astype(np.int32)
    cells = np.ones(len(columns)), columns.astype(np.int32), pointers
    rows = sparse.csr_array(cells, (len(sizes), items))
    rows.sort_indices()
    return rows, random.permutation(people) % len(sizes)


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
        terms = (self.weight / sizes).astype(np.float32)[:, None]
        starts = np.arange(len(sizes)) * len(residual)  # of each row's cells
        own = np.zeros((len(sizes), len(residual)), np.float32)  # the row's term, at its items
        own.put((starts[:, None] + held)[used], terms.repeat(sizes))
        has = own > 0
        gains = residual.diagonal() / 2 + own * (sizes[:, None] + 0.5).astype(np.float32)
        firsts = sizes.searchsorted(np.arange(held.shape[1]), "right").tolist()  # long enough rows
        for first, items in zip(firsts, held.T, strict=True):
            gains[first:] += residual.take(items[first:], axis=0)
        taken = np.where(has, np.float32(np.inf), np.float32(0))
        for first, items in zip(firsts, held.T, strict=True):
            active, cells, chosen = gains[first:], starts[first:], items[first:]
            active -= residual.take(chosen, axis=0)
            active -= own[first:]
            taken.put(cells + chosen, 0)
            chosen[:] = (active - taken[first:]).argmax(axis=1)
            cells = cells + chosen
            active += residual.take(chosen, axis=0)
            np.add(active, own[first:], out=active, where=has.take(cells)[:, None])
            taken.put(cells, np.inf)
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
