"""What is audited: the published data, matched by id to the true ties and to its original.

A wrong match shows a false "no leak", so anything that could hide one is refused here.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.preprocessing import normalize

from netgame.audit.mentions import Mentions, find_mentions
from netgame.audit.origin import require_source
from netgame.audit.singling_out import is_pseudonymous, linked, rightly_linked
from netgame.audit.utility import UtilityEvaluator
from netgame.data.graph import Graph, GraphLike
from netgame.data.ids import encode, examples, require_overlap, require_same_numbering
from netgame.data.provenance import Sample
from netgame.data.records import Records
from netgame.data.table import Actions, TableLike, as_actions
from netgame.errors import InputError
from netgame.feedback import log, quietly
from netgame.io.column_names import names_times
from netgame.io.given import given_graph, given_log, holds_ties
from netgame.options import option, option_name, spelled
from netgame.privacy.card import Card
from netgame.privacy.pseudonyms import renamed
from netgame.privacy.registry import require_auditable
from netgame.privacy.release import Release

# The screening of columns that the owner did not name.
_GUESSES, _MOST_PAIRS = 1000, 5_000_000
_LEAST_GAIN, _LUCK = 3, 1e-4  # over chance; and the p-value below which a column is examined


@dataclass(frozen=True, eq=False)
class View:
    """A table or a graph as an attacker holds it."""

    data: Actions | Graph
    card: Card | None = None
    logged: Records | None = None  # the table's rows as they stand in its file

    @property
    def table(self) -> Actions | Records:
        """All that a table tells: its rows as they were logged, if it has them."""
        return as_actions(self.data) if self.logged is None else self.logged

    @property
    def records(self) -> Records | None:
        """Its records, unless it is a graph, or has a value in most cells and nothing more."""
        if self.logged is not None and (self.logged.times is not None or self.logged.extra):
            return self.logged
        if isinstance(self.data, Graph) or 2 * self.data.entries > np.prod(self.data.shape):
            return None
        return self.data.as_records() if self.logged is None else self.logged

    def on(self, users: pd.Index) -> "View":
        """The same for exactly these users. One whom it lacks has no records or ties."""
        data, rows = self.data, users.get_indexer(self.data.users)
        if isinstance(data, Graph):
            return replace(self, data=data.aligned(users))
        if (records := self.records) is not None:
            records = replace(records, rows=rows[records.rows], users=users)
            records = records.take(records.rows >= 0)
            with quietly():  # any repeats were told of when it was read
                return View(Actions.merged(records), self.card, records)
        frame = data.to_frame().reindex(users, fill_value=data.fill)
        return View(replace(data, values=frame.to_numpy(), users=users), self.card)


@dataclass(frozen=True, eq=False)
class Published:
    """A published table or graph, and what only its owner knows."""

    view: View
    original: View | None
    transform: str | None
    unexamined: list[str]  # the columns of its file or frame that were not read
    is_keyed: bool  # whether its owner's key undid all its pseudonyms
    linked: dict[str, int] | None  # how many of them an attacker can undo
    mentions: Mentions | None
    unsearched: list[str]  # the columns whose text was not at hand, to search for mentions
    sample: Sample | None  # if only some of the table's people are audited

    @property
    def is_relinked(self) -> bool:
        """Whether the audit sees only the rows that an attacker could link to people."""
        return self.linked is not None and not self.is_keyed

    @property
    def has_times(self) -> bool:
        return self.view.logged is not None and self.view.logged.times is not None

    @property
    def gaps(self) -> list[str]:
        """What is published here and cannot be audited as it was given, a sentence each."""
        gaps = [sample_caveat(self.sample)] if self.sample else []
        if not self.has_times and (unread := list(filter(names_times, self.unexamined))):
            gaps.append(
                f"No times were read from {examples(unread)}. Name that column with "
                f"{spelled('--time', 'read_records(…, time=)')}, or take it out of the table."
            )
        if self.unsearched:
            way = spelled("Give the records a row each", "Give read_records their names as extra=")
            gaps.append(
                f"No users' ids were searched for in {examples(self.unsearched)}. {way}, or take "
                "those columns out of the table."
            )
        if self.is_keyed and self.original is None and self.view.records is not None:
            gaps.append(
                f"How many pseudonyms can be linked was not measured. Give {option('original')}."
            )
        return gaps

    def utility(self, seed: int) -> dict[str, Any] | None:
        """What the release is still good for, if its original is at hand."""
        published, card, logged = self.view.data, self.view.card, self.view.logged
        if self.original is None or self.is_relinked or isinstance(published, Graph):
            return None
        scale = card.transform if card else self.transform or published.transform
        release = logged if logged and scale == "none" else published
        original = self.original.logged or as_actions(self.original.data)
        return UtilityEvaluator(original, transform=scale, seed=seed).measure(release)

    def to_record(self) -> dict[str, Any]:
        """The published data's counts, and what of it the audit saw."""
        data = self.view.data
        return {
            "users": len(data.users),
            "items": None if isinstance(data, Graph) else data.shape[1],
            "entries": data.tie_count if isinstance(data, Graph) else data.entries,
            "has_times": self.has_times,
            "linked": self.linked,
            "keyed": self.is_keyed,
            "unexamined_columns": self.unexamined,
            "sample": self.sample and sample_record(self.sample, sample_caveat(self.sample)),
        }


