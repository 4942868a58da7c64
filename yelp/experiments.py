"""The study's computations. Each gives a result that can be stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

import netgame as ng
from yelp.store import Result, digest

HNL, CORRELATION = "HNL (paper's settings)", "correlation"
PAPERS_JUDGES = (HNL, CORRELATION)
MECHANISMS = ("DM", "IDM")

_LOG_OFFSET = 1e-3  # the paper's log(A + 1e-3)
_RESAMPLES = 20


@dataclass(frozen=True, eq=False)
class State:
    """One state's review lengths and friendships."""

    actions: ng.Actions
    graph: ng.Graph

    @classmethod
    def of(cls, read: Result) -> "State":
        """The state in a result of `read_state`."""
        users, items = read["users"].tolist(), read["items"].tolist()
        table = sparse.csr_array((read["lengths"], tuple(read["cells"])), (len(users), len(items)))
        ties = sparse.csr_array((read["weights"], tuple(read["ties"])), (len(users), len(users)))
        return cls(ng.Actions(table, users, items), ng.Graph(ties, users))

    @property
    def hnl(self) -> ng.HNL:
        """The paper's settings. Their β comes from the true graph, which no outsider has."""
        return ng.HNL.paper(reference=self.graph)


def read_state(source: Any, state: str) -> Result:
    """The paper's selection as arrays, with their digest and the rows of Tables E.1 and E.2."""
    data = ng.read_yelp(source, state=state)
    table = data.actions.to_scipy().tocoo()
    ties = data.graph.aligned(data.actions.users).to_scipy().tocoo()
    arrays = {
        "users": np.array(data.actions.users.tolist()),
        "items": np.array(data.actions.items.tolist()),
        "cells": np.array(table.coords),
        "lengths": table.data,
        "ties": np.array(ties.coords),
        "weights": ties.data,
    }
    return {**arrays, "digest": digest(*arrays.values()), "statistics": data.statistics()}


def fit_hnl(state: State) -> Result:
    """The one fit to the original table. It ranks the pairs, and IDM perturbs it at every τ."""
    fit = ng.learn_ties(state.actions, state.hnl).fit
    game = fit.game()
    scores = fit.rows(0, len(state.graph.users))
    return {"scores": scores, "weights": game.graph.to_numpy(), "beta": game.beta}


def compare_estimators(state: State, fit: Result) -> Result:
    """HNL and the paper's baselines on the original table, then three of netgame's own."""
    estimators = {
        HNL: _given(fit["scores"]),
        CORRELATION: ng.Correlation(),
        "Spearman": ng.Spearman(),
        "cosine": ng.Cosine(),
        # Fitted here because an audit skips it, as too slow, at the size of the Yelp tables.
        "graphical lasso": _given(_scores(state.actions, ng.GraphicalLasso())),
        "HNL (netgame's defaults)": ng.HNL(),
        "Adamic-Adar": ng.AdamicAdar(),
        "activity alone": ng.Activity(),
    }
    return _audit(state.actions, state.graph, estimators)


def judge_release(state: State, fit: Result, mechanism: str, tau: float) -> Result:
    """Draw one release, and audit it with the paper's estimators and the noise-aware ones."""
    if mechanism == "DM":
        release = ng.release(state.actions, ng.Direct(tau=tau))
    else:
        release = ng.release(learned_game(state, fit), ng.Indirect(tau=tau))
    words = floored_words(release)
    estimators = {
        HNL: _given(_scores(words, state.hnl)),
        CORRELATION: _given(_scores(words, ng.Correlation(transform="log"))),
        "correlation, as released": ng.Correlation(transform="none"),
    }
    original = state.actions.select(words.users, words.items).to_numpy()
    error = float(np.linalg.norm(words.values - original) / np.linalg.norm(original))
    del words, original
    return _audit(release, state.graph, estimators) | {"error": error}


def learned_game(state: State, fit: Result) -> ng.QuadraticGame:
    """The fitted Ĝ, with the B̂ that makes log(A + 1e-3) its equilibrium."""
    logs = state.actions.transformed("log").to_numpy()
    benefits = replace(state.actions, values=logs - fit["beta"] * (fit["weights"] @ logs))
    graph = ng.Graph(fit["weights"], state.actions.users)
    return ng.QuadraticGame(graph, benefits, fit["beta"], origin="learned", transform="log")


def floored_words(release: ng.Release) -> ng.Actions:
    """A release as review lengths, with the negative ones raised to 0 so that they have a log."""
    table = release.data
    assert isinstance(table, ng.Actions)
    values = table.to_numpy()
    if release.card.transform == "log":
        values = np.exp(np.minimum(values, np.log(1e100))) - _LOG_OFFSET
    return ng.Actions(np.maximum(values, 0), table.users, table.items)


def _scores(actions: ng.Actions, estimator: Any) -> np.ndarray:
    return np.asarray(ng.learn_ties(actions, estimator).fit.rows(0, len(actions.users)))


def _given(scores: np.ndarray) -> Callable[[ng.Actions], np.ndarray]:
    return lambda _: scores


def _audit(published: Any, truth: ng.Graph, estimators: Mapping[str, Any]) -> Result:
    audit = ng.audit_ties(published, truth, estimators=estimators, known=0, resamples=_RESAMPLES)
    for name, reason in audit.skipped.items():
        raise ng.NetgameError(f"{name} gave no scores, so the leak would be understated. {reason}")
    record = audit.to_record()
    in_given_order = dict.fromkeys(estimators) | record["estimators"]
    kept = {key: record[key] for key in ("guesses", "chance", "curves")}
    return kept | {"estimators": in_given_order}
