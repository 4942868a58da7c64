"""Putting an input on its public id lists, in their canonical order."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.core.actions import Actions
from netgame.core.errors import InputError
from netgame.core.feedback import log
from netgame.core.graph import Graph
from netgame.core.labels import encode, examples
from netgame.core.records import Records


def public_list(listed: Iterable[Any] | None, found: pd.Index, kind: str) -> pd.Index:
    """The listed ids, or else those found in the input, sorted."""
    if isinstance(listed, str):
        raise InputError(f"The {kind} list is one string, {listed!r}. Give a list of ids.")
    ids = encode(found if listed is None else listed, kind)[1]
    if not len(ids):
        raise InputError(f"The {kind} list is empty. List the public {kind} ids, one a line.")
    # A refusal here would depend on the private data, so the owner is only told.
    if len(found) and not found.isin(ids).any():
        log.warning(
            f"No {kind} of the input is on the public list, so the release holds only noise. The "
            f"input has {examples(found)}; the list has {examples(ids)}."
        )
    return ids


def records_on(records: Records, users: pd.Index, items: pd.Index) -> Records:
    """The records whose user and item are both listed."""
    rows = users.get_indexer(records.users)[records.rows]
    columns = items.get_indexer(records.items)[records.columns]
    kept = (rows >= 0) & (columns >= 0)
    _tell_dropped(int((~kept).sum()), "records")
    return Records(rows[kept], columns[kept], records.values[kept], users, items)


def actions_on(actions: Actions, users: pd.Index, items: pd.Index) -> Actions:
    """The table on exactly these ids. Listed ids that it lacks have no records."""
    if users.equals(actions.users) and items.equals(actions.items):
        return actions
    if actions.is_sparse:
        values = records_on(actions.as_records(), users, items).to_matrix()
    else:
        rows, columns = actions.users.get_indexer(users), actions.items.get_indexer(items)
        _tell_dropped(actions.values.size - int((rows >= 0).sum() * (columns >= 0).sum()), "cells")
        values = actions.values[np.ix_(rows, columns)].astype(np.float64)
        values[rows < 0] = values[:, columns < 0] = actions.fill
    return replace(actions, values=values, users=users, items=items)


def graph_on(graph: Graph, users: pd.Index) -> Graph:
    """The ties whose two users are both listed."""
    cells, new = graph.weights.tocoo(), users.get_indexer(graph.users)
    rows, columns = new[cells.row], new[cells.col]
    kept = (rows >= 0) & (columns >= 0)
    _tell_dropped(int((~kept).sum()) // 2, "ties")
    weights = sparse.coo_array((cells.data[kept], (rows[kept], columns[kept])), (len(users),) * 2)
    return replace(graph, weights=weights, users=users)


def _tell_dropped(count: int, things: str) -> None:
    if count:
        log.warning(
            f"Dropped {count:,} {things} outside the public lists. Keep that count private."
        )
