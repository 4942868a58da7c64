"""The attacker: which estimators run on a release, on its row order, on several, and on known ties.

No estimator is handed a true tie but the informed one, which has a `Knowledge`, and the calibrated
one, which scores a pair without the ties of its users. The `Scoreboard` has them all.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.audit import panel
from netgame.audit.calibrated import Calibrated
from netgame.audit.core import Core, core_room, is_costly, needs_core
from netgame.audit.evaluate import scope_among
from netgame.audit.inputs import View
from netgame.audit.noise_aware import noise_aware_estimators
from netgame.audit.released_graph import graph_scorers
from netgame.audit.scope import Scope
from netgame.audit.scoreboard import Scoreboard
from netgame.audit.shortlist import top_lists
from netgame.data.graph import Graph
from netgame.data.ids import canonical_order
from netgame.data.ranking import Scorer, cells_of
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import Progress, log
from netgame.learn.baselines import Correlation, TfIdf
from netgame.learn.combined import Ensemble
from netgame.learn.estimator import Workspace, fit_estimator
from netgame.learn.scores import WeightedSum
from netgame.learn.supervised import Informed
from netgame.options import option_name

_NOMINAL_SECONDS = 2 * 365 * 86_400  # that a file in time order is taken to span
_ROW_ORDER = " [row order]"
_CHOOSING = "Choosing users for the costly methods"
_SAMPLED_PAIRS = 50_000  # for the spread of a ranking's scores


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What the informed attacker knows: all ties among some users, or a share of all, or none."""

    truth: Graph
    users: np.ndarray | None = None  # a mask
    ties: np.ndarray | None = None  # a mask over `truth.edges()`

    @classmethod
    def drawn(cls, truth: Graph, users: float, ties: float | None, seed: int) -> "Knowledge":
        """A share of the `ties` if one is given, else of the `users`. Ids decide, and not order."""
        order = canonical_order(truth.users)
        if ties is None:
            return cls(truth, _share(order, users, seed) if users else None)
        rank, (i, j, _) = np.argsort(order), truth.edges()
        tie_order = np.argsort(cells_of(rank[i], rank[j], len(rank)))
        return cls(truth, ties=_share(tie_order, ties, seed))

    @property
    def graph(self) -> Graph:
        """The known ties: on the known users if all of theirs are known, else on everyone."""
        truth = self.truth
        if self.users is not None:
            weights = truth.weights[self.users][:, self.users]
            return replace(truth, weights=weights, users=truth.users[self.users])
        i, j, weights = (part[self.ties] for part in truth.edges())
        upper = sparse.coo_array((weights, (i, j)), truth.weights.shape)
        return replace(truth, weights=upper + upper.T)

    def to_record(self) -> dict[str, int]:
        """How much is known."""
        is_nothing = self.users is None and self.ties is None
        users = 0 if self.users is None else int(self.users.sum())
        return {"known_users": users, "known_ties": 0 if is_nothing else self.graph.tie_count}

    def scopes(
        self, activity: np.ndarray, guesses: int | None, seed: int
    ) -> tuple[Scope, Scope | None]:
        """All pairs; and those that are not known, if any are."""
        all_users = np.ones(len(activity), dtype=bool)
        among = partial(scope_among, self.truth, activity=activity, guesses=guesses, seed=seed)
        everyone = among(all_users)
        if guesses and everyone.guesses < guesses:
            log.warning(
                f"There are only {everyone.guesses:,} pairs, so {option_name('guesses')} is cut "
                "to that."
            )
        if self.ties is not None:
            return everyone, among(all_users, given=self.ties)
        return everyone, None if self.users is None else among(~self.users)


