"""`audit_without_ties`: all that an audit can say when the true ties are not at hand.

It can show that a table is unsafe, and never that it is safe.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from netgame.audit.inputs import Published, read_inputs, sample_caveat
from netgame.audit.singling_out import is_reidentified, links_in_words, picked_out
from netgame.audit.together import ALIKE, Together, acting_together
from netgame.audit.verdict import Gate
from netgame.data.graph import Graph
from netgame.data.table import TRANSFORMS, TableLike
from netgame.errors import InputError, require_choice, require_count, require_number
from netgame.feedback import Progress
from netgame.io.stored import stamp
from netgame.notebook import Shown, notebook_progress
from netgame.options import spelled
from netgame.privacy.card import Card
from netgame.privacy.release import Release

_VERSION = 1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AuditWithoutTies(Shown):
    """The result of `audit_without_ties`. It does not measure how many ties can be guessed.

    Attributes:
        together: The pairs who act together beyond what shuffled data gives.
        picked_out: The share of users whom a few records single out; None for a full table.
        published: What was audited, with its `mentions` and its `linked` pseudonyms.
        utility: What the release is still good for, if its original was given.
        max_precision: The limit that `gate` holds the audit to, or None.
        seed: Seed of the random choices.

    Examples:
        >>> ng.audit_without_ties(reviews, max_precision=1).gate.outcome
        'inconclusive'
    """

    together: Together
    picked_out: Mapping[str, Any] | None
    published: Published
    utility: Mapping[str, Any] | None
    max_precision: float | None
    seed: int

    @property
    def reidentified(self) -> bool:
        """Whether more pseudonyms are linked than `max_precision`, or without it a quarter."""
        return is_reidentified(self.published.linked, self.max_precision)

    @property
    def gate(self) -> Gate | None:
        """The audit held against `max_precision`, which it can fail but never pass."""
        if self.max_precision is None:
            return None
        gap = f"Without the true ties no guess can be checked. {_how_to_measure()}"
        return Gate(
            max_precision=self.max_precision,
            precision=None,
            failures=tuple(self._leaks()),
            gaps=(gap, *self.published.gaps),
        )

    @property
    def headline(self) -> str:
        """The gravest finding, in a few words."""
        if self.published.mentions:
            return "Leak found: users name each other"
        if self.reidentified:
            return "People can be re-identified"
        if self.together.found:
            return "Ties may leak: some pairs act together beyond chance"
        return "Not known whether ties leak"

    @property
    def verdict(self) -> str:
        """The result in a few sentences."""
        return " ".join([f"{self.headline}.", *self._findings()])

    def _findings(self) -> list[str]:
        sentences = self._leaks()
        if self.published.linked and not self.reidentified:
            sentences.append(links_in_words(self.published.linked))
        for name, excess in self.together.excess.items():
            if (found := excess.to_record())["pairs"]:
                sentences.append(
                    f"Pairs who {ALIKE[name]}: {found['pairs']:,}, among "
                    f"{found['users']:,} users; shuffled data has {found['by_chance']:,.1f}."
                )
        if self.together.found:
            sentences.append("Friends do that, and so do strangers with the same taste.")
        else:
            sentences.append(
                "No pair is more alike than in shuffled data, but ties can also show in other ways."
            )
        if self.published.sample:
            sentences.append(sample_caveat(self.published.sample))
        sentences.append(f"How many ties can be guessed was not measured. {_how_to_measure()}")
        return sentences

    def _leaks(self) -> list[str]:
        leaks = [str(self.published.mentions)] if self.published.mentions else []
        if self.published.linked and self.reidentified:
            leaks.append(links_in_words(self.published.linked))
        return leaks

    def to_record(self, *, show_ids: bool = False) -> dict[str, Any]:
        """The contents of audit.json.

        Args:
            show_ids: Whether to name some of the users who mention each other.
        """
        mentions, card = self.published.mentions, self.published.view.card
        fields = {
            "confidential": True,
            "leak_found": True if mentions else None,  # never false, which nothing here could show
            "headline": self.headline,
            "verdict": self.verdict,
            "findings": self._findings(),
            "reidentified": self.reidentified,
            "gate": self.gate and self.gate.to_record(),
            "together": self.together.to_record(),
            "mentions": None if mentions is None else mentions.to_record(show_ids=show_ids),
            "picked_out": self.picked_out,
            **self.published.to_record(),
            "settings": {"seed": self.seed},
            "utility": self.utility,
            "card": None if card is None else card.to_record(),
        }
        return stamp("audit-without-ties", _VERSION, fields)

    def __repr__(self) -> str:
        return f"AuditWithoutTies({self.verdict})"


def audit_without_ties(
    actions: "TableLike | Release",
    *,
    max_precision: float | None = None,
    card: Card | None = None,
    original: "TableLike | None" = None,
    key: pd.Series | None = None,
    known_records: int = 4,
    repeats: str = "mean",
    transform: str | None = None,
    seed: int = 0,
    progress: Progress = notebook_progress,
) -> AuditWithoutTies:
    """Find who can be singled out, who names whom, and which pairs act together beyond chance.

    It needs no true ties, and so cannot say how many can be guessed. `audit_ties` does that.

    Args:
        actions: What is published: a table, best as it was logged, or a `Release` of one.
        max_precision: The limit for the audit's `gate`, which fails or is inconclusive.
        card: As in `audit_ties`.
        original: The table before its release, to measure utility and to link pseudonyms.
        key: As in `audit_ties`.
        known_records: How many records of each person in `original` the attacker has.
        repeats: How a repeated (user, item) merges: "mean", "sum", "max" or "min".
        transform: The scale that a release is already on, for its utility.
        seed: Seed of the random choices.
        progress: Called with a task's name, the steps done and the steps in all. By default a
            notebook shows bars.

    Returns:
        The audit. It is made from private data, so keep it confidential.

    Examples:
        >>> ng.audit_without_ties(reviews).together.found
        True
    """
    if max_precision is not None:
        require_number("max_precision", max_precision, least=0, most=1)
    require_count("seed", seed, least=0)
    require_count("known_records", known_records)
    require_choice("transform", transform or "none", TRANSFORMS)
    published = read_inputs(
        actions,
        None,
        card=card,
        original=original,
        key=key,
        transform=transform,
        repeats=repeats,
        known_records=known_records,
        seed=seed,
    )
    data, records = published.view.data, published.view.records
    if isinstance(data, Graph):
        raise InputError(
            f"A released graph can only be compared with the true ties. {_how_to_measure()}"
        )
    if not data.entries:
        raise InputError("The table has no records, so there is nothing to audit. Check the file.")
    return AuditWithoutTies(
        together=acting_together(data, records, seed, progress),
        picked_out=None if records is None or published.is_relinked else picked_out(records, seed),
        published=published,
        utility=published.utility(seed),
        max_precision=max_precision,
        seed=seed,
    )


def _how_to_measure() -> str:
    return f"Give the true ties {spelled('by --truth', 'to audit_ties')}."
