"""The panel: the estimators that an audit runs, and how each becomes a job that gives scores."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from netgame.data.ranking import MatrixScorer, Scorer, upper_rows
from netgame.data.table import Actions
from netgame.device.devices import device_room
from netgame.errors import InputError
from netgame.feedback import quietly
from netgame.learn.censored import bears_out
from netgame.learn.estimator import Estimator, Workspace, cost_in, fit_estimator
from netgame.learn.learn import as_estimator
from netgame.learn.registry import METHODS, having
from netgame.options import spelled

Fit = Callable[[], Scorer]
PanelMember = Estimator | str | Callable[[Actions], ArrayLike]
Panel = Mapping[str, PanelMember] | Sequence[PanelMember] | PanelMember

_MOST_OPERATIONS, _MOST_PER_PAIR = 3.2e12, 5000.0
_OTHER_WINDOWS = {"minutes": 60.0, "days": 86_400.0}


class UnsuitedError(InputError):
    """A method is no part of the audit of such a table, on any machine."""


def by_name(given: Panel | None) -> dict[str, Any] | None:
    """Estimators under their names. In a list, one whose name is taken gets a number."""
    if given is None:
        return None
    if isinstance(given, Mapping):
        return {name: as_estimator(e) if isinstance(e, str) else e for name, e in given.items()}
    named: dict[str, Any] = {}
    for one in [given] if isinstance(given, str) or not isinstance(given, Iterable) else given:
        chosen = as_estimator(one) if isinstance(one, str) else one
        name = getattr(chosen, "name", None) or getattr(chosen, "__name__", "own scores")
        numbered = chain([name], (f"{name} {number}" for number in count(2)))
        named[next(free for free in numbered if free not in named)] = chosen
    return named


def standard_estimators(workspace: Workspace, transform: str | None) -> dict[str, Estimator]:
    """The estimators that need no side knowledge, and may be the best on such a table."""
    on_records = workspace.is_sparse
    unsuited = {"not_audited", "not_on_records" if on_records else "chooses"}
    if on_records and not bears_out(workspace):
        unsuited.add("if_censored")
    names = [
        name
        for name, one in METHODS.items()
        if "known_ties" not in one.needs and unsuited.isdisjoint(one.traits)
    ]
    panel = {name: _at_defaults(name, transform) for name in names}
    if on_records and "hnl" in panel:  # the fit that the default needs anyway
        panel["hnl"] = replace(panel["hnl"], candidates="on")
    return panel


def quick_estimators(table: Actions, is_noisy: bool, transform: str | None) -> dict[str, Estimator]:
    """The cheap ones that suit this table. Times and context are read however full it is."""
    if 2 * table.entries <= table.shape[0] * table.shape[1]:
        kind = "records"
    else:
        kind = "noise" if is_noisy else "cells"
    names = having("quick") + having(f"quick_on_{kind}")
    return {name: _at_defaults(name, transform) for name in names}


def needs_of(estimator: Any) -> Set[str]:
    """What one of netgame's estimators reads beside the table."""
    entry = METHODS.get(getattr(estimator, "name", ""))
    return entry.needs if entry else frozenset()


def unmet(workspace: Workspace, estimators: Mapping[str, Any]) -> dict[str, str]:
    """The estimators that need what this table lacks, each with the reason."""
    return {
        name: reason
        for name, estimator in estimators.items()
        for need in needs_of(estimator)
        if (reason := workspace.lacks(need))
    }


def jobs_for(workspace: Workspace, estimators: Mapping[str, Any]) -> dict[str, Fit]:
    """A way to fit each estimator or scoring function, and its variants where those apply.

    In a game of substitutes friends act unalike, so the least correlated pairs are the ties.
    """
    jobs = {name: job(workspace, estimator) for name, estimator in estimators.items()}
    if 2 * workspace.popularity().mean() > workspace.shape[0]:
        for name in jobs.keys() & having("both_ways"):
            jobs[f"{name}, reversed"] = _reversed(jobs[name])
        for name in jobs.keys() & having("substitutes"):
            if hasattr(game := estimators[name], "beta"):
                jobs[f"{name}, substitutes"] = job(workspace, replace(game, beta=-game.beta))
    for name in jobs.keys() & having("windows"):
        if hasattr(timed := estimators[name], "window") and workspace.has_times:
            times = np.sort(np.asarray(workspace.timed_records().times))
            step = np.min(np.diff(times), initial=np.inf, where=times[1:] > times[:-1])
            for unit, seconds in _OTHER_WINDOWS.items():
                if max(seconds, timed.window) > step:  # else both part the records alike
                    jobs[f"{name}, {unit}"] = job(workspace, replace(timed, window=seconds))
    return dict(sorted(jobs.items()))


def job(workspace: Workspace, estimator: Any) -> Fit:
    """A way to fit one estimator or scoring function, unless that would take too long."""
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") or callable(estimator)):
        raise InputError(f"{estimator!r} is no estimator. Give settings, or a scoring function.")

    def fit() -> Scorer:
        if not hasattr(estimator, "fit"):
            return _own_scores(estimator(workspace.actions), workspace.actions.users)
        cost = cost_in(workspace, estimator)
        is_on_gpu = cost.on_device and device_room(workspace.device) is not None
        operations = 0 if is_on_gpu else cost.operations  # what fits on one is quick
        if operations > (limit := max(_MOST_OPERATIONS, _MOST_PER_PAIR * workspace.shape[0] ** 2)):
            raise UnsuitedError(
                f"It would take about {operations:.1g} operations, past the audit's limit of "
                f"{limit:.1g}.{_advice(estimator.name)}"
            )
        with quietly() if estimator.name in having("chooses") else nullcontext():
            return fit_estimator(estimator, workspace).fit

    return fit


@dataclass(frozen=True, eq=False)
class Negated:
    """Another scorer's ranking, reversed."""

    scorer: Scorer

    def rows(self, start: int, stop: int) -> np.ndarray:
        return -self.scorer.rows(start, stop)

    def upper_rows(self, start: int, stop: int) -> np.ndarray:
        return -upper_rows(self.scorer, start, stop)

    def pairs(self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        return -self.scorer.pairs(i, j)


def _at_defaults(name: str, transform: str | None) -> Any:
    estimator = METHODS[name].load()()
    takes_transform = transform is not None and hasattr(estimator, "transform")
    return replace(estimator, transform=transform) if takes_transform else estimator


def _advice(name: str) -> str:
    if name not in METHODS:  # such as a noise-aware one, which only an audit runs
        return ""
    alone = spelled(f"netgame learn --method {name}", f'learn_ties(actions, "{name}")')
    return f" Run it alone with {alone}."


def _reversed(fit: Fit) -> Fit:
    return lambda: Negated(fit())


def _own_scores(scores: Any, users: pd.Index) -> Scorer:
    """A user's N × N scores. A pair that is scored in both directions takes the higher."""
    if isinstance(scores, pd.DataFrame) and users.isin(scores.index).all():
        scores = scores.loc[users, users]
    matrix = np.asarray(scores.toarray() if sparse.issparse(scores) else scores, dtype=np.float64)
    if matrix.shape != (len(users),) * 2:
        raise InputError(f"It returned shape {matrix.shape}, not a score for each two users.")
    return MatrixScorer(np.fmax(matrix, matrix.T))
