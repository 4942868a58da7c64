"""From the figures to a grade and a sentence, and to the `Gate` of a limit on precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betainc

from netgame.audit.metrics import TopLists
from netgame.audit.return_on_attack import AttackCosts, campaign_sizes
from netgame.audit.significance import signed_root_deviance
from netgame.feedback import expected_count

LEVEL = 0.05  # of the permutation test
_SHORT_LISTS = (10, 20, 50, 100, 200, 500)
SEVERE_SHARE, _SEVERE_LISTS = 0.25, (*_SHORT_LISTS[1:], 1000)
_LUCK = 0.01  # the chance that one list passes a limit by so much, if its guesses only reach it
_FEWEST_TESTED = 4  # sampled non-ties that a list must have room for, to be graded by its figure
_TITLES = {
    "passed": "Within your limit",
    "failed": "Over your limit",
    "inconclusive": "Inconclusive",
}


@dataclass(frozen=True)
class Guesses:
    """A top list: its length, and how many of it are real ties."""

    guesses: int
    real: float
    by_chance: float

    @classmethod
    def of(cls, case: TopLists, guesses: int) -> "Guesses":
        """The best estimator's list of this length."""
        precision = float(case.precision(np.array([guesses]))[0])
        return cls(guesses, guesses * precision, guesses * case.chance)

    @property
    def beyond_chance(self) -> float:
        """Of the guesses that chance would get wrong, the share that is right."""
        return (self.real - self.by_chance) / (self.guesses - self.by_chance)

    def __str__(self) -> str:
        real = "1 is a real tie" if round(self.real) == 1 else f"{self.real:,.0f} are real ties"
        by_chance = expected_count(self.by_chance)
        return f"{self.guesses:,} best guesses, {real}; chance gives {by_chance}."


def grade_of(cases: list[TopLists], costs: AttackCosts) -> str:
    """A leak that was found is "severe", "serious" or "slight", for the worst of these attackers.

    Severe: a quarter of some list's guesses are right beyond chance. Serious: an attack pays, on
    guesses with at least twice the odds of blind ones.
    """
    pays = False
    for case in cases:
        shortest = _FEWEST_TESTED * (case.non_tie_weight - 1)
        lengths = {min(length, case.tie_count) for length in _SEVERE_LISTS if length >= shortest}
        shares = [Guesses.of(case, length).beyond_chance for length in lengths]
        if max(shares, default=0) >= SEVERE_SHARE or has_severe_short_list(case):
            return "severe"
        for size in campaign_sizes(case.pair_count).tolist():
            if size >= shortest:
                paying = costs.paying_precision(size, case.chance)
                pays |= Guesses.of(case, size).real / size > paying
    return "serious" if pays else "slight"


def in_words(case: TopLists, grade: str, is_quick: bool) -> str:
    """The verdict on an attacker with no side knowledge."""
    headline, best = Guesses.of(case, case.guesses), most_significant_list(case)
    opening = "No leak found" if grade == "none" else f"Leak found: {grade}"
    sentences = [f"{opening}. Of an attacker's {headline}"]
    if grade != "none" and best != headline:
        sentences.append(f"A shorter list does better: of the {best}")
    if grade == "none" and headline.beyond_chance >= SEVERE_SHARE:
        sentences.append("That is many, but with so few users and ties it could be luck.")
    if is_quick:
        sentences.append("This quick audit ran only the cheap methods: a full one may find more.")
    elif grade == "none":
        sentences.append("That is a lower bound: another method may find more.")
    return " ".join(sentences)


def most_significant_list(case: TopLists) -> Guesses:
    """The list that is hardest to put down to chance: the headline, or a shorter one.

    Among many methods some short list has one right guess by luck, so that does not count.
    """
    shorter = [Guesses.of(case, length) for length in _SHORT_LISTS if length < case.guesses]
    lists = [Guesses.of(case, case.guesses), *(one for one in shorter if round(one.real) > 1)]

    def significance(one: Guesses) -> float:
        return float(signed_root_deviance(np.array(one.real), one.guesses, case.chance))

    return max(lists, key=significance)


