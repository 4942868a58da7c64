"""`netgame ledger` keeps a privacy budget, and `netgame statement` accounts for releases."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from netgame.cli.console import show_result
from netgame.cli.flags import Json, path_option
from netgame.feedback import one_line
from netgame.privacy.registry import unit_in_words

if TYPE_CHECKING:
    from netgame.privacy.accounting import Entry, LedgerState


ledger = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
LedgerFile = Annotated[Path, typer.Argument(metavar="FILE", help="The ledger, a JSON file.")]


@ledger.callback()
def _ledger() -> None:
    """Keep a privacy budget over several releases.

    \b
    Example:
      netgame ledger init budget.json --epsilon 3 --delta 1e-6
      netgame ledger show budget.json
    """


@ledger.command()
def init(
    file: LedgerFile,
    epsilon: Annotated[float, typer.Option(help="The total epsilon that all releases may spend.")],
    delta: Annotated[
        float, typer.Option(help="The total budget for delta. Gaussian noise needs one above 0.")
    ] = 0,
    accounting: Annotated[
        Literal["sum", "gaussian"],
        typer.Option(
            help="How releases compose: sum adds their epsilons, and gaussian is tighter for "
            "Gaussian noise."
        ),
    ] = "sum",
    threshold_delta: Annotated[
        float,
        typer.Option(
            help="With gaussian: delta to set aside for choosing items or periods; by default a "
            "quarter, if the first release chooses any."
        ),
    ] = 0,
    as_json: Json = False,
) -> None:
    """Start a ledger. An existing file is never replaced.

    \b
    Examples:
      netgame ledger init budget.json --epsilon 3 --delta 1e-6
      netgame ledger init budget.json --epsilon 3 --delta 1e-6 --accounting gaussian
    """
    from netgame.privacy.ledger import Ledger

    made = Ledger.create(
        file, epsilon=epsilon, delta=delta, accounting=accounting, threshold_delta=threshold_delta
    )
    _show(made.read(), as_json)


@ledger.command()
def show(file: LedgerFile, as_json: Json = False) -> None:
    """Print what was spent and what remains. Changes nothing.

    \b
    Example:
      netgame ledger show budget.json --json
    """
    from netgame.privacy.ledger import Ledger

    _show(Ledger(file).read(), as_json)


def _show(state: "LedgerState", as_json: bool) -> None:
    amounts = {"budget": state.budget, "spent": state.spent, "remaining": state.remaining}
    charges = [one.cost.to_floats() | _shown(one) for one in state.charges]
    record = {name: amount.to_floats() for name, amount in amounts.items()}
    lines = [f"{name.capitalize() + ':':<11}{amount}" for name, amount in amounts.items()]
    thresholds = {"budget": float(state.threshold_delta), "spent": float(state.thresholds_spent)}
    if state.accounting == "gaussian":
        lines.append(
            "Gaussian accounting: epsilons do not simply add. What remains is the most that one "
            "more Gaussian release may cost."
        )
    elif state.budget.delta and not charges:
        lines.append("Epsilons add up, and so do deltas: give each release only a part of both.")
    if state.threshold_delta:
        lines.append(
            f"Set aside for choosing items or periods privately: delta {thresholds['budget']:g}, "
            f"of which {thresholds['spent']:g} is spent."
        )
    if charges:
        unit = unit_in_words(str(state.unit), str(state.input))
        lines.append(f"Releases of {state.input} under the unit {unit}:")
        lines += [
            f"  {one.time}  {one.mechanism}  {one.cost}  {one_line(one.label or '')}".rstrip()
            for one in state.charges
        ]
    else:
        lines.append("No charges yet. Make one with netgame release … --ledger FILE.")
    if state.unguaranteed:
        lines.append("Releases with no guarantee, which the budget does not cover:")
        lines += [
            f"  {one.time}  {one.mechanism}  {one_line(one.label or '')}".rstrip()
            for one in state.unguaranteed
        ]
    details: dict[str, object] = {"input": state.input, "unit": state.unit, "charges": charges}
    details |= {"id_lists": state.id_lists, "accounting": state.accounting}
    details |= {"threshold_delta": thresholds, "unguaranteed": [*map(_shown, state.unguaranteed)]}
    show_result(as_json, record | details, "\n".join(lines))


def _shown(entry: "Entry") -> dict[str, str | None]:
    """What may be printed of an entry: never its input's fingerprint."""
    return {"mechanism": entry.mechanism, "time": entry.time, "label": entry.label}


def statement(
    releases: Annotated[
        list[Path], typer.Argument(metavar="RELEASE...", help="Each release's folder.")
    ],
    audit: Annotated[
        list[Path] | None, path_option("A release's audit, made with --card; one for each.", "DIR")
    ] = None,
    ledger: Annotated[
        Path | None, path_option("The ledger that the releases were charged to.")
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="A description of the data that they were made from."),
    ] = None,
    period: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT", help="The time that the data covers. Give it once, or once for each."
        ),
    ] = None,
    recipient: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Who gets the releases. Give it once, or once for each."),
    ] = None,
    planned: Annotated[
        bool,
        typer.Option(
            "--planned",
            help="Declare that the number of releases and their settings were fixed before the "
            "first was seen.",
        ),
    ] = False,
    out: Annotated[
        Path, path_option("Folder for the statement and notes, outside RELEASE.", "DIR")
    ] = Path("statement"),
    as_json: Json = False,
) -> None:
    """Write a page for the owner to sign, and a note for each recipient.

    \b
    Examples:
      netgame statement release --audit audit-after --ledger budget.json
      netgame statement may june --audit audit-may --audit audit-june \\
        --ledger budget.json --source check-ins --period May --period June --recipient Acme
    """
    from netgame.privacy.ledger import Ledger
    from netgame.report.note import bound_in_words
    from netgame.report.statement import PAGE_FILE, write_statement

    record = write_statement(
        releases,
        audit,
        out,
        ledger=Ledger(ledger) if ledger else None,
        source=source,
        period=period,
        recipient=recipient,
        planned=planned,
    )
    lines = [f"Wrote {out / PAGE_FILE}, to sign and keep: it is confidential."]
    lines += [
        f"Wrote {out / one['note_file']}, to send with {one['folder']}: it holds public facts only."
        for one in record["releases"]
    ]
    if bound := record["bound"]:
        basis = "this release" if len(record["releases"]) == 1 else "the releases with a guarantee"
        if bound["rests_on"] == "budget":
            basis = "every release that the budget allows"
        guess = f'between two inputs that differ in one unit "{bound["unit"]}"'
        if bound["unit"] == "person":
            guess = "whether one person's data was used"
        lines.append(
            f"Holding {basis}, an attacker who guesses {guess} "
            f"{bound_in_words(bound['right'])}; a coin gets 50%."
        )
    if record["concerns"]:
        lines += ["Before you sign:", *(f"  - {concern}" for concern in record["concerns"])]
    show_result(as_json, record, "\n".join(lines))
