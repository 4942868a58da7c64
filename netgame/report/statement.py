"""`write_statement`: the page that an owner signs for some releases, and a `note` for each.

The page puts together the releases' cards, their audits and the budget, and opens with what speaks
against publishing. They must all belong together, which is checked here.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import UndefinedError

from netgame.errors import InputError
from netgame.io.content import PathLike, blaming
from netgame.io.saving import CARD_FILE, atomic_folder, check_output, sha256_of
from netgame.io.stored import check_stamp, read_json, stamp
from netgame.options import option, option_name, spelled
from netgame.privacy.accounting import Amount, LedgerState, now
from netgame.privacy.attacker import bound_of_budget, bound_of_releases
from netgame.privacy.card import Card, correction_of
from netgame.privacy.ledger import Ledger
from netgame.privacy.publish import files_of, read_card, verify_release
from netgame.privacy.registry import is_auditable
from netgame.report.note import WEAK_FROM, Purpose, bound_in_words, purpose_of, recipient_note
from netgame.report.page import percent, render

PAGE_FILE = "statement.html"
_NOTE_FILE = re.compile(r"note(-\d+)?\.txt")
_NEWEST_AUDIT = 1
_CHARGED_WITHIN = timedelta(minutes=5)  # of the card's time, which is taken just before the charge
USES = {
    "recommend": "Training a recommender",
    "totals": "Item totals",
    "rows": "Single users' records",
    "counts": "Counts by keys",
    "times": "When people are active",
}
# Keys that only some kinds of audit have, or that a stored one of an earlier netgame lacks.
_OPTIONAL: dict[str, Any] = dict.fromkeys(
    (
        *("worst", "informed", "most_telling", "presence", "copies", "gate", "grade", "utility"),
        *("picked_out", "linked", "skipped", "large", "releases", "unexamined_columns", "settings"),
        *("reidentified", "has_copies"),
    )
)
_NO_AUDIT: dict[str, Any] = {
    "format": None,
    "leak_found": False,
    "verdict": "No audit was run. The release names no real user, and rests on its guarantee.",
}


def write_statement(
    release: PathLike | Sequence[PathLike],
    audit: PathLike | Sequence[PathLike] | None = None,
    out: PathLike = "statement",
    *,
    ledger: Ledger | None = None,
    source: str | None = None,
    period: str | Sequence[str] | None = None,
    recipient: str | Sequence[str] | None = None,
    planned: bool = False,
) -> dict[str, Any]:
    """Write statement.html for the owner to sign, and a note for each release's recipient.

    Args:
        release: The folder that holds a release and its card, or a list of such folders.
        audit: The folder of an audit of each saved release, in any order. Only a release that names
            no real user can go without, and the statement then says that nothing was measured.
        out: A folder outside the releases', as the page is confidential.
        ledger: The budget that the releases were charged to.
        source: The data that they were made from, in your words.
        period: The time that the data covers: one text for all releases, or one for each.
        recipient: Who gets them, likewise.
        planned: The number of releases, and each one's epsilon, delta and noise, were fixed before
            the first was seen. Otherwise the bound for several rests on the whole budget.

    Returns:
        A record with the "concerns", the "bound" on an attacker, and for each of the "releases"
            its hashes, its note and the uses that it is "useful_for".

    Examples:
        >>> ledger = ng.Ledger.create("budget.json", epsilon=8, delta=1e-5)
        >>> totals = ng.Totals(epsilon=3, delta=1e-6)
        >>> made = ng.release(reviews, totals, ledger=ledger)
        >>> saved = ng.write_release(made, "release")
        >>> record = ng.write_audit(ng.audit_presence(saved, reviews), "audit")
        >>> ng.write_statement("release", "audit", ledger=ledger)["budget"]["remaining"]
        {'epsilon': 5.0, 'delta': 9e-06}
    """
    state = ledger.read() if ledger else None
    parts = _parts(_listed(release), _listed(audit), state, period, recipient)
    (source,) = _texts("source", source, 1)
    inputs = [file for one in parts for file in (one.folder / CARD_FILE, one.audit_file)]
    for name in (PAGE_FILE, *(one.note_file for one in parts)):
        check_output(Path(out, name), *inputs, ledger.path if ledger else None)
    bound = _bound([one.card for one in parts], state, planned)
    releases = [one.to_record() for one in parts]
    objections = _numbered(_said_once(parts, lambda one: _objections(one.audit)))
    others = _numbered(_said_once(parts, _concerns))
    fields = {
        "confidential": True,
        "created": now(),
        "source": source,
        "formal": all(one.card.formal for one in parts),
        "bound": bound,
        "budget": state and _budget(state, parts),
        "concerns": objections + others + _concerns_of_all(parts, bound, state),
        "releases": releases,
    }
    if len(parts) == 1:
        fields |= {key: releases[0][key] for key in ("sha256", "note", "useful_for")}
    record = stamp("statement", 1, fields)
    page = render(
        "statement.html",
        statement=record,
        parts=parts,
        objections=objections,
        unprotected=_said_once(parts, lambda one: [*one.card.not_protected]),
        risks=_said_once(parts, _risks),
        ledger=state,
        attacker=bound and bound_in_words(bound["right"]),
        is_weak=bound and bound["right"] >= WEAK_FROM,
        simulated=all(one.audit.get("simulated") for one in parts),
    )
    earlier = [file.name for file in Path(out).glob("*") if _NOTE_FILE.fullmatch(file.name)]
    with atomic_folder(out, earlier) as scratch:
        (scratch / PAGE_FILE).write_text(page, encoding="utf-8")
        for one in releases:
            (scratch / one["note_file"]).write_text(one["note"], encoding="utf-8")
    return record


@dataclass(frozen=True)
class _Part:
    """One release of a statement, with its audit."""

    number: int | None  # None if it is the only one
    folder: Path
    card: Card
    audit_file: Path | None
    audit: Mapping[str, Any]
    charge: int | None  # its place among the ledger's charges
    period: str | None
    recipient: str | None

    @property
    def name(self) -> str:
        return _printable(str(self.folder))

    @property
    def note_file(self) -> str:
        return f"note-{self.number}.txt" if self.number else "note.txt"

    @property
    def purpose(self) -> Purpose:
        return purpose_of(self.card.to_record())

    def to_record(self) -> dict[str, Any]:
        hashes = {"release": self.card.sha256, "labels": self.card.labels_sha256}
        hashes["card"] = sha256_of(self.folder / CARD_FILE)
        hashes["audit"] = sha256_of(self.audit_file) if self.audit_file else None
        with self.blaming_audit():
            useful_for = _useful_for(self.audit)
        return {
            "folder": self.name,
            "period": self.period,
            "recipient": self.recipient,
            "formal": self.card.formal,
            "charge": self.charge,
            "sha256": hashes,
            "useful_for": useful_for,
            "note": recipient_note(self.card.to_record()),
            "note_file": self.note_file,
        }

    def section(self, earlier: Sequence["_Part"]) -> str:
        """The HTML on what the release holds, and on what its audit found."""
        card = self.card.to_record()
        own = self.purpose, self.card.protects
        alike = (one for one in earlier if (one.purpose, one.card.protects) == own)
        with self.blaming_audit():
            return render(
                "statement_part.html",
                part=self,
                like=next(alike, None),
                card=card,
                audit=_OPTIONAL | dict(self.audit),
                gate=_gate(self.audit),
                correction=correction_of(card),
                uses=uses_of(self.audit),
            )

    @contextmanager
    def blaming_audit(self) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, UndefinedError) as error:
            raise InputError(
                f"{self.audit_file} is damaged ({error}). Run the audit again."
            ) from None


def _parts(
    folders: list[Any], audits: list[Any], state: LedgerState | None, period: Any, recipient: Any
) -> list[_Part]:
    """Each release beside its own audit and its charge."""
    if not folders:
        raise InputError("There is no release to state. Give the folder of at least one.")
    cards = [read_card(_file_in(folder, CARD_FILE, "release")) for folder in folders]
    found = dict(_read_audit(_file_in(one, "audit.json", "audit"), cards) for one in audits)
    if len(found) < len(audits):
        raise InputError("Two of the audits are of the same release. Give one for each.")
    periods, recipients = (
        _texts("period", period, len(cards)),
        _texts("recipient", recipient, len(cards)),
    )
    draws = [card.charge or card for card in cards]  # one draw may be saved in two formats
    parts: list[_Part] = []
    for place, (folder, card) in enumerate(zip(map(Path, folders), cards, strict=True)):
        if (first := draws.index(draws[place])) < place:
            raise InputError(
                f"{folder} holds the same release as {folders[first]}. Give it once, "
                f"and name all who get it in its {option('recipient')}."
            )
        rests_on_guarantee = card.unit == "person" or not is_auditable(card.input, card.mechanism)
        if place not in found and not rests_on_guarantee:
            raise InputError(
                f"A statement reports what an audit found. Audit the release in {folder} with its "
                f"{option('original')}, and give the audit's folder with {option('audit')}."
            )
        verify_release(card, folder / str(card.file))
        taken = [one.charge for one in parts]
        charge = _charge_for(card, state, folder, taken) if state and card.formal else None
        number = place + 1 if len(cards) > 1 else None
        file, audit = found.get(place, (None, _NO_AUDIT))
        parts.append(
            _Part(number, folder, card, file, audit, charge, periods[place], recipients[place])
        )
    return parts


def _said_once(parts: list[_Part], find: Callable[[_Part], list[str]]) -> dict[str, list[str]]:
    """What `find` says of each release, under the releases that it is true of, if several."""
    numbers: dict[str, list[str]] = {}
    for part in parts:
        with part.blaming_audit():
            for sentence in dict.fromkeys(find(part)):
                numbers.setdefault(sentence, []).append(str(part.number))
    grouped: dict[str, list[str]] = {}
    for sentence, (*first, last) in numbers.items():
        which = f"Releases {', '.join(first)} and {last}" if first else f"Release {last}"
        grouped.setdefault(which if len(parts) > 1 else "", []).append(sentence)
    return grouped


def _numbered(grouped: Mapping[str, list[str]]) -> list[str]:
    return [f"{which}: {one}" if which else one for which, own in grouped.items() for one in own]


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return [given] if isinstance(given, str | os.PathLike | int) else list(given)


def _texts(name: str, given: Any, count: int) -> list[str | None]:
    """The owner's words for each of `count` releases."""
    texts: list[str | None] = [_printable(str(text)).strip() or None for text in _listed(given)]
    if len(texts) not in (0, 1, count):
        raise InputError(
            f"{option_name(name)} has {len(texts)} texts. Give one for all releases"
            + (f", or one for each of the {count}, in their order." if count > 1 else ".")
        )
    return texts if len(texts) == count else (texts or [None]) * count


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()


