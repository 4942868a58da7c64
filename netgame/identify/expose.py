"""Whose benefits expose the targets: the fewest users to add to P.

More benefits determine no fewer pairs, so `search` applies, with the verdict as its test. The
bounds are proved in docs/methods/inverse-questions.md.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from netgame.errors import InputError
from netgame.feedback import Progress
from netgame.identify.censored import CensoredIdentification, censored_verdict
from netgame.identify.search import (
    Budget,
    Chosen,
    cost_of,
    gap_in_words,
    pruned,
    smallest,
    target_mask,
)
from netgame.identify.theorems import Identification
from netgame.notebook import notebook_progress
from netgame.options import option

_WORK = 1500.0  # of a search, in verdicts on a tiny table
_MOST_PAIRS = 20_000  # in the first lower bound


def expose_ties(
    verdict: Identification | CensoredIdentification,
    targets: Iterable[Hashable],
    *,
    progress: Progress = notebook_progress,
) -> "ExposingSet":
    """Find the fewest further users whose benefits determine every pair that touches a target.

    If no set determines them all, the answer is for as many as any set does.

    Args:
        verdict: What the observer knows already, and how they read the zeros: as actions if it is
            from `identify_ties`, and as censored if it is from `identify_censored`.
        targets: The targets' ids.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The users, confirmed by the verdict, and a proved lower bound on their number.

    Examples:
        >>> list(ng.expose_ties(ng.identify_ties(actions), ["3"]).users)
        ['3']
    """
    if verdict.beta_status != "known":
        raise InputError(f"The users who expose a tie are sought for a known {option('beta')}.")
    question = _Question(verdict, target_mask(targets, verdict.users), progress)
    best = question.first_answer()
    at_least = question.bound_by_rank()
    if at_least < len(best):
        best, by_cores = question.improved(best)
        at_least = max(at_least, by_cores)
    progress("Choosing users", 1, 1)
    status = question.status(best)
    is_censored = isinstance(verdict, CensoredIdentification)
    return ExposingSet(
        users=verdict.users[sorted(best)],
        known_benefits=verdict.users[question.mask(best)],
        at_least=min(at_least, len(best)),
        zeros="censored" if is_censored else "actions",
        non_negative=question.non_negative,
        pairs=len(status),
        determined=int((status == "determined").sum()),
        undecided=question.undecided,
    )


@dataclass(frozen=True, eq=False, repr=False)
class ExposingSet:
    """The users whose benefits expose the targets. It is confidential.

    Attributes:
        users: Those to add to P.
        known_benefits: P with them.
        at_least: No fewer users determine the same pairs.
        zeros: The reading of absent cells, "actions" or "censored".
        non_negative: Whether the observer uses G ≥ 0.
        pairs: How many pairs touch a target and are not inside S.
        determined: How many of those the answer determines.
        undecided: Everyone's benefits may determine up to this many more.

    Examples:
        >>> found = ng.expose_ties(ng.identify_censored([[1, 0], [2, 1], [0, 1]]), [0])
        >>> found.possible, found.determined, found.pairs
        (False, 1, 2)
    """

    users: pd.Index
    known_benefits: pd.Index
    at_least: int
    zeros: str
    non_negative: bool
    pairs: int
    determined: int
    undecided: int

    @property
    def possible(self) -> bool | None:
        """Whether any set determines all the pairs. None if that rests on undecided ones."""
        if self.determined == self.pairs:
            return True
        return None if self.determined + self.undecided >= self.pairs else False

    @property
    def exact(self) -> bool:
        """Whether `users` is proved to be a smallest set."""
        return len(self.users) == self.at_least

    @property
    def reason(self) -> str:
        """The answer in plain words."""
        reading = "If zeros are actions" if self.zeros == "actions" else "If zeros are censored"
        reading += " and G ≥ 0 is used" if self.non_negative else ", and without G ≥ 0"
        count, pairs = len(self.users), f"all {self.pairs:,} unknown pairs of the targets"
        more = " more" if len(self.known_benefits) > count else ""
        who = f"the benefits of {count:,}{more} user(s)" if count else "what is known already"
        gap = f" {gap_in_words(count, self.at_least)}" if count else ""
        if self.possible:
            return f"{reading}, {pairs} are determined by {who}.{gap}"
        none = "no set was found that" if self.possible is None else "no set of users"
        text = f"{reading}, {none} determines {pairs}. "
        text += f"Everyone's benefits determine {self.determined:,} of them"
        if self.undecided:
            text += f", and perhaps up to {self.undecided:,} more"
        return f"{text}. Those are determined by {who}.{gap}" if self.determined else f"{text}."

    def summary(self) -> dict[str, Any]:
        """The answer as plain values."""
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        del record["known_benefits"]
        derived = {"possible": self.possible, "exact": self.exact, "reason": self.reason}
        return record | {"users": list(self.users), "count": len(self.users)} | derived

    def __repr__(self) -> str:
        return f"ExposingSet({self.reason})"


class _Question:
    """The targets' unknown pairs, and the verdict on them once some users are added to P."""

    def __init__(
        self,
        verdict: Identification | CensoredIdentification,
        is_target: np.ndarray,
        progress: Progress,
    ) -> None:
        self._is_target, self._progress = is_target, progress
        self._p, self._s = verdict.has_benefits, verdict.in_subgraph
        self._others = np.flatnonzero(~self._p).tolist()
        self._statuses: dict[Chosen, np.ndarray] = {}
        self._budget = Budget(_WORK)
        targets = np.flatnonzero(is_target)
        first, second = np.repeat(targets, len(self._p)), np.tile(range(len(self._p)), len(targets))
        is_unknown = (~is_target[second] | (first < second)) & ~(self._s[first] & self._s[second])
        self._first, self._second = first[is_unknown], second[is_unknown]
        self._is_wanted = np.ones(is_unknown.sum(), bool)
        self.undecided, self.non_negative = 0, False
        if isinstance(verdict, Identification):
            self._verdict: Identification | CensoredIdentification = verdict.with_benefits(self._p)
            return
        self._verdict, system = verdict, verdict.state.system
        self.non_negative = system.non_negative
        # Given benefits are only P's, whereas the true ties stand for everyone's.
        is_whole = system.values is not None and system.values.influence is not None
        self._values = system.values if is_whole else None
        if self.non_negative and not is_whole:
            raise InputError(f"Finding who exposes a tie under G ≥ 0 needs {option('truth')}.")
        holders = verdict.cells.above.astype(bool)
        self._coefficients = holders @ holders.sum(axis=0)

    def mask(self, added: Chosen) -> np.ndarray:
        """P with these users."""
        p = self._p.copy()
        p[list(added)] = True
        return p

    def status(self, added: Chosen) -> np.ndarray:
        """The verdict on each of the targets' pairs."""
        if added not in self._statuses:
            self._progress("Choosing users", int(_WORK - max(self._budget.left, 1)), int(_WORK))
            verdict, p = self._verdict, self.mask(added)
            if isinstance(verdict, Identification):
                verdict = verdict.with_benefits(p)
            else:
                known = verdict.cells, p, self._s, self._values
                verdict = censored_verdict(*known, non_negative=self.non_negative)
            self._statuses[added] = verdict.listed(self._first, self._second).status.to_numpy()
        return self._statuses[added]

    def first_answer(self) -> Chosen:
        """Some set that is enough, having given up the pairs that no set determines."""
        if not self._missed(added := self._guess()).any():
            return added
        everyone = frozenset(self._others)
        self._is_wanted = self.status(everyone) == "determined"
        self.undecided = int((self.status(everyone) == "undecided").sum())
        added = self._outside_p(self._first[self._is_wanted])
        for _ in range(2):
            if not (missed := self._missed(added)).any():
                return added
            added |= self._outside_p(self._second[missed])
        return everyone

    def bound_by_rank(self) -> int:
        """If zeros are actions: a target in P needs the users outside P to be independent."""
        if isinstance(self._verdict, CensoredIdentification) or not self._is_wanted.all():
            return 0
        targets, s = self._outside_p(np.flatnonzero(self._is_target)), self._s
        all_in = len(targets) + self._dependencies().shape[1]
        # A target outside P needs the other user of each of its unknown pairs in P.
        one_out = [(~self._p & ~s).sum() if s[t] else len(self._others) - 1 for t in targets]
        return int(min([all_in, *one_out]))

    def improved(self, best: Chosen) -> tuple[Chosen, int]:
        """(the smallest set that the budget finds, a lower bound)."""

        def is_enough(added: Chosen) -> bool:
            return self._pay(added) and not self._missed(added).any()

        def falls_short(added: Chosen) -> bool:
            return self._pay(added) and "undetermined" in self.status(added)[self._is_wanted]

        # A pair is in no equation unless one of its users is in P.
        ends = np.column_stack([self._first, self._second])[self._is_wanted]
        ends = ends[~self._p[ends].any(axis=1)]
        cores = [frozenset(pair) for pair in ends[:: 1 + len(ends) // _MOST_PAIRS].tolist()]
        order = sorted(best, key=lambda user: (self._is_target[user], user))
        best = pruned(order, is_enough, self._budget)
        return smallest(self._others, best, is_enough, falls_short, cores, self._budget)

    def _guess(self) -> Chosen:
        """The targets; if zeros are actions, with enough users to leave the rest independent."""
        targets = self._outside_p(self._first)
        if isinstance(self._verdict, Identification):
            basis = self._dependencies()
            if basis.shape[1]:
                pivots = linalg.qr(basis.T, mode="r", pivoting=True)[1]
                targets |= self._outside_p(pivots[: basis.shape[1]])
        return targets

    def _dependencies(self) -> np.ndarray:
        """Those among the users that would be outside P, and that a target has unknown pairs to."""
        assert isinstance(self._verdict, Identification) and self._verdict.space is not None
        members = ~self._p & ~self._is_target
        if self._s[self._is_target].all():
            members &= ~self._s
        return self._verdict.space.rows.dependencies(members)

    def _missed(self, added: Chosen) -> np.ndarray:
        return np.asarray(self._is_wanted & (self.status(added) != "determined"))

    def _outside_p(self, users: np.ndarray) -> Chosen:
        return frozenset(users[~self._p[users]].tolist())

    def _pay(self, added: Chosen) -> bool:
        """Charge for the verdict with these users, and say whether the budget allows it."""
        if added in self._statuses:
            return True
        if isinstance(self._verdict, Identification):
            return self._budget.pay(0.2 + len(self._p) ** 3 / 1e7)
        return self._budget.pay(cost_of(self._coefficients[self.mask(added)].sum()))
