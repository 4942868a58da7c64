"""Reading a release's input so that neighbouring files stay neighbours."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netgame.cli.game_input import load_game, with_rules
from netgame.cli.reading import GraphFlags, TableFlags

if TYPE_CHECKING:
    from netgame.game.quadratic import QuadraticGame

READING_CAVEAT = (
    "How the input file was read, and that it was accepted. The guarantee holds among files that "
    "are read the same way: one odd record can change the header, columns, decimal mark or "
    "spelling of ids that netgame finds."
)


def held_game(
    source: Path,
    benefits: Path | None,
    beta: float | None,
    table: TableFlags,
    graph: GraphFlags,
    users: Any,
) -> "QuadraticGame":
    """The game that the arguments name, with all ties among the public `users`, and its origin."""
    game = load_game(source, benefits, beta, table, graph, users)
    if benefits is not None:
        return _with_origin(_with_origin(game, source), benefits)
    if users is None or users.isin(game.benefits.users).all():
        return game
    return _with_listed_users(game, source, users)


def _with_origin(game: "QuadraticGame", file: Path) -> "QuadraticGame":
    """A game keeps its origin and its rules when its folder's files are named one by one."""
    from netgame.io.json_files import read_json
    from netgame.privacy.procedure import FROM_BEHAVIOUR
    from netgame.workflows.game_folder import GAME_FILES, RECORD

    file = file.resolve()
    if file.name in GAME_FILES and file.with_name(RECORD).is_file():
        record = read_json(file.with_name(RECORD))
        rules = {rule: bool(record.get(rule)) for rule in ("non_negative", "row_normalised")}
        game = with_rules(game, **rules)
        if record.get("origin") in FROM_BEHAVIOUR:
            return replace(game, origin=record["origin"], transform=record.get("transform", "none"))
    return game


def _with_listed_users(game: "QuadraticGame", folder: Path, users: Any) -> "QuadraticGame":
    """Otherwise a user whose only benefit is taken out would lose all of their ties as well."""
    from netgame.io.graphs import read_graph
    from netgame.privacy.public_ids import actions_on, graph_on
    from netgame.workflows.game_folder import GRAPH

    ties = graph_on(read_graph(folder / GRAPH, symmetrise=None, layout="edges"), users)
    return replace(game, graph=ties, benefits=actions_on(game.benefits, users, game.benefits.items))
