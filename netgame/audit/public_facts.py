"""How much of a recommender's lift the items' public groups give, with no pair of real items.

A recipient has the groups anyway, so a release that uses them deserves credit only beyond this.
"""

import numpy as np
import pandas as pd

from netgame.audit.origin import item_indicators
from netgame.audit.utility import UtilityEvaluator
from netgame.data.records import Records


def lift_from_groups(
    evaluator: UtilityEvaluator,
    records: Records,
    groups: pd.Series,
    seed: int,
    knows_popularity: bool = False,
) -> float | None:
    """The lift of made-up users who keep to one group. `groups` is indexed by the catalogue.

    They pick items at random or, with `knows_popularity`, by the items' exact counts.
    """
    random, table = np.random.default_rng(seed), item_indicators(records)
    places, codes = groups.index.get_indexer(records.items), pd.factorize(groups)[0]
    length = max(round(table.nnz / table.shape[0]), 2)

    def keeping_to_groups(split: int) -> Records:
        columns = places[table[~records.users.isin(evaluator.tested(split))].indices]
        columns = random.permutation(columns[columns >= 0])
        if not knows_popularity:
            columns = random.integers(len(groups), size=len(columns))
        columns = columns[np.argsort(codes[columns], kind="stable")]
        own = codes[columns]
        rows = np.cumsum((np.arange(len(own)) - np.searchsorted(own, own)) % length == 0) - 1
        users = pd.RangeIndex(rows.max(initial=-1) + 1)
        return Records(rows, columns, np.ones(len(rows)), users, groups.index)

    trials = map(keeping_to_groups, evaluator.splits)
    found = evaluator.measure_trials(trials, is_made_up=True)["recommender"]
    return found["lift"] if found else None
