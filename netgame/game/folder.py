"""Folders that hold a game or a simulated platform. Each is written whole or not at all."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from netgame.data.graph import DirectedGraph, Graph
from netgame.data.table import Actions
from netgame.errors import InputError
from netgame.feedback import Progress, log, one_line
from netgame.game.game import QuadraticGame
from netgame.io.cells import Hints
from netgame.io.content import PathLike, blaming
from netgame.io.graphs import read_directed_graph, read_graph
from netgame.io.saving import atomic_folder, check_output
from netgame.io.stored import read_json, stamp, write_json
from netgame.io.tables import load_actions
from netgame.io.write import write_actions, write_graph, write_records
from netgame.notebook import notebook_progress
from netgame.options import spelled

if TYPE_CHECKING:
    from netgame.game.platform import Platform

RECORD, GRAPH, BENEFITS, ACTIONS = "game.json", "graph.csv", "benefits.csv", "actions.csv"
GAME_FILES = (RECORD, GRAPH, BENEFITS)
_PLATFORM_RECORD, _FRIENDS = "platform.json", "friends.csv"
_ASSUMPTIONS = {"sign": "the sign", "benefits": "the benefit model", "ties": "the number of ties"}


def write_game(
    game: QuadraticGame,
    folder: PathLike,
    actions: Actions | None = None,
    *,
    progress: Progress = notebook_progress,
) -> None:
    """Write a game folder: graph.csv, benefits.csv and game.json.

    Args:
        game: The game.
        folder: Where they go. An earlier game there is replaced, and its actions.csv goes with it.
        actions: The game's actions, for actions.csv.
        progress: Called with a task's name, the steps done and the steps in all.

    Examples:
        >>> ng.write_game(game, "game", actions)
        >>> ng.is_nash(game, ng.read_actions("game/actions.csv"))
        True
    """
    check_game_output(folder)
    with atomic_folder(folder, outdates=[ACTIONS]) as scratch:
        write_json(scratch / RECORD, game.to_record())
        write_graph(game.graph, scratch / GRAPH)
        write_actions(game.benefits, scratch / BENEFITS, progress=progress)
        if actions is not None:
            write_actions(actions, scratch / ACTIONS, progress=progress)


def read_game(folder: PathLike) -> QuadraticGame:
    """Read a game folder. If its game was learned, a warning says what was assumed.

    Args:
        folder: As `write_game` or a command wrote it.

    Returns:
        The game.

    Examples:
        >>> ng.write_game(game, "game")
        >>> ng.read_game("game").beta == game.beta
        True
    """
    require_game_folder(folder)
    file = Path(folder, GRAPH)
    graph: Graph | DirectedGraph
    if is_directed_game(file):
        graph = read_directed_graph(file, layout="edges")
    else:
        graph = read_graph(file, layout="edges", symmetrise=None)
    benefits = load_actions(Path(folder, BENEFITS), Hints(usually_wide=True), "mean")
    return folder_game(folder, graph, benefits)


def write_platform(
    platform: "Platform", folder: PathLike, settings: Mapping[str, object] | None = None
) -> None:
    """Write actions.csv, friends.csv, and platform.json to say that they are simulated.

    Args:
        platform: From `simulate_platform`.
        folder: Where they go. Only an earlier platform's files are replaced.
        settings: Further keys for platform.json.

    Examples:
        >>> ng.write_platform(site, "site")
        >>> ng.read_actions("site/actions.csv").shape
        (60, 300)
    """
    check_platform_output(folder)
    with atomic_folder(folder) as scratch:
        record = stamp("platform", 1, {"origin": "simulated", **(settings or {})})
        write_json(scratch / _PLATFORM_RECORD, record)
        write_records(platform.records or platform.actions.as_records(), scratch / ACTIONS)
        write_graph(platform.graph, scratch / _FRIENDS)


def require_game_folder(folder: PathLike) -> None:
    """Refuse a folder that lacks one of a game's files."""
    if missing := [name for name in GAME_FILES if not Path(folder, name).is_file()]:
        writer = spelled("simulate or learn --game-out", "write_game")
        raise InputError(
            f"{folder} is not a game folder: there is no {Path(folder, missing[0])}. Give a "
            f"folder that {writer} wrote."
        )


def folder_game(folder: PathLike, graph: Graph | DirectedGraph, benefits: Actions) -> QuadraticGame:
    """The game on this graph and these benefits, with the rest from the folder's record."""
    record = read_json(Path(folder, RECORD))
    with blaming(Path(folder, RECORD)):
        game = QuadraticGame.from_record(record, graph, benefits)
    if game.assumed:
        log.warning(f"{folder} holds a learned game. {describe_assumed(game.assumed)}")
    elif record["origin"] == "learned" and "assumed" not in record:
        log.warning(
            f"{folder} holds a learned game, and does not say what was assumed. Its beta, the sign "
            "and the benefit model may be settings, and not findings."
        )
    return game


def describe_assumed(assumed: Mapping[str, object]) -> str:
    """A game's `assumed`, in a sentence."""
    parts = []
    for name, value in assumed.items():
        shown = f"{value:.4g}" if isinstance(value, float) else value
        parts.append(one_line(f"{_ASSUMPTIONS.get(name, name)} ({shown})"))
    return f"Assumed, and not found in the table: {', '.join(parts)}. Results depend on these."


def is_directed_game(source: Path) -> bool | None:
    """Whether the game with this folder or this graph.csv is directed. None if there is none."""
    with suppress(InputError, OSError):
        named = source / GRAPH if source.is_dir() else source
        for file in (named, named.resolve()):
            if file.name == GRAPH and (record := file.with_name(RECORD)).is_file():
                return read_json(record).get("directed") is True
    return None


def graph_to_fit(source: Path) -> tuple[Path, bool]:
    """(the graph's file, whether its game is row-normalised)."""
    if not source.is_dir():
        return source, False
    require_game_folder(source)
    return source / GRAPH, read_json(source / RECORD).get("row_normalised") is True


def check_game_output(folder: PathLike, *inputs: PathLike | None) -> None:
    """Refuse, before long work, a folder where a game would replace `inputs` or other data."""
    _check_folder(folder, RECORD, [GRAPH, BENEFITS, ACTIONS], inputs)


def check_platform_output(folder: PathLike) -> None:
    """Refuse, before long work, a folder where a platform would replace other data."""
    _check_folder(folder, _PLATFORM_RECORD, [ACTIONS, _FRIENDS, RECORD], ())


def _check_folder(
    folder: PathLike, record: str, names: Sequence[str], inputs: Sequence[PathLike | None]
) -> None:
    """Files of these names may be replaced only beside the `record` that netgame wrote."""
    check_output(folder, *inputs, folder=True)
    for name in (record, *names):
        check_output(Path(folder, name), *inputs)
        if Path(folder, name).exists() and not Path(folder, record).exists():
            raise InputError(
                f"{folder} holds {name} but no {record}, so that file belongs to something else "
                "and would be lost. Name another folder."
            )
