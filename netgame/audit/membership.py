"""`audit_presence`: membership inference and copied rows, for a release without real users.

Everyone in the original is a member, so non-members come from trial releases, each drawn at the
card's settings without another group of users. The attacker knows everyone else's records.
"""

import logging
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse, stats

from netgame.audit.count_utility import CountEvaluator
from netgame.audit.exact_copies import long_rows_found, more_often
from netgame.audit.origin import (
    PersonLevel,
    as_records,
    counts_of,
    item_indicators,
    require_close,
    require_fit,
)
from netgame.audit.public_facts import lift_from_groups
from netgame.audit.significance import margin_of
from netgame.audit.time_utility import TimeEvaluator
from netgame.audit.utility import UtilityEvaluator
from netgame.data.records import Records
from netgame.data.table import Actions, TableLike
from netgame.errors import InputError
from netgame.feedback import Progress, quietly
from netgame.io.content import PathLike
from netgame.io.given import given_log
from netgame.io.stored import stamp
from netgame.notebook import Shown, notebook_progress
from netgame.options import option_name
from netgame.privacy.card import Card
from netgame.privacy.id_lists import ItemTable, records_on
from netgame.privacy.mechanism import BOUND_OPTIONS, Mechanism, settings_of
from netgame.privacy.mechanisms.counts_by_keys import digest_of
from netgame.privacy.mechanisms.keys import by_cell, within
from netgame.privacy.mechanisms.synthetic import Synthetic
from netgame.privacy.reading import given_input
from netgame.privacy.registry import procedure_for, require_auditable
from netgame.privacy.release import Release
from netgame.privacy.request import Request

_Catalogue: TypeAlias = pd.Index | ItemTable | None

_VERSION = 1
_LEAST_USERS = 20
_MOST_PAIRED = 4000  # the most popular made-up items, whose pairs the attacker looks at
_COPIES_LEVEL = 1e-3  # of the test for copied rows
_MOST_ROUNDS = 3
_SECOND_OPINIONS = 20  # trials, before a table is refused as the wrong one


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PresenceAudit(Shown):
    """The result of `audit_presence`. It is made from private data, so keep it confidential.

    Attributes:
        card: The release's card.
        presence: How well members are told from others: "auc", its "interval", what is "allowed",
            and the number of "trials".
        copies: The "share" of long real rows that are there, and that "by_chance". None for totals.
        utility: The release's measures. Under "uses" each use has a score, from 0 at its trivial
            baseline to 1 for the original.

    Examples:
        >>> made = ng.release(reviews, ng.Totals(epsilon=1, delta=1e-6))
        >>> round(ng.audit_presence(made, reviews).presence["allowed"], 2)
        0.57
    """

    card: Card
    presence: Mapping[str, Any]
    copies: Mapping[str, Any] | None
    utility: Mapping[str, Any]

    @property
    def has_copies(self) -> bool:
        """Whether real rows are in the release more often than chance explains."""
        return self.copies is not None and self.copies["p_value"] < _COPIES_LEVEL

    @property
    def breaks_guarantee(self) -> bool:
        """Whether members are clearly told from others more often than the guarantee allows."""
        return bool(self.presence["interval"][0] > self.presence["allowed"])

    @property
    def leak_found(self) -> bool:
        """Whether rows were copied, or membership inference beats chance, as it may do."""
        return self.has_copies or self.presence["interval"][0] > 0.5

    @property
    def headline(self) -> str:
        """The gravest finding."""
        if self.has_copies:
            return "Leak found: real rows were copied"
        if self.breaks_guarantee:
            return "Leak found: membership inference does better than the guarantee allows"
        if self.leak_found:
            return "Membership inference beats chance, within the guarantee"
        return "No leak found"

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        low, high = self.presence["interval"]
        text = (
            f"{self.headline}. Shown two trial releases, an attacker who knows everyone else's "
            f"records picks the one with a person's data {self.presence['auc']:.0%} of the time; "
            f"chance gives 50%, and the guarantee allows {self.presence['allowed']:.0%}. "
            f"The attacker's rate has a 95% interval of {low:.0%} to {high:.0%}."
        )
        if self.copies is None:
            return text
        return (
            f"{text} Of the real users with five or more items, {self.copies['share']:.1%} are "
            f"copied in the release; chance gives {self.copies['by_chance']:.1%}."
        )

    def to_record(self) -> dict[str, Any]:
        """The contents of audit.json."""
        names = "leak_found", "has_copies", "breaks_guarantee", "headline", "verdict"
        found = {"confidential": True} | {name: getattr(self, name) for name in names}
        fields = found | vars(self) | {"card": self.card.to_record()}
        return stamp("presence-audit", _VERSION, fields)

    def __repr__(self) -> str:
        return f"PresenceAudit({self.verdict})"


