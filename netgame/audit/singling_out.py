"""Singling out and linkage: whom a few known records identify, and so whose pseudonym they undo."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from netgame.audit.verdict import SEVERE_SHARE
from netgame.data.records import Records
from netgame.errors import InputError
from netgame.limits import row_blocks
from netgame.options import option_name

KNOWN_RECORDS = (2, 3, 4)
_SAMPLED_USERS = 2000
_SHUFFLED_FROM = 0.2  # of the sampled users, found under another id


def picked_out(records: Records, seed: int) -> dict[str, Any]:
    """The share of users whom nobody else matches on two, three and four of their records.

    A user with fewer is known by all that they have. With times, the day is known too.
    """
    random = np.random.default_rng(seed)
    users = random.permutation(np.unique(records.rows))[:_SAMPLED_USERS]
    theirs = records.take(np.isin(records.rows, users, kind="table")).canonical()
    known = [_known_records(theirs, users, count, seed) for count in KNOWN_RECORDS]

    def shares(unit: str | None) -> list[float]:
        return [float((_only_match(one, records, unit)[users] >= 0).mean()) for one in known]

    return {
        "known_records": KNOWN_RECORDS,
        "users": len(users),
        "with_times": None if records.times is None else shares("day"),
        "without_times": shares(None),
    }


def is_pseudonymous(published: Records, original: Records, seed: int) -> bool:
    """Whether the rows of `original` are published under other ids, or under each other's."""
    if not published.users.isin(original.users).any():
        return True
    # A user with a single record matches whoever was given it by chance, so those do not count.
    counts = np.bincount(original.rows, minlength=len(original.users))
    users = np.flatnonzero(counts >= KNOWN_RECORDS[-1])
    users = np.random.default_rng(seed).permutation(users)[:_SAMPLED_USERS]
    rows = _links(published, original, users, KNOWN_RECORDS[-1], seed)[users]
    moved = (rows >= 0) & (published.users[rows] != original.users[users])
    return bool(len(users) and moved.mean() >= _SHUFFLED_FROM)


def linked(published: Records, original: Records, known: int, seed: int) -> Records:
    """The published rows under their real ids, as far as `known` records of each person tell.

    The other rows are left out: a tie between pseudonyms gives nobody away.
    """
    rows = _links(published, original, np.arange(len(original.users)), known, seed)
    if (rows < 0).all():
        raise InputError(
            f"The release shares no ids with {option_name('original')}, and no row of it can be "
            "linked to a user there by its items. Check that it was made from that table."
        )
    owner = np.full(len(published.users), -1)
    owner[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    named = replace(published, rows=owner[published.rows], users=original.users)
    return named.take(named.rows >= 0)


def rightly_linked(published: Records, original: Records, known: int, seed: int) -> int:
    """How many rows, here under their real ids, `known` records of each person would find."""
    rows = _links(published, original, np.arange(len(original.users)), known, seed)
    return int(((rows >= 0) & (published.users[rows] == original.users)).sum())


def is_reidentified(links: Mapping[str, int] | None, limit: float | None) -> bool:
    """Whether a larger share of the pseudonyms is linked than `limit`, or without it a quarter."""
    limit = SEVERE_SHARE if limit is None else limit
    return links is not None and links["linked"] / links["rows"] > limit


def links_in_words(links: Mapping[str, int]) -> str:
    """How many pseudonyms were linked, as a sentence."""
    return (
        f"Knowing {links['known_records']} records of each person, an attacker links "
        f"{links['linked']:,} of the {links['rows']:,} pseudonyms to real users "
        f"({links['linked'] / links['rows']:.1%})."
    )


def rows_of_nobody(published: Records, original: Records) -> tuple[int, int]:
    """(published rows whose items nobody in `original` has all of, the rows that were tried)."""
    columns = original.items.get_indexer(published.items)[published.columns]
    rows = np.unique(published.rows)[:_SAMPLED_USERS]
    whole = np.setdiff1d(rows, published.rows[columns < 0])
    shown = replace(published, columns=columns, items=original.items)
    found = [users for users, _ in _matches(shown.take(np.isin(shown.rows, whole)), original, None)]
    return len(rows) - sum(len(np.unique(users)) for users in found), len(rows)


def _links(
    published: Records, original: Records, users: np.ndarray, known: int, seed: int
) -> np.ndarray:
    """Each user's published row, or -1. The times may have been rounded, so each unit is tried."""
    columns = published.items.get_indexer(original.items)[original.columns]
    original = replace(original, columns=columns, items=published.items).take(columns >= 0)
    some = _known_records(original.canonical(), users, known, seed)
    rows = _only_match(some, published, None)
    if published.times is not None and original.times is not None:
        for unit in ("year", "month", "day"):
            rows = np.where(rows >= 0, rows, _only_match(some, published, unit))
    return rows


def _known_records(records: Records, users: np.ndarray, count: int, seed: int) -> Records:
    """Up to `count` random records of each of these users. A larger count only adds to them."""
    order = np.lexsort((np.random.default_rng(seed).random(len(records)), records.rows))
    rows = records.rows[order]
    place = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return records.take(order[(place < count) & np.isin(rows, users)])


def _only_match(known: Records, among: Records, unit: str | None) -> np.ndarray:
    """For each user of `known`, the one user of `among` who has all those records, or -1."""
    found = np.full(len(known.users), -1)
    for users, matches in _matches(known, among, unit):
        alone = np.bincount(users)[users] == 1
        found[users[alone]] = matches[alone]
    return found


def _matches(
    known: Records, among: Records, unit: str | None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In blocks, users of `known` beside each user of `among` who has all their records."""
    among = among.take(np.isin(among.columns, known.columns, kind="table"))
    keys = np.concatenate([_keys(known, unit), _keys(among, unit)])
    distinct, codes = np.unique(keys, return_inverse=True)

    def indicators(records: Records, columns: np.ndarray) -> sparse.csr_array:
        cells = np.ones(len(records), bool), (records.rows, columns)
        return sparse.csr_array(cells, (len(records.users), len(distinct))).astype(np.int32)

    wanted = indicators(known, codes[: len(known)])
    holders = sparse.csr_array(indicators(among, codes[len(known) :]).T)
    needed = np.diff(wanted.indptr)
    users = np.flatnonzero(needed)
    for start, stop in row_blocks(len(users), holders.shape[1]):
        shared = (wanted[users[start:stop]] @ holders).tocoo()
        asking = users[start + shared.row]
        whole = shared.data == needed[asking]
        yield asking[whole], shared.col[whole]


def _keys(records: Records, unit: str | None) -> np.ndarray:
    times = None if unit is None else records.rounded(unit).times
    days = 0 if times is None else np.nan_to_num(times // 86_400, nan=-1e6).astype(np.int64)
    return np.asarray(days * len(records.items) + records.columns.astype(np.int64))
