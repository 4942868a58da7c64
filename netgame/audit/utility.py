"""Utility: what a release is still good for, measured against its original.

There are three uses: training a `recommender`, finding the popular items ("totals"), and looking up
a user's own row ("rows"). Each scores 0 at its trivial baseline, and 1 if the release serves it as
the original does. An error is ‖release − original‖ / ‖original‖, with values counted from that of
an absent cell.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse, stats

from netgame.audit.origin import PersonLevel, as_records, counts_of
from netgame.audit.recommender import (
    RecommenderTest,
    beats_popularity,
    holders_of,
    recommender_record,
)
from netgame.audit.significance import margin_of
from netgame.data.arrays import entry_rows, with_data
from netgame.data.ids import examples, require_overlap
from netgame.data.records import Records
from netgame.data.table import Actions, apply_transform, as_actions
from netgame.errors import InputError, require_count
from netgame.feedback import quietly
from netgame.limits import require_memory, row_blocks
from netgame.options import option_name

AnyRelease: TypeAlias = Actions | Records | pd.DataFrame  # a table, records or totals

USES = ("recommend", "totals", "rows")
LEAST_USEFUL = 0.1  # of the way from a use's baseline to the original
_MOST_POPULAR = 100
_SPLITS, _MOST_TESTED = 5, 2000  # users in one split
_MANY_USERS, _FEWER_SPLITS = 100_000, 3  # a trial release of so many is slow, and varies little
_ERRORS = ("cell_error", "item_total_error", "item_mean_error", "user_total_error")
_FULL = 0.5  # the share of present cells above which a table has no "records" to speak of
_LEAST_SHARED_ITEMS = 0.05
_LARGEST = 1e30  # times the original's largest value; keeps a wild release within float32
_THRESHOLDS = (20.0, 12.0, 8.0, 6.0, 5.0, 4.0, 3.5, 3.0, 2.5, 2.0, 1.5)  # mean depths of the noise
_DOUBT = 3.0  # standard errors of an item's count of false cells


class UtilityEvaluator:
    """Measures releases of one original, on the scale of `transform`.

    The users are split into a few groups, each of which is held out in turn to test a recommender.
    `public_lift` is the lift that a recipient has without any release, which earns no credit.
    """

    public_lift: float | None = None

    def __init__(self, original: Actions | Records, *, transform: str = "none", seed: int) -> None:
        require_count("seed", seed, least=0)
        self._original, self._transform = original, transform
        with quietly():
            table = as_actions(original)
        if table.transform != transform:
            table = table.transformed(transform)
        self._table = table
        largest = max(abs(table.values.max() - table.fill), abs(table.values.min() - table.fill))
        self._unit = largest or 1.0
        self._before = _placed(table, table.users, table.items, table.fill, self._unit)
        self._popular = min(_MOST_POPULAR, max(1, table.shape[1] // 10))
        random = np.random.default_rng(seed)
        self._folds = _folds(self._before, random)
        self._tests = []
        if sparse.issparse(self._before):
            tests = [RecommenderTest(self._before, fold, random) for fold in self._folds]
            self._tests = tests if all(test.is_possible for test in tests) else []

    @property
    def splits(self) -> range:
        """The numbers of the splits, each of which tests other users."""
        return range(len(self._folds))

    def tested(self, split: int) -> pd.Index:
        """The users whom this split tests on, and whom its trial release must leave out."""
        return self._table.users[self._folds[split]]

    @property
    def usual_use(self) -> str:
        """Recommending, if the original clearly beats popularity at it; else rows."""
        return "recommend" if self._tests and beats_popularity(self._tests) else "rows"

    def measure(self, release: AnyRelease) -> dict[str, Any]:
        """The measures of a table, of records or of totals that were made from all the users.

        Tables are matched by id. In each split the tested users' rows are taken out before the
        recommender is trained.
        """
        found, rows, users = self._measured(release, False, self._table.users[:0])
        recalls = [
            test.recalls(rows[~users.isin(self.tested(split))])
            for split, test in enumerate(self._tests)
            if rows is not None
        ]
        return self._record([found], recalls)

    def measure_trials(
        self,
        releases: Iterable[AnyRelease],
        *,
        is_made_up: bool = False,
        have_everyone: bool = False,
    ) -> dict[str, Any]:
        """The mean measures of one release for each split in turn, made without its users.

        If the releases `have_everyone`, those users' rows are taken out for the recommender.
        Made-up users have no such rows, so they train none.
        """
        draws, recalls = [], []
        for split, release in enumerate(releases):
            tested = self.tested(split)
            left_out = tested[:0] if have_everyone else tested
            found, rows, users = self._measured(release, is_made_up, left_out)
            draws.append(found)
            if self._tests and rows is not None and not (have_everyone and is_made_up):
                rows = rows[~users.isin(tested)] if have_everyone else rows
                recalls.append(self._tests[split].recalls(rows))
        return self._record(draws, recalls)

    def measure_made_up(
        self, release: AnyRelease, rounds: Iterable[Sequence[PersonLevel]]
    ) -> dict[str, Any]:
        """The measures of made-up users or totals, beside rounds of a trial release for each split.

        The release has learned from the tested users, which flatters its recommender. That gain is
        taken off: it is how much better a user is served by trials with them than by one without.
        Another round is taken while the luck of the trials could change the finding.
        """
        found, rows, _ = self._measured(release, True, self._table.users[:0])
        if rows is None or not self._tests:
            return self._record([found], [])
        own = [test.recalls(rows) for test in self._tests]
        record = self._record([found], own)
        if (record["uses"]["recommend"]["score"] or 0) < LEAST_USEFUL:
            return record
        done = []
        for trials in rounds:
            done.append(self._for_new_users(own, trials))
            recalls = [np.mean([one[split] for one, _ in done], axis=0) for split in self.splits]
            record = self._record([found], recalls, np.mean([shift for _, shift in done], axis=0))
            use = record["uses"]["recommend"]
            lift, margin = use["score"], use["interval"][1] - use["score"]
            if abs(lift - max(LEAST_USEFUL, margin)) > margin:  # clearly useful, or clearly not
                break
        return record

    def _for_new_users(
        self, own: list[np.ndarray], trials: Sequence[PersonLevel]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """Each split's recalls less the gain of having been seen, and its record's `shifts`."""
        trained = [self._on_own_items(trial) for trial in trials]
        recalls, shifts = [], np.zeros((len(trained), len(own[0])))
        for split, test in enumerate(self._tests):
            by_trial = np.array([test.recalls(rows) for rows in trained])
            has_them = np.arange(len(trained)) != split
            ahead = (by_trial[has_them] - own[split]) / has_them.sum()
            recalls.append(by_trial[split] - ahead.sum(axis=0))
            shifts[split] += ahead.mean(axis=2).sum(axis=0)
            shifts[has_them] -= ahead.mean(axis=2)
        return recalls, shifts

    def _on_own_items(self, release: Actions | Records) -> sparse.csr_array:
        records = as_records(release)
        columns = self._table.items.get_indexer(records.items)[records.columns]
        moved = replace(records, columns=columns, items=self._table.items)
        return moved.take(columns >= 0).to_matrix()

    def _measured(
        self, release: AnyRelease, is_made_up: bool, left_out: pd.Index
    ) -> tuple[dict[str, Any], Any, pd.Index]:
        """One release's figures, the rows that a recommender would train on, and their users."""
        table, absent = self._table, self._table.fill
        users, is_in = table.users, ~table.users.isin(left_out)
        found: dict[str, Any] = dict.fromkeys((*_ERRORS, "true_author_share")) | {"rows": 0.0}
        if isinstance(release, pd.DataFrame):
            counts, rows = counts_of(release).reindex(table.items, fill_value=0).to_numpy(), None
        elif is_made_up:
            rows = self._on_own_items(release)
            counts = holders_of(rows)
        else:
            with quietly():
                shown = as_actions(release)
            if isinstance(release, Records):  # which are never on another scale
                shown = shown.transformed(self._transform)
            _require_shared_ids(shown, table)
            users = table.users.union(shown.users, sort=False)
            items = table.items.union(shown.items, sort=False)
            before = _placed(table.select(table.users[is_in]), users, items, absent, self._unit)
            after = _placed(shown, users, items, absent, self._unit)
            rows = _likely_records(after) if sparse.issparse(before) else after
            errors, found["rows"] = _errors_and_row_score(after, rows, before)
            found |= errors
            if isinstance(release, Records):  # merging would lose records that met under one user
                found["item_total_error"] = self._total_error(release, items, is_in)
            counts = holders_of(rows)[: table.shape[1]]
        overlap, chance = _popular_overlap(counts, holders_of(self._before[is_in]), self._popular)
        totals = (overlap - chance) / (1 - chance) if chance < 1 else None
        return found | {"popular_overlap": overlap, "totals": totals}, rows, users

    def _record(
        self,
        draws: list[dict[str, Any]],
        recalls: list[np.ndarray],
        shifts: np.ndarray | None = None,
    ) -> dict[str, Any]:
        figures = {key: [draw[key] for draw in draws] for key in draws[0]}
        recommender = None
        if recalls:
            recommender = recommender_record(self._tests, recalls, shifts, len(draws) > 1)
            recommending = _use_beyond(max(self.public_lift or 0, 0), recommender)
        else:  # totals train no recommender; without a test nothing is known
            recommending = _use(0.0 if self._tests else None)
        uses = {"recommend": recommending}
        uses |= {use: use_over_draws(figures.pop(use)) for use in ("totals", "rows")}
        return {key: _mean(values) for key, values in figures.items()} | {
            "recommender": recommender,
            "popular_items": self._popular,
            "uses": uses,
            "score": _mean_score(uses),
        }

    def _total_error(self, release: Records, items: pd.Index, is_in: np.ndarray) -> float | None:
        """Over records as they were logged, repeats and all."""
        original, totals = self._original, []
        logged = as_records(original)
        for records in (release, logged.take(is_in[logged.rows])):
            is_raw = records is release or getattr(original, "transform", "none") == "none"
            values = apply_transform(self._transform if is_raw else "none", records.values)
            columns = items.get_indexer(records.items)[records.columns]
            totals.append(np.bincount(columns, values - self._table.fill, len(items)))
        return _relative(*totals)