# The one bound on an attacker.


def _bound(cards: list[Card], state: LedgerState | None, planned: bool) -> dict[str, Any] | None:
    """How often an attacker is right at most, and what that rests on. None without a guarantee."""
    if not (formal := [card for card in cards if card.formal]):
        return None
    kinds = {(one.input, one.unit, one.unit != "person" and one.id_lists) for one in formal}
    if len(kinds) > 1 and state is None:  # a ledger has checked its own
        raise InputError(
            "These releases differ in their kind of input, their unit or their id lists, so their "
            "guarantees do not add up to one. Write a statement for each."
        )
    if planned or len(formal) == 1:
        right, basis = bound_of_releases(formal), "releases"
        thresholds = sum(card.parameters.get("threshold_delta", 0) for card in formal)
    elif state is not None:
        right, basis = bound_of_budget(state), "budget"
        thresholds = float(state.most_threshold_delta)
    else:
        raise InputError(
            "Where a release may have been chosen after seeing another, only their budget bounds "
            f"what they show together. Give {option('ledger')}. Or, if the number of releases and "
            f"their settings were fixed before the first was seen, give {option('planned', True)}."
        )
    return {
        "right": right,
        "rests_on": basis,
        "unit": formal[0].unit,
        "threshold_delta": thresholds,
    }


