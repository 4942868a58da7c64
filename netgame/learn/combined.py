"""Fixed sums of features, for an attacker who knows no ties.

Each is a row of `weights.toml`, over the names in `features.py`, that was tuned for one platform.
An audit tries those that are the best somewhere, and fits its own weights for the rest.
"""

import tomllib
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.table import Actions
from netgame.learn.estimator import Blockwise, Cost, Workspace, blocked_cost
from netgame.learn.features import Features
from netgame.learn.scores import NamedSum

WEIGHTS_FILE = Path(__file__).with_name("weights.toml")


@cache
def shipped_weights() -> dict[str, dict[str, dict[str, float]]]:
    """The rows of weights by feature: the default's under "kinds", and these under "sums"."""
    return tomllib.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))


@dataclass(frozen=True)
class Ensemble(Blockwise):
    """Score a pair by its shared rare items, agreeing values, common circles and sociability.

    It has no settings. Where nearly every cell is present it works from correlations instead.

    Attributes:
        name: "ensemble", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.Ensemble()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "ensemble"

    def cost(self, shape: tuple[int, int]) -> Cost:
        one = blocked_cost(shape)
        return Cost(memory=2 * one.memory + 4000.0 * shape[0], operations=10 * one.operations)

    def fit(self, workspace: Workspace) -> NamedSum:
        features = Features.of(workspace)
        row = "ensemble, full table" if features.is_full else "ensemble"
        return features.weighted_sum(shipped_weights()["sums"][row])


class FeatureSum(Blockwise):
    """An estimator whose score is the row of weights under its name."""

    name: ClassVar[str]

    def cost(self, shape: tuple[int, int]) -> Cost:
        one = blocked_cost(shape)
        return Cost(memory=2 * one.memory + 8000.0 * shape[0], operations=10 * one.operations)

    def fit(self, workspace: Workspace) -> NamedSum:
        scorer = Features.of(workspace).weighted_sum(shipped_weights()["sums"][self.name])
        return replace(scorer, likely=partial(self._likely_pairs, workspace))

    def _likely_pairs(self, workspace: Workspace) -> np.ndarray:
        return Features.of(workspace).likely_pairs(shipped_weights()["sums"][self.name])


@dataclass(frozen=True)
class Tastes(FeatureSum):
    """Score a pair by its rare items and its circle of like-minded users, busy users less.

    It suits platforms where friends like the same things.

    Attributes:
        name: "tastes", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.Tastes()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "tastes"


@dataclass(frozen=True)
class Haunts(FeatureSum):
    """Score a pair by the rare items that both keep returning to, and by the others who do.

    It suits platforms where friends go to the same places.

    Attributes:
        name: "haunts", as `--method` takes it.

    Examples:
        >>> ng.learn_ties(plays, ng.Haunts()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "haunts"


@dataclass(frozen=True)
class TimedTastes(FeatureSum):
    """Like `Tastes`, with when the two users joined, were active and were last seen.

    Attributes:
        name: "timed-tastes", as `--method` takes it. It needs records with times.

    Examples:
        >>> ng.learn_ties(plays, ng.TimedTastes()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "timed-tastes"


@dataclass(frozen=True)
class TimedHaunts(FeatureSum):
    """Like `Haunts`, with the pair's meetings and the users whom both meet.

    Attributes:
        name: "timed-haunts", as `--method` takes it. It needs records with times.

    Examples:
        >>> ng.learn_ties(plays, ng.TimedHaunts()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "timed-haunts"


@dataclass(frozen=True)
class Cohorts(FeatureSum):
    """Score a pair by joining together, being active in the same months, and staying on.

    It suits communities in which the regulars of one period know each other.

    Attributes:
        name: "cohorts", as `--method` takes it. It needs records with times.

    Examples:
        >>> ng.learn_ties(plays, ng.Cohorts()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "cohorts"


@dataclass(frozen=True)
class Context(FeatureSum):
    """Score a pair by its items, and again by each further column, such as a place or category.

    A column's values stand in for the items, under `TimedHaunts` or, without times, `Haunts`.

    Attributes:
        name: "context".

    Examples:
        >>> records = ng.read_records(plays.assign(city=list("xxyyzzzww")), extra=["city"])
        >>> ng.learn_ties(records, ng.Context()).top(1).iloc[0, :2].tolist()
        ['dee', 'eve']
    """

    name: ClassVar[str] = "context"

    def fit(self, workspace: Workspace) -> NamedSum:
        fits = [view.fitted(_haunts(view)) for view in (workspace, *_column_views(workspace))]
        terms = tuple(term for fit in fits for term in fit.terms)
        columns = ["", *(f" ({name})" for name in workspace.require("context").extra)]
        parts = tuple(
            (label + column, weight, scorer)
            for column, fit in zip(columns, fits, strict=True)
            for label, weight, scorer in fit.parts
        )
        return NamedSum(terms, partial(self._likely_pairs, workspace), parts)

    def _likely_pairs(self, workspace: Workspace) -> np.ndarray:
        views = (workspace, *_column_views(workspace))
        return np.concatenate([_haunts(view)._likely_pairs(view) for view in views])


def _haunts(workspace: Workspace) -> FeatureSum:
    return TimedHaunts() if workspace.has_times else Haunts()


def _column_views(workspace: Workspace) -> list[Workspace]:
    """For each further column, a workspace in which its values are the items."""
    records = workspace.require("context")

    def view(name: str) -> Workspace:
        cells = pd.Series(records.extra[name])
        codes, values = pd.factorize(cells.mask(cells == ""), sort=True)  # blanks match nothing
        items = pd.RangeIndex(max(len(values), 1)).astype(str)
        filled = replace(records, columns=codes, items=items, extra={}).take(codes >= 0)
        counts = sparse.csr_array(
            (np.ones(len(filled)), (filled.rows, filled.columns)), (len(filled.users), len(items))
        )
        table, device = Actions(counts, records.users), workspace.device
        return Workspace(table, records=filled, device=device, progress=workspace.progress)

    return [workspace.cached(("view", name), partial(view, name)) for name in records.extra]
