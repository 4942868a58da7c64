"""How much of a recommender's lift the items' public groups give, with no pair of real items.

A recipient has the groups anyway, so a release that uses them deserves credit only beyond this.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from netgame.audit.origin import item_indicators
from netgame.audit.utility import UtilityEvaluator
from netgame.data.records import Records


def lift_from_groups(evaluator: UtilityEvaluator, groups: pd.Series) -> float | None:
    """The lift of one made-up user for each group, who has all its items.

    `groups` is indexed by the catalogue.
    """
    made = Records.from_columns(pd.factorize(groups)[0], groups.index)
    return _lift(evaluator, (made for _ in evaluator.splits))


def lift_with_popularity(
    evaluator: UtilityEvaluator, groups: pd.Series, records: Records, seed: int
) -> float | None:
    """The lift of made-up users who keep to one group, and pick items by their exact counts."""
    random, table = np.random.default_rng(seed), item_indicators(records)
    places, codes = groups.index.get_indexer(records.items), pd.factorize(groups)[0]
    length = max(round(table.nnz / table.shape[0]), 2)

    def keeping_to_groups(split: int) -> Records:
        columns = places[table[~records.users.isin(evaluator.tested(split))].indices]
        columns = random.permutation(columns[columns >= 0])
        columns = columns[np.argsort(codes[columns], kind="stable")]
        own = codes[columns]
        rows = np.cumsum((np.arange(len(own)) - np.searchsorted(own, own)) % length == 0) - 1
        users = pd.RangeIndex(rows.max(initial=-1) + 1)
        return Records(rows, columns, np.ones(len(rows)), users, groups.index)

    return _lift(evaluator, map(keeping_to_groups, evaluator.splits))


def _lift(evaluator: UtilityEvaluator, trials: Iterable[Records]) -> float | None:
    found = evaluator.measure_trials(trials, is_made_up=True)["recommender"]
    return found["lift"] if found else None
