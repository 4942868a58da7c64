"""`audit --synthetic`: made-up users from any tool."""

from pathlib import Path

import typer

from netgame.cli.audit_text import describe_synthetic
from netgame.cli.console import INCONCLUSIVE, OVER_THE_LIMIT, progress_bars, show_result
from netgame.cli.flags import refuse_flags
from netgame.cli.reading import GraphFlags, TableFlags
from netgame.errors import InputError


def audit_made_up_users(
    path: Path,
    original: Path | None,
    holdout: Path | None,
    truth: Path | None,
    out: Path,
    table: TableFlags,
    graph: GraphFlags,
    as_json: bool,
    *,
    seed: int = 0,
    **others: object,
) -> None:
    """Exit 4 on copied rows, and 5 if a few look copied. The flags in `others` are refused."""
    from netgame.audit.files import card_beside, released_file
    from netgame.audit.synthetic import audit_synthetic
    from netgame.report.folders import check_report_output, write_audit

    refuse_flags("with --synthetic", **others, repeats=table.as_settings().get("repeats"))
    if original is None or holdout is None:
        raise InputError(
            "--synthetic needs the real users that the tool was trained on as --original, and "
            "other real users, whom it never saw, as --holdout. Split the users at random, and "
            "train the tool on the first part."
        )
    if truth is None:
        refuse_flags("without --truth", **graph.as_settings())
    check_report_output("audit", out, path, original, holdout, truth)
    path = released_file(path)
    made_up = (TableFlags() if card_beside(path) else table).read_logged(path)
    seen, unseen = table.read_logged(original), table.read_logged(holdout)
    ties = graph.read(truth) if truth else None
    with progress_bars() as progress:
        result = audit_synthetic(made_up, seen, unseen, truth=ties, seed=seed, progress=progress)
    record = write_audit(result, out)
    show_result(as_json, record, describe_synthetic(record, out))
    if result.has_copies or result.may_have_copies:
        raise typer.Exit(OVER_THE_LIMIT if result.has_copies else INCONCLUSIVE)
