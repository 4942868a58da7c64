"""Public id lists: checking them, and putting an input on them in their canonical order."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import is_frame
from netgame.data.graph import Graph
from netgame.data.ids import as_ids, as_text, encode, examples
from netgame.data.parts import SplitRecords
from netgame.data.records import Records
from netgame.data.spill import Spill
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import Progress, log
from netgame.io.id_columns import as_arrow_text
from netgame.io.item_table import read_item_table
from netgame.options import option, option_name

_LEAST_MATCHED = 0.05


@dataclass(frozen=True, eq=False)
class ItemTable:
    """Public facts about the items. It serves as the catalogue."""

    frame: pd.DataFrame  # as `read_item_table` gives it
    group: str | None  # the column of the items' groups

    @classmethod
    def given(cls, source: Any, group: str | None, items: object) -> "ItemTable | None":
        """From the arguments `item_table`, `item_group` and `items`."""
        if source is None:
            if group is not None:
                raise InputError(
                    f"{option_name('item_group')} names a column of {option_name('item_table')}. "
                    "Give that too."
                )
            return None
        if items is not None:
            raise InputError(
                f"{option_name('item_table')} is the catalogue already. Leave out "
                f"{option('items')}, and keep only the rows of the items that you want."
            )
        frame = read_item_table(source)
        if group is None:
            return cls(frame, frame.columns[0] if len(frame.columns) == 1 else None)
        if group not in frame.columns:
            raise InputError(
                f"{option_name('item_group')} is {group!r}, and the item table has no such column. "
                f"Beside the ids it has: {examples(frame.columns, 20) or 'none'}."
            )
        return cls(frame, group)


def given_list(listed: Iterable[Any] | None, kind: str) -> pd.Index | None:
    """The distinct listed ids, in the order given."""
    if listed is None:
        return None
    if isinstance(listed, str):
        raise InputError(f"The {kind} list is one string, {listed!r}. Give a list of ids.")
    return pd.Index(pd.unique(as_text(listed, kind)), dtype=object)


def public_list(listed: pd.Index | None, found: pd.Index, kind: str) -> pd.Index:
    """The listed ids, or else those found in the input, sorted."""
    if listed is not None and not len(listed):
        raise InputError(f"The {kind} list is empty. List the public {kind} ids, one a line.")
    return encode(found if listed is None else listed, kind)[1]


def fingerprint(*lists: pd.Index | None) -> str:
    """A SHA-256 of the user and item lists, whatever their order."""
    content = [None if ids is None else sorted(set(ids)) for ids in lists]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def own_lists(data: Any, **lists: Any) -> tuple[str, ...]:
    """The names of those lists that are the input's own `users` or `items`, or a slice of them.

    It goes by identity and never by content, so no record has a say in a refusal that follows.
    """
    parts = [data, getattr(data, "benefits", None), getattr(data, "graph", None)]
    return tuple(
        name
        for name, listed in lists.items()
        if isinstance(listed, pd.Index | pd.Series | np.ndarray)
        and any(
            np.may_share_memory(np.asarray(listed), np.asarray(ids))
            for ids in (getattr(part, name, None) for part in parts)
            if isinstance(ids, pd.Index)
        )
    )


def refuse_own_column(data: Any, **lists: Any) -> None:
    """`users=frame.user` would put "listed" on the card for ids that came from the private data."""
    if not is_frame(data) or not hasattr(data, "__len__"):
        return
    for name, listed in lists.items():
        is_as_long = hasattr(listed, "__len__") and len(listed) == len(data)
        if is_as_long and len(encode(listed, name[:-1])[1]) < len(listed):
            raise InputError(
                f"{option_name(name)} is as long as the frame and repeats ids, so it is a column "
                "of the private data. Give a list that is public whatever the data holds."
            )


def copied_items(table: Any, items: pd.Index) -> str | None:
    """A sentence for the owner, if the list is exactly the table's items, rare ones included.

    A public list can look like that too, and one record can make it so. So it is never refused.
    """
    counts = table.item_counts if isinstance(table, SplitRecords) else _counts(table)[1]
    present, lone = table.items[counts > 0], int((counts == 1).sum())
    if not lone or len(present) != len(items) or not present.isin(items).all():
        return None
    return (
        f"The item list is exactly the table's own items, and {lone:,} of them have a single "
        "record. If the list was made from the table, it gives those records away and the card "
        "is false. Use a catalogue that is public whatever the table holds."
    )


def mismatch(data: Any, users: pd.Index, items: pd.Index | None) -> str | None:
    """A sentence for the owner, if a list matches almost nothing of a table or a graph.

    It goes by counts of records and ties, which a change of author leaves alone. A short list
    that picks a part of the data on purpose passes, since most of its ids have records.
    """
    if isinstance(data, Graph):
        axes = [("user", users, data.users, np.diff(data.weights.indptr))]
    elif isinstance(data, SplitRecords):
        axes = [("item", items, data.items, data.item_counts)]
        if not isinstance(users, pd.RangeIndex):  # which stands in where there is no list
            by_user = data.user_counts()
            axes.insert(0, ("user", users, by_user.index, by_user.to_numpy()))
    else:
        by_user, by_item = _counts(data)
        axes = [("user", users, data.users, by_user), ("item", items, data.items, by_item)]
    for kind, listed, found, counts in axes:
        matched, total = int(counts[found.isin(listed)].sum()), int(counts.sum())
        if matched < _LEAST_MATCHED * total and 2 * matched < len(listed):
            things = "ends of ties" if isinstance(data, Graph) else "records"
            return (
                f"The {kind} list matches only {matched:,} of {total:,} {things}. It has "
                f"{examples(listed)}; the input has {examples(found)}."
            )
    if isinstance(data, Records) and len(data):
        is_listed = data.users.isin(users)[data.rows] & data.items.isin(items)[data.columns]
        if not is_listed.any():
            return "No record has both a listed user and a listed item."
    return None


def _counts(table: Actions | Records) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(table, Actions) and not table.is_sparse:
        present = table.values != table.fill
        return present.sum(axis=1), present.sum(axis=0)
    records = table if isinstance(table, Records) else table.as_records()
    return (
        np.bincount(records.rows, minlength=len(records.users)),
        np.bincount(records.columns, minlength=len(records.items)),
    )


def named_by(data: Any, users: pd.Index | None, items: pd.Index | None) -> Any:
    """A matrix without ids, with those of the public lists. Other data has its own."""
    if not getattr(data, "positional", False):
        return data
    if users is not None:
        data = replace(data, users=_names(data.users, users, "user", "row"), positional=False)
    if items is not None and data.items.equals(as_ids(None, "", len(data.items))):
        data = replace(data, items=_names(data.items, items, "item", "column"))
    return data


def _names(numbers: pd.Index, listed: pd.Index, kind: str, line: str) -> pd.Index:
    """Only the list and the matrix's shape decide this, so that no value can shift a row."""
    if len(listed) == len(numbers) and not listed.isin(numbers).all():
        log.info(f"The matrix has no {kind} ids, so its {line}s follow the {kind} list's order.")
        return listed
    if not all(text.isascii() and text.isdigit() for text in listed):
        raise InputError(
            f"The matrix has {len(numbers):,} {line}s without ids, and the {kind} list has "
            f"{len(listed):,} ids. List one id for each {line}, in order, or give the matrix ids."
        )
    return numbers