def audit_presence(
    published: Release,
    original: TableLike,
    *,
    item_table: "PathLike | TableLike | None" = None,
    item_group: str | None = None,
    seed: int = 0,
    progress: Progress = notebook_progress,
) -> PresenceAudit:
    """Audit a release by `Synthetic` or `Totals`, beside the table that it was made from.

    Everyone in `original` is a member of the release. So five trial releases are drawn at the
    card's settings, each without another fifth of the users, and are thrown away afterwards. Up to
    ten more follow where the recommender's use is in doubt.

    Args:
        published: The release. For a statement, give what `write_release` returned.
        original: The table that it was made from. One that it does not fit is refused.
        item_table: The one that the release was given, if any.
        item_group: Likewise.
        seed: Seed of who is left out, and of the trials. The same input gives the same result.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        How well an attacker can tell who is in the data, whether rows were copied, and what the
        release is good for.

    Examples:
        >>> made = ng.release(reviews, ng.Totals(epsilon=1, delta=1e-6))
        >>> ng.audit_presence(made, reviews).has_copies
        False
    """
    card = published.card
    require_auditable(card.input, card.mechanism)
    if card.unit != "person":
        raise InputError(f"{card.mechanism} releases real users. Measure it with audit_ties.")
    about_items = ItemTable.given(item_table, item_group, None)
    require_item_table(card, about_items)
    if about_items:  # the trials use the release's own groups, or none
        about_items = replace(about_items, group=(card.settings or {}).get("item_group"))
    if card.counted_by:
        original = given_input(original, _settings(card), about_items)
    records = as_records(given_log(original))
    shown = published.data.as_records() if isinstance(published.data, Actions) else published.data
    if len(records.users) < _LEAST_USERS:
        raise InputError(
            f"Membership inference needs at least {_LEAST_USERS} users. Check "
            f"{option_name('original')}."
        )
    if card.counted_by and isinstance(shown, pd.DataFrame):
        return _audit_counts(card, shown, records, about_items, seed, progress)
    present = replace(records, values=np.ones(len(records)))  # some may have no value
    with quietly():
        utility = UtilityEvaluator(present, seed=seed)
    if about_items and about_items.group:
        utility.public_lift = lift_from_groups(utility, about_items.frame[about_items.group])
    items = about_items or _catalogue(card, shown, records)
    left_out = [records.users.isin(utility.tested(split)) for split in utility.splits]
    # Auditing again must not reroll a finding, and another release gets trials of its own.
    random = np.random.default_rng([seed, zlib.crc32(np.sort(counts_of(shown)).round(3).tobytes())])
    rounds = _rounds(card, records, items, left_out, random, progress)
    trials = next(rounds)

    sources = (records.take(~is_out[records.rows]) for is_out in left_out)
    more = islice(_trial_releases(card, records, items, random), _SECOND_OPINIONS)
    with quietly():
        beside_sources = chain(zip(trials, sources, strict=True), ((one, records) for one in more))
        require_fit(card, shown, records, beside_sources)
    table = item_indicators(records)
    measured = utility.measure_made_up(shown, chain([trials], rounds))
    if isinstance(settings := _settings(card), Synthetic) and settings.time_step:
        times = TimeEvaluator(records, settings)
        measured = times.added_to(measured, [times.figures(shown)])
    return PresenceAudit(
        card=card,
        presence=_membership_inference(trials, table, left_out, records.items, card),
        copies=_copies(shown, trials, table, left_out, records.items),
        utility=measured,
    )


