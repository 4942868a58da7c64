"""`Tradeoff`: what each release setting leaks and keeps, the `Target`, and the setting to use."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from netgame.audit.metrics import PanelFigures
from netgame.audit.return_on_attack import AttackCosts, campaign_sizes
from netgame.audit.time_utility import times_in_words
from netgame.audit.verdict import short_list_over
from netgame.errors import require_number
from netgame.io.stored import stamp
from netgame.notebook import Shown
from netgame.privacy.card import Card
from netgame.privacy.mechanism import Mechanism

_VERSION = 1
NEARLY = 0.9  # of the best score
_USES = {
    "recommend": "recommending",
    "totals": "item totals",
    "rows": "looking up users' own rows",
    "counts": "the counts that were asked for",
    "times": "seeing when people are active",
}
_CAVEATS = (
    "Choosing a setting from the private data is outside any formal guarantee: a card's epsilon "
    "covers the release, not the choice, and the choice can itself say something about the data.",
    "Measured leakage is a lower bound, and a release draws fresh noise. Audit the release that "
    "you make before you publish it.",
)
_WITHOUT_TIES = (
    "The release holds no real user. Without the true ties no leak can be measured, and a "
    "guarantee for real users' rows can still let their ties be guessed."
)


@dataclass(frozen=True, kw_only=True)
class Leakage:
    """One audit, held against a target."""

    precision: float  # the headline worst case
    guesses: int  # the length of the top list that is furthest over its limit, or nearest to it
    reached: float  # that list's precision
    limit: float

    @property
    def meets_target(self) -> bool:
        return self.reached <= self.limit

    @property
    def margin(self) -> float:
        """The precision as a multiple of its limit; above 1 misses the target."""
        return self.reached / max(self.limit, 1e-12)

    def to_record(self) -> dict[str, Any]:
        tightest = {"guesses": self.guesses, "precision": self.reached, "limit": self.limit}
        return {
            "precision": self.precision,
            "meets_target": self.meets_target,
            "tightest": tightest,
        }


@dataclass(frozen=True)
class Target:
    """A limit on the headline precision; without one, that no campaign of any size pays.

    A large campaign can pay on blind guesses, which no release prevents. So a limit is never
    stricter than twice the odds of a random guess.
    """

    max_precision: float | None
    costs: AttackCosts

    def __post_init__(self) -> None:
        if self.max_precision is not None:
            require_number("max_precision", self.max_precision, least=0, most=1)

    def judge(self, cases: Sequence[PanelFigures], beats_chance: bool) -> Leakage:
        """The top list that does worst against its limit, among an audit's kinds of attacker."""
        precision = max(case.worst.precision for case in cases)
        limited = [one for case in cases for one in self._lists(case)]
        if self.max_precision is not None and beats_chance:  # as the audit's gate has it
            short = (short_list_over(case.top_lists, self.max_precision) for case in cases)
            limited += [
                (one.guesses, one.real / one.guesses, self.max_precision) for one in short if one
            ]
        lists = [
            Leakage(precision=precision, guesses=guesses, reached=reached, limit=limit)
            for guesses, reached, limit in limited
        ]
        return max(lists, key=lambda one: one.margin)

    def limit(self, guesses: int, chance: float) -> float:
        """The highest precision accepted in a top list of this length."""
        if self.max_precision is not None:
            return self.max_precision
        return self.costs.paying_precision(guesses, chance)

    def to_record(self, attacker: PanelFigures | None) -> dict[str, Any]:
        """The target in words, and its limits for an attacker with no side knowledge."""
        given = {"max_precision": self.max_precision, "costs": vars(self.costs)}
        if attacker is None:
            return {"description": _WITHOUT_TIES, **given, "limits": [], "below_chance": False}
        chance = attacker.chance.precision
        limits = [
            {
                "guesses": guesses,
                "limit": limit,
                "break_even_precision": self.costs.break_even_precision(guesses),
            }
            for guesses, _, limit in self._lists(attacker)
        ]
        return {
            "description": self._description(attacker.scope.guesses, limits),
            **given,
            "limits": limits,
            "below_chance": any(row["limit"] < chance for row in limits),
        }

    def _lists(self, case: PanelFigures) -> list[tuple[int, float, float]]:
        """(length, precision, limit) of each top list that the target covers."""
        chance, guesses = case.chance.precision, case.scope.guesses
        if self.max_precision is not None:
            return [(guesses, case.worst.precision, self.max_precision)]
        sizes = campaign_sizes(case.scope.pair_count)
        precisions = np.clip(case.top_lists.precision(sizes), 0, 1).tolist()
        return [
            (size, precision, self.limit(size, chance))
            for size, precision in zip(sizes.tolist(), precisions, strict=True)
        ]

    def _description(self, guesses: int, limits: list[dict[str, Any]]) -> str:
        if self.max_precision is not None:
            return (
                f"At most {100 * self.max_precision:g}% of an attacker's {guesses:,} best guesses "
                "are real ties."
            )
        eased = [row["guesses"] for row in limits if row["limit"] > row["break_even_precision"]]
        if not eased:
            return f"No impersonation campaign of up to {limits[-1]['guesses']:,} messages pays."
        paying = [row["guesses"] for row in limits if row["guesses"] < eased[0]]
        opening = ""
        if paying:
            opening = f"No impersonation campaign of up to {max(paying):,} messages pays. "
        return opening + (
            f"From {eased[0]:,} messages even random guessing pays, or nearly, so a campaign may "
            "still pay: there the release must at most double the odds of a random guess."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Trial:
    """One setting, as measured."""

    setting: Mechanism
    card: Card
    utility: Mapping[str, Any]
    draws: tuple[Leakage, ...]  # by the quick panel; they stop at the first to miss the target
    full_audit: Leakage | None = None  # of one more draw, if this setting was up for recommendation
    not_run: tuple[str, ...] = ()  # estimators that the full audit had to skip
    linked_share: float | None = None  # of that draw's pseudonyms, from four known records a person
    is_judged: bool = True  # False if it keeps real users, and there are no ties to audit it by

    @property
    def pseudonyms(self) -> bool:
        """Whether to release it with `pseudonyms`, as real rows without a guarantee are."""
        return not self.card.formal

    @property
    def label(self) -> str:
        return setting_label(self.setting)

    @property
    def leakages(self) -> tuple[Leakage, ...]:
        return self.draws if self.full_audit is None else (*self.draws, self.full_audit)

    @property
    def precision(self) -> float:
        """The highest headline precision in any audit of this setting; NaN if it had none."""
        return max((one.precision for one in self.leakages), default=nan)

    @property
    def meets_target(self) -> bool:
        """Whether every audit of it did. Only one with a `full_audit` is confirmed."""
        return self.is_judged and all(one.meets_target for one in self.leakages)

    def to_record(self) -> dict[str, Any]:
        worst = max(self.leakages, key=lambda one: one.margin, default=None)
        full = self.full_audit
        return {
            "label": self.label,
            "mechanism": self.setting.name,
            "unit": self.card.unit,
            "epsilon": self.setting.epsilon,
            "tau": self.setting.tau,
            "formal": self.card.formal,
            "pseudonyms": self.pseudonyms,
            "linked_share": self.linked_share,
            "protects": self.card.protects,
            "not_protected": self.card.not_protected,
            "precision": self.precision if self.is_judged else None,
            "meets_target": self.meets_target,
            "tightest": worst and worst.to_record()["tightest"],
            "draws": [one.to_record() for one in self.draws],
            "full_audit": None if full is None else full.to_record() | {"not_run": self.not_run},
            "utility": self.utility,
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Tradeoff(Shown):
    """A sweep of release settings. It is made from private data, so keep it confidential.

    Attributes:
        trials: Each setting that was tried, with its leak and its utility. Its `setting` and
            `pseudonyms` are what `release` takes.
        skipped: The settings that could not be run or could not win, and why.
        target: The leak that is accepted.
        unprotected: The scores on the table as it is, by the quick panel; None without ties.
        about: The table's size, and the settings.

    Examples:
        >>> ng.find_tradeoff(reviews, friends, mechanisms=["totals"]).trials[0].setting
        Totals(epsilon=8.0, delta=1e-06)
    """

    trials: tuple[Trial, ...]
    skipped: Mapping[str, str]
    target: Target
    unprotected: PanelFigures | None
    about: Mapping[str, Any]

    @property
    def recommended(self) -> Trial | None:
        """`best_formal`, or else `best_empirical`, unless more of its pseudonyms can be linked
        than `max_precision` allows."""
        if formal := self.best_formal:
            return formal
        other, limit = self.best_empirical, self.target.max_precision
        if other is not None and limit is not None and (other.linked_share or 0) > limit:
            return None
        return other

    @property
    def best_formal(self) -> Trial | None:
        """Of the useful settings with a guarantee that met the target in every audit, the
        strongest that scores at least nine tenths of the best."""
        return preferred(self.trials, formal=True)

    @property
    def best_empirical(self) -> Trial | None:
        """The most useful setting without a guarantee that met the target in every audit."""
        return preferred(self.trials, formal=False)

    @property
    def totals_instead(self) -> Trial | None:
        """If nothing is recommended, the strongest release of totals that is about the best."""
        totals = (
            one for one in self.trials if one.setting.name == "totals" and not one.card.counted_by
        )
        return None if self.recommended else preferred(totals, formal=True, use="totals")

    @property
    def frontier(self) -> list[Trial]:
        """The useful settings that no other beats on both leak and utility, least leaky first."""
        found: list[Trial] = []
        judged = (one for one in self.trials if one.is_judged)
        for one in sorted(judged, key=lambda one: (one.precision, -one.utility["score"])):
            is_better = not found or one.utility["score"] > found[-1].utility["score"]
            if one.utility["useful"] and is_better:
                found.append(one)
        return found

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        sample = self.about.get("sample")
        return (
            f"{self._choice_in_words()} {sample['summary']}" if sample else self._choice_in_words()
        )

    def _choice_in_words(self) -> str:
        use = _USES[self.about["settings"]["use"]]
        if (best := self.recommended) is None:
            verb = "is" if all(one.is_judged for one in self.trials) else "was shown to be"
            opening = f"None of the {len(self.trials)} settings tried {verb} both safe enough"
            return " ".join([f"{opening} and good for {use}.", *self._ways_out()])
        leak = "it holds no real user"
        if best.card.unit != "person" and self.unprotected:
            leak = (
                f"at worst {best.precision:.1%} of an attacker's best guesses are real ties "
                f"(chance gives {self.unprotected.chance.precision:.1%})"
            )
        utility = _utility_in_words(best, self.about["settings"]["use"])
        sentences = [
            f"For {use}, release {best.label}: utility {utility}, where the "
            f"trivial baseline is 0 and the original 1, and {leak}."
        ]
        if counts := best.utility.get("counts"):
            sentences.append(
                f"Its summed error is {counts['error']:.0%} of the true total, and the "
                f"baseline's {counts['baseline']:.0%}."
            )
        if times := best.utility.get("times"):
            sentences.append(times_in_words(times))
        if (lifts := self.about.get("public_groups")) and None not in lifts.values():
            sentences.append(
                f"On that scale, a recommender scores {lifts['alone']:.2f} from the public groups "
                f"alone, and {lifts['with_popularity']:.2f} with the items' exact counts too."
            )
        if not best.card.formal:
            sentences.append("It has no guarantee; no setting with one was useful and on target.")
        if not best.card.formal and (costly := self.about.get("too_costly")):
            sentences.append(f"For their cost, these were not tried: {', '.join(costly)}.")
        if best.linked_share is not None:
            sentences.append(f"An attacker {_links_in_words(best)}.")
        return " ".join(sentences)

    def _ways_out(self) -> Iterator[str]:
        if linked := self.best_empirical:
            yield (
                f"The target for ties is met by “{linked.label}”, but an attacker "
                f"{_links_in_words(linked)}, which fails an audit at the same limit."
            )
        if totals := self.totals_instead:
            overlap = totals.utility["popular_overlap"]
            yield f"Publish totals only: “{totals.label}” finds {overlap:.0%} of the top items."
        if leaky := next((one for one in self.frontier if not one.meets_target), None):
            yield (
                f"A looser target would do: “{leaky.label}” has utility "
                f"{leaky.utility['score']:.2f} at a precision of {leaky.precision:.1%}."
            )
        unjudged = [one for one in self.trials if one.utility["useful"] and not one.is_judged]
        if strongest := min(unjudged, key=lambda one: one.card.epsilon or 0, default=None):
            yield (
                f"The true ties would show whether “{strongest.label}” is safe enough: it has "
                f"utility {strongest.utility['score']:.2f}, but keeps real users."
            )
        if self.about["settings"]["use"] == "counts":
            yield "Fewer or coarser keys, or counts of people, would suffer less from the noise."
        if costly := self.about.get("too_costly"):
            yield f"For their cost, these were not tried, and might do: {', '.join(costly)}."
        tried = {one.setting.name for one in self.trials}
        if self.about["settings"]["use"] == "recommend" and "synthetic" in tried:
            yield "More users would help too: synthetic's noise stays the same as the table grows."

    def to_frame(self) -> pd.DataFrame:
        """A row for each setting."""
        rows = {
            one.label: [one.card.formal, one.precision, one.utility["score"], one.meets_target]
            for one in self.trials
        }
        columns = ["formal", "precision", "utility", "meets_target"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns)

    def to_record(self, command: Callable[[Trial], str] | None = None) -> dict[str, Any]:
        """The contents of tradeoff.json.

        Args:
            command: Gives the shell command that releases a chosen setting.
        """

        def choice(trial: Trial | None) -> dict[str, Any] | None:
            if trial is None:
                return None
            return trial.to_record() | {"command": command(trial) if command else None}

        unprotected = self.unprotected
        fields = {
            "confidential": True,
            "verdict": self.verdict,
            "caveats": _CAVEATS,
            **self.about,
            "guesses": unprotected and unprotected.scope.guesses,
            "chance": unprotected and unprotected.chance.precision,
            "unprotected_precision": unprotected and unprotected.worst.precision,
            "target": self.target.to_record(unprotected),
            "recommended": choice(self.recommended),
            "best_formal": choice(self.best_formal),
            "best_empirical": choice(self.best_empirical),
            "totals_instead": choice(self.totals_instead),
            "frontier": [one.label for one in self.frontier],
            "trials": [one.to_record() for one in self.trials],
            "skipped": self.skipped,
        }
        return stamp("tradeoff", _VERSION, fields)

    def __repr__(self) -> str:
        return f"Tradeoff({self.verdict})"


def preferred(trials: Iterable[Trial], formal: bool, use: str | None = None) -> Trial | None:
    """The choice among the useful trials of one kind that meet the target.

    Without a guarantee it is the most useful. With one, it is the strongest of those that score
    nearly as well: one that protects whole people, and then the least epsilon.
    """
    scores = {}
    for one in trials:
        utility = one.utility if use is None else one.utility["uses"][use]
        if one.card.formal == formal and one.meets_target and utility["useful"]:
            scores[one] = utility["score"]
    if not formal:
        return max(scores, key=scores.__getitem__, default=None)
    near = [one for one in scores if scores[one] >= NEARLY * max(scores.values())]
    return min(
        near,
        key=lambda one: (one.card.unit != "person", one.card.epsilon, -scores[one]),
        default=None,
    )


def family_of(setting: Mechanism) -> str:
    """The name of all settings that differ from this one in strength alone."""
    return f"{setting.name} per {setting.unit}" if setting.unit else setting.name


def setting_label(setting: Mechanism) -> str:
    """A short name, such as "direct per entry, epsilon 4"."""
    parts = [family_of(setting)]
    for name, value in vars(setting).items():
        if isinstance(value, int | float) and name not in ("delta", "beta"):
            parts.append(f"{name.replace('_', ' ')} {value:g}")
    return ", ".join(parts)


def _utility_in_words(trial: Trial, use: str) -> str:
    score, interval = trial.utility["score"], trial.utility["interval"]
    if interval is None:
        return f"{score:.2f}"
    of = "" if use == "recommend" else " for one release"
    return f"{score:.2f} (95% interval{of}: {interval[0]:.2f} to {interval[1]:.2f})"


def _links_in_words(trial: Trial) -> str:
    return f"who knows four records of each person links {trial.linked_share:.0%} of its pseudonyms"
