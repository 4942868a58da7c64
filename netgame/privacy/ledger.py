"""The ledger: a privacy budget in a file, to which releases are charged one process at a time.

Amounts are summed as exact decimals. Under Gaussian accounting a release costs its μ², which adds
up likewise. docs/methods/guarantees.md has the proofs.
"""

import math
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from decimal import ROUND_CEILING, Context, Decimal
from fractions import Fraction
from functools import reduce
from pathlib import Path
from typing import Any

from netgame.errors import BudgetError, InputError, require_choice, require_number
from netgame.feedback import log
from netgame.io.content import PathLike, blaming
from netgame.io.locks import sole_writer
from netgame.io.saving import check_output, is_stream, sync_folders
from netgame.io.stored import check_stamp, read_json, stamp, write_json
from netgame.notebook import Shown
from netgame.options import option, option_name, spelled
from netgame.privacy.calibration import gaussian_holds, least_float, pure_mu
from netgame.privacy.card import Card

_VERSION = 3
_EXACT = Context(prec=1000)  # the digits of all floats span fewer than 700 places
# So much finer than a float that a release calibrated to the whole budget still fits it.
_UPWARD = Context(prec=40, rounding=ROUND_CEILING)
_ACCOUNTINGS = ("sum", "gaussian")
_LISTLESS_UNIT = "person"  # its guarantee depends on no list of ids
_GAUSSIAN_ONLY = ("actions", "person")  # the input and unit for which netgame has no other noise
_ONE_LINE = re.compile(r"[^\x00-\x1f\x7f-\x9f\ud800-\udfff]+")