def measure_on_holdout(
    made_up: sparse.csr_array, real: sparse.csr_array, is_held_out: np.ndarray, seed: int
) -> dict[str, Any]:
    """What made-up rows are good for, to held-out users. The other real rows score 1."""
    random, original = np.random.default_rng(seed), real[~is_held_out]
    tables = [made_up, original, real[is_held_out]]
    recommender, recommending = None, _use(None)
    if original.nnz > _FULL * original.shape[0] * original.shape[1]:
        tables = [table.toarray() for table in tables]
    else:
        tested = real[random.permutation(np.flatnonzero(is_held_out))[:_MOST_TESTED]]
        both = sparse.vstack([original, tested], format="csr")
        test = RecommenderTest(both, np.arange(original.shape[0], both.shape[0]), random)
        if test.is_possible:
            recommender = recommender_record([test], [test.recalls(made_up)])
            recommending = _use(recommender["lift"], recommender["lift_interval"])

    *totals, true_totals = (holders_of(table)[holders_of(real) > 0] for table in tables)
    count = min(_MOST_POPULAR, max(1, int(np.count_nonzero(true_totals)) // 10))
    (overlap, chance), (best, _) = (_popular_overlap(one, true_totals, count) for one in totals)
    popular = _use(None)
    if best > chance:
        ends = stats.binomtest(round(overlap * count), count).proportion_ci()
        score, *interval = (float((one - chance) / (best - chance)) for one in (overlap, *ends))
        popular = _use(score, interval)
    return {
        "recommender": recommender,
        "popular_items": count,
        "popular_overlap": {"release": overlap, "original": best, "chance": chance},
        "uses": {"recommend": recommending, "totals": popular},
    }


def _likely_records(table: Any) -> sparse.csr_array:
    """The cells that a consumer would take for records, as CSR. An absent cell is worth 0.

    Noise is as often below −t as above t. That gives the threshold t that keeps the most real
    cells net of false ones. An item takes a lower t than the table's if it clearly gains by it.
    """
    if sparse.issparse(table):
        return table
    below = table < 0
    if not below.any():
        return sparse.csr_array(table)
    depth = -float(table.sum(where=below, dtype=np.float64)) / np.count_nonzero(below)
    levels = depth * np.array(_THRESHOLDS)
    passing, mirrored = np.zeros((2, len(levels), table.shape[1]))
    for start, stop in row_blocks(*table.shape):
        block = table[start:stop]
        for step, level in enumerate(levels.tolist()):
            passing[step] += (block > level).sum(axis=0, dtype=np.int32)
            mirrored[step] += (block < -level).sum(axis=0, dtype=np.int32)
    overall = levels[np.argmax((passing - 2 * mirrored).sum(axis=1))]
    noise = np.maximum(mirrored, mirrored.mean(axis=1, keepdims=True))
    own = levels[np.argmax(passing - 2 * noise - _DOUBT * np.sqrt(noise), axis=0)]
    cells = np.nonzero(table > np.minimum(own, overall))
    return sparse.csr_array((table[cells], cells), shape=table.shape)


def _folds(table: Any, random: np.random.Generator) -> list[np.ndarray]:
    """The users whom each split tests on: a fifth of them, or enough. Nobody is in two."""
    count = table.shape[0]
    able = np.count_nonzero(np.diff(table.indptr) >= 2) if sparse.issparse(table) else count
    size = int(count * min(1 / _SPLITS, _MOST_TESTED / max(able, 1)))
    splits, order = _SPLITS if count < _MANY_USERS else _FEWER_SPLITS, random.permutation(count)
    return [np.sort(order[split * size : (split + 1) * size]) for split in range(splits)]


def _mean(values: list[Any]) -> float | None:
    return None if None in values else float(np.mean(values))


def _mean_score(uses: dict[str, Any]) -> float:
    """Of the uses that could be measured, each from 0 to 1."""
    scores = [use["score"] for use in uses.values() if use["score"] is not None]
    return float(np.clip(scores or [0], 0, 1).mean())


def _use(score: float | None, interval: list[float] | None = None) -> dict[str, Any]:
    is_useful = score is not None and score >= LEAST_USEFUL and (not interval or interval[0] > 0)
    return {"score": score, "interval": interval, "useful": bool(is_useful)}


def _use_beyond(public_lift: float, recommender: dict[str, Any]) -> dict[str, Any]:
    """Recommending, on a scale from the lift that is public to the original's."""
    if recommender["lift"] is None:
        return _use(None)
    lifts = recommender["lift"], *recommender["lift_interval"]
    room = max(1 - public_lift, LEAST_USEFUL)
    score, *interval = ((lift - public_lift) / room for lift in lifts)
    return _use(score, interval)


def use_over_draws(scores: list[Any]) -> dict[str, Any]:
    """A use's record from its score in each of some draws.

    The owner publishes one draw, so the interval is for the next score, and not for their mean.
    """
    if (score := _mean(scores)) is None or len(scores) == 1:
        return _use(score)
    margin = margin_of(scores) * (len(scores) + 1) ** 0.5
    return _use(score, [score - margin, min(score + margin, 1.0)])


def _errors_and_row_score(
    after: Any, records: Any, before: Any
) -> tuple[dict[str, Any], float | None]:
    """The errors of a placed release, and how well its likely `records` give a user's own row."""
    true_totals, cell_error = _totals(before, 0), _cell_error(after, before)
    errors = {
        "cell_error": cell_error,
        "item_total_error": _relative(_totals(after, 0), true_totals),
        "user_total_error": _relative(_totals(after, 1), _totals(before, 1)),
    }
    if not sparse.issparse(before):
        errors["item_mean_error"] = errors["item_total_error"]
        # The baseline gives each user the items' means.
        baseline = _cell_error(np.broadcast_to(true_totals / len(before), before.shape), before)
        return errors, 1 - cell_error / baseline if baseline and cell_error is not None else None

    shown, true = (with_data(one, np.ones(one.nnz)) for one in (records, before))
    kept = shown.multiply(true).nnz
    errors["item_mean_error"] = _item_mean_error(records, before)
    errors["true_author_share"] = kept / before.nnz
    f1 = 2 * kept / (records.nnz + before.nnz)
    # The baseline gives each user as many of the most popular items as they have records.
    rank = np.argsort(np.argsort(-holders_of(before), kind="stable"))
    baseline = float(np.mean(rank[before.indices] < np.diff(before.indptr)[entry_rows(before)]))
    return errors, (f1 - baseline) / (1 - baseline) if baseline < 1 else None


def _require_shared_ids(release: Actions, original: Actions) -> None:
    require_overlap(release.users, "the release", original.users, "the original")
    shared = int(release.items.isin(original.items).sum())
    if shared < _LEAST_SHARED_ITEMS * min(release.shape[1], original.shape[1]):
        raise InputError(
            f"The release and the original share {shared:,} item ids. The first has "
            f"{examples(release.items)}; the second has {examples(original.items)}. Give "
            f"the table that this release was made from as {option_name('original')}."
        )


def _placed(table: Actions, users: pd.Index, items: pd.Index, absent: float, unit: float) -> Any:
    """(value − absent) / unit on these ids: CSR if most cells are absent, else dense float32."""
    rows, columns = users.get_indexer(table.users), items.get_indexer(table.items)
    shape = len(users), len(items)

    def scaled(values: np.ndarray) -> np.ndarray:
        return np.clip((values - np.float64(absent)) / unit, -_LARGEST, _LARGEST)

    if table.fill == absent and table.entries <= _FULL * table.shape[0] * table.shape[1]:
        cells = table.to_scipy()
        places = rows[entry_rows(cells)], columns[cells.indices]
        return sparse.csr_array((scaled(cells.data), places), shape=shape)
    work = f"Comparing tables of {shape[0]:,} users × {shape[1]:,} items"
    advice = f"Keep fewer items, or leave out {option_name('original')}."
    require_memory(12.0 * shape[0] * shape[1], work, advice)
    placed = np.zeros(shape, np.float32)
    for start, block in table.blocks():
        placed[np.ix_(rows[start : start + len(block)], columns)] = scaled(block)
    return placed


def _totals(table: Any, axis: int) -> np.ndarray:
    return np.asarray(table.sum(axis=axis, dtype=np.float64))


def _relative(values: np.ndarray, truth: np.ndarray) -> float | None:
    size = np.linalg.norm(truth)
    return float(np.linalg.norm(values - truth) / size) if size else None


def _cell_error(after: Any, before: Any) -> float | None:
    error = size = 0.0
    is_sparse = sparse.issparse(after) and sparse.issparse(before)
    for start, stop in [(0, before.shape[0])] if is_sparse else row_blocks(*before.shape):
        truth = before[start:stop].astype(np.float64)
        error += ((after[start:stop] - truth) ** 2).sum()
        size += (truth**2).sum()
    return float(np.sqrt(error / size)) if size else None


def _item_mean_error(records: sparse.csr_array, true_records: sparse.csr_array) -> float | None:
    """Of the mean over each item's records, with an item weighing as its true records do."""
    counts, true_counts = holders_of(records), holders_of(true_records)
    means = _totals(records, 0) / np.maximum(counts, 1)
    true_means = _totals(true_records, 0) / np.maximum(true_counts, 1)
    return _relative(means * np.sqrt(true_counts), true_means * np.sqrt(true_counts))


def _popular_overlap(
    totals: np.ndarray, true_totals: np.ndarray, count: int
) -> tuple[float, float]:
    """The share of the true top list that is found, and the share that chance finds.

    An item that is level with the last of the true list counts as on it. Equal totals are ordered
    at random, since ids are often in the order of popularity.
    """
    is_popular = true_totals >= np.sort(true_totals)[-count]
    cut = np.sort(totals)[-count]
    above, level = totals > cut, totals == cut
    found = is_popular[above].sum() + is_popular[level].mean() * (count - above.sum())
    return float(found / count), float(is_popular.mean())