@dataclass(frozen=True)
class Attacker:
    """Runs estimators, and enters their rankings on the `board`."""

    board: Scoreboard
    estimators: Mapping[str, Any] | None  # in place of the standard panel
    quick: bool
    transform: str | None
    device: str
    progress: Progress

    def examine(
        self, view: View, label: str = "", extra: Mapping[str, Any] | None = None
    ) -> tuple[Workspace | None, dict[str, Any]]:
        """Run the panel and any noise-aware estimators. Returns a table's workspace, and those."""
        if isinstance(view.data, Graph):
            scorers = graph_scorers(view.data, view.card)
            self.board.add({name + label: _ready(one) for name, one in scorers.items()})
            return None, {}
        workspace = self.workspace(view.data, view.logged)
        self._has_core(workspace)  # to refuse a table before any time is spent on it
        noise_aware = {one.name: one for one in noise_aware_estimators(workspace, view.card)}
        chosen = {**self._panel(workspace, view), **noise_aware}
        if self.estimators is None and not self.quick:
            truth, seed = self.board.everyone.truth, self.board.seed
            chosen[Calibrated.name] = Calibrated(truth, seed, tuple(noise_aware.values()))
        chosen |= extra or {}
        unmet = panel.unmet(workspace, chosen)
        asked = {**(self.estimators or {}), **(extra or {})}
        self.board.skipped |= {name + label: unmet[name] for name in unmet if name in asked}
        chosen = {name: one for name, one in chosen.items() if name not in unmet}
        self._run(workspace, chosen, label)
        return workspace, chosen

    def examine_order(self, view: View) -> None:
        """Rows that are grouped neither by user nor by item may stand in the order of time."""
        if (ordered := self._in_row_order(view)) is not None:
            self._run(*ordered, _ROW_ORDER)

    def examine_together(self, first: View, others: Sequence[View]) -> None:
        """Each other release alone, the tables made from all, and the sum of a ranking of each."""
        if not others:
            return
        views = {f"also {number}": view for number, view in enumerate(others, 1)}
        for name, view in (views | _combined([first, *others])).items():
            replace(self, transform=None).examine(view, f" [{name}]")

        def fit() -> Scorer:
            rankings = [self._default_ranking(view) for view in (first, *others)]
            return _summed(rankings, len(first.data.users))

        self.board.add({"summed scores [all]": fit})

    def examine_informed(
        self, view: View, workspace: Workspace | None, knowledge: Knowledge
    ) -> dict[str, Any] | None:
        """Run the informed attacker. Under a share of all ties, returns what those give alone."""
        board, held_out = self.board, self.board.held_out
        if held_out is None and (knowledge.users is not None or knowledge.ties is not None):
            board.skipped["informed"] = "Beyond the ties that are known, there are none to score."
        if held_out is None or workspace is None:
            return None
        extra, is_complete = noise_aware_estimators(workspace, view.card), knowledge.ties is None
        try:
            informed = Informed(known=knowledge.graph, complete=is_complete, extra=extra)
        except InputError as error:  # too few ties are known to learn from
            board.skipped["informed"] = str(error)
            log.warning(f"Skipped informed. {error}")
            return None
        board.add_informed(partial(self._fitted, informed, workspace), workspace, held_out)
        if is_complete or "informed" not in board.on_held_out:
            return None

        # The baseline: the same attacker, with the table's rows given to random users.
        table, order = workspace.actions, np.random.default_rng(0).permutation(workspace.shape[0])
        logged = view.logged and replace(view.logged, rows=np.argsort(order)[view.logged.rows])
        permuted = self.workspace(replace(table, values=table.values[order]), logged)
        return board.measure(self._fitted(informed, permuted), permuted, held_out).to_record()

    def precisions(
        self, workspace: Workspace, chosen: Mapping[str, Any], scope: Scope
    ) -> dict[str, float]:
        """Headline precisions that stay off the board. An estimator that fails gives none."""
        found = {}
        for jobs in self._jobs(workspace, chosen):
            for name, fit in jobs.items():
                with suppress(Exception):  # a user's own function may raise anything
                    found[name] = self.board.precision(fit(), workspace, scope)
        return found

    def precisions_in_row_order(self, view: View) -> dict[str, float]:
        """Those of the estimators that read the order of the rows as times, if it may tell."""
        if (ordered := self._in_row_order(view)) is None:
            return {}
        found = self.precisions(*ordered, self.board.everyone)
        return {name + _ROW_ORDER: precision for name, precision in found.items()}

    def quick_precision(self, workspace: Workspace, scope: Scope) -> float:
        """The best headline precision of the cheap estimators, against other ties."""
        cheap = panel.quick_estimators(workspace.actions, False, self.transform)
        usable = {name: cheap[name] for name in cheap.keys() - panel.unmet(workspace, cheap).keys()}
        return max(self.precisions(workspace, usable, scope).values(), default=0.0)

    def workspace(self, table: Actions, records: Records | None) -> Workspace:
        device, progress = self.device, self.progress
        made = Workspace(table, records=records, device=device, progress=progress, is_shared=True)
        # Features that were dropped would be computed again, beside those that rankings still hold.
        made.keeps_all = table.is_sparse and not self._has_core(made)
        return made

    def _in_row_order(self, view: View) -> tuple[Workspace, dict[str, Any]] | None:
        """The records with their order as times, and the estimators for that, if it may tell."""
        records = view.logged
        if records is None or records.times is not None or not isinstance(view.data, Actions):
            return None
        for codes, ids in ((records.rows, records.users), (records.columns, records.items)):
            if np.count_nonzero(np.diff(codes)) < len(ids):
                return None
        ordered = replace(records, times=np.linspace(0, _NOMINAL_SECONDS, len(records)))
        chosen = panel.quick_estimators(view.data, False, None) if self.estimators is None else {}
        timed = {name: one for name, one in chosen.items() if "times" in panel.needs_of(one)}
        return self.workspace(view.data, ordered), timed

    def _panel(self, workspace: Workspace, view: View) -> Mapping[str, Any]:
        if self.estimators is not None:
            return self.estimators
        if not self.quick:
            return panel.standard_estimators(workspace, self.transform)
        is_noisy = view.card is not None and view.card.is_full_table
        return panel.quick_estimators(workspace.actions, is_noisy, self.transform)

    def _run(self, workspace: Workspace, chosen: Mapping[str, Any], label: str) -> None:
        for jobs in self._jobs(workspace, chosen):
            names = list(jobs)
            if self.board.sampled is not None:
                # Sums go last, since the others' top lists are among their candidates.
                names.sort(key=lambda name: isinstance(chosen.get(name), Ensemble | Calibrated))
            self.board.add({name + label: jobs[name] for name in names}, workspace)

    def _jobs(
        self, workspace: Workspace, chosen: Mapping[str, Any]
    ) -> Iterator[dict[str, panel.Fit]]:
        """The jobs on the whole table; then, once those have run, any on its core."""
        costly = {name: one for name, one in chosen.items() if is_costly(one)}
        if not self._has_core(workspace):
            costly = {}
        yield panel.jobs_for(workspace, {name: chosen[name] for name in chosen.keys() - costly})
        if costly:
            yield self._core(workspace).jobs(workspace, costly)

    def _fitted(self, estimator: Informed, workspace: Workspace) -> Scorer:
        if self._has_core(workspace):
            return self._core(workspace).jobs(workspace, {"": estimator})[""]()
        return fit_estimator(estimator, workspace).fit

    def _has_core(self, workspace: Workspace) -> bool:
        """Whether the costly estimators need one. A table too large even for that is refused."""
        if self.board.sampled is None:
            return False
        return self.board.core is not None or needs_core(workspace.actions, core_room(workspace))

    def _core(self, workspace: Workspace) -> Core:
        """It is chosen once, when only the simple methods have run."""
        board, sampled = self.board, self.board.sampled
        assert sampled is not None
        if board.core is None:
            lists, everyone = list(sampled.lists.values()), [board.everyone.members]
            if not lists:
                simple = TfIdf() if workspace.actions.is_sparse else Correlation()
                ranking = sampled.affordable(workspace.fitted(simple), everyone, _CHOOSING)
                lists = top_lists(ranking, everyone, sampled.length, _CHOOSING, self.progress)
            board.core = Core.chosen(lists, workspace.actions, core_room(workspace))
        return board.core

    def _default_ranking(self, view: View) -> Scorer:
        """One ranking for a view, chosen without a look at the true ties."""
        if isinstance(view.data, Graph):
            return list(graph_scorers(view.data, view.card).values())[-1]
        workspace = self.workspace(view.data, view.logged)
        noise_aware = noise_aware_estimators(workspace, view.card) if view.card else ()
        on_records = TfIdf() if self._has_core(workspace) else Ensemble()
        plain = Correlation() if view.records is None else on_records
        return fit_estimator(noise_aware[0] if noise_aware else plain, workspace).fit


