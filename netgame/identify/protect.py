"""What to withhold, so that the censored game with G ≥ 0 determines none of the targets' ties.

Withholding more determines no more, so `search` applies. On a small table its test is the verdict.
On a large one, two observers who hold only the equations of a tie's own users stand either side
of the real one:

- The *weaker* knows nothing else. What they determine is determined, which gives the lower bound.
- The *stronger* is also told every weight that another user's equations hold. What they cannot
  determine is not determined, which gives the answer.

The proofs are in docs/methods/inverse-questions.md.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from netgame.data.arrays import entry_rows, with_data
from netgame.data.graph import GraphLike
from netgame.errors import InputError, NetgameError, require_choice
from netgame.feedback import Progress, no_progress
from netgame.identify.censored import CensoredIdentification, censored_verdict
from netgame.identify.censored_system import CensoredSystem, entries_at
from netgame.identify.elimination import Elimination
from netgame.identify.search import (
    Budget,
    Chosen,
    cost_of,
    gap_in_words,
    hitting_set,
    pruned,
    smallest,
    target_mask,
)
from netgame.identify.withheld import UNITS
from netgame.io.given import given_graph
from netgame.notebook import notebook_progress
from netgame.options import option_name

PUBLISHING = (
    "Leave these records out, and say that some were left out but not which. Their benefits must "
    "stay unknown too. A record that is deleted in silence reads as a zero, and a mark that only "
    "records get shows that they exist: this answer covers neither."
)
CAUTION = (
    "Withholding stops proofs of a weight, and not guesses: similar behaviour still gives ties "
    "away. Keep the list secret, since it points at the ties."
)
_Pairs = Callable[[np.ndarray, np.ndarray], np.ndarray]  # a mask, from their users
_SMALL = 3000  # coefficients, up to which every test is the whole verdict
_FEW_UNITS = 100  # up to which the least answer is searched for among them all
_SOLVES_PER_VERDICT = 8  # on a tiny table
_WORK, _WORK_ON_ITEMS, _WORK_FOR_A_TIE = 1500.0, 200.0, 60.0  # in verdicts on a tiny table


def protect_ties(
    verdict: CensoredIdentification,
    targets: Iterable[Hashable],
    truth: GraphLike,
    *,
    by: str = "records",
    progress: Progress = notebook_progress,
) -> "Withholding":
    """Find the fewest records or users to withhold so that no tie of a target is determined.

    A withheld record is unknown, not zero. A pair that is no tie may still be proved to be none.

    Args:
        verdict: What the observer knows, from `identify_censored` with `non_negative=True`.
        targets: The targets' ids.
        truth: The true ties.
        by: Count "records", or "users", all of whose records are withheld.
        progress: Called with a task's name, the steps done and the steps in all.

    Returns:
        The records, confirmed by the verdict, and a proved lower bound on the count.

    Examples:
        >>> table, ties = [[2, 1], [1, 0], [0, 0]], [[0, 1, 0], [1, 0, 0], [0, 0, 0]]
        >>> found = ng.identify_censored(table, known_benefits=[0], non_negative=True, truth=ties)
        >>> ng.protect_ties(found, [0], ties).records.values.tolist()
        [['0', '0']]
    """
    require_choice("protect_by", by, UNITS)
    if not (isinstance(verdict, CensoredIdentification) and verdict.state.system.non_negative):
        raise InputError("Give the verdict of identify_censored with non_negative=True.")
    if verdict.state.conflict:
        raise InputError(f"{verdict.state.conflict} Check them, before asking what to withhold.")
    if (verdict.cells.above.data < 0).any():
        raise InputError(
            "The censored game has no negative action, and the table has. Leave those out."
        )
    is_target = target_mask(targets, verdict.users)
    weights = sparse.csr_array(given_graph(truth).aligned(verdict.users).weights)
    question = _Question(verdict, is_target, weights, by, progress)
    if not question.truth_fits():
        raise InputError(
            f"The weights of {option_name('truth')} do not reproduce the actions from the known "
            "benefits. Give the game's own weights, or leave out the benefits."
        )
    best, at_least = question.solved()

    cells, is_withheld = verdict.cells, question.records_of(best)
    after = question.verdict(is_withheld, verdict.has_benefits) if best else verdict
    if after.state.conflict or "determined" in question.status(after):
        raise NetgameError(
            "No set of records was found that the verdict confirms. Leave out the targets' rows."
        )
    users, items = after.cells.withheld.nonzero()
    touching = after.target(verdict.users[is_target])["touching"]
    return Withholding(
        records=pd.DataFrame({"user": cells.users[users], "item": cells.items[items]}),
        users=cells.users[np.unique(entry_rows(cells.above)[is_withheld])],
        by=by,
        count=len(best),
        at_least=at_least,
        ties=len(question.first),
        known_ties=question.known_ties,
        determined_before=int((question.status(verdict) == "determined").sum()),
        still_proved=question.still_proved(is_withheld),
        proved_absent=touching["determined"],
    )


@dataclass(frozen=True, eq=False, repr=False)
class Withholding:
    """What to withhold, so that no tie of the targets is determined. It is confidential.

    Attributes:
        records: The columns user and item, with any cells that were withheld already.
        users: Those who lose a further record.
        by: What is counted, "records" or "users".
        count: How many more are withheld.
        at_least: No fewer will do.
        ties: How many true ties touch a target and are not inside S.
        known_ties: How many are inside S, which nothing protects.
        determined_before: How many of `ties` the verdict determined.
        still_proved: At least this many of `ties` can be proved to exist, though not their
            weights, by an observer who learns which cells are withheld.
        proved_absent: At least this many of the targets' other pairs can be proved to be no tie.

    Examples:
        >>> ties = [[0, 1], [1, 0]]
        >>> found = ng.identify_censored([2, 1], known_benefits=[0], non_negative=True, truth=ties)
        >>> ng.protect_ties(found, [0], ties).exact
        True
    """

    records: pd.DataFrame
    users: pd.Index
    by: str
    count: int
    at_least: int
    ties: int
    known_ties: int
    determined_before: int
    still_proved: int
    proved_absent: int

    @property
    def exact(self) -> bool:
        """Whether `count` is proved to be the least."""
        return self.count == self.at_least

    @property
    def reason(self) -> str:
        """The answer in plain words."""
        text = (
            f"If zeros are censored and G ≥ 0 is used, {self.determined_before:,} of the targets' "
            f"{self.ties:,} unknown ties are determined. "
        )
        if self.count:
            what = "record(s)" if self.by == "records" else "user(s)' records"
            text += f"With {self.count:,} {what} withheld, none is. "
            text += gap_in_words(self.count, self.at_least)
        else:
            text += "Nothing more needs to be withheld."
        if self.known_ties:
            text += f" Nothing protects the {self.known_ties:,} inside the known subgraph."
        proved = []
        if self.still_proved:
            proved.append(f"at least {self.still_proved:,} of the ties exist")
        if self.proved_absent:
            proved.append(f"{self.proved_absent:,} other pair(s) of the targets are not ties")
        if proved:
            who = "Whoever learns which are withheld" if len(self.records) else "The observer"
            text += f" {who} can still prove that {', and that '.join(proved)}."
        return text

    def summary(self) -> dict[str, Any]:
        """The answer as plain values."""
        record = {field.name: getattr(self, field.name) for field in fields(self)}
        record |= {"records": self.records.to_dict("records"), "users": list(self.users)}
        advice = {"publishing": PUBLISHING, "caution": CAUTION}
        return record | {"exact": self.exact, "reason": self.reason} | advice

    def __repr__(self) -> str:
        return f"Withholding({self.reason})"


class _Question:
    """The targets' unknown ties, and who determines them once some records are withheld.

    A *unit* is what is counted: a record, by its place among the present cells, or a user.
    """

    def __init__(
        self,
        verdict: CensoredIdentification,
        is_target: np.ndarray,
        truth: sparse.csr_array,
        by: str,
        progress: Progress,
    ) -> None:
        self._before, self._truth, self._progress = verdict, truth, progress
        self._cells, self._p, self._s = verdict.cells, verdict.has_benefits, verdict.in_subgraph
        self._is_target, self._system = is_target, verdict.state.system
        values = self._system.values
        self._has_benefits = values is not None and values.benefits is not None
        self._is_small = self._system.all_coefficients <= _SMALL
        self._user, self._item = entry_rows(self._cells.above), self._cells.above.indices
        self._unit = np.arange(len(self._user)) if by == "records" else self._user
        first, second = sparse.triu(truth > 0, 1, format="csr").nonzero()
        touches, is_known = is_target[first] | is_target[second], self._s[first] & self._s[second]
        self.first, self.second = first[touches & ~is_known], second[touches & ~is_known]
        self.known_ties = int((touches & is_known).sum())
        self._budget = Budget(_WORK)
        self._seen: dict[tuple[bytes, bytes, bool], np.ndarray] = {}

    def solved(self) -> tuple[Chosen, int]:
        """(the fewest units found, a lower bound)."""
        before = self.status(self._before)
        at_risk = np.flatnonzero(before != "undetermined").tolist()
        determined = np.flatnonzero(before == "determined").tolist()
        units = np.unique(self._unit[self._matters(self._p)]).tolist()
        is_searched = self._is_small and len(units) <= _FEW_UNITS
        cores = [] if is_searched else self._item_cores(determined)
        hint, at_least = hitting_set(cores)
        at_least = max(at_least, min(len(determined), 1))

        def is_enough(units: Chosen) -> bool:
            return all(self._is_safe(tie, units) for tie in at_risk)

        def falls_short(units: Chosen) -> bool:
            return "determined" in self._local_status(self._p, self.records_of(units))

        best = self._tie_by_tie(at_risk, set(self._item[self.records_of(hint)].tolist()))
        self._budget = Budget(_WORK)
        if len(best) > at_least:
            best = pruned(sorted(best), is_enough, self._budget)
        if is_searched and len(best) > at_least:
            best, found = smallest(units, best, is_enough, falls_short, [], self._budget)
            at_least = max(at_least, found)
        return best, at_least

    def records_of(self, units: Chosen) -> np.ndarray:
        """A mask over the present cells."""
        return np.isin(self._unit, list(units))

    def status(self, verdict: CensoredIdentification) -> np.ndarray:
        """A verdict on each tie."""
        return np.asarray(verdict.listed(self.first, self.second).status.to_numpy())

    def verdict(self, is_withheld: np.ndarray, p: np.ndarray) -> CensoredIdentification:
        """The verdict without these records, if only the users in `p` give equations."""
        cells = self._cells.without(with_data(self._cells.above, is_withheld))
        return censored_verdict(cells, p, self._s, self._system.values, non_negative=True)

    def truth_fits(self) -> bool:
        """Whether the true ties satisfy the rows, as they do if they stand for the benefits."""
        if not self._has_benefits:
            return True
        told = self._told(self.records_of(frozenset()), self._p, np.less, self._truth)
        return told.state.conflict is None

    def still_proved(self, is_withheld: np.ndarray) -> int:
        """For how many ties a weight of zero is shown to contradict what is left."""
        count, zeros = 0, sparse.csr_array(self._truth.shape)
        for tie in range(len(self.first)):
            if (near := self._near(tie)).any():
                is_it = partial(_is_pair, self.first[tie], self.second[tie])
                count += bool(self._told(is_withheld, near, is_it, zeros).state.conflict)
            self._progress("Checking what is left", tie + 1, len(self.first))
        return count

    def _tie_by_tie(self, at_risk: list[int], weak_items: set[int]) -> Chosen:
        """Units that are enough: for each tie, those of its pool that it cannot do without."""
        best: Chosen = frozenset()
        for done, tie in enumerate(at_risk, 1):
            self._budget = Budget(_WORK_FOR_A_TIE)
            records = sorted(self._pool(tie), key=lambda record: self._item[record] in weak_items)
            pool = [
                unit for unit in dict.fromkeys(self._unit[records].tolist()) if unit not in best
            ]
            best |= pruned(pool, partial(self._is_safe, tie, also=best), self._budget)
            self._progress("Choosing what to withhold", done, len(at_risk))
        return best

    def _pool(self, tie: int) -> np.ndarray:
        """Records without which the tie is in no equation, unless through a withheld term."""
        ends = self.first[tie], self.second[tie]
        if self._cells.floor:
            return np.flatnonzero(np.isin(self._user, ends))
        # A user in P loses the equation itself. A target's record may serve several ties.
        other, own = sorted(ends, key=lambda user: (self._p[user], self._is_target[user]))
        shared = np.isin(self._item, self._item[self._user == other])
        return np.flatnonzero(shared & (self._user == own))

    def _is_safe(self, tie: int, units: Chosen, also: Chosen = frozenset()) -> bool:
        """Whether the tie is proved not to be determined."""
        is_withheld = self.records_of(units | also)
        if is_withheld[self._pool(tie)].all():
            return True
        found = self._local_status(self._near(tie), is_withheld, is_stronger=not self._is_small)
        return bool(found[tie] == "undetermined")

    def _item_cores(self, determined: list[int]) -> list[Chosen]:
        """Cores, each of all the units on some items from which the weaker observer gets a tie."""
        groups = {(near := self._near(tie)).tobytes(): near for tie in determined}
        cores: list[Chosen] = []
        for done, near in enumerate(groups.values(), 1):
            self._budget = Budget((_WORK_ON_ITEMS if self._is_small else _WORK) / len(groups))
            items = frozenset(self._item[near[self._user]].tolist())
            falls_short = partial(self._follows_from, near, items)
            found: list[Chosen] = []
            # Here it is enough that this observer fails, since only the cores are kept.
            smallest(sorted(items), items, lambda _: False, falls_short, found, self._budget)
            cores += [frozenset(self._unit[np.isin(self._item, list(c))].tolist()) for c in found]
            self._progress("Bounding the answer", done, len(groups))
        return [core for core in cores if core]

    def _follows_from(self, near: np.ndarray, items: Chosen, lost: Chosen) -> bool:
        """Whether the weaker observer gets a tie from the records on `items` less `lost` alone."""
        return "determined" in self._local_status(near, ~np.isin(self._item, list(items - lost)))

    def _near(self, tie: int) -> np.ndarray:
        """The users whose equations are looked at for this tie."""
        if self._is_small:
            return self._p
        return self._p & np.isin(np.arange(len(self._p)), (self.first[tie], self.second[tie]))

    def _matters(self, near: np.ndarray) -> np.ndarray:
        """The records that these users' rows may hold."""
        if self._has_benefits:  # then absent cells give rows too
            return np.ones(len(self._item), bool)
        return np.isin(self._item, self._item[near[self._user]])

    def _local_status(
        self, near: np.ndarray, is_withheld: np.ndarray, is_stronger: bool = False
    ) -> np.ndarray:
        """Each tie's status, for the weaker or the stronger observer of the users `near`."""
        is_withheld = is_withheld & self._matters(near)
        key = np.flatnonzero(near).tobytes(), np.packbits(is_withheld).tobytes(), is_stronger
        if key not in self._seen:
            if is_stronger:
                far = self._p & ~near
                found = self._told(is_withheld, near, lambda i, j: far[i] | far[j], self._truth)
            else:
                found = self.verdict(is_withheld, near)
            size = found.state.system.all_coefficients + len(self._item) / 30
            self._budget.pay(max(cost_of(size), found.state.sign_solves / _SOLVES_PER_VERDICT))
            self._seen[key] = self.status(found)
            if found.state.conflict:
                self._seen[key] = np.full(len(self.first), "undecided")
        return self._seen[key]

    def _told(
        self, is_withheld: np.ndarray, near: np.ndarray, is_told: _Pairs, weights: sparse.csr_array
    ) -> CensoredIdentification:
        """As `verdict`, for an observer who is told that some pairs have these weights."""
        cells = self._cells.without(with_data(self._cells.above, is_withheld))
        values = self._system.values
        assert values is not None and values.beta is not None
        system = CensoredSystem.of(cells, near, self._s, values, non_negative=True)
        state = Elimination(system, no_progress)
        told = np.flatnonzero(is_told(system.first, system.second))
        known = entries_at(weights, system.first[told], system.second[told])
        state.open[told], state.values[told] = False, abs(values.beta) * known
        state.close_by_sign()
        return CensoredIdentification(cells.users, near, self._s, state, "known", cells)


def _is_pair(one: int, other: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray((first == one) & (second == other))