def _concerns_of_all(
    parts: list[_Part], bound: Mapping[str, Any] | None, state: LedgerState | None
) -> list[str]:
    concerns = []
    if bound and bound["right"] >= WEAK_FROM and len(parts) > 1:
        concerns.append(f"Together the guarantees say little: an attacker {bound_in_words(1)}.")
    if bound and state:
        tokens = {one.card.charge for one in parts}
        if count := sum(entry.token not in tokens for entry in state.unguaranteed):
            concerns.append(
                f"Of the ledger's other releases, {count:,} had no guarantee. The bound leaves "
                "those out, and they may give away what it protects."
            )
    return concerns


# What the audit says of the release's uses.


class Use(NamedTuple):
    """One use of a release: its figure, the figure's baseline, and the finding."""

    name: str
    figure: str
    baseline: str
    finding: str


def uses_of(audit: Mapping[str, Any]) -> list[Use]:
    """Each use that an audit measured, beside its baseline."""
    utility, useful, rows = audit.get("utility") or {}, _useful_for(audit), []
    for name, use in (utility.get("uses") or {}).items():
        if use["score"] is None:
            finding = "Not measured"
        elif name in useful:
            finding = "Useful"
        else:
            finding = "Not shown to be useful" if use["score"] > 0 else "Useless"
        rows.append(Use(USES.get(name, name), percent(use["score"]), "0%", finding))
    if not rows and (error := utility.get("item_total_error")) is not None:
        finding = "Not judged" if error < 1 else "No better than publishing zeros"
        rows.append(Use("Error in item totals", percent(error), "100%", finding))
    return rows


