"""What a listed pair rests on: the largest parts of its score, and plain facts from the table."""

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.ids import canonical_order
from netgame.data.ranking import Scorer
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.learn.baselines import Correlation
from netgame.learn.estimator import Workspace
from netgame.learn.features import Features
from netgame.learn.timed import DAY, HOURS
from netgame.limits import row_blocks

_PARTS, _LEAST_SHARE = 3, 0.1  # how many parts of a score are named, and how large they must be
_USUAL_PAIRS = 2000


def explain_pairs(
    scorer: Scorer, table: Actions, records: Records | None, i: np.ndarray, j: np.ndarray
) -> pd.DataFrame:
    """A row for each pair. `records` are those that `table` was merged from."""
    workspace, columns = Workspace(table, records=records, device="cpu"), {}
    if hasattr(scorer, "contributions"):
        columns["rests_on"] = _largest_parts(scorer, table.users, i, j)
    if Features.of(workspace).is_full:  # every item is shared, so only the values tell
        columns["correlation"] = Correlation(transform="none").fit(workspace).pairs(i, j).round(3)
    else:
        columns |= _shared_items(table, i, j)
    if workspace.has_times:
        columns["meetings"] = _meetings(workspace.timed_records(), i, j)
    return pd.DataFrame(columns)


def _largest_parts(scorer: Scorer, users: pd.Index, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The parts that most lift each score above a random pair's, with their shares of that lift."""
    assert hasattr(scorer, "contributions")
    random, size = np.random.default_rng(0), len(users)
    first = random.integers(size, size=_USUAL_PAIRS)
    second = (first + random.integers(1, size, size=_USUAL_PAIRS)) % size
    order = canonical_order(users)
    usual, own = scorer.contributions(order[first], order[second]), scorer.contributions(i, j)
    names = list(own)
    lifts = np.column_stack([own[name] - usual[name].mean() for name in names]).clip(min=0)
    texts = []
    for shares in lifts / np.maximum(lifts.sum(axis=1, keepdims=True), 1e-9):
        largest = [k for k in np.argsort(-shares)[:_PARTS] if shares[k] >= _LEAST_SHARE]
        texts.append(", ".join(f"{names[k]} {shares[k]:.0%}" for k in largest) or None)
    return np.array(texts, dtype=object)


def _shared_items(table: Actions, i: np.ndarray, j: np.ndarray) -> dict[str, np.ndarray]:
    """How many items both have, the rarest of them, and how many users have that one."""
    cells = table.to_scipy()
    holders = np.bincount(cells.indices, minlength=table.shape[1])
    rarest_first = np.lexsort((np.argsort(canonical_order(table.items)), holders))
    present = with_data(cells, np.ones(cells.nnz))[:, rarest_first]
    counts, rarest = np.zeros(len(i), int), np.zeros(len(i), int)
    for start, stop in row_blocks(len(i), 4 * np.diff(cells.indptr).max() + 1):
        shared = sparse.csr_array(present[i[start:stop]].multiply(present[j[start:stop]]))
        shared.sort_indices()
        counts[start:stop] = np.diff(shared.indptr)
        rarest[start:stop] = rarest_first[np.append(shared.indices, 0)[shared.indptr[:-1]]]
    return {
        "shared_items": counts,
        "rarest_shared": table.items[rarest].where(counts > 0),
        "rarest_holders": pd.Series(holders[rarest], dtype="Int64").where(counts > 0),
    }


def _meetings(records: Records, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """How often both had the same item within two hours. An item counts once a day."""
    assert records.times is not None
    everyone = np.arange(len(records))
    shape = len(records.users), len(records)
    owned = sparse.csr_array((np.ones(len(records)), (records.rows, everyone)), shape)
    counts = np.zeros(len(i), int)
    for start, stop in row_blocks(len(i), 8 * np.diff(owned.indptr).max()):
        both = owned[i[start:stop]] + owned[j[start:stop]]
        pair, record = entry_rows(both), both.indices
        order = np.lexsort((records.times[record], records.columns[record], pair))
        pair, record = pair[order], record[order]
        item, time = records.columns[record], records.times[record]
        # Wherever the two met, a record of one is next to a record of the other.
        met = (np.diff(pair) == 0) & (np.diff(item) == 0) & (np.diff(time) <= HOURS)
        met &= np.diff(records.rows[record]) != 0
        distinct = np.unique(np.c_[pair, item, time // DAY][:-1][met], axis=0)
        counts[start:stop] = np.bincount(distinct[:, 0].astype(int), minlength=stop - start)
    return counts
