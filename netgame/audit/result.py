"""`Audit`: the result of `audit_ties`, its verdict and its record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from netgame.audit.exposure import Exposure
from netgame.audit.mentions import Mentions
from netgame.audit.metrics import Figures, PanelFigures
from netgame.audit.return_on_attack import AttackCosts, campaign_sizes, campaigns
from netgame.audit.singling_out import is_reidentified, links_in_words
from netgame.audit.verdict import (
    LEVEL,
    Gate,
    Guesses,
    gate_on_guesses,
    grade_of,
    in_words,
    most_significant_list,
    with_gate,
)
from netgame.io.stored import stamp
from netgame.notebook import Shown
from netgame.privacy.card import Card

_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Shown):
    """The result of `audit_ties`: a lower bound on what leaks, as another method may find more.

    Attributes:
        attacker: Each estimator's figures on all pairs, with no side knowledge.
        informed_attacker: The same on the pairs that the informed attacker does not know; or None.
        skipped: The estimators that gave no scores, and why.
        seconds: How long each estimator took.
        exposure: How many of each user's ties are found.
        costs: The price of an attack.
        p_value: The p-value of a permutation test on the best method's score.
        what_gives_it_away: The column ablation: the leak after each change to the table.
        picked_out: The share of users whom a few records single out.
        mentions: The users whom others' records name; None for a table without records.
        large: What was sampled or approximate; None if nothing.
        card: The release's card, if there was one.
        utility: What the release is still good for, if its original was given.
        about: The table's size, and the settings.
        max_precision: The limit that `gate` holds the audit to, or None.
        gaps: A sentence on each part of a whole audit that this one lacks.

    Examples:
        >>> audit = ng.audit_ties(reviews, friends, estimators=["tfidf"], known=0)
        >>> list(audit.to_frame().columns)
        ['auc', 'average_precision', 'matched_auc', 'precision']
    """

    attacker: PanelFigures
    informed_attacker: PanelFigures | None
    skipped: Mapping[str, str]
    seconds: Mapping[str, float]
    exposure: Exposure
    costs: AttackCosts
    p_value: float
    what_gives_it_away: Sequence[Mapping[str, Any]] = ()
    picked_out: Mapping[str, Any] | None = None
    mentions: Mentions | None = None
    large: Mapping[str, Any] | None = None
    card: Card | None = None
    utility: Mapping[str, Any] | None = None
    about: Mapping[str, Any] = field(default_factory=dict)
    max_precision: float | None = None
    gaps: Sequence[str] = ()

    @property
    def estimators(self) -> dict[str, Figures]:
        """Each estimator that has no side knowledge, on all pairs."""
        return self.attacker.figures

    @property
    def worst(self) -> Figures:
        """The best of `estimators` on each metric."""
        return self.attacker.worst

    @property
    def informed(self) -> Figures | None:
        """The worst case for an attacker who knows some ties, on the other users' pairs."""
        return self.informed_attacker.worst if self.informed_attacker else None

    @property
    def chance(self) -> Figures:
        """What guessing at random gives, on all pairs."""
        return self.attacker.chance

    @property
    def precision(self) -> float:
        """The higher headline precision of the two worst cases."""
        return max(case.precision for case in (self.worst, self.informed) if case is not None)

    @property
    def leak_found(self) -> bool:
        """Whether the panel beats chance, or users name each other. False does not mean safe."""
        return self.p_value <= LEVEL or bool(self.mentions)

    @property
    def grade(self) -> str:
        """The size of the leak: "none", "slight", "serious" or "severe"."""
        if self.mentions:
            return "severe"
        if not self.leak_found:
            return "none"
        cases = [self.attacker.top_lists]
        # A share of all ties predicts the others without any table, so that attacker is left out.
        if self.informed_attacker is not None and self.informed_attacker.scope.given is None:
            cases.append(self.informed_attacker.top_lists)
        return grade_of(cases, self.costs)

    @property
    def reidentified(self) -> bool:
        """Whether more pseudonyms are linked than `max_precision`, or without it a quarter."""
        return is_reidentified(self.about["linked"], self.max_precision)

    @property
    def gate(self) -> Gate | None:
        """The audit held against `max_precision`; None without one."""
        if self.max_precision is None:
            return None
        failures = [links_in_words(self.about["linked"])] if self.reidentified else []
        gate = gate_on_guesses(
            self.max_precision,
            self.attacker.top_lists,
            self.informed_attacker.top_lists if self.informed_attacker else None,
            leak_found=self.p_value <= LEVEL,
            failures=[*failures, str(self.mentions)] if self.mentions else failures,
            gaps=self.gaps,
        )
        if self.about["sample"] and not self.mentions:  # only those are sure to hold for everyone
            return replace(gate, failures=(), gaps=(*gate.failures, *gate.gaps))
        return gate

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        lists, links = self.attacker.top_lists, self.about["linked"]
        ties = in_words(lists, self.grade, self.about["settings"]["quick"])
        if self.mentions:
            named = "" if self.gate else f" {self.mentions}"  # which a gate says itself
            ties = (
                f"Leak found: severe, as users name each other.{named} "
                f"Of an attacker's {Guesses.of(lists, lists.guesses)}"
            )
        if self.about["sample"] and not self.gate:  # which says so itself
            ties = f"{ties} {self.about['sample']['summary']}"
        if self.reidentified:
            return f"People can be re-identified. {self.gate or links_in_words(links)} {ties}"
        if links:
            ties = f"{ties} {links_in_words(links)}"
        return with_gate(ties, self.gate, reassures=not self.leak_found)

    @property
    def roa(self) -> dict[str, Any]:
        """Return on attack by campaign size, at the worst precision with no side knowledge."""
        sizes = campaign_sizes(self.attacker.scope.pair_count)
        precisions = self.attacker.top_lists.precision(sizes)
        return campaigns(sizes, precisions, self.chance.precision, self.costs)

    def to_frame(self) -> pd.DataFrame:
        """The main metrics, a row for each estimator, best average precision first."""
        columns = ["auc", "average_precision", "matched_auc", "precision"]
        rows = {
            name: [getattr(one, key) for key in columns] for name, one in self.estimators.items()
        }
        frame = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
        return frame.sort_values("average_precision", ascending=False)

    def to_record(self, *, show_ids: bool = False) -> dict[str, Any]:
        """The contents of audit.json.

        Args:
            show_ids: Whether to name the exposed users.
        """
        informed = None
        if case := self.informed_attacker:
            informed = case.worst.to_record() | case.to_record()
        mentions = self.mentions
        fields = {
            "confidential": True,
            "leak_found": self.leak_found,
            "verdict": self.verdict,
            "grade": self.grade,
            "reidentified": self.reidentified,
            "gate": self.gate and self.gate.to_record(),
            "p_value": self.p_value,
            "most_telling": vars(most_significant_list(self.attacker.top_lists)),
            "what_gives_it_away": self.what_gives_it_away,
            "picked_out": self.picked_out,
            "mentions": None if mentions is None else mentions.to_record(show_ids=show_ids),
            **self.about,
            "worst": self.worst.to_record(),
            "informed": informed,
            **self.attacker.to_record(),
            "large": self.large,
            "skipped": self.skipped,
            "seconds": self.seconds,
            "exposure": self.exposure.to_record(show_ids=show_ids),
            "roa": self.roa,
            "utility": self.utility,
            "card": None if self.card is None else self.card.to_record(),
        }
        return stamp("audit", _VERSION, fields)

    def __repr__(self) -> str:
        return f"Audit({self.verdict})"