def require_plain_order(users: pd.Index, rows: int) -> None:
    """A graph without ids could follow the list or the benefits, so those must agree."""
    if len(users) != rows or not users.equals(encode(users, "user")[1]):
        raise InputError(
            f"The graph has {rows:,} rows without ids, and it is not clear which listed user each "
            "is. Give the graph ids, or list one user for each row, with both in sorted order."
        )


def records_on(records: Records, users: pd.Index, items: pd.Index) -> Records:
    """The records whose user and item are both listed."""
    rows = users.get_indexer(records.users)[records.rows]
    columns = items.get_indexer(records.items)[records.columns]
    kept = (rows >= 0) & (columns >= 0)
    _tell_dropped(int((~kept).sum()), "records")
    listed = replace(records, rows=rows, columns=columns, users=users, items=items)
    return listed if kept.all() else listed.take(kept)


def parts_on(
    split: SplitRecords, users: pd.Index | None, items: pd.Index, progress: Progress
) -> Spill[Records]:
    """The same for records in parts. The users lose their ids, which no sum needs."""
    places = items.get_indexer(split.items).astype(np.int32)
    names = pd.Index(as_arrow_text(items.tolist()), dtype="str")  # which is quick to store
    parts: Spill[Records] = Spill()
    dropped = 0
    for part in split.parts:
        columns = places[part.columns]
        kept = columns >= 0
        if users is not None:
            kept &= (users.get_indexer(part.users) >= 0)[part.rows]
        dropped += int((~kept).sum())
        listed = replace(part, columns=columns, users=pd.RangeIndex(len(part.users)), items=names)
        parts.append(listed if kept.all() else listed.take(kept))
        progress("Putting the parts on the lists", len(parts), len(split.parts))
    _tell_dropped(dropped, "records")
    return parts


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
    if users.equals(graph.users):
        return graph
    cells, new = graph.weights.tocoo(), users.get_indexer(graph.users)
    rows, columns = new[cells.row], new[cells.col]
    kept = (rows >= 0) & (columns >= 0)
    _tell_dropped(int((~kept).sum()) // 2, "ties")
    weights = sparse.coo_array((cells.data[kept], (rows[kept], columns[kept])), (len(users),) * 2)
    return replace(graph, weights=weights, users=users)


def _tell_dropped(count: int, things: str) -> None:
    if count:
        log.warning(
            f"Dropped {count:,} {things} with an id that is not among the release's users or "
            "items. Keep that count private."
        )