def _audit_counts(
    card: Card,
    shown: pd.DataFrame,
    records: Records,
    about_items: ItemTable | None,
    seed: int,
    progress: Progress,
) -> PresenceAudit:
    """The same for counts by keys, whose cells take the place of the items."""
    items: _Catalogue = about_items
    if items is None and card.items:
        items = pd.Index(shown["item"].unique()) if "item" in card.counted_by else records.items
    evaluator = CountEvaluator(_request(records, items), _settings(card))
    random = np.random.default_rng([seed, zlib.crc32(shown["count"].to_numpy().tobytes())])
    utility = evaluator.measure_trials([shown])
    with quietly():
        again = islice(_trial_releases(card, records, items, random), _SECOND_OPINIONS)
        usual = (evaluator.measure_trials([one])["counts"]["error"] for one in again)
        require_close(utility["counts"]["error"], usual)

    groups = random.permutation(len(records.users)) % len(evaluator.splits)
    left_out = [groups == split for split in evaluator.splits]
    tally, trials = evaluator.tally, []
    for trial in next(_rounds(card, records, items, left_out, random, progress)):
        assert isinstance(trial, pd.DataFrame)
        # Smoothing blurs the estimates, but an interval's upper end follows the noisy count.
        unsmoothed = trial["count_high"] - (trial["count_high"] - trial["count"]).median()
        trials.append(pd.DataFrame({"item": tally.cells(trial), "count": unsmoothed}))
    with quietly(logging.ERROR):
        listed = records_on(records, records.users, tally.people.items)
    table = by_cell(within(listed, tally.keys.days, tally.keys.zone), tally.whole_axes)
    cells, columns = np.unique(table.indices, return_inverse=True)
    counted = table.data if tally.of_records else np.ones(table.nnz)
    table = sparse.csr_array((counted, columns, table.indptr), (table.shape[0], len(cells)))
    presence = _membership_inference(trials, table, left_out, pd.Index(cells), card)
    return PresenceAudit(card=card, presence=presence, copies=None, utility=utility)


def require_item_table(card: Card, about_items: ItemTable | None) -> None:
    """Refuse any but the item table that a release's keys or groups came from."""
    wanted = (card.settings or {}).get("item_table")
    if wanted and (about_items is None or digest_of(about_items.frame) != wanted):
        raise InputError(
            f"The release had an item table. Give that one as {option_name('item_table')}."
        )


def _settings(card: Card) -> Mechanism:
    bounds = {BOUND_OPTIONS.get(name, name): value for name, value in card.bounds.items()}
    options = {**bounds, **(card.settings or {}), "epsilon": card.epsilon, "delta": card.delta}
    options |= {"item_table": None, "item_group": None}  # which are no settings of a mechanism
    return settings_of(procedure_for(card.input, card.mechanism), options)


def _request(records: Records, items: _Catalogue) -> Request:
    """For trials. They are never published, so their ids need not be public."""
    if isinstance(items, ItemTable):
        return Request.of(records, None, None, True, items)
    return Request.of(records, None, items, ids_are_public=items is not None)


def _catalogue(card: Card, shown: PersonLevel, records: Records) -> pd.Index | None:
    """What stands in for the release's catalogue, of which the card has only the size."""
    if not card.items:
        return None
    released = counts_of(shown).index
    if card.items < len(records.items) and len(released):
        return released
    return records.items.union(released)


def _trial_releases(
    card: Card, records: Records, items: _Catalogue, random: np.random.Generator
) -> Iterator[PersonLevel]:
    """Draws at the card's settings."""
    request = _request(records, items)
    draw = request.prepare(request.plan(_settings(card)))
    while True:
        yield draw(random.bytes)


def _rounds(
    card: Card,
    records: Records,
    items: _Catalogue,
    left_out: list[np.ndarray],
    random: np.random.Generator,
    progress: Progress,
) -> Iterator[list[PersonLevel]]:
    """Each round is a trial release without each group of users, drawn only when asked for."""
    for _ in range(_MOST_ROUNDS):
        trials: list[PersonLevel] = []
        for is_out in left_out:
            progress("Drawing trial releases", len(trials), len(left_out))
            with quietly():
                members = records.take(~is_out[records.rows])
                trials.append(next(_trial_releases(card, members, items, random)))
        progress("Drawing trial releases", 1, 1)
        yield trials


