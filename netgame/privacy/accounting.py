"""The accounts of a ledger: what each release costs, and whether the budget can pay for it.

Amounts are summed as exact decimals. Under Gaussian accounting a release costs its μ², which adds
up likewise. docs/methods/guarantees.md has the proofs.
"""

import math
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

from netgame.errors import BudgetError, InputError, require_choice, require_number
from netgame.options import option, option_name
from netgame.privacy.calibration import gaussian_holds, least_float, pure_mu
from netgame.privacy.card import Card

_EXACT = Context(prec=1000)  # the digits of all floats span fewer than 700 places
# So much finer than a float that a release calibrated to the whole budget still fits it.
_UPWARD = Context(prec=40, rounding=ROUND_CEILING)
_ACCOUNTINGS = ("sum", "gaussian")
_LISTLESS_UNIT = "person"  # its guarantee depends on no list of ids
_GAUSSIAN_ONLY = ("actions", "person")  # the input and unit for which netgame has no other noise
_ONE_LINE = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


def now() -> str:
    """The time as cards and ledgers give it."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def check_label(label: object, has_ledger: bool = True) -> None:
    """Refuse a label that a ledger could not keep and show."""
    if label is None:
        return
    if not has_ledger:
        raise InputError(
            f"{option('label')} names a charge in a ledger. Give {option('ledger')} too, or leave "
            "it out."
        )
    if not isinstance(label, str) or not _ONE_LINE.fullmatch(label):
        raise InputError(
            f"{option_name('label')} is {label!r}. Give one line of text, such as who receives it."
        )


@dataclass(frozen=True)
class Amount:
    """An epsilon and a delta."""

    epsilon: Decimal
    delta: Decimal

    @classmethod
    def of(cls, epsilon: Any, delta: Any) -> "Amount":
        """From floats, as `as_decimal` reads them."""
        require_number("epsilon", epsilon, above=0)
        require_number("delta", delta, least=0, below=1)
        return cls(as_decimal(epsilon), as_decimal(delta))

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(_EXACT.add(self.epsilon, other.epsilon), _EXACT.add(self.delta, other.delta))

    def __sub__(self, other: "Amount") -> "Amount":
        return self + Amount(other.epsilon.copy_negate(), other.delta.copy_negate())

    def __str__(self) -> str:
        return f"epsilon {as_text(self.epsilon)}, delta {as_text(self.delta)}"

    def covers(self, other: "Amount") -> bool:
        """Whether neither part of `other` is larger."""
        return other.epsilon <= self.epsilon and other.delta <= self.delta

    def to_floats(self) -> dict[str, float]:
        """As floats that this amount covers, so that what remains can be spent as printed."""
        return {"epsilon": _float_within(self.epsilon), "delta": _float_within(self.delta)}


@dataclass(frozen=True)
class Copy:
    """Where a release was saved. Paths start from the ledger's folder, and so can move with it."""

    folder: str
    card_sha256: str  # the card in turn has the release's
    key: str | None = None  # the file with the key to any pseudonyms
    key_sha256: str | None = None


