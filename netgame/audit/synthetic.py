"""`audit_synthetic`: made-up users from any tool, judged against real users whom it never saw."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from netgame.audit import holdout_tests
from netgame.audit.origin import as_records
from netgame.audit.resemblance import Resemblance, views_of
from netgame.audit.utility import measure_on_holdout
from netgame.data.graph import Graph, GraphLike
from netgame.data.ids import examples
from netgame.data.records import Records
from netgame.data.table import TableLike
from netgame.errors import InputError, require_count
from netgame.feedback import Progress, quietly
from netgame.io.given import given_graph, given_log
from netgame.io.stored import stamp
from netgame.notebook import Shown, notebook_progress
from netgame.options import option_name

_VERSION = 1
# Of each test. Together they accuse at most 3.5% of the releases that keep nothing of any member.
_COPIES_LEVEL, _MEMBERSHIP_LEVEL, _TIES_LEVEL = 0.02, 0.01, 0.005
_UNLIKE_LEVEL = 1e-3  # of the check that the holdout is a random part of the users
_DOUBT_LEVEL = 0.04  # of the copies of rare rows, for an inconclusive audit
_DOUBTFUL = 2.0  # times the copies of rare rows that chance gives
_LEAST_USERS = 20
_LEAST_KNOWN = 0.05  # the share of the made-up records whose items must be real ones
_FULL = 0.9  # the share of present cells from which only the values tell users apart


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SyntheticAudit(Shown):
    """The result of `audit_synthetic`. It is made from private data, so keep it confidential.

    Each test has a "p_value". A "share" is about the members, and "by_chance" about the holdout.

    Attributes:
        users: How many are "made_up", in the "original" and in the "holdout".
        copies: The shares of real rows with an "exact" copy, and with a "near" one.
        presence: How well members are told from the holdout: the best attack's "auc", its
            "interval", and its "recall" at 1% false positives.
        ties: How many "guesses" between made-up rows are "right" about the real users whom those
            resemble. None without the true ties.
        utility: Under "uses" each use has a score on the holdout, from 0 at its trivial baseline
            to 1 for the original.
        caveats: Sentences on what may make the result mislead.

    Examples:
        >>> is_held_out = reviews.user.isin(reviews.user.unique()[::3])
        >>> train, holdout = reviews[~is_held_out], reviews[is_held_out]
        >>> ng.audit_synthetic(train, train, holdout).copies["exact"]["share"]
        1.0
    """

    users: Mapping[str, int]
    copies: Mapping[str, Any]
    presence: Mapping[str, Any]
    ties: Mapping[str, Any] | None
    utility: Mapping[str, Any]
    caveats: Sequence[str]

    @property
    def has_copies(self) -> bool:
        """Whether real rows are copied, exactly or nearly, more often than chance explains."""
        return bool(self.copies["p_value"] < _COPIES_LEVEL)

    @property
    def may_have_copies(self) -> bool:
        """Whether some rare real rows look copied, but too few to rule out chance."""
        rare = self.copies["rare_against_twins"]
        chance = rare["by_chance"]
        stands_out = rare["very_rare"] > _DOUBTFUL * (chance + 1) or rare["verbatim"] > chance
        return not self.has_copies and (stands_out or rare["p_value"] < _DOUBT_LEVEL)

    @property
    def reveals_members(self) -> bool:
        """Whether membership inference beats chance."""
        return bool(self.presence["p_value"] < _MEMBERSHIP_LEVEL)

    @property
    def reveals_ties(self) -> bool:
        """Whether the members' ties can be guessed better than the holdout's."""
        return self.ties is not None and self.ties["p_value"] < _TIES_LEVEL

    @property
    def leak_found(self) -> bool:
        """Whether any test found a leak. False does not mean that the release is safe."""
        return self.has_copies or self.reveals_members or self.reveals_ties

    @property
    def headline(self) -> str:
        """The gravest finding."""
        if self.has_copies:
            return "Leak found: real rows were copied or nearly copied"
        if self.reveals_ties:
            return "Leak found: real users' ties can be guessed"
        if self.reveals_members:
            return "Leak found: an attacker can tell who is in the original"
        if self.may_have_copies:
            return "Inconclusive: a few real rows look copied"
        return "No leak found"

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        near, rare = self.copies["near"], self.copies["rare_against_twins"]
        sentences = [
            f"{self.headline}. Of the original's rows, {near['share']:.1%} have a near copy, and "
            f"of the holdout's {near['by_chance']:.1%}."
        ]
        if self.may_have_copies or rare["rows"] > _DOUBTFUL * rare["by_chance"]:
            sentences.append(
                f"Of the rare rows, {rare['rows']:,} have one; chance gives "
                f"{rare['by_chance']:,.0f}."
            )
        sentences.append(
            "An attacker tells a user of the original from one of the holdout "
            f"{self.presence['auc']:.0%} of the time; chance gives 50%."
        )
        if ties := self.ties:
            sentences.append(
                f"Of {ties['guesses']:,} guessed ties, {ties['right']:,} are real: "
                f"{ties['share']:.1%} of the ties within the original, and "
                f"{ties['by_chance']:.1%} of the holdout's."
            )
        if not self.leak_found:
            sentences.append("That is a lower bound: another method may find more.")
        return " ".join(sentences)

    def to_record(self) -> dict[str, Any]:
        """The contents of audit.json. It names no user."""
        findings = "leak_found", "has_copies", "may_have_copies", "reveals_members", "reveals_ties"
        found = {name: getattr(self, name) for name in (*findings, "headline", "verdict")}
        return stamp("synthetic-audit", _VERSION, {"confidential": True} | found | vars(self))

    def __repr__(self) -> str:
        return f"SyntheticAudit({self.verdict})"


def audit_synthetic(
    made_up: TableLike,
    original: TableLike,
    holdout: TableLike,
    *,
    truth: GraphLike | None = None,
    seed: int = 0,
    progress: Progress = notebook_progress,
) -> SyntheticAudit:
    """Audit made-up users from any tool, against real users whom it saw and some whom it did not.

    Split the real users at random before the tool is trained. The three tables need the same item
    ids, and may have any sizes. The made-up users' ids and order do not matter.

    Args:
        made_up: What the tool made.
        original: The real users that it was trained on.
        holdout: Other real users, whom it never saw.
        truth: The true ties of all the real users, to test whether those leak too.
        seed: Of the recommender's test, and of the permutations.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        Whether rows were copied, whether an attacker can tell who is in the original or guess
        their ties, and what the made-up users are good for.

    Examples:
        >>> is_held_out = reviews.user.isin(reviews.user.unique()[::3])
        >>> train, holdout = reviews[~is_held_out], reviews[is_held_out]
        >>> copy = train.assign(user="new " + train.user).sample(frac=0.9, random_state=0)
        >>> ng.audit_synthetic(copy, train, holdout).has_copies
        True
    """
    require_count("seed", seed, least=0)
    tables = [as_records(given_log(table)) for table in (original, holdout, made_up)]
    seen, unseen, made = tables
    _require_comparable(seen, unseen, made)
    is_member = np.repeat([True, False], [len(seen.users), len(unseen.users)])
    ties = None if truth is None else _ties_of(given_graph(truth), seen, unseen)

    table, real = _stacked(tables), len(is_member)
    is_full = len(seen) > _FULL * len(seen.users) * len(seen.items)
    views = views_of(table, real, is_full=is_full)
    resemblances = [Resemblance.of(view, real, progress) for view in views]
    if holdout_tests.repeats_real_rows(resemblances, is_member):
        raise InputError(
            "Most rows of the holdout are also other real users' rows, so it cannot show what the "
            f"tool has memorised. Give users whom it never saw as {option_name('holdout')}, and "
            "remove any duplicate accounts."
        )
    leaked = None
    if ties is not None:
        methods = ("correlation", "cosine") if is_full else ("tfidf", "resource")
        with quietly():
            leaked = holdout_tests.leaked_ties(
                table[real:], resemblances, ties, is_member, methods, seed
            )
    audit = SyntheticAudit(
        users={
            "made_up": len(made.users),
            "original": len(seen.users),
            "holdout": len(unseen.users),
        },
        copies=holdout_tests.copies(views[0], resemblances, is_member),
        presence=holdout_tests.membership_inference(views[0], resemblances, is_member),
        ties=leaked,
        utility=measure_on_holdout(table[real:], table[:real], ~is_member, seed),
        caveats=(),
    )
    is_unlike = _is_unlike(resemblances[0], is_member)
    return replace(audit, caveats=tuple(_caveats(audit, made, seen, is_unlike=is_unlike)))


def _require_comparable(seen: Records, unseen: Records, made: Records) -> None:
    for name, table in (("original", seen), ("holdout", unseen)):
        if len(table.users) < _LEAST_USERS:
            raise InputError(
                f"The {name} has {len(table.users):,} users, and the audit needs at least "
                f"{_LEAST_USERS}. Check {option_name(name)}."
            )
    both = seen.users[seen.users.isin(unseen.users)]
    if len(both) and not (seen.positional or unseen.positional):
        raise InputError(
            f"{len(both):,} user(s) are in both the original and the holdout: {examples(both)}. "
            "Split the users, not the records, and train the tool on the original alone. If these "
            "are different people, give them different ids."
        )
    for name, table in (("made-up users", made), ("holdout", unseen)):
        known = table.items.isin(seen.items)[table.columns]
        if known.sum() <= _LEAST_KNOWN * len(table):
            raise InputError(
                f"Only {known.sum():,} of the {len(table):,} records of the {name} are of items "
                f"that the original has. Their items look like {examples(table.items)}, and the "
                f"original's like {examples(seen.items)}. Use the same item ids in all tables."
            )


def _ties_of(truth: Graph, seen: Records, unseen: Records) -> Graph:
    """The ties among the members and then the holdout. Both need some."""
    if seen.positional or unseen.positional:
        raise InputError(
            "The original or the holdout is a matrix without user ids, which cannot be matched to "
            f"the ties. Give each row its user's id, or leave out {option_name('truth')}."
        )
    ties, members = truth.aligned(seen.users.append(unseen.users)), len(seen.users)
    within = ties.weights[:members, :members].nnz // 2
    if within in (0, ties.tie_count):
        raise InputError(
            f"The graph has {within:,} ties within the original, and {ties.tie_count - within:,} "
            "of users in the holdout. The audit compares the two, so give the ties of all the real "
            f"users, or leave out {option_name('truth')}."
        )
    return ties


def _stacked(tables: Sequence[Records]) -> sparse.csr_array:
    """The tables one below another, with a column for each item of any."""
    items = pd.Index(np.concatenate([table.items for table in tables]), dtype=object).unique()
    placed = (
        replace(table, columns=items.get_indexer(table.items)[table.columns], items=items)
        for table in tables
    )
    return sparse.vstack([table.to_matrix() for table in placed], format="csr")


def _is_unlike(resemblance: Resemblance, is_member: np.ndarray) -> bool:
    """Whether members and the holdout differ in themselves, whatever was made up."""
    return any(
        stats.mannwhitneyu(figure[is_member], figure[~is_member]).pvalue < _UNLIKE_LEVEL
        for figure in (resemblance.rarity, resemblance.to_real)
    )


def _caveats(
    audit: SyntheticAudit, made: Records, seen: Records, *, is_unlike: bool
) -> Iterator[str]:
    if is_unlike:
        yield (
            "The holdout's rows differ from the original's more than a random split explains. That "
            "can fake a leak or hide one. Split the users at random, and train the tool again."
        )
    rare = audit.copies["rare_against_twins"]
    real = audit.users["original"] + audit.users["holdout"]
    expected = rare["rows"] * audit.users["holdout"] / real
    if rare["p_value"] < _COPIES_LEVEL and rare["in_holdout"] > expected / 2:
        yield (
            "Rows of the holdout were copied too, so the tool has seen it, or the two files are "
            "swapped. The figures then understate the leak and overstate the utility."
        )
    if not any(use["useful"] for use in audit.utility["uses"].values()):
        yield (
            "The made-up users were not shown to be useful. If the tool renumbered the items, or "
            "was trained on another table, this audit cannot see what it copied."
        )
    if not made.positional and (reused := int(made.users.isin(seen.users).sum())):
        yield (
            f"{reused:,} made-up user(s) have the id of a real one. Unless those are mere running "
            "numbers, they say who is in the data: replace them before you publish."
        )
    unexamined = [*made.provenance.unused_columns, *made.extra]
    if unexamined := unexamined + ["the times"] * (made.times is not None):
        yield f"Not examined: {', '.join(unexamined)}. An attacker may find more there."
    if audit.ties is None:
        yield "Leaked ties were not tested, since the true ties were not given."
