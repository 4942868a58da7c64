"""`netgame fit`: the peer effect, from a known network."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.flags import ActionsFile, Json, Transform, path_option, require_distinct
from netgame.cli.reading import Directed, GraphFlags, RowNormalise, TableFlags, with_reading_flags
from netgame.errors import InputError
from netgame.feedback import one_line

_LABELS = {
    "contextual": "friends' {term}",
    "direct": "direct effect of {term}",
    "indirect": "indirect effect of {term}",
    "total": "total effect of {term}",
}
_TITLES = {
    "estimate": "estimate",
    "standard_error": "std. error",
    "z": "z",
    "p_value": "p",
    "low": "95% from",
    "high": "to",
}


@with_reading_flags
def fit(
    actions: ActionsFile,
    network: Annotated[
        Path, typer.Argument(metavar="GRAPH", help="The known ties, or a game folder.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Folder for the fitted game.")],
    covariates: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Numeric covariates, with a row for each user."),
    ] = None,
    effects: Annotated[
        Literal["none", "user", "item", "both"] | None,
        typer.Option(help="The fixed effects; by default, all that can be estimated."),
    ] = None,
    method: Annotated[
        Literal["gmm", "ml", "2sls"] | None,
        typer.Option(
            help="GMM, maximum likelihood or two-stage least squares; by default, what suits the "
            "input."
        ),
    ] = None,
    groups: Annotated[
        Path | None, path_option("Each user's id and group, for group fixed effects.")
    ] = None,
    contextual: Annotated[
        bool, typer.Option("--contextual", help="Add contextual effects: friends' covariates.")
    ] = False,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Cluster the standard errors by group.")
    ] = False,
    equal_variance: Annotated[
        bool,
        typer.Option("--equal-variance", help="Assume that all errors have the same variance."),
    ] = False,
    table_out: Annotated[Path | None, path_option("CSV of the coefficients and effects.")] = None,
    directed: Directed = False,
    row_normalise: RowNormalise = False,
    transform: Transform = None,
    card: Annotated[
        Path | None, path_option("A release's card, if it is not beside the release.")
    ] = None,
    as_json: Json = False,
    *,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Estimate the peer effect on a known network.

    \b
    Examples:
      netgame fit plays.csv friends.csv --transform log1p --out game
      netgame fit grades.csv friends.csv --covariates pupils.csv --row-normalise --out game
      netgame fit grades.csv named.csv --directed --covariates pupils.csv --contextual \\
          --groups classes.csv --cluster --table-out table.csv --out game
    """
    from netgame.game.folder import ACTIONS, GAME_FILES, check_game_output, graph_to_fit, write_game
    from netgame.io.node_tables import read_groups
    from netgame.io.saving import check_output
    from netgame.io.tables import read_actions
    from netgame.io.write import check_suffix, write_frame
    from netgame.privacy.publish import read_card
    from netgame.privacy.released_fit import (
        card_beside,
        fit_game,
        noise_to_allow_for,
        require_unclipped,
    )

    network, is_row_normalised = graph_to_fit(network)
    card = card or card_beside(actions) or card_beside(network)
    check_game_output(out, actions, network, covariates, groups)
    if table_out:
        check_suffix(table_out)
        check_output(table_out, actions, network, covariates, groups, card)
        require_distinct(table_out, out, *(out / name for name in (*GAME_FILES, ACTIONS)))
    noise = noise_to_allow_for(card, actions, network) if card else 0.0
    behaviour = table.read(actions)
    ties = graph.read_network(network, "max", directed=directed, averaged=True)
    require_unclipped(read_card(card) if card else None, ties)
    traits = read_actions(covariates, layout="wide") if covariates else None
    if traits is not None and traits.positional != behaviour.positional:
        raise InputError("Only one of the actions and the covariates has user ids. Give both ids.")
    found = fit_game(
        behaviour,
        ties,
        covariates=traits,
        effects=effects,
        row_normalised=row_normalise or is_row_normalised,
        transform=transform or "none",
        noise=noise,
        method=method,
        groups=read_groups(groups) if groups else None,
        contextual=contextual,
        cluster=cluster,
        equal_variance=equal_variance,
    )
    with progress_bars() as progress:
        write_game(found.game, out, progress=progress)
    if table_out:
        write_frame(found.table, table_out)
    rules = {key: getattr(found.game, key) for key in ("transform", "row_normalised", "directed")}
    record = found.summary() | rules
    lines = [found.describe(), *_details(record), f"Wrote the fitted game to {out}."]
    if card is None:
        lines.append("This beta comes from the data, so never give it to a release as public.")
    show_result(as_json, record, "\n".join(lines))


def _details(record: dict[str, Any]) -> list[str]:
    lines = [
        "A stable game needs |beta| < {stable_below:.4g}. Plain least squares, which is biased, "
        "gives {least_squares:.4g}.".format(**record)
    ]
    if record["circular"]:
        return [*lines, *_table(record["table"], {"estimate": "estimate"})]
    lines += [*_table(record["table"], _TITLES), f"Standard errors are {record['errors']}."]
    if record["first_stage_f"] is not None:
        lines.append(
            f"The first-stage F of two-stage least squares is {record['first_stage_f']:.3g}."
        )
    return [*lines, record["caution"]]


def _table(rows: list[dict[str, Any]], titles: dict[str, str]) -> list[str]:
    labels = [one_line(_LABELS.get(row["kind"], "{term}").format(**row)) for row in rows]
    width = max(map(len, labels))
    lines = [" " * (width + 2) + "".join(f"{title:>12}" for title in titles.values())]
    for label, row in zip(labels, rows, strict=True):
        lines.append(f"  {label:<{width}}" + "".join(f"{row[key]:>12.4g}" for key in titles))
    return lines