class Ledger(Shown):
    """A privacy budget in a file, which `create` starts. Every call reads the file afresh.

    Args:
        path: The file.

    Examples:
        >>> ledger = ng.Ledger.create("budget.json", epsilon=3)
        >>> made = ng.release(plays, ng.Reassign(epsilon=2), ids_are_public=True, ledger=ledger)
        >>> print(ledger.read().remaining)
        epsilon 1, delta 0
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)

    def __repr__(self) -> str:
        return f"Ledger({str(self.path)!r})"

    @classmethod
    def create(
        cls,
        path: PathLike,
        *,
        epsilon: float,
        delta: float = 0,
        accounting: str = "sum",
        threshold_delta: float = 0,
    ) -> "Ledger":
        """Start a ledger.

        Args:
            path: Its file. One that exists is never replaced.
            epsilon: The total ε.
            delta: The total δ.
            accounting: "sum", which adds epsilons and deltas, or "gaussian", which composes
                Gaussian releases exactly and so fits more of them into the budget.
            threshold_delta: Under "gaussian", the part of δ that is set aside for releases that
                choose their items or periods privately. By default a quarter is, if the first
                release does so.
        """
        budget = Amount.of(epsilon, delta)
        require_number("threshold_delta", threshold_delta, least=0)
        state = LedgerState(
            budget, accounting=accounting, threshold_delta=_decimal(threshold_delta)
        )
        _refuse_existing(path)
        check_output(path)
        real = Path(os.path.realpath(path))
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            real.touch(0o600, exist_ok=False)  # of several processes, only one can claim the name
        except FileExistsError:
            _refuse_existing(path)
            raise
        try:
            _store(real, state)
        except BaseException:
            real.unlink()
            raise
        return cls(path)

    def read(self) -> "LedgerState":
        """The budget and its charges. Needs no lock, as the file is only ever replaced whole."""
        return _load(self.path)

    def check(self, card: Card) -> "LedgerState":
        """Return or raise what `charge` would now, and change nothing.

        Args:
            card: The release's card.
        """
        return _load_for_writing(self.path).charged(card)

    def charge(self, card: Card, *, label: str | None = None) -> "LedgerState":
        """Pay for a release. The charge is on disk when this returns, and is never refunded.

        A release without a guarantee costs nothing, and is recorded so that statements mention it.

        Args:
            card: The release's card.
            label: One line of your own, such as who receives the release.
        """
        return pay(self, card, label)


def pay(
    ledger: Ledger, card: Card, label: str | None, origin: "Origin | None" = None
) -> "LedgerState":
    """`Ledger.charge`, which with an `origin` also binds the label to an input and settings."""
    ledger.check(card)
    real = Path(os.path.realpath(ledger.path))
    with sole_writer(real):
        state = _load_for_writing(real).charged(card, label, origin)
        _store(real, state)
    if not card.formal:
        log.warning(
            f"This release has no guarantee, so the budget does not cover it. {ledger.path} only "
            "records it. It may give away what the other releases protect."
        )
    elif unknown := state.unknown_lists:
        log.warning(
            f"{ledger.path} does not say which id lists {unknown:,} of its charges were made "
            "under. Its total holds only if they were the same for every release."
        )
    return state


def strands_epsilon(ledger: Ledger, card: Card) -> bool:
    """`Ledger.check`, with a warning if the release would leave ε that no other could spend."""
    state = ledger.check(card)
    if not (card.formal and state.adds_gaussians):
        return False
    left = state.remaining
    if is_stranded := bool(left.epsilon and not left.delta):
        log.warning(
            f"This release takes all the delta of {ledger.path}. Every further release needs some, "
            f"so the rest, epsilon {_text(left.epsilon)}, could never be spent. To release "
            f"again later, divide this {option('delta')} by the number of releases."
        )
    return is_stranded


def note_copy(ledger: Ledger, token: str | None, copy: "Copy") -> None:
    """Record where the labelled release with this token was saved, for a rerun to find."""

    def noted(entry: Any) -> Any:
        if entry.token != token or entry.origin is None or copy in entry.origin.copies:
            return entry
        return replace(entry, origin=replace(entry.origin, copies=(*entry.origin.copies, copy)))

    real = Path(os.path.realpath(ledger.path))
    with sole_writer(real):
        state = _load_for_writing(real)
        charges, others = tuple(map(noted, state.charges)), tuple(map(noted, state.unguaranteed))
        _store(real, replace(state, charges=charges, unguaranteed=others))


def _refuse_existing(path: PathLike) -> None:
    if os.path.lexists(path):
        raise InputError(
            f"{path} already exists, and replacing a ledger would forget what was spent. "
            "Keep using it, or name a new file."
        )


def _load(path: Path) -> "LedgerState":
    if not path.exists():
        start = spelled("netgame ledger init", "netgame.Ledger.create")
        raise InputError(
            f"There is no ledger at {path}. Check the path, or start one with {start}."
        )
    record = read_json(path)
    with blaming(path):
        return LedgerState.from_record(record)


def _load_for_writing(path: Path) -> "LedgerState":
    if is_stream(path):
        raise InputError(f"{path} is a pipe or device, and cannot keep a charge. Name the file.")
    state = _load(path)
    if path.stat().st_nlink > 1:
        raise InputError(
            f"{path} has hard links, and a charge would reach only one of its names. "
            "Remove the other names, or make them symbolic links."
        )
    if not os.access(path, os.W_OK) or not os.access(path.resolve().parent, os.W_OK | os.X_OK):
        raise InputError(f"{path} or its folder is read-only. Make both writable to charge it.")
    check_output(path)
    return state


def _store(real: Path, state: "LedgerState") -> None:
    write_json(real, state.to_record(), shared=True)
    sync_folders(real.parent)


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
        """The shortest decimals that read back as these floats: 0.1 is one tenth."""
        require_number("epsilon", epsilon, above=0)
        require_number("delta", delta, least=0, below=1)
        return cls(_decimal(epsilon), _decimal(delta))

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(_EXACT.add(self.epsilon, other.epsilon), _EXACT.add(self.delta, other.delta))

    def __sub__(self, other: "Amount") -> "Amount":
        return self + Amount(other.epsilon.copy_negate(), other.delta.copy_negate())

    def __str__(self) -> str:
        return "epsilon {epsilon}, delta {delta}".format(**self.to_record())

    def covers(self, other: "Amount") -> bool:
        """Whether neither part of `other` is larger."""
        return other.epsilon <= self.epsilon and other.delta <= self.delta

    def to_floats(self) -> dict[str, float]:
        """As floats that this amount covers, so that what remains can be spent as printed."""
        return {"epsilon": _float_within(self.epsilon), "delta": _float_within(self.delta)}

    def to_record(self) -> dict[str, str]:
        """As text, which no JSON reader rounds."""
        return {"epsilon": _text(self.epsilon), "delta": _text(self.delta)}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Amount":
        """A budget or a cost that `to_record` wrote."""
        return cls.of(float(record["epsilon"]), float(record["delta"]))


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

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Origin":
        """The origin that `asdict` wrote. What is not text differs when it is written again."""
        copies = [
            Copy(**{name: text and str(text) for name, text in dict(copy).items()})
            for copy in record["copies"]
        ]
        return cls(dict(record["settings"]), str(record["fingerprint"]), tuple(copies))


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One release that a ledger knows of, whether or not it was then written."""

    mechanism: str
    time: str
    label: str | None = None  # the owner's own words; never on the card
    token: str | None = None  # the card's `charge`
    origin: Origin | None = None

    def to_record(self, version: int) -> dict[str, Any]:
        """Its part of a ledger file."""
        origin = self.origin and asdict(self.origin)
        optional = {"label": self.label, "token": self.token, "origin": origin}
        given = {key: value for key, value in optional.items() if value and version > 1}
        return {"mechanism": self.mechanism, "time": self.time} | given

    @staticmethod
    def fields_of(record: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that `Entry.to_record` wrote."""
        fields: dict[str, Any] = {name: str(record[name]) for name in ("mechanism", "time")}
        check_label(label := record.get("label"))
        origin = Origin.from_record(record["origin"]) if "origin" in record else None
        return fields | {"label": label, "token": record.get("token"), "origin": origin}


@dataclass(frozen=True, kw_only=True)
class Charge(Entry):
    """A release with a guarantee, and what it cost."""

    cost: Amount
    id_lists: str | None = None  # the card's; version 1 did not record them
    mu_squared: Decimal | None = None  # what it costs under Gaussian accounting
    threshold_delta: Decimal = Decimal(0)  # and what it takes there of the δ that was set aside

    def to_record(self, version: int) -> dict[str, Any]:
        """Its part of a ledger file."""
        record = self.cost.to_record() | super().to_record(version)
        if version == 1:
            return record
        costs = {"mu_squared": self.mu_squared, "threshold_delta": self.threshold_delta}
        given = {key: _text(cost) for key, cost in costs.items() if cost}
        return record | {"id_lists": self.id_lists} | given

    @classmethod
    def from_record(cls, record: Mapping[str, Any], version: int, accounting: str) -> "Charge":
        """The charge that `to_record` wrote."""
        return cls(
            **cls.fields_of(record),
            cost=Amount.from_record(record),
            id_lists=None if version == 1 else record["id_lists"] and str(record["id_lists"]),
            mu_squared=_positive(record["mu_squared"]) if accounting == "gaussian" else None,
            threshold_delta=_threshold_delta_in(record),
        )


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
                f"{aside} is {_text(self.threshold_delta)}, which leaves too little of the budget "
                "for the noise. Give at most half of delta, and a quarter of epsilon."
            )

    @property
    def spent(self) -> Amount:
        """The sum of the charges. Under Gaussian accounting, their ε at the budget's δ."""
        if self.accounting == "gaussian" and self.charges:
            taken = _threshold_cost(self.thresholds_spent)
            epsilon = _epsilon_spent(self._mu_squared, (self.budget - taken).to_floats()["delta"])
            return Amount(_EXACT.add(_decimal(epsilon), taken.epsilon), self.budget.delta)
        return sum((charge.cost for charge in self.charges), Amount(Decimal(0), Decimal(0)))

    @property
    def remaining(self) -> Amount:
        """The most that one more release may cost; under Gaussian accounting, a Gaussian one."""
        if self.accounting != "gaussian":
            return self.budget - self.spent
        if not self.charges and not self.threshold_delta:
            return self.budget
        rest = _UPWARD.subtract(self._mu_squared, Decimal(self.most_mu_squared)).copy_negate()
        epsilon = _epsilon_spent(rest, float(self.budget.delta)) if rest > 0 else 0.0
        return Amount(_decimal(math.nextafter(epsilon, 0)), self.budget.delta)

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
    def _mu_squared(self) -> Decimal:
        costs = (charge.mu_squared for charge in self.charges if charge.mu_squared)
        return reduce(_UPWARD.add, costs, Decimal(0))

    @property
    def _threshold_limit(self) -> Decimal:
        return min(self.budget.delta / 2, self.budget.epsilon / 4)

    @property
    def _for_noise(self) -> dict[str, float]:
        return (self.budget - _threshold_cost(self.threshold_delta)).to_floats()

    @property
    def _is_within_budget(self) -> bool:
        if self.thresholds_spent > self.threshold_delta:
            return False
        if self.accounting == "gaussian":
            return _fits(self._mu_squared, **self._for_noise)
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
            thresholds = _decimal(card.parameters.get("threshold_delta", 0))
            charge = replace(charge, mu_squared=_mu_squared_of(card), threshold_delta=thresholds)
        after = replace(self, input=card.input, unit=card.unit, charges=(*self.charges, charge))
        if self.adds_gaussians or after.adds_gaussians:
            _require_gaussian(card)
        if charge.threshold_delta and not self.charges and not self.threshold_delta:
            after = after._setting_aside(charge.threshold_delta)
        if after.thresholds_spent > after.threshold_delta:
            raise self._threshold_refusal(charge.threshold_delta)
        if not after._is_within_budget:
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
        return roomy if roomy._is_within_budget else replace(self, threshold_delta=needed)

    def _threshold_refusal(self, needed: Decimal) -> BudgetError | InputError:
        left = _EXACT.subtract(self.threshold_delta, self.thresholds_spent)
        refusal = (
            "This release chooses its items or periods privately, which takes a delta of "
            f"{_text(needed)} beside its Gaussian noise. The ledger has {_text(left)} left for "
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

    def to_record(self, version: int = _VERSION) -> dict[str, Any]:
        """The contents of a ledger file."""
        is_gaussian = self.accounting == "gaussian" and version > 1
        spent = {"mu_squared": _text(self._mu_squared)} if is_gaussian else self.spent.to_record()
        fields: dict[str, Any] = {
            **({"accounting": self.accounting} if is_gaussian else {}),
            "budget": self.budget.to_record(),
            "spent": spent,
            "input": self.input,
            "unit": self.unit,
            "charges": [charge.to_record(version) for charge in self.charges],
        }
        if self.threshold_delta:
            fields["threshold_delta"] = _text(self.threshold_delta)
        if self.unguaranteed:
            fields["unguaranteed"] = [entry.to_record(version) for entry in self.unguaranteed]
        return stamp("ledger", version, fields)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "LedgerState":
        """The state that `to_record` wrote. Anything that does not add up is refused."""
        version = check_stamp(record, "ledger", _VERSION)
        damaged = InputError("The ledger is damaged. Restore it from a copy with every charge.")
        accounting = record.get("accounting", "sum")
        try:
            charges = tuple(
                Charge.from_record(one, version, accounting) for one in record["charges"]
            )
            state = cls(
                Amount.from_record(record["budget"]),
                record["input"],
                record["unit"],
                charges,
                accounting,
                _threshold_delta_in(record),
                tuple(Entry(**Entry.fields_of(one)) for one in record.get("unguaranteed", ())),
            )
            adds_up = state.to_record(version) == record and state._is_within_budget
        except (KeyError, TypeError, ValueError, ArithmeticError):
            raise damaged from None
        named = all(isinstance(name, str) == bool(charges) for name in (state.input, state.unit))
        if not named or not adds_up:
            raise damaged
        return state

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


def _threshold_delta_in(record: Mapping[str, Any]) -> Decimal:
    return _positive(record["threshold_delta"]) if "threshold_delta" in record else Decimal(0)


def _positive(text: str) -> Decimal:
    number = Decimal(text)
    if not number.is_finite() or number <= 0:
        raise ValueError(text)
    return number


def _decimal(number: float) -> Decimal:
    return Decimal(repr(abs(float(number))))


def _float_within(limit: Decimal) -> float:
    nearest = float(limit)
    return nearest if _decimal(nearest) <= limit else math.nextafter(nearest, 0)


def _text(number: Decimal) -> str:
    short = number.normalize(_EXACT)
    return format(short, "f" if -5 < short.adjusted() < 16 else "e")