def _membership_inference(
    trials: list[PersonLevel],
    table: sparse.csr_array,
    left_out: list[np.ndarray],
    items: pd.Index,
    card: Card,
) -> dict[str, Any]:
    """How often a user scores higher in a trial with them than in the one without them.

    The two scores must come from different draws: only then does the guarantee limit that share.
    All users share a draw's noise, so the interval comes from leaving out one draw at a time.
    """
    tested = np.concatenate([np.flatnonzero(is_out) for is_out in left_out])
    beside = zip(trials, left_out, strict=True)
    scores = np.array([_scores(trial, table, is_out, tested, items) for trial, is_out in beside])
    is_absent = np.array(left_out)[:, tested]
    wins = (1 + np.sign(scores - (scores * is_absent).sum(axis=0))) / 2
    wins = np.ma.masked_array(wins, is_absent)  # trials × users
    auc, count = float(wins.mean()), len(trials)
    without = [np.delete(wins, k, axis=0)[:, ~is_absent[k]].mean() for k in range(count)]
    margin = margin_of((count - 1) * np.array(without), wins.mean(axis=0))
    return {
        "auc": auc,
        "interval": [max(auc - margin, 0), min(auc + margin, 1)],
        # The most that any test reaches under Gaussian DP with μ = 1 / scale: Φ(μ / √2).
        "allowed": float(stats.norm.cdf(1 / (card.scale or 1) / np.sqrt(2))),
        "trials": count,
    }


def _scores(
    trial: PersonLevel,
    table: sparse.csr_array,
    is_out: np.ndarray,
    tested: np.ndarray,
    items: pd.Index,
) -> np.ndarray:
    """Each user's row, times what is left of the release once all other members are taken out."""
    counts = counts_of(trial)
    columns = items.get_indexer(counts.index)
    is_real, is_member = columns >= 0, ~is_out[tested]
    if isinstance(trial, Records):  # which can have a whole catalogue, if it was made with groups
        is_real &= counts.rank(method="first", ascending=False).to_numpy() <= _MOST_PAIRED
    rows = table[:, columns[is_real]]
    own = rows[tested]
    lengths = np.diff(own.indptr)
    if isinstance(trial, pd.DataFrame):
        unexplained = counts.to_numpy()[is_real] - rows[~is_out].sum(axis=0)
        return np.asarray(own @ unexplained + is_member * own.multiply(own).sum(axis=1))
    unexplained = _co_occurrence(item_indicators(trial)[:, is_real]) - _co_occurrence(rows[~is_out])
    lean = own.multiply(own @ unexplained).sum(axis=1) / np.maximum(lengths, 1)
    return np.asarray(lean + is_member * (lengths > 0))


def _co_occurrence(rows: sparse.csr_array) -> np.ndarray:
    """Items × items: Σ 1/d over the users who have both, where d is a user's number of items."""
    weights = sparse.diags_array(1 / np.maximum(np.diff(rows.indptr), 1))
    return np.asarray((rows.T @ weights @ rows).toarray())


def _copies(
    shown: PersonLevel,
    trials: list[PersonLevel],
    table: sparse.csr_array,
    left_out: list[np.ndarray],
    items: pd.Index,
) -> dict[str, float] | None:
    """Members' rows in the release, beside the rows of those left out in the trial releases.

    Draws differ in how many rows they hit by chance, so the release must stand out from each.
    """
    if isinstance(shown, pd.DataFrame):
        return None
    absent = [
        _long_rows_found(trial, table[is_out], items)
        for trial, is_out in zip(trials, left_out, strict=True)
    ]
    members = _long_rows_found(shown, table, items)
    p_value = max(more_often(members, one)["p_value"] for one in absent)
    return more_often(members, np.sum(absent, axis=0)) | {"p_value": p_value}


def _long_rows_found(made: Records, table: sparse.csr_array, items: pd.Index) -> tuple[int, int]:
    """`long_rows_found`, once the real rows are cut to the made-up items."""
    columns = items.get_indexer(made.items)
    return long_rows_found(table[:, columns[columns >= 0]], item_indicators(made)[:, columns >= 0])