def _share(order: np.ndarray, share: float, seed: int) -> np.ndarray:
    chosen = np.zeros(len(order), dtype=bool)
    chosen[np.random.default_rng(seed).permutation(order)[: round(share * len(order))]] = True
    return chosen


def _ready(scorer: Scorer) -> panel.Fit:
    return lambda: scorer


# Composition: what an attacker makes of several releases of the same people.


def _combined(views: Sequence[View]) -> dict[str, View]:
    """The "pooled", "agreed" and "averaged" tables of several views on the same users."""
    made = {}
    lists = [records for view in views if (records := view.records) is not None]
    if len(lists) > 1:
        pooled, sources = _pooled(lists)
        made["pooled"] = View(Actions.merged(pooled), None, pooled)
        agreeing = pd.Series(sources).groupby([pooled.rows, pooled.columns]).transform("nunique")
        agreed = pooled.take(agreeing.to_numpy() > 1)  # a record is rarely moved alike twice
        if len(agreed):
            made["agreed"] = View(Actions.merged(agreed), None, agreed)
    full = [view for view in views if isinstance(view.data, Actions) and view.records is None]
    for transform in dict.fromkeys(map(_transform, full)):
        if len(alike := [view for view in full if _transform(view) == transform]) > 1:
            name = "averaged" if transform == "none" else f"averaged on {transform}"
            made[name] = _averaged(alike)
    return made


