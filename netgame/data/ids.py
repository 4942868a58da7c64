"""Ids of users and items: always text, and with one canonical order.

Inputs are matched by id, so this also refuses two lists of ids that cannot be meant to match.
"""

import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from netgame.data.arrays import as_column
from netgame.errors import InputError

_LEAST_SHARED = 0.05  # of the shorter list; below it two lists "share almost no ids"
_ORDERS: dict[int, np.ndarray] = {}  # by the id() of a list of ids, for as long as that lives


def as_ids(values: Iterable[Any] | None, kind: str, count: int | None = None) -> pd.Index:
    """Distinct text ids in the order given; "0", "1", … when `values` is None."""
    if values is None:
        return pd.Index([str(position) for position in range(count or 0)], dtype=object)
    if isinstance(values, str):
        raise InputError(f"The {kind} ids are one string, {values!r}. Give a list of ids.")
    if isinstance(values, pd.Index) and values.dtype == object and values.inferred_type == "string":
        ids = values
    else:
        ids = pd.Index(as_text(values, kind), dtype=object)
    if count is not None and len(ids) != count:
        raise InputError(f"There are {len(ids):,} {kind} ids for {count:,} {kind}s. Give one each.")
    if not ids.is_unique:
        raise InputError(
            f"Some {kind} ids appear twice: {examples(ids[ids.duplicated()].unique())}. "
            "Merge or rename them."
        )
    return ids


def as_text(values: Iterable[Any], kind: str) -> np.ndarray:
    """An object array of ids as text. The numbers 7 and 7.0 both become "7"."""
    codes, distinct = encode(values, kind)
    return distinct.to_numpy()[codes]


def encode(values: Iterable[Any], kind: str) -> tuple[np.ndarray, pd.Index]:
    """(codes, ids): the distinct ids in canonical order, and each value's position among them."""
    values = as_column(values, f"{kind} ids")
    if not isinstance(values, np.ndarray | pd.Series | pd.Index):
        values = pd.Series(list(values), dtype=object)
    if mixes_kinds(values):
        values = pd.Series(values).map(id_text, na_action="ignore")
    codes, distinct = pd.factorize(values)
    if (codes < 0).any():
        raise InputError(
            f"The {kind} id at position {int(np.argmax(codes < 0)) + 1} is missing. "
            "Fill it in or drop that row."
        )
    texts = [value if type(value) is str else id_text(value) for value in distinct.tolist()]
    ids = pd.Index(_sorted(dict.fromkeys(texts)), dtype=object)
    return ids.get_indexer(pd.Index(texts, dtype=object))[codes], ids


def id_text(value: object) -> str:
    """One id as text."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def mixes_kinds(values: Any) -> bool:
    """Whether cells may be equal and yet be spelled differently, as 1, True and Decimal("1.0") are,
    or one moment in two time zones.

    Merged first, they would all take the first one's spelling, and one record could rename others.
    """
    kind = pd.api.types.infer_dtype(values) if values.dtype == object else "typed"
    return kind not in ("typed", "empty", "string", "bytes", "boolean", "integer", "floating")


def canonical_order(ids: pd.Index) -> np.ndarray:
    """The positions that sort ids: whole numbers by value, then the rest as text."""
    if id(ids) not in _ORDERS:  # a million ids take seconds, and an audit asks dozens of times
        ranks = pd.Index(_sorted(dict.fromkeys(ids)), dtype=object).get_indexer(ids)
        _ORDERS[id(ids)] = np.argsort(ranks, kind="stable")
        weakref.finalize(ids, _ORDERS.pop, id(ids), None)
    return _ORDERS[id(ids)].copy()


def locate(wanted: Iterable[Any], among: pd.Index, kind: str, where: str) -> np.ndarray:
    """The position of each wanted id in `among`, which `where` names. Unknown ids are an error."""
    texts = pd.Index(as_text(wanted, kind), dtype=object)
    positions = among.get_indexer(texts)
    if (positions < 0).any():
        unknown = texts[positions < 0].unique()
        raise InputError(
            f"{len(unknown):,} {kind} id(s) are not in {where}: {examples(unknown)}. "
            f"Its ids look like {examples(among)}. Correct or remove the unknown ones."
        )
    return np.asarray(positions)


def positions(key: Any, count: int) -> np.ndarray:
    """The positions that a slice, a mask or a list of them picks among `count` users."""
    key = key[0] if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis else key
    try:
        return np.atleast_1d(np.arange(count)[key])
    except IndexError as error:
        raise InputError(f"Users are picked here by position, not by id: {error}.") from None


def require_overlap(first: pd.Index, first_name: str, second: pd.Index, second_name: str) -> None:
    """Refuse two id lists that share almost nothing, which would read as "no ties found"."""
    shared = int(first.isin(second).sum())
    if shared < _LEAST_SHARED * min(len(first), len(second)):
        raise InputError(
            f"{first_name.capitalize()} and {second_name} share {shared:,} user ids. The first "
            f"has {examples(first)}; the second has {examples(second)}. Ids are compared as "
            "text, so check that both use the same ids and that the right columns are read."
        )


def require_same_numbering(
    first: pd.Index, first_name: str, second: pd.Index, second_name: str
) -> None:
    """Refuse ids from 0 against ids from 1, which would give every tie to the wrong people."""
    sides = (first, first_name), (second, second_name)
    for (from_zero, zero_name), (from_one, one_name) in (sides, sides[::-1]):
        if is_off_by_one(from_zero, from_one):
            raise InputError(
                f"The users are numbered from 0 in {zero_name} and from 1 in {one_name}, so every "
                "tie would join the wrong people. Renumber one of them. If the ids are right, "
                f"remove user {_sorted(from_one)[-1]}, who is only in {one_name}."
            )


def is_off_by_one(from_zero: pd.Index, from_one: pd.Index) -> bool:
    """Whether the first ids run from 0 to some N − 1, and the second up to N but without 0."""
    if "0" in from_one or "0" not in from_zero:
        return False
    if not all(text.isascii() and text.isdigit() for ids in (from_zero, from_one) for text in ids):
        return False
    last, next_last = (_sorted(["0", *ids])[-1][:18] for ids in (from_zero, from_one))
    return int(last) + 1 == int(next_last)


def examples(ids: Iterable[str], most: int = 4) -> str:
    """A few ids, quoted, for a message."""
    listed = list(ids)
    shown = ", ".join(repr(text[:40]) for text in listed[:most])
    return shown + (", …" if len(listed) > most else "")


def _sorted(texts: Iterable[str]) -> list[str]:
    numbers: list[str] = []
    words: list[str] = []
    for text in sorted(texts):
        (numbers if text.isdigit() and text.isascii() else words).append(text)
    # Fewer digits make a smaller number. Each sort is stable, so 007 stays before 7.
    numbers.sort(key=lambda text: text.lstrip("0"))
    numbers.sort(key=lambda text: len(text.lstrip("0")))
    return numbers + words