def _useful_for(audit: Mapping[str, Any]) -> list[str]:
    """The uses that the audit calls useful, and whose figure is above its baseline."""
    utility = audit.get("utility") or {}
    least_lift, _ = (utility.get("recommender") or {}).get("lift_interval") or (None, None)
    return [
        name
        for name, use in (utility.get("uses") or {}).items()
        if use["useful"]
        and (use["score"] or 0) > 0
        and not (name == "recommend" and least_lift is not None and least_lift <= 0)
    ]


# What speaks against publishing.


def _objections(audit: Mapping[str, Any]) -> list[str]:
    """The findings that speak against publishing at all. They head the page."""
    found, objections = _OPTIONAL | dict(audit), []
    gate, links = _gate(audit), found["linked"]
    if found["reidentified"] and gate is None:  # a gate names it first
        objections.append(
            f"People can be re-identified: an attacker who knows {links['known_records']} records "
            f"of each person links {links['linked']:,} of the {links['rows']:,} pseudonyms."
        )
    if gate is not None and not gate["passed"]:
        opening = "The release failed its audit."
        if gate.get("outcome") == "inconclusive":
            opening = "The audit is inconclusive, so the release has not passed it."
        objections.append(" ".join([opening, *gate["reasons"]]))
    if found["has_copies"]:
        objections.append("Real users' rows were copied into the release. Do not publish it.")
    low = found["presence"]["interval"][0] if found["presence"] else None
    if low is not None and low > found["presence"]["allowed"]:
        objections.append(
            "An attacker can tell who is in the data more often than the guarantee allows. Do not "
            "publish this."
        )
    return objections


def _concerns(part: _Part) -> list[str]:
    """What else speaks against publishing, or is left open, the gravest first."""
    card, audit = part.card, part.audit
    found, concerns = _OPTIONAL | dict(audit), []
    if not card.formal:
        concerns.append("There is no guarantee. The only evidence is what the audit measured.")
    if correction := correction_of(card.to_record()):
        concerns.append(f"The card needs a correction. {correction}")
    if (card.input, card.unit, card.ids) == ("actions", "person", "from input"):
        concerns.append(
            "The list of items was taken from the input. The bound does not hold for a person "
            "who is the only one to have some item: the list may show that they are there."
        )
    if found["leak_found"] and not found["presence"]:
        grade = "" if found["grade"] in (None, "none") else f" It is graded {found['grade']}."
        concerns.append(f"The audit found a leak.{grade}")
    if (found["settings"] or {}).get("quick"):
        concerns.append("The audit was quick. It ran only cheap methods; a full one may find more.")
    if columns := found["unexamined_columns"]:
        concerns.append(f"The audit left these columns unexamined: {', '.join(columns)}.")
    if not (utility := found["utility"]):
        who = "No audit measured its" if audit is _NO_AUDIT else "The audit measured no"
        concerns.append(f"{who} utility, so the release may be useless.")
    elif not _useful_for(audit):
        is_judged = bool(utility.get("uses"))
        reason = "is clearly above its baseline" if is_judged else "was tested against its baseline"
        concerns.append(f"The release was not shown to be useful: no use {reason}.")
    if others := sorted({path.name for path in part.folder.iterdir()} - files_of(card)):
        names = _printable(", ".join(others))
        concerns.append(
            f"The release's folder also holds files that no card or audit covers: {names}."
        )
    return concerns


