"""The steps of `synthetic` and `totals`, as docs/methods/guarantees.md proves them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse, stats

from netgame.data.records import Records
from netgame.privacy.mechanisms.counts import Counts, count_sums, peak_counts, squared_length_counts
from netgame.privacy.mechanisms.item_groups import group_pairs
from netgame.privacy.mechanisms.made_up_times import repeat_sums, size_counts, time_sums, week_bins
from netgame.privacy.mechanisms.measurements import MOST_NAMED, threshold, weighted_sums
from netgame.privacy.mechanisms.set_union import ROUNDS, focused_sums, union_threshold
from proofs_checks.check import Check

_RUNS = 200_000


def checks() -> Iterator[Check]:
    yield from _sensitivity()
    yield from _counts()
    yield from _counts_of_records()
    yield from _intervals()
    yield from _composition()
    yield from _choice()
    yield from _choice_in_rounds()
    yield from _groups_and_times()


def _sensitivity() -> Iterator[Check]:
    random, moves, raw = np.random.default_rng(0), [], []
    for _ in range(200):
        table = random.random((6, 40)) < random.random((6, 1))
        rows, weights = sparse.csr_array(table * 1.0), random.choice([0.1, 0.5, 9.0], 6)
        values, rest = random.choice([-9.0, -1.0, 9.0], rows.nnz), rows[:-1]
        change = weighted_sums(rows, weights, values)
        change = change - weighted_sums(rest, weights[:-1], values[: rest.nnz])
        moves.append(float(np.linalg.norm(change)))
        raw.append(math.sqrt(table[-1].sum()))
    yield Check(
        "One person moves a weighted sum by a length of 1 at most",
        0.999 < max(moves) <= 1,
        f"at most {max(moves):.7f}",
    )
    yield Check("Unweighted counts: that bound is passed", max(raw) > 1, f"{max(raw):.1f}")


def _counts() -> Iterator[Check]:
    moves, gaps = [], []
    for limit in (1.0, 2.5, 30.0):
        for length in range(1, 100):
            sums = count_sums(
                sparse.csr_array(np.ones((1, length))), limit, limit / 3, np.ones(1), (length,)
            )
            moves.append(float(np.linalg.norm(sums)))
            gaps.append(float(abs(1 - math.sqrt(limit) * sums[0] - sums[-1])))
    yield Check(
        "A person's counts, spare sums and loss together have a length of 1 at most",
        0.999 < max(moves) <= 1,
        f"at most {max(moves):.7f}",
    )
    yield Check(
        "What a person counts for, and their loss, add up to 1",
        max(gaps) < 1e-6,
        f"within {max(gaps):.1e}",
    )


def _counts_of_records() -> Iterator[Check]:
    random, moves, lacks, raw, bins = np.random.default_rng(0), [], [], [], []
    shape, tops = (4, 3, 5), 2.0 ** np.arange(10)
    for _ in range(500):
        is_there = random.random(60) < random.random() ** 3
        row = is_there * np.ceil(random.lognormal(random.uniform(-1, 4), random.random(), 60))
        rows, most = sparse.csr_array(row[None]), float(random.choice([1, 2, 7, 100]))
        limit = random.uniform(1, 30) * most ** random.integers(3)
        units = most * 2.0 ** np.arange(1 if most == 1 else 5)
        sums = count_sums(rows, limit, random.uniform(0.01, limit), units, shape)
        moves.append(float(np.linalg.norm(sums)) if sums.min() >= 0 else math.inf)
        lack = np.minimum(row, units[-1]) - math.sqrt(limit) * sums[:60]
        lacks.append(max(lack.max() - units @ sums[-len(units) :], -lack.min()))
        raw.append(float(np.linalg.norm(np.minimum(row, most)) / math.sqrt(limit)))
        for found in (peak_counts(rows, tops), squared_length_counts(rows, tops)):
            bins.append(found.sum() == row.any() and found.min() >= 0)
    yield Check(
        "By keys, a person's cells, sums along each axis and loss have a length of 1 at most",
        0.999 < max(moves) <= 1,
        f"at most {max(moves):.7f}, with no negative term",
    )
    yield Check(
        "Records that are only capped: that bound is passed", max(raw) > 1, f"{max(raw):.0f}"
    )
    yield Check(
        "No cell lacks more of a person's capped records than their loss, or gains any",
        bool(max(lacks) < 1e-3),
        f"within {max(lacks):.1e}",
    )
    yield Check(
        "A person is in one bin of peaks and one of lengths, even past the last",
        all(bins),
        f"in {sum(bins):,} of {len(bins):,} histograms",
    )


def _intervals() -> Iterator[Check]:
    """A count with noise of 1000 lacks `lack`, and all people together lost `total`."""
    shares, quantiles = [], stats.norm.ppf((np.arange(100) + 0.5) / 100)
    for loss_scale, total in itertools.product((100, 1000, 2000), (0, 300, 1000, 3000, 10_000)):
        counts = (
            Counts(np.full(1, 1e6), total + loss_scale * noise, loss_scale, [], 1, 1000)
            for noise in quantiles
        )
        low, high = np.hstack([one.interval() for one in counts]) - 1e6
        for lack in (0, total):
            covered = stats.norm.cdf(lack - low, scale=1000) - stats.norm.cdf(lack - high, 0, 1000)
            shares.append(float(covered.mean()))
    yield Check(
        "An interval covers 95%, whether its count lacks none of the loss or all of it",
        0.9495 < min(shares) < 0.951,
        f"at least {min(shares):.4f}",
    )


def _composition() -> Iterator[Check]:
    exact = float(stats.norm.cdf(-0.5) - math.e * stats.norm.cdf(-1.5))  # δ at σ = 1 and ε = 1
    kept, overspent = _delta_of_two_stages(1.0), _delta_of_two_stages(1.5)
    yield Check(
        "Stages whose shares follow earlier answers, and add up to 1, cost one Gaussian's delta",
        abs(kept / exact - 1) < 0.02,
        f"{kept:.4f}, against {exact:.4f}",
    )
    yield Check(
        "Shares that add up to 1.5: delta is passed", overspent > 1.1 * exact, f"{overspent:.4f}"
    )


def _delta_of_two_stages(total: float) -> float:
    """E (1 − e^(ε − loss))₊. The first answer decides how the rest is split between two more."""
    noise = np.random.default_rng(0).standard_normal((3, _RUNS))
    second = (total - 0.3) * np.where(noise[0] > 0, 0.9, 0.2)
    shares = np.array([np.full(_RUNS, 0.3), second, total - 0.3 - second])
    loss = (shares / 2 + np.sqrt(shares) * noise).sum(axis=0)
    return float(np.maximum(1 - np.exp(1 - loss), 0).mean())


def _choice() -> Iterator[Check]:
    delta, found = 0.01, []
    for scale in (0.05, 3.0):
        found.append(_chance_to_pass(threshold(scale, delta), scale))
    yield Check(
        "Some item that only one person has passes the threshold with a chance of delta at most",
        0.9 * delta < min(found) <= max(found) <= delta,
        f"at most {max(found):.4f} for delta = {delta}",
    )
    naive = _chance_to_pass(1 + 3.0 * stats.norm.isf(delta), 3.0)
    yield Check("A threshold for one item alone: delta is passed", naive > delta, f"{naive:.2f}")


def _chance_to_pass(level: float, scale: float) -> float:
    """For the worst number t of own items, each at 1/√t."""
    own = np.arange(1, MOST_NAMED + 1)
    return float(np.max(1 - stats.norm.cdf(level, own**-0.5, scale) ** own))


def _choice_in_rounds() -> Iterator[Check]:
    delta, scales = 0.05, (0.3, 3.0)
    found = [_chance_in_rounds(union_threshold(scale, delta), scale) for scale in scales]
    yield Check(
        "A newcomer who backs their luckiest own item passes with a chance of delta at most",
        0 < max(found) <= delta,
        f"at most {max(found):.4f} for delta = {delta}",
    )
    naive = _chance_in_rounds(threshold(scales[0], delta), scales[0])
    yield Check("The threshold for one round: delta is passed", naive > delta, f"{naive:.2f}")


def _chance_in_rounds(level: float, scale: float) -> float:
    """After the first round, the newcomer puts all their weight on the item that is ahead."""
    random, runs = np.random.default_rng(0), np.arange(_RUNS // 50)
    noise = random.normal(0, scale * math.sqrt(ROUNDS), (ROUNDS, len(runs), MOST_NAMED))
    totals = MOST_NAMED**-0.5 + noise[0]
    for more in noise[1:]:
        totals[runs, totals.argmax(axis=1)] += 1
        totals += more
    return float(np.mean(totals.max(axis=1) / ROUNDS > level))


def _groups_and_times() -> Iterator[Check]:
    random, (hours, parts) = np.random.default_rng(0), week_bins("hour")
    terms: dict[str, list[np.ndarray]] = defaultdict(list)
    for size in np.geomspace(1, 5000, 40).astype(int):
        items = (200 * random.random(size) ** random.choice([1, 9])).astype(int)
        times = 1.7e9 + random.choice([1, 1e4, 1e7]) * random.random(size)
        person = Records(
            0 * items, items, np.ones(size), pd.RangeIndex(1), pd.RangeIndex(200), times
        )
        row = sparse.csr_array(np.bincount(items, minlength=200)[None])
        kinds = random.integers(random.choice([1, 5, 50]), size=200)
        limit = random.choice([1.0, 7.5])
        terms["priorities"].append(focused_sums(row, random.integers(1, 257, 200)))
        terms["pairs of groups"].append(group_pairs(row, kinds))
        terms["number of records"].append(size_counts(person))
        terms["times"].append(time_sums(person, hours, limit))
        terms["times by kind of item"].append(time_sums(person, parts, limit, kinds))
        terms["repeats"].append(repeat_sums(person, kinds, limit))
    for name, vectors in terms.items():
        longest = max(float(np.linalg.norm(one)) for one in vectors)
        is_on_grid = all((one >= 0).all() and not (one % 2.0**-24).any() for one in vectors)
        yield Check(
            f"A person's {name}: a length of 1 at most, on the grid, and never negative",
            0.98 < longest <= 1 and is_on_grid,
            f"at most {longest:.7f}",
        )
