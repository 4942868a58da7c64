"""The ledger's file: its format, and charging it one process at a time.

`accounting` decides what a release costs. Amounts are stored as text, which no JSON reader rounds.
"""

import os
from collections.abc import Mapping
from dataclasses import asdict, replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from netgame.errors import InputError, require_number
from netgame.feedback import log
from netgame.io.content import PathLike, blaming
from netgame.io.locks import sole_writer
from netgame.io.saving import check_output, is_stream, sync_folders
from netgame.io.stored import check_stamp, read_json, stamp, write_json
from netgame.notebook import Shown
from netgame.options import option, spelled
from netgame.privacy.accounting import (
    Amount,
    Charge,
    Copy,
    Entry,
    LedgerState,
    Origin,
    as_decimal,
    as_text,
    check_label,
)
from netgame.privacy.card import Card

_VERSION = 3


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
            budget, accounting=accounting, threshold_delta=as_decimal(threshold_delta)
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

    def read(self) -> LedgerState:
        """The budget and its charges. Needs no lock, as the file is only ever replaced whole."""
        return _load(self.path)

    def check(self, card: Card) -> LedgerState:
        """Return or raise what `charge` would now, and change nothing.

        Args:
            card: The release's card.
        """
        return _load_for_writing(self.path).charged(card)

    def charge(self, card: Card, *, label: str | None = None) -> LedgerState:
        """Pay for a release. The charge is on disk when this returns, and is never refunded.

        A release without a guarantee costs nothing, and is recorded so that statements mention it.

        Args:
            card: The release's card.
            label: One line of your own, such as who receives the release.
        """
        return pay(self, card, label)


def pay(ledger: Ledger, card: Card, label: str | None, origin: Origin | None = None) -> LedgerState:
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
            f"so the rest, epsilon {as_text(left.epsilon)}, could never be spent. To release "
            f"again later, divide this {option('delta')} by the number of releases."
        )
    return is_stranded


def note_copy(ledger: Ledger, token: str | None, copy: Copy) -> None:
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


def _load(path: Path) -> LedgerState:
    if not path.exists():
        start = spelled("netgame ledger init", "netgame.Ledger.create")
        raise InputError(
            f"There is no ledger at {path}. Check the path, or start one with {start}."
        )
    record = read_json(path)
    with blaming(path):
        return _state_of(record)


def _load_for_writing(path: Path) -> LedgerState:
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


def _store(real: Path, state: LedgerState) -> None:
    write_json(real, _record_of(state), shared=True)
    sync_folders(real.parent)


def _record_of(state: LedgerState, version: int = _VERSION) -> dict[str, Any]:
    is_gaussian = state.accounting == "gaussian" and version > 1
    spent = {"mu_squared": as_text(state.mu_squared)} if is_gaussian else _texts(state.spent)
    fields: dict[str, Any] = {
        **({"accounting": state.accounting} if is_gaussian else {}),
        "budget": _texts(state.budget),
        "spent": spent,
        "input": state.input,
        "unit": state.unit,
        "charges": [_charge_record(charge, version) for charge in state.charges],
    }
    if state.threshold_delta:
        fields["threshold_delta"] = as_text(state.threshold_delta)
    if state.unguaranteed:
        fields["unguaranteed"] = [_entry_record(entry, version) for entry in state.unguaranteed]
    return stamp("ledger", version, fields)


def _charge_record(charge: Charge, version: int) -> dict[str, Any]:
    record = _texts(charge.cost) | _entry_record(charge, version)
    if version == 1:
        return record
    costs = {"mu_squared": charge.mu_squared, "threshold_delta": charge.threshold_delta}
    given = {key: as_text(cost) for key, cost in costs.items() if cost}
    return record | {"id_lists": charge.id_lists} | given


def _entry_record(entry: Entry, version: int) -> dict[str, Any]:
    origin = entry.origin and asdict(entry.origin)
    optional = {"label": entry.label, "token": entry.token, "origin": origin}
    given = {key: value for key, value in optional.items() if value and version > 1}
    return {"mechanism": entry.mechanism, "time": entry.time} | given


def _texts(amount: Amount) -> dict[str, str]:
    return {"epsilon": as_text(amount.epsilon), "delta": as_text(amount.delta)}


def _state_of(record: Mapping[str, Any]) -> LedgerState:
    """What `_record_of` wrote. Anything that differs when it is written again is refused."""
    version = check_stamp(record, "ledger", _VERSION)
    damaged = InputError("The ledger is damaged. Restore it from a copy with every charge.")
    accounting = record.get("accounting", "sum")
    try:
        state = LedgerState(
            _amount_in(record["budget"]),
            record["input"],
            record["unit"],
            tuple(_charge_in(one, version, accounting) for one in record["charges"]),
            accounting,
            _threshold_delta_in(record),
            tuple(map(_entry_in, record.get("unguaranteed", ()))),
        )
        adds_up = _record_of(state, version) == record and state.is_within_budget
    except (KeyError, TypeError, ValueError, ArithmeticError):
        raise damaged from None
    named = all(isinstance(name, str) == bool(state.charges) for name in (state.input, state.unit))
    if not named or not adds_up:
        raise damaged
    return state


def _charge_in(record: Mapping[str, Any], version: int, accounting: str) -> Charge:
    return Charge(
        **vars(_entry_in(record)),
        cost=_amount_in(record),
        id_lists=None if version == 1 else record["id_lists"] and str(record["id_lists"]),
        mu_squared=_positive(record["mu_squared"]) if accounting == "gaussian" else None,
        threshold_delta=_threshold_delta_in(record),
    )


def _entry_in(record: Mapping[str, Any]) -> Entry:
    mechanism, time = str(record["mechanism"]), str(record["time"])
    check_label(label := record.get("label"))
    origin = _origin_in(record["origin"]) if "origin" in record else None
    return Entry(
        mechanism=mechanism, time=time, label=label, token=record.get("token"), origin=origin
    )


def _origin_in(record: Mapping[str, Any]) -> Origin:
    copies = [
        Copy(**{name: text and str(text) for name, text in dict(copy).items()})
        for copy in record["copies"]
    ]
    return Origin(dict(record["settings"]), str(record["fingerprint"]), tuple(copies))


def _amount_in(record: Mapping[str, Any]) -> Amount:
    return Amount.of(float(record["epsilon"]), float(record["delta"]))


def _threshold_delta_in(record: Mapping[str, Any]) -> Decimal:
    return _positive(record["threshold_delta"]) if "threshold_delta" in record else Decimal(0)


def _positive(text: str) -> Decimal:
    number = Decimal(text)
    if not number.is_finite() or number <= 0:
        raise ValueError(text)
    return number