@dataclass(frozen=True, eq=False)
class Inputs(Published):
    """What is published, beside the true ties."""

    truth: Graph  # on the same users

    @property
    def estimator_transform(self) -> str | None:
        """The transform for the estimators, unless the table is a release that has had it."""
        published = self.view.data
        if isinstance(published, Graph) or self.view.card or self.original:
            return None
        is_noisy = published.values.min() < 0 and self.transform != "none"
        return None if is_noisy else self.transform

    @property
    def true_table(self) -> Actions | None:
        """The table that says who is active and what is shared: the original, if it has all."""
        published = self.view.data
        if isinstance(published, Graph):
            return None
        if self.original and published.users.isin(self.original.data.users).all():
            return as_actions(self.original.data).select(users=published.users)
        return published

    @property
    def activity(self) -> np.ndarray:
        """Each user's number of records; or the row's size, where every cell is present."""
        table = self.true_table
        if table is None:
            return np.diff(self.truth.weights.indptr)
        if table.is_sparse and table.entries < table.shape[0] * table.shape[1]:
            return np.diff(table.values.indptr)
        counts = np.concatenate([(block != table.fill).sum(axis=1) for _, block in table.blocks()])
        if counts.min() < 0.99 * table.shape[1]:
            return counts
        return np.concatenate([np.abs(block).sum(axis=1) for _, block in table.blocks()])

    def view_beside(self, first: View) -> View:
        """This further release, on the users of the first."""
        name = f"a release in {option_name('also')}"
        require_overlap(first.data.users, "the table", self.view.data.users, name)
        return self.view.on(first.data.users)


def sample_caveat(sample: Sample) -> str:
    """What a sample of people does to an audit's figures."""
    return (
        f"{sample.in_words} In the whole table an attacker has more ties to find, and also more "
        "strangers to mistake for friends, so the best guesses may be better or worse than here. "
        "Fewer people are singled out there, and more mentions are found. A sample can therefore "
        "never pass a limit."
    )


def sample_record(sample: Sample, caveat: str) -> dict[str, Any]:
    """The `sample` of an audit's or a trade-off's record."""
    return vars(sample) | {"summary": caveat}


def match_inputs(
    published: "TableLike | GraphLike | Release", truth: GraphLike, **how: Any
) -> Inputs:
    """The data and the true ties on the same users. `how` has the keywords of `read_inputs`."""
    truth = given_graph(truth)
    if not truth.tie_count:
        raise InputError(
            "The true graph has no ties, so there is nothing to find. Check "
            f"{option_name('truth')}."
        )
    found = read_inputs(published, truth, **how)
    if found.sample:  # everyone else is missing on purpose
        truth = truth[truth.users.isin(found.view.data.users)]
    return Inputs(**vars(found), truth=_matched(truth, found.view.data))