@dataclass(frozen=True)
class Origin:
    """What a labelled release was made from, and where it lies. It never leaves the ledger."""

    settings: Mapping[str, str]
    fingerprint: str = field(repr=False)  # of the private input
    copies: tuple[Copy, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One release that a ledger knows of, whether or not it was then written."""

    mechanism: str
    time: str
    label: str | None = None  # the owner's own words; never on the card
    token: str | None = None  # the card's `charge`
    origin: Origin | None = None


@dataclass(frozen=True, kw_only=True)
class Charge(Entry):
    """A release with a guarantee, and what it cost."""

    cost: Amount
    id_lists: str | None = None  # the card's; version 1 did not record them
    mu_squared: Decimal | None = None  # what it costs under Gaussian accounting
    threshold_delta: Decimal = Decimal(0)  # and what it takes there of the δ that was set aside


@dataclass(frozen=True, repr=False)
class LedgerState:
    """A ledger at one moment. The first charge fixes `input`, `unit` and the id lists."""

    budget: Amount
    input: str | None = None
    unit: str | None = None
    charges: tuple[Charge, ...] = ()
    accounting: str = "sum"  # of epsilons and of deltas; or "gaussian", of each release's μ²
    threshold_delta: Decimal = Decimal(0)  # what Gaussian accounting sets aside of the budget's δ
    unguaranteed: tuple[Entry, ...] = ()  # releases that are only recorded

    def __post_init__(self) -> None:
        require_choice("accounting", self.accounting, _ACCOUNTINGS)
        gaussian, aside = option("accounting", "gaussian"), option_name("threshold_delta")
        if self.accounting == "gaussian" and not self.budget.delta:
            raise InputError(f"{gaussian} needs a {option('delta')} above 0, such as 1e-6.")
        if self.threshold_delta and self.accounting != "gaussian":
            raise InputError(f"{aside} applies only to {gaussian}. Give that, or leave it out.")
        if self.threshold_delta > self._threshold_limit:
            raise InputError(
                f"{aside} is {as_text(self.threshold_delta)}, which leaves too little of the "
                "budget for the noise. Give at most half of delta, and a quarter of epsilon."
            )

    @property
    def spent(self) -> Amount:
        """The sum of the charges. Under Gaussian accounting, their ε at the budget's δ."""
        if self.accounting == "gaussian" and self.charges:
            taken = _threshold_cost(self.thresholds_spent)
            epsilon = _epsilon_spent(self.mu_squared, (self.budget - taken).to_floats()["delta"])
            return Amount(_EXACT.add(as_decimal(epsilon), taken.epsilon), self.budget.delta)
        return sum((charge.cost for charge in self.charges), Amount(Decimal(0), Decimal(0)))

    @property
    def remaining(self) -> Amount:
        """The most that one more release may cost; under Gaussian accounting, a Gaussian one."""
        if self.accounting != "gaussian":
            return self.budget - self.spent
        if not self.charges and not self.threshold_delta:
            return self.budget
        rest = _UPWARD.subtract(self.mu_squared, Decimal(self.most_mu_squared)).copy_negate()
        epsilon = _epsilon_spent(rest, float(self.budget.delta)) if rest > 0 else 0.0
        return Amount(as_decimal(math.nextafter(epsilon, 0)), self.budget.delta)

    @property
    def most_mu_squared(self) -> float:
        """The largest sum of μ² that the budget allows Gaussian releases."""
        limit = self._for_noise
        return math.nextafter(least_float(lambda total: not _fits(Decimal(total), **limit), 1.0), 0)

    @property
    def adds_gaussians(self) -> bool:
        """Whether epsilons are added, and yet only Gaussian noise is admitted.

        A charge without a delta is the owner's own card. It can be the first, or in an old file.
        """
        is_table = self.accounting == "sum" and (self.input, self.unit) == _GAUSSIAN_ONLY
        return is_table and all(charge.cost.delta for charge in self.charges)

    @property
    def most_threshold_delta(self) -> Decimal:
        """The largest sum of the cards' `threshold_delta` that a bound must allow for."""
        return self.budget.delta if self.adds_gaussians else self.threshold_delta

    @property
    def thresholds_spent(self) -> Decimal:
        """How much of `threshold_delta` the charges have taken."""
        return reduce(_EXACT.add, (charge.threshold_delta for charge in self.charges), Decimal(0))

    @property
    def id_lists(self) -> str | None:
        """The fingerprint of the public id lists that the charges were made under."""
        return next(filter(None, (charge.id_lists for charge in self.charges)), None)

    @property
    def unknown_lists(self) -> int:
        """How many charges needed id lists and do not say which."""
        needed = self.unit != _LISTLESS_UNIT
        return sum(needed and charge.id_lists is None for charge in self.charges)

    @property
    def mu_squared(self) -> Decimal:
        """The sum of the charges' μ², rounded up."""
        costs = (charge.mu_squared for charge in self.charges if charge.mu_squared)
        return reduce(_UPWARD.add, costs, Decimal(0))

    @property
    def _threshold_limit(self) -> Decimal:
        return min(self.budget.delta / 2, self.budget.epsilon / 4)

    @property
    def _for_noise(self) -> dict[str, float]:
        return (self.budget - _threshold_cost(self.threshold_delta)).to_floats()

    @property
    def is_within_budget(self) -> bool:
        """Whether the charges together are proved to keep the budget."""
        if self.thresholds_spent > self.threshold_delta:
            return False
        if self.accounting == "gaussian":
            return _fits(self.mu_squared, **self._for_noise)
        return self.budget.covers(self.spent)

    def earlier(self, label: str | None, origin: Origin) -> list[Entry]:
        """The releases that a run under this label repeats. Refused if it differs from them."""
        entries = (*self.charges, *self.unguaranteed)
        bound = [entry for entry in entries if entry.label == label and entry.origin]
        for entry in bound:
            if difference := _difference(entry.origin or origin, origin):
                raise InputError(
                    f"The label {label!r} belongs to the release of {entry.time}, which had "
                    f"{difference}. Nothing was drawn or charged. For a new release, give "
                    f"{option_name('label')} a new text, such as one with the month in it."
                )
        return bound

    def charged(
        self, card: Card, label: str | None = None, origin: Origin | None = None
    ) -> "LedgerState":
        """The state after paying for `card`, or the reason why it cannot be paid for."""
        check_label(label)
        if origin is not None:
            self.earlier(label, origin)
        entry = Entry(
            mechanism=card.mechanism, time=now(), label=label, token=card.charge, origin=origin
        )
        if not card.formal or not card.unit:
            return replace(self, unguaranteed=(*self.unguaranteed, entry))
        if self.charges and card.input != self.input and card.unit == self.unit == _LISTLESS_UNIT:
            raise InputError(
                f"The ledger counts releases of {self.input}, and this is a release of "
                f"{card.input}. Nothing was charged. Give it a ledger of its own. For a person "
                "who is in both inputs, the two budgets add up."
            )
        if self.charges and (card.input, card.unit) != (self.input, self.unit):
            raise InputError(
                f"The ledger counts releases of {self.input} under the unit {self.unit}, and this "
                f"is a release of {card.input} under the unit {card.unit}. Their epsilons do not "
                "add up to a guarantee. Use the ledger's input and unit, or another ledger. On the "
                "same data, this release may give away what the first ledger protects."
            )
        id_lists = None if card.unit == _LISTLESS_UNIT else card.id_lists
        if len({self.id_lists, id_lists} - {None}) > 1:
            raise InputError(
                "The ledger counts releases under other public id lists than this one's. Their "
                "epsilons do not add up: which records a second list drops can give away what "
                f"the first release hides. Nothing was charged. Give the same {option('users')} "
                f"and {option('items')} as before."
            )
        cost = Amount.of(card.epsilon, card.delta)
        charge = Charge(**vars(entry), cost=cost, id_lists=id_lists)
        if self.accounting == "gaussian":
            thresholds = as_decimal(card.parameters.get("threshold_delta", 0))
            charge = replace(charge, mu_squared=_mu_squared_of(card), threshold_delta=thresholds)
        after = replace(self, input=card.input, unit=card.unit, charges=(*self.charges, charge))
        if self.adds_gaussians or after.adds_gaussians:
            _require_gaussian(card)
        if charge.threshold_delta and not self.charges and not self.threshold_delta:
            after = after._setting_aside(charge.threshold_delta)
        if after.thresholds_spent > after.threshold_delta:
            raise self._threshold_refusal(charge.threshold_delta)
        if not after.is_within_budget:
            raise BudgetError(
                f"This release costs {cost}, and the ledger has {self.remaining} left. "
                f"Nothing was charged. {self._advice(cost)}"
            )
        return after

    def _setting_aside(self, needed: Decimal) -> "LedgerState":
        """With δ set aside at the first charge: for later releases too, if this one leaves room.

        No answer has been seen yet, so the limit is still fixed in advance.
        """
        if needed > self._threshold_limit:
            return self
        ample = max(needed, min(self.budget.delta / 4, self.budget.epsilon / 100))
        roomy = replace(self, threshold_delta=ample)
        return roomy if roomy.is_within_budget else replace(self, threshold_delta=needed)

    def _threshold_refusal(self, needed: Decimal) -> BudgetError | InputError:
        left = _EXACT.subtract(self.threshold_delta, self.thresholds_spent)
        refusal = (
            "This release chooses its items or periods privately, which takes a delta of "
            f"{as_text(needed)} beside its Gaussian noise. The ledger has {as_text(left)} left for "
            f"that. Nothing was charged. Give the public catalogue with {option('items')}, and "
            "any range of periods."
        )
        if self.threshold_delta:
            return BudgetError(refusal)
        return InputError(
            f"{refusal} A ledger that is started with {option('threshold_delta')} sets some aside."
        )

    def _advice(self, cost: Amount) -> str:
        left = self.remaining
        if not left.epsilon or (self.adds_gaussians and not left.delta):
            return "The budget is used up: reuse a release that was already paid for."
        if cost.delta and not left.delta:
            return "Use a mechanism that needs no delta, such as Laplace noise."
        if self.accounting == "gaussian" and not cost.delta:
            return (
                "What is left is for Gaussian noise: under Gaussian accounting a release without "
                "a delta costs more than its epsilon. Use Gaussian noise, or a smaller epsilon."
            )
        return "Ask for no more than is left."

    def __repr__(self) -> str:
        return f"LedgerState({len(self.charges):,} charges; {self.remaining} left)"


def _difference(first: Origin, second: Origin) -> str | None:
    """How a label's first run differs from this one. Settings, which are public, come first."""
    for name in {**first.settings, **second.settings}:
        before, after = (run.settings.get(name, "not given") for run in (first, second))
        if before != after:
            return f"other settings: {name} was {before}, and is now {after}"
    if first.fingerprint != second.fingerprint:
        return "another input: a record, a list, the item table or the reused key has changed"
    return None


def _threshold_cost(delta: Decimal) -> Amount:
    """What thresholds that fail with this chance in all add to a guarantee."""
    return Amount(_EXACT.multiply(2, delta), delta)


def _require_gaussian(card: Card) -> None:
    """Refuse what would break a statement's bound, which takes all the noise to be Gaussian."""
    mu, epsilon, delta = card.gaussian_mu, card.epsilon or 0, card.delta or 0
    is_gaussian = mu is not None and gaussian_holds(epsilon, delta, mu**2)
    if not is_gaussian or card.parameters.get("threshold_delta", 0) > delta:
        raise InputError(
            "A ledger of a table under the unit person takes only Gaussian noise that gives the "
            "card's epsilon and delta. Nothing was charged. Use totals or synthetic."
        )


def _mu_squared_of(card: Card) -> Decimal:
    """The μ² of a formal release, rounded up.

    A Gaussian card's `sensitivity` and `scale` must describe all that the release measured.
    """
    or_add = f"or charge it to a ledger without {option('accounting', 'gaussian')}."
    if card.epsilon and not card.delta:
        mu = Fraction(min(pure_mu(card.epsilon), sys.float_info.max))  # no budget has either
    elif card.sampler == "opendp":
        raise InputError(
            "OpenDP draws a discrete Gaussian and certifies no mu for it, so Gaussian accounting "
            f"cannot count this release. Nothing was charged. Leave out {option('sampler')}, "
            f"{or_add}"
        )
    elif card.gaussian_mu is not None:
        mu = card.gaussian_mu
    else:
        raise InputError(
            "This release has a delta, and its card gives no Gaussian noise with a sensitivity "
            f"and a scale. Nothing was charged. Choose another mechanism, {or_add}"
        )
    return _UPWARD.divide(mu.numerator**2, mu.denominator**2)


def _fits(total: Decimal, epsilon: float, delta: float) -> bool:
    """Whether releases whose μ² add up to `total` are proved to keep a budget."""
    return not total or gaussian_holds(epsilon, delta, Fraction(total))


def _epsilon_spent(total: Decimal, delta: float) -> float:
    """The least ε that such releases have together at this δ."""
    if _fits(total, 0.0, delta):
        return 0.0
    return least_float(lambda epsilon: _fits(total, epsilon, delta), 1.0)


def as_decimal(number: float) -> Decimal:
    """The shortest decimal that reads back as this float: 0.1 is one tenth."""
    return Decimal(repr(abs(float(number))))


def _float_within(limit: Decimal) -> float:
    nearest = float(limit)
    return nearest if as_decimal(nearest) <= limit else math.nextafter(nearest, 0)


def as_text(number: Decimal) -> str:
    """Every digit of the number, and no trailing zero."""
    short = number.normalize(_EXACT)
    return format(short, "f" if -5 < short.adjusted() < 16 else "e")
