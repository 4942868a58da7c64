"""Each pair's status, and its counts for all users, for each user and for chosen ones.

Nothing here depends on the equations. A verdict subclasses `PairStatuses`, and says only which
pairs its equations fix.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.graph import GraphLike
from netgame.data.ids import as_text, locate
from netgame.identify.censored_system import entries_at
from netgame.io.given import given_graph
from netgame.limits import require_memory, row_blocks

KNOWN, DETERMINED, UNDETERMINED = 0, 1, 2
STATUSES = ("known", "determined", "undetermined")
_SELF = 3
_MOST_EXPOSED = 10
_BY_USER = "Ask for the counts per user instead."


@dataclass(frozen=True)
class SetSizes:
    """How many users are in P only (x), in both (y), in S only (t) and in neither (r)."""

    x: int
    y: int
    t: int
    r: int

    @classmethod
    def of(cls, has_benefits: np.ndarray, in_subgraph: np.ndarray) -> "SetSizes":
        r, t, x, y = np.bincount(2 * has_benefits + in_subgraph, minlength=4).tolist()
        return cls(x, y, t, r)

    @property
    def unknowns(self) -> int:
        """Pairs that touch P and are not inside S: the reduced system's columns."""
        return comb(self.x, 2) + self.x * (self.y + self.t + self.r) + self.y * self.r

    @property
    def uncovered(self) -> int:
        """Pairs that neither touch P nor lie inside S. No equation holds them."""
        return comb(self.r, 2) + self.r * self.t

    def generic_nullity(self, games: int) -> int:
        """`NullSpace.dimension` when any m rows of A have rank min(m, games)."""
        x, y, r, u = self.x, self.y, self.r, self.t + self.r

        def dependencies(rows: int) -> int:
            return max(0, rows - games)

        d, d2 = dependencies(x + u) - dependencies(u), dependencies(x + r) - dependencies(r)
        w = dependencies(x + y + u) - dependencies(x + u)
        return x * dependencies(u) + y * dependencies(r) + max(0, comb(d + 1, 2) + d2 * w - x)

    def fewest_games(self) -> int:
        """The fewest games at which generic actions give the reduced system full rank."""
        users = self.x + self.y + self.t + self.r
        return bisect_left(range(users + 1), True, key=lambda k: self.generic_nullity(k) == 0)