def read_inputs(
    published: "TableLike | GraphLike | Release",
    truth: Graph | None,
    *,
    card: Card | None = None,
    original: "TableLike | None" = None,
    key: pd.Series | None = None,
    transform: str | None = None,
    repeats: str = "mean",
    known_records: int = 4,
    seed: int = 0,
    is_further: bool = False,
) -> Published:
    """Read the arguments of an audit, and refuse those that do not fit each other or the ties.

    A release that `is_further` is another of the same people, and need not be from `original`.
    """
    view = _view(published, card, repeats)
    if key is not None and not view.data.users.isin(key.index).all() and key.is_unique:
        key = pd.Series(key.index, key.to_numpy())  # a release's own `key` is by user
    card, unexamined = view.card, list(view.data.provenance.unused_columns)
    sample = view.table.provenance.sample if not isinstance(view.data, Graph) else None
    if key is not None:
        as_read = view.data if view.logged is None else view.logged
        named = renamed(as_read, key)
        with quietly():
            view = _view(named, card, repeats)
    before = None
    if original is not None and not isinstance(view.data, Graph):
        before = _view(original, None, repeats)
    elif original is not None and not is_further:
        raise InputError(
            f"{option_name('original')} does not apply to a released graph. Leave it out."
        )
    known = [one.users for one in (truth, before.data if before else None) if one is not None]
    mentions, unsearched = None, unexamined
    if view.logged is not None and not is_further:
        mentions = find_mentions(view.logged, known, truth)
        unsearched = [one for one in unexamined if one not in view.logged.provenance.spare_columns]
        unexamined = [one for one in unexamined if one not in set(mentions.found["column"])]

    rows, has_real_ids = len(view.data.users), any(view.data.users.isin(one).any() for one in known)
    is_keyed = key is not None or bool(has_real_ids and card and card.parameters.get("pseudonyms"))
    if truth is not None:
        view, unexamined = _with_shared_columns(view, truth, unexamined)
        if sample is None:
            view = _with_users_left_out(view, truth, has_original=before is not None)
    if card is not None and transform not in (None, card.transform):
        raise InputError(
            f"The card says that the release is on the {card.transform} scale. Leave out "
            f"{option_name('transform')}."
        )

    links = None
    if before is not None:
        if truth is not None:
            require_same_numbering(before.data.users, "the original", truth.users, "the graph")
        if card is not None and not is_further:
            require_source(card, view.table, before.table, is_keyed=is_keyed)
        shown, true = view.records, before.records
        if shown is not None and true is not None:
            size = {"known_records": known_records, "rows": rows}
            if is_keyed:
                links = size | {"linked": rightly_linked(shown, true, known_records, seed)}
            elif is_pseudonymous(shown, true, seed):
                named = linked(shown, true, known_records, seed)
                links = size | {"linked": len(np.unique(named.rows))}
                with quietly():
                    view = View(Actions.merged(named, repeats), card, named)
    return Published(
        view, before, transform, unexamined, is_keyed, links, mentions, unsearched, sample
    )


def _view(data: Any, card: Card | None, repeats: str) -> View:
    if isinstance(data, Release):
        data, card = data.data, card or data.card
    if card is not None:
        require_auditable(card.input, card.mechanism)
    if card is not None and card.unit == "person":
        raise InputError(
            f"{card.mechanism} releases no real user, so there are no ties to guess. Audit it "
            f"{spelled('by itself', 'with audit_presence')}."
        )
    is_graph = holds_ties(data) or (card is not None and card.input == "graph")
    data = given_graph(data) if is_graph else given_log(data, keeps_spare=True)
    if isinstance(data, Records):
        return View(Actions.merged(data, repeats), card, data)
    return View(data, card)


