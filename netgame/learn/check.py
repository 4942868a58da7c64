"""A list of ties against the true ones, beside chance and the best simple score."""

from collections.abc import Iterator
from dataclasses import replace
from math import comb
from typing import Any

import numpy as np
import pandas as pd

from netgame.data.graph import Graph, GraphLike, named_like
from netgame.data.ids import require_overlap, require_same_numbering
from netgame.data.ranking import RankedTies, Scorer, top_pairs
from netgame.data.records import Records
from netgame.data.table import Actions, TableLike
from netgame.errors import InputError
from netgame.feedback import Progress, quietly
from netgame.io.given import given_graph, given_log
from netgame.learn.baselines import Correlation
from netgame.learn.candidates import CandidateScores, with_candidates
from netgame.learn.estimator import Workspace
from netgame.learn.features import Features
from netgame.learn.registry import METHODS
from netgame.learn.scores import WeightedSum
from netgame.options import option_name

_OF_RECORDS = ("activity", "shared", "adamic-adar", "resource", "tfidf", "cosine")
_OF_TIMES = ("same-hours", "same-days", "same-months")
_OF_FULL_TABLES = ("correlation", "cosine")


def true_ties(table: Actions, truth: GraphLike) -> Graph:
    """The true ties among the table's users, in their order."""
    graph, name = named_like(table, given_graph(truth)), option_name("truth")
    require_overlap(table.users, "the table", graph.users, name)
    require_same_numbering(table.users, "the table", graph.users, name)
    graph = graph.aligned(table.users)
    if not graph.tie_count:
        raise InputError(f"No true tie joins two users of the table. Check {name}.")
    return graph


def check_list(
    table: Actions,
    logged: TableLike,
    ties: RankedTies[Any],
    listed: pd.DataFrame,
    truth: GraphLike,
    progress: Progress,
) -> dict[str, Any]:
    """What `RankedTies.check` returns. `logged` has any times, which the estimator may ignore."""
    graph, unknown = true_ties(table, truth), getattr(ties.fit, "unknown_pairs", None)
    true, pairs = graph.tie_count, comb(len(ties.users), 2)
    if unknown:
        true, pairs = int(np.sum(~unknown.is_known(*graph.edges()[:2]))), unknown.count

    def figures(i: np.ndarray, j: np.ndarray) -> dict[str, Any]:
        right = int(np.count_nonzero(graph.weights[i, j])) if len(i) else 0
        return {"right": right, "precision": right / max(len(listed), 1)}

    def of_simple(scorer: Scorer) -> dict[str, Any]:
        if unknown and isinstance(scorer, CandidateScores):
            kept = ~unknown.is_known(scorer.first, scorer.second)
            scorer = CandidateScores(scorer.size, *(part[kept] for part in scorer.listed()))
        elif unknown:
            scorer = replace(unknown, scorer=scorer)
        i, j, scores = top_pairs(scorer, ties.users, max(len(listed), 1), progress)
        return figures(i[scores > -np.inf], j[scores > -np.inf])

    with quietly():
        records = given_log(logged)
        logged = records if isinstance(records, Records) else None
        workspace = Workspace(table, records=logged, device="cpu")
        simple = [{"method": name} | of_simple(one) for name, one in _simple_scores(workspace)]
    ends = (ties.users.get_indexer(listed[end]) for end in ("user_a", "user_b"))
    best = max(simple, key=lambda one: one["right"])
    return figures(*ends) | {"chance": true / max(pairs, 1), "best_simple": best}


def _simple_scores(workspace: Workspace) -> Iterator[tuple[str, Scorer]]:
    """What a few lines of code would try on such a table."""
    is_full = Features.of(workspace).is_full
    names = [*(_OF_FULL_TABLES if is_full else _OF_RECORDS)]
    for name in names + [*_OF_TIMES] * workspace.has_times:
        yield name, with_candidates(METHODS[name].load()(), "auto", workspace).fit(workspace)
    if is_full:  # substitutes make tied users act unalike
        yield "negative correlation", WeightedSum(((-1.0, Correlation().fit(workspace)),))