class PairStatuses(ABC):
    """A pair inside S is known. Any other is determined or undetermined."""

    users: pd.Index
    has_benefits: np.ndarray  # P, as a mask over `users`
    in_subgraph: np.ndarray  # S, likewise

    @property
    @abstractmethod
    def _fixed(self) -> np.ndarray | sparse.csr_array:
        """A symmetric N × N mask of the determined pairs. Those inside S are not in it."""

    @property
    def counts(self) -> dict[str, int]:
        """How many pairs are known, determined and undetermined."""
        return dict(zip(STATUSES, (self._per_user.sum(axis=0) // 2).tolist(), strict=True))

    def per_user(self, truth: "GraphLike | None" = None) -> pd.DataFrame:
        """For each user, how many of their pairs have each status.

        Args:
            truth: The true ties. It adds each user's `ties`, and how many are `provable`.
        """
        frame = pd.DataFrame(self._per_user, columns=list(STATUSES))
        frame.insert(0, "user", self.users)
        if truth is not None:
            ends = self._ties(truth)
            frame["ties"] = np.bincount(ends.ravel(), minlength=len(frame))
            frame["provable"] = np.bincount(
                ends[:, self._fixed_at(*ends)].ravel(), minlength=len(frame)
            )
        return frame

    def provable(self, truth: "GraphLike") -> dict[str, Any]:
        """How many of the true ties are determined, and the users who have most of those.

        Args:
            truth: The true ties. Those inside S are "known", and count in neither share.
        """
        ends, users = self._ties(truth), self.per_user(truth)
        is_known = self.in_subgraph[ends].all(axis=0)
        unknown, provable = int((~is_known).sum()), int(users.provable.sum()) // 2
        touching = int((self.has_benefits[ends].any(axis=0) & ~is_known).sum())
        exposed = users[users.provable > 0].sort_values(
            ["provable", "ties"], ascending=[False, True], kind="stable"
        )
        return {
            "ties": len(is_known),
            "known": int(is_known.sum()),
            "touching_p": touching,
            "provable": provable,
            "share": provable / unknown if unknown else None,
            "share_touching_p": provable / touching if touching else None,
            "exposed_users": len(exposed),
            "most_exposed": exposed[["user", "ties", "provable"]][:_MOST_EXPOSED].to_dict(
                "records"
            ),
        }

    def target(self, users: Iterable[Hashable]) -> dict[str, Any]:
        """The verdict for chosen users, on the pairs "among" them and on all "touching" them.

        Args:
            users: Their ids. They are "identifiable" if no pair that touches them is undetermined.
        """
        chosen = user_mask(users, self.users, "target")
        among = np.zeros(3, dtype=np.int64)
        for _, block in self._status_blocks(np.flatnonzero(chosen)):
            among += np.bincount(block[:, chosen].ravel(), minlength=4)[:3]
        among //= 2
        touching = self._per_user[chosen].sum(axis=0) - among
        return {
            "users": int(chosen.sum()),
            "identifiable": not touching[UNDETERMINED],
            "among": dict(zip(STATUSES, among.tolist(), strict=True)),
            "touching": dict(zip(STATUSES, touching.tolist(), strict=True)),
        }

    def status_matrix(self) -> np.ndarray:
        """N × N codes: 0 known (the diagonal too), 1 determined, 2 undetermined."""
        size = len(self.users)
        require_memory(3.0 * size**2, f"The status of all pairs of {size:,} users", _BY_USER)
        return np.vstack([block for _, block in self._status_blocks(np.arange(size))]) % _SELF

    def pairs(self) -> pd.DataFrame:
        """Every pair, with columns user_a, user_b and status."""
        return self.listed(*every_pair(len(self.users)))

    def listed(self, first: np.ndarray, second: np.ndarray) -> pd.DataFrame:
        """Some of `pairs`, given by the positions of their first and second users."""
        codes = UNDETERMINED - self._fixed_at(first, second).astype(np.int8)
        codes[self.in_subgraph[first] & self.in_subgraph[second]] = KNOWN
        ends = {"user_a": self.users[first], "user_b": self.users[second]}
        return pd.DataFrame({**ends, "status": np.array(STATUSES, dtype=object)[codes]})

    def _fixed_at(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return entries_at(self._fixed, first, second) > 0

    def _ties(self, truth: "GraphLike") -> np.ndarray:
        """2 × ties: their users' positions."""
        return np.array(sparse.triu(given_graph(truth).aligned(self.users).weights).nonzero())

    @cached_property
    def _per_user(self) -> np.ndarray:
        """N × 3: how many of each user's pairs have each status."""
        s, determined = self.in_subgraph, self._fixed.sum(axis=1)
        known = s * (s.sum() - 1)
        return np.column_stack([known, determined, len(s) - 1 - known - determined])

    def _status_blocks(self, members: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """(some of `members`, their rows of status codes), with `_SELF` on the diagonal."""
        s = self.in_subgraph
        for start, stop in row_blocks(len(members), len(s)):
            some = members[start:stop]
            fixed = self._fixed[some].astype(np.int8)
            block = UNDETERMINED - (fixed if isinstance(fixed, np.ndarray) else fixed.toarray())
            block[np.outer(s[some], s)] = KNOWN
            block[np.arange(len(some)), some] = _SELF
            yield some, block


class WithPinned(PairStatuses):
    """A verdict in which the pairs of an N × N mask are determined too."""

    def __init__(self, found: PairStatuses, pinned: np.ndarray) -> None:
        self.users, self.has_benefits = found.users, found.has_benefits
        self.in_subgraph = found.in_subgraph
        self._determined = pinned | (found.status_matrix() == DETERMINED)

    @property
    def _fixed(self) -> np.ndarray:
        return np.asarray(self._determined)


def every_pair(users: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions i < j of all pairs, unless a table of them would not fit in memory."""
    count = comb(users, 2)
    require_memory(80.0 * count, f"A list of all {count:,} pairs", _BY_USER)
    first, second = np.triu_indices(users, 1)
    return first, second


def user_mask(ids: Iterable[Hashable], users: pd.Index, kind: str) -> np.ndarray:
    """Which of `users` are among `ids`, all of which must be users. `kind` names the list."""
    listed = [ids] if isinstance(ids, str) else as_text(ids, kind)
    mask = np.zeros(len(users), dtype=bool)
    mask[locate(listed, users, kind, "the table of actions")] = True
    return mask