def _with_users_left_out(view: View, truth: Graph, *, has_original: bool) -> View:
    """The users whom a release leaves out still have ties to guess."""
    users, mechanism = view.data.users, view.card and view.card.mechanism
    if isinstance(view.data, Graph):
        if view.data.tie_count:
            require_overlap(users, "the release", truth.users, "the true graph")
            require_same_numbering(users, "the release", truth.users, "the true graph")
    elif mechanism not in ("strangers", "trim") or not users.isin(truth.users).any():
        return view
    elif mechanism == "trim" and not has_original:
        require_same_numbering(users, "the table", truth.users, "the graph")
    return view.on(encode(np.concatenate([users, truth.users]), "user")[1])


def _matched(truth: Graph, published: Actions | Graph) -> Graph:
    if published.positional != truth.positional:
        name, kind = ("table", "Actions") if published.positional else ("true graph", "Graph")
        advice = spelled(
            "--ids, or --positional", f"{kind}(matrix, users=ids), with range(len(matrix))"
        )
        raise InputError(
            f"The {name} is a bare matrix without user ids, and matching 0, 1, 2, … against real "
            f"ids would show a false 'no leak'. Give {advice} if the ids are the row numbers."
        )
    if truth.positional and len(truth.users) != len(published.users):
        raise InputError(
            f"The table has {len(published.users):,} rows and the true graph {len(truth.users):,}. "
            "Without ids they are matched by position, so give both the same users."
        )
    truth = truth.aligned(published.users)
    users = len(truth.users)
    if not truth.tie_count:
        raise InputError(
            "No true tie joins two users of the table, so there is nothing to find. Check that "
            "both use the same ids."
        )
    if truth.tie_count == users * (users - 1) // 2:
        raise InputError(
            "Every pair of users is a true tie, so no ranking can be wrong. Give "
            f"only the real ties as {option_name('truth')}."
        )
    return replace(truth, weights=truth.weights.astype(bool))


def _with_shared_columns(view: View, truth: Graph, unexamined: list[str]) -> tuple[View, list[str]]:
    """The view with each unnamed column whose values friends share; and the names of the rest."""
    if (records := view.logged) is None:
        return view, unexamined
    shared = {
        name: np.where(codes < 0, "", codes.astype(str)).astype(object)
        for name, codes in records.provenance.spare_columns.items()
        if _is_shared_by_friends(records, codes, truth)
    }
    if shared:
        log.info(f"Friends share values of {examples(shared)}, so that is examined too.")
        view = replace(view, logged=replace(records, extra={**records.extra, **shared}))
    return view, [name for name in unexamined if name not in shared]


def _is_shared_by_friends(records: Records, codes: np.ndarray, truth: Graph) -> bool:
    """Whether the pairs who share the most of its rarer values are tied far beyond chance."""
    users = truth.users.get_indexer(records.users)[records.rows]
    is_filled = (codes >= 0) & (users >= 0)
    cells = np.ones(is_filled.sum(), bool), (users[is_filled], codes[is_filled])
    held = sparse.csc_array(cells, (len(truth.users), codes.max(initial=0) + 1))
    holders = np.diff(held.indptr).astype(float)
    rarest = np.argsort(holders, kind="stable")
    rarest = rarest[(holders[rarest] > 1) & (np.cumsum(holders[rarest] ** 2) <= _MOST_PAIRS)]
    if not len(rarest):
        return False
    weights = sparse.diags_array(holders[rarest] ** -0.5)
    rows = normalize(held[:, rarest] @ weights) @ weights
    pairs = sparse.triu(rows @ rows.T, 1).tocoo()
    order = np.lexsort((np.random.default_rng(0).random(pairs.nnz), -pairs.data))[:_GUESSES]
    right = np.cumsum(truth.weights[pairs.row[order], pairs.col[order]] != 0)
    guesses = np.arange(1, len(order) + 1)
    chance = truth.tie_count / special.comb(len(truth.users), 2)
    p_values = special.bdtrc(right - 1, guesses, chance)
    return bool(((right >= _LEAST_GAIN * chance * guesses) & (p_values < _LUCK)).any())
