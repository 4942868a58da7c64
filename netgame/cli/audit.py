"""`netgame audit`: how many true ties can be guessed from a table."""

from pathlib import Path
from typing import Annotated, Any

import typer

from netgame.cli.console import progress_bars, say, show_result
from netgame.cli.options import ActionsFile, Device, Json, Seed, Transform, TruthFile
from netgame.cli.reading import GraphFlags, TableFlags, with_reading_flags
from netgame.cli.roa import CostFlags
from netgame.core.errors import require_number

OVER_THE_LIMIT = 4


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


@with_reading_flags
def audit(
    actions: ActionsFile,
    truth: TruthFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For audit.json and report.html.")],
    card: Annotated[Path | None, _file("The release's card; also verifies its hash.")] = None,
    original: Annotated[Path | None, _file("The table before its release, for utility.")] = None,
    known: Annotated[
        float, typer.Option(help="Share of users whose ties an informed outsider has; 0 skips.")
    ] = 0.2,
    max_precision: Annotated[
        float | None, typer.Option(help="Exit 4 if either worst case is more precise than this.")
    ] = None,
    guesses: Annotated[
        int | None, typer.Option(help="Length of the headline top list; 1000 or the ties.")
    ] = None,
    show_ids: Annotated[bool, typer.Option("--show-ids", help="Name the exposed users.")] = False,
    ids: Annotated[Path | None, _file("The user of each row of a bare matrix, in order.")] = None,
    positional: Annotated[
        bool, typer.Option("--positional", help="A bare matrix's users really are 0, 1, 2, ….")
    ] = False,
    transform: Transform = None,
    seed: Seed = 0,
    device: Device = "auto",
    as_json: Json = False,
    *,
    cost: CostFlags,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Measure how many true ties an outsider could guess from a table or a release.

    With --original, the table flags describe that file, and the release is read as it was written.

    \b
    Examples:
      netgame audit reviews.csv --truth friends.csv --out audit
      netgame audit release/release.csv --card release/card.json --original reviews.csv \\
        --truth friends.csv --max-precision 0.05 --out audit-after
    """
    from netgame.audit.auditing import audit_ties
    from netgame.workflows.audit_files import (
        check_audit_output,
        read_published,
        with_ids,
        write_audit,
    )
    from netgame.workflows.publish import read_card

    if max_precision is not None:
        require_number("--max-precision", max_precision, least=0, most=1)
    costs = cost.costs()
    check_audit_output(out, actions, truth, card, original, ids)
    stated = read_card(card) if card else None
    is_release = card is not None or original is not None
    published = read_published(actions, stated, (TableFlags() if is_release else table).read)
    before = table.read(original) if original else None
    published, ties, before = with_ids([published, graph.read(truth), before], ids, positional)
    with progress_bars() as progress:
        result = audit_ties(
            published,
            ties,
            card=stated,
            original=before,
            known=known,
            transform=transform,
            guesses=guesses,
            costs=costs,
            seed=seed,
            device=device,
            progress=progress,
        )
    files = {"actions": actions, "truth": truth, "card": card, "original": original, "ids": ids}
    options = {"known": known, "guesses": guesses, "transform": transform, "seed": seed}
    words = [*cost.as_words(), *table.as_words(), *graph.as_words(), *["--positional"] * positional]
    is_over = max_precision is not None and result.precision > max_precision
    gate = {"max_precision": max_precision, "precision": result.precision, "passed": not is_over}
    additions = {
        "command": _command(files | options, words),
        "gate": None if max_precision is None else gate,
    }
    record = write_audit(result, out, show_ids=show_ids, additions=additions)
    show_result(as_json, record, _describe(record, out))
    if is_over:
        say(
            f"Precision {result.precision:.3g} is over --max-precision {max_precision:g}.", err=True
        )
        raise typer.Exit(OVER_THE_LIMIT)


def _command(settings: dict[str, Any], words: list[str]) -> str:
    import shlex

    line = ["netgame", "audit", settings.pop("actions")]
    for name, value in settings.items():
        line += [] if value is None else [f"--{name}", value]
    return shlex.join(map(str, [*line, *words, "--out", "audit"]))


def _describe(record: dict[str, Any], out: Path) -> str:
    rows = sorted(record["estimators"].items(), key=lambda row: -row[1]["average_precision"])
    rows += [("worst case", record["worst"]), ("chance", record["chance"])]
    width, top = max(len(name) for name, _ in rows), f"top {record['guesses']:,}"
    lines = [record["verdict"], "", f"{'':{width}}    AUC  avg. precision  {top:>10}"]
    for name, one in rows:
        numbers = f"{one['auc']:.3f}  {one['average_precision']:14.3f}  {one['precision']:10.3f}"
        lines.append(f"{name:{width}}  {numbers}")
    lines.append("")
    if informed := record["informed"]:
        lines.append(
            f"Knowing the ties among {record['known_users']:,} users, an outsider gets "
            f"{informed['precision'] * informed['guesses']:,.0f} of {informed['guesses']:,} "
            "guesses about the others right."
        )
    if record["skipped"]:
        lines.append(f"Not run: {', '.join(record['skipped'])}. The report says why.")
    return "\n".join(
        [*lines, f"Wrote {out / 'report.html'} and audit.json. Both are confidential."]
    )