def _summed(scorers: Sequence[Scorer], users: int) -> Scorer:
    """One ranking from several of any kind, each in units of its own spread."""
    i, j = np.random.default_rng(0).integers(users, size=(2, _SAMPLED_PAIRS))
    spreads = [float(np.std(scorer.pairs(i[i != j], j[i != j]))) for scorer in scorers]
    return WeightedSum(
        tuple((1 / (spread or 1), one) for spread, one in zip(spreads, scorers, strict=True))
    )


def _pooled(lists: Sequence[Records]) -> tuple[Records, np.ndarray]:
    """All their records, with the times that they have, and which list each came from."""
    items = reduce(pd.Index.union, [one.items for one in lists])
    columns = [items.get_indexer(one.items)[one.columns] for one in lists]
    times = np.concatenate(
        [np.full(len(one), np.nan) if one.times is None else one.times for one in lists]
    )
    pooled = Records(
        np.concatenate([one.rows for one in lists]),
        np.concatenate(columns),
        np.concatenate([one.values for one in lists]),
        lists[0].users,
        items,
        times if np.isfinite(times).any() else None,
    )
    return pooled, np.repeat(np.arange(len(lists)), [len(one) for one in lists])


def _transform(view: View) -> str:
    return view.card.transform if view.card else "none"


def _averaged(views: Sequence[View]) -> View:
    """Each cell's mean, weighted by the cards' precision. Independent noise cancels in it."""
    tables = [view.data for view in views if isinstance(view.data, Actions)]
    scales = [view.card.scale if view.card else None for view in views]
    weights = [1 / scale**2 if scale and all(scales) else 1.0 for scale in scales]
    items = reduce(pd.Index.union, [table.items for table in tables])
    total, mass = np.zeros((len(tables[0].users), len(items))), np.zeros(len(items))
    for table, weight in zip(tables, weights, strict=True):
        columns = items.get_indexer(table.items)
        total[:, columns] += weight * table.to_numpy()
        mass[columns] += weight
    card, mechanisms = views[0].card, {view.card and view.card.mechanism for view in views}
    card = replace(card, scale=None) if card and len(mechanisms) == 1 else None
    return View(Actions(total / mass, tables[0].users, items), card)