def _risks(part: _Part) -> list[str]:
    """The risks that remain beyond those on the card."""
    found, risks = _OPTIONAL | dict(part.audit), []
    if found["worst"] and not (found["informed"] and "informed" in found["informed"]["estimators"]):
        risks.append("An attacker who already knows some ties was not tested.")
    if skipped := found["skipped"]:
        risks.append(f"These methods did not run, and might have found more: {', '.join(skipped)}.")
    if found["large"]:
        risks.append("The table is large, so some of the audit's figures are approximate.")
    if picked := found["picked_out"]:
        shares = f"{percent(picked['without_times'][-1])} of users"
        if picked["with_times"]:
            shares += f", and with their days for {percent(picked['with_times'][-1])}"
        known = picked["known_records"][-1]
        risks.append(f"{known} of a user's released records single out their row for {shares}.")
    if links := found["linked"]:
        risks.append(
            f"An attacker who knows {links['known_records']} records of each person links "
            f"{links['linked']:,} of the {links['rows']:,} pseudonyms to them."
        )
    if part.card.parameters.get("pseudonyms"):
        risks.append("Whoever gets the key to the pseudonyms can name every user.")
    return risks


def _gate(audit: Mapping[str, Any]) -> dict[str, Any] | None:
    """An audit's gate, with the title and the reason that one from an earlier netgame lacks."""
    if not (gate := audit.get("gate")):
        return None
    reason = (
        f"At worst {percent(gate['precision'])} of the best guesses are right, and you allow "
        f"{percent(gate['max_precision'])}."
    )
    title = "Within your limit" if gate["passed"] else "Over your limit"
    return {"title": title, "reasons": [reason]} | dict(gate)


# That the release, the audit and the ledger belong together.


def _file_in(folder: PathLike, name: str, command: str) -> Path:
    if not Path(folder, name).is_file():
        raise InputError(
            f"{folder} is not a folder that holds {name}. Give the folder that netgame {command} "
            "wrote."
        )
    return Path(folder, name)


def _read_audit(file: Path, cards: list[Card]) -> tuple[int, tuple[Path, dict[str, Any]]]:
    """Which release an audit read, and was told the same about; and the audit with its record."""
    record = read_json(file)
    if record.get("format") == "netgame.audit-without-ties":
        raise InputError(
            f"{file} was made without the true ties, so it measured no leak that a statement "
            "could report. Audit the release with them, and give that audit."
        )
    if record.get("sample"):
        raise InputError(
            f"{file} is of a sample of the people, which cannot show that a release is safe. Audit "
            "the whole release, and give that audit."
        )
    kind = "presence-audit" if record.get("format") == "netgame.presence-audit" else "audit"
    with blaming(file):
        check_stamp(record, kind, _NEWEST_AUDIT)
    seen = record.get("card")
    if not isinstance(seen, Mapping) or not seen.get("sha256"):
        fault = "was made without a release's card, so it does not say which file it read"
    else:
        fault = "was made of another release: the SHA-256 differs"
        for place, stated in enumerate(card.to_record() for card in cards):
            changed = [key for key in seen if key != "version" and seen[key] != stated.get(key)]
            if not changed:
                return place, (file, record)
            if "sha256" not in changed:
                fault = f'was made with another card for this file: "{changed[0]}" differs'
    how = spelled("this release with its --card", "what write_release or read_release returns")
    raise InputError(f"{file} {fault}. Audit {how}, and give that audit.")


def _budget(state: LedgerState, parts: list[_Part]) -> dict[str, Any]:
    amounts = {"budget": state.budget, "spent": state.spent, "remaining": state.remaining}
    floats = {name: amount.to_floats() for name, amount in amounts.items()}
    charge = parts[0].charge if len(parts) == 1 else None
    return floats | {"accounting": state.accounting, "charge": charge}


def _charge_for(card: Card, state: LedgerState, folder: Path, taken: list[int | None]) -> int:
    """The place of the release's charge. That came before the file, and so holds no hash of it.

    Without a token two releases can match one charge, which has paid for only one of them.
    """
    wanted = card.input, card.unit, card.mechanism, Amount.of(card.epsilon, card.delta)
    for place, charge in enumerate(state.charges):
        if (
            place not in taken
            and (state.input, state.unit, charge.mechanism, charge.cost) == wanted
            and charge.id_lists in (None, card.id_lists)
            and charge.token == card.charge
            and _follows(charge.time, card.created)
        ):
            return place
    raise InputError(
        f"The ledger has no charge with the mechanism, cost and time of {folder}, so its budget "
        "does not cover that release. Give the ledger that was charged, or leave out "
        f"{option_name('ledger')}."
    )


def _follows(charged: str, made: str | None) -> bool:
    try:
        wait = datetime.fromisoformat(charged) - datetime.fromisoformat(str(made))
    except (TypeError, ValueError):
        return False
    return timedelta(0) <= wait <= _CHARGED_WITHIN