def short_list_over(case: TopLists, limit: float) -> Guesses | None:
    """Of the lists of 5, 10, 20, 50, … guesses below the headline, the one furthest over `limit`.

    A few guesses can be right by luck, so a list counts only if a one-sided binomial test rejects
    that each is right with probability `limit`, or that of chance if it is higher.
    """
    limit = max(limit, case.chance)
    # Where pairs were sampled, the test is on the share of ties among those that were tested.
    ties, others = limit / case.tie_weight, (1 - limit) / case.non_tie_weight

    def p_value(one: Guesses) -> float:
        right, wrong = one.real / case.tie_weight, (one.guesses - one.real) / case.non_tie_weight
        return float(betainc(right, wrong + 1, ties / (ties + others)))

    lengths = [step * 10**power for power in range(8) for step in (5, 10, 20)]
    lists = [Guesses.of(case, length) for length in lengths if length < case.guesses]
    over = [one for one in lists if one.real > limit * one.guesses and p_value(one) < _LUCK]
    return min(over, key=p_value, default=None)


def has_severe_short_list(case: TopLists) -> bool:
    """Whether a short list is severe, and too far so to be luck."""
    return short_list_over(case, case.chance + SEVERE_SHARE * (1 - case.chance)) is not None


@dataclass(frozen=True, kw_only=True)
class Gate:
    """Whether an audit stays within `max_precision`. Only a whole audit can pass.

    Attributes:
        max_precision: The limit.
        precision: The highest precision of a headline list; None without the true ties.
        failures: A sentence on each figure that is over the limit, the gravest first.
        gaps: A sentence on each part of the audit that is missing.

    Examples:
        >>> ng.audit_ties(reviews, friends, quick=True, max_precision=1).gate.outcome
        'inconclusive'
    """

    max_precision: float
    precision: float | None
    failures: tuple[str, ...] = ()
    gaps: tuple[str, ...] = ()

    @property
    def outcome(self) -> str:
        """One of "passed", "failed" and "inconclusive". The command exits 0, 4 or 5 for them."""
        if self.failures:
            return "failed"
        return "inconclusive" if self.gaps else "passed"

    @property
    def passed(self) -> bool:
        """Whether the audit was whole, and nothing in it is over the limit."""
        return self.outcome == "passed"

    @property
    def title(self) -> str:
        """The outcome as a heading."""
        return _TITLES[self.outcome]

    @property
    def reasons(self) -> tuple[str, ...]:
        """The sentences behind the outcome."""
        if self.failures or self.gaps:
            return self.failures or self.gaps
        within = (
            f"At worst {self.precision:.1%} of the best guesses are right, and you allow "
            f"{_percent(self.max_precision)}."
        )
        return (within,)

    def to_record(self) -> dict[str, Any]:
        """The `gate` of audit.json."""
        keys = ("max_precision", "precision", "passed", "outcome", "title")
        return {key: getattr(self, key) for key in keys} | {"reasons": list(self.reasons)}

    def __str__(self) -> str:
        return " ".join([f"{self.title}.", *self.reasons])


def gate_on_guesses(
    max_precision: float,
    uninformed: TopLists,
    informed: TopLists | None,
    *,
    leak_found: bool,
    failures: Sequence[str] = (),
    gaps: Sequence[str] = (),
) -> Gate:
    """Hold each attacker's headline list to the limit, and their shorter lists beyond luck.

    The best of many short lists is often lucky, above all where a few users have most ties. So
    those count only if a leak was found, by a test that allows for that choice.
    """
    cases = {"Of": uninformed}
    if informed:
        cases["With some ties known, of"] = informed
    failures = list(failures)
    for opening, case in cases.items():
        over = short_list_over(case, max_precision) if leak_found else None
        if _headline(case) > max_precision:
            over = Guesses.of(case, case.guesses)
        if over is not None:
            failures.append(
                f"{opening} the {over.guesses:,} best guesses, {over.real / over.guesses:.1%} are "
                f"right, and you allow {_percent(max_precision)}."
            )
            break
    return Gate(
        max_precision=max_precision,
        precision=max(map(_headline, cases.values())),
        failures=tuple(failures),
        gaps=tuple(gaps),
    )


def with_gate(verdict: str, gate: Gate | None, *, reassures: bool) -> str:
    """A verdict and its gate. One that did not pass comes first, if the verdict would hide it."""
    if gate is None:
        return verdict
    return f"{gate} {verdict}" if reassures and not gate.passed else f"{verdict} {gate}"


def _headline(case: TopLists) -> float:
    return float(case.precision(np.array([case.guesses]))[0])


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
