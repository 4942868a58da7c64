"""The flags for reading tables, graphs and games, declared once for every command.

@with_reading_flags
def audit(actions: Path, truth: Path, *, table: TableFlags, graph: GraphFlags) -> None:
    behaviour = table.read(actions)
    ties = graph.read(truth).aligned(behaviour.users)
"""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import typer

from netgame.cli.console import progress_bars
from netgame.cli.flags import refuse_flags
from netgame.errors import InputError, TooLargeError, require_number
from netgame.feedback import log
from netgame.options import words_for

if TYPE_CHECKING:
    import pandas as pd

    from netgame.data.graph import Graph
    from netgame.data.parts import SplitRecords
    from netgame.data.records import Records
    from netgame.data.table import Actions
    from netgame.game.game import QuadraticGame
    from netgame.io.cells import Hints

_AUDIT_BYTES_PER_RECORD = 550  # at the peak of a full audit

Decimal = Literal["point", "comma"] | None
Quotes = Literal["line", "multiline"] | None


def _encoding(part: str) -> Any:
    return typer.Option(metavar="NAME", help=f"The {part}'s text encoding, such as utf-8.")


def _delimiter(part: str) -> Any:
    text = f"Between the {part}'s cells: comma, tab, semicolon, pipe, space or double-colon."
    return typer.Option(metavar="NAME", help=text)


def _skip_rows(part: str) -> Any:
    return typer.Option(metavar="N", help=f"Title rows above the {part}; blank ones do not count.")


def _quotes(part: str) -> Any:
    return typer.Option(
        help=f"Each line of the {part} is a row, or a quoted cell may have several."
    )


@dataclass(frozen=True)
class Flags:
    """A group of flags that a command takes as one parameter."""

    def as_settings(self) -> dict[str, Any]:
        """The values that are set, by their flags' names."""
        return {
            flag.name.replace("_", "-"): value
            for flag in fields(self)
            if (value := getattr(self, flag.name)) not in (None, flag.default)
        }

    def as_words(self) -> list[str]:
        """The arguments that would set these values."""
        return words_for(self.as_settings())

    def settled(self, data: Any) -> Self:
        """These flags, and those that read `data`'s file as it was read, but without a guess."""
        used, guessed = data.provenance.reading.choices, set(data.provenance.reading.guessed)
        if guessed & {"columns", "header"}:
            guessed |= {"columns", "header", "layout", "time"}
        if "header" in guessed and not used.get("header"):
            guessed.add("delimiter")
        if "columns" in used:  # which implies the layout
            guessed.discard("layout")
        names = {flag.name.removeprefix("graph_"): flag.name for flag in fields(self)}
        found = {names[key]: used[key] for key in guessed & names.keys() & used.keys()}
        unset = {name: value for name, value in found.items() if getattr(self, name) is None}
        return replace(self, **unset)


@dataclass(frozen=True)
class TableFlags(Flags):
    """How to read a behaviour or benefits table."""

    columns: Annotated[
        str | None,
        typer.Option(
            metavar="USER,ITEM[,VALUE]", help="The table's columns, by name or by position from 1."
        ),
    ] = None
    repeats: Annotated[
        Literal["mean", "sum", "max", "min"],
        typer.Option(help="How to merge several records of one user and item."),
    ] = "mean"
    layout: Annotated[
        Literal["long", "wide", "matrix", "lists"] | None,
        typer.Option(
            help="What a row holds: a record (long), an id and values (wide), values only "
            "(matrix), or an id and items (lists)."
        ),
    ] = None
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether the table has a header.")
    ] = None
    decimal: Annotated[Decimal, typer.Option(help="The table's decimal mark.")] = None
    encoding: Annotated[str | None, _encoding("table")] = None
    delimiter: Annotated[str | None, _delimiter("table")] = None
    skip_rows: Annotated[int | None, _skip_rows("table")] = None
    quotes: Annotated[Quotes, _quotes("table")] = None
    time: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column of times, by name or position, or none."),
    ] = None
    time_format: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT", help="The format of the times, such as %d/%m/%Y, or s, ms or excel."
        ),
    ] = None

    def read(self, path: Path, **how: Any) -> "Actions":
        """The table in `path`. `how` has further keywords of `Hints`."""
        from netgame.io.tables import load_actions

        return load_actions(path, _hints(self, **how), self.repeats)

    def read_records(self, path: Path, **how: Any) -> "Records":
        """The records in `path`, with repeats kept."""
        from netgame.io.tables import load_records

        return load_records(path, _hints(self, **how))

    def read_split(
        self, path: Path, check: "Callable[[Records], None] | None", **how: Any
    ) -> "Records | SplitRecords":
        """The same under a guarantee, in parts on disk if they are too many for one."""
        from netgame.io.split import load_split

        with progress_bars() as progress:
            return load_split(path, _hints(self, **how), progress, check)

    def read_or_sample(
        self, path: Path, room: int, ties: "Graph | None", seed: int, **how: Any
    ) -> "Actions | Records":
        """As `read_logged`; or `room` records of some people, if all are too many to audit."""
        from netgame.data.records import Records
        from netgame.io.sample import load_sample
        from netgame.limits import memory_budget

        most = int(memory_budget() / _AUDIT_BYTES_PER_RECORD)
        with suppress(TooLargeError):
            whole = self.read_logged(path, **how)
            if not isinstance(whole, Records) or len(whole) <= most:
                return whole
            del whole
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise TooLargeError(
                f"{path} is too large to audit whole, and a pipe cannot be read again for a "
                "sample. Save it as a file, and give that."
            )
        with progress_bars() as progress:
            hints = _hints(self, wants_times=True, **how)
            return load_sample(path, hints, max(min(room, most // 2), 1), ties, seed, progress)

    def read_logged(self, path: Path, **how: Any) -> "Actions | Records":
        """All that `path` tells: its records with their times, or its table if it has none."""
        from netgame.io.tables import load_logged

        return load_logged(path, _hints(self, wants_times=True, **how), self.repeats)


@dataclass(frozen=True)
class GraphFlags(Flags):
    """How to read a graph."""

    symmetrise: Annotated[
        Literal["max", "mean", "mutual"] | None,
        typer.Option(help="How directed edges become ties."),
    ] = None
    graph_columns: Annotated[
        str | None,
        typer.Option(
            metavar="USER,USER[,WEIGHT]", help="The graph's columns, by name or by position from 1."
        ),
    ] = None
    graph_layout: Annotated[
        Literal["edges", "matrix", "lists"] | None,
        typer.Option(help="An edge list, an adjacency matrix, or adjacency lists."),
    ] = None
    graph_header: Annotated[
        bool | None,
        typer.Option("--graph-header/--no-graph-header", help="Whether the graph has a header."),
    ] = None
    graph_decimal: Annotated[Decimal, typer.Option(help="The graph's decimal mark.")] = None
    graph_encoding: Annotated[str | None, _encoding("graph")] = None
    graph_delimiter: Annotated[str | None, _delimiter("graph")] = None
    graph_skip_rows: Annotated[int | None, _skip_rows("graph")] = None
    graph_quotes: Annotated[Quotes, _quotes("graph")] = None

    def read(self, path: Path, symmetrise: str | None = "max", **how: Any) -> "Graph":
        """The graph in `path`. `symmetrise` yields to the flag; `how` has keywords of `Hints`."""
        from netgame.io.graphs import load_graph

        hints = _hints(self, **how)
        # Under a guarantee, one tie whose directions disagree must not stop a release.
        return load_graph(path, hints, self.symmetrise or ("max" if hints.strict else symmetrise))

    def read_network(
        self, path: Path, symmetrise: str | None, *, directed: bool, averaged: bool
    ) -> Any:
        """A game's network, which may be directed. The rest is as in `load_network`."""
        from netgame.game.folder import is_directed_game
        from netgame.io.graphs import load_network

        if self.symmetrise:
            refuse_flags("with --symmetrise", directed=directed)
            return self.read(path)
        if (stored := is_directed_game(path)) is not None:
            refuse_flags("to a game whose ties are mutual", directed=directed and not stored)
            directed = stored
        hints = _hints(self)
        return load_network(path, hints, symmetrise, directed=directed, averaged=averaged)


@dataclass(frozen=True)
class ListFlags(Flags):
    """How to read a ranked list of pairs."""

    columns: Annotated[
        str | None,
        typer.Option(
            metavar="USER,USER[,SCORE]", help="The list's columns, by name or by position from 1."
        ),
    ] = None
    header: Annotated[bool | None, typer.Option(help="Whether the list has a header.")] = None
    decimal: Annotated[Decimal, typer.Option(help="The list's decimal mark.")] = None
    encoding: Annotated[str | None, _encoding("list")] = None
    delimiter: Annotated[str | None, _delimiter("list")] = None
    skip_rows: Annotated[int | None, _skip_rows("list")] = None
    quotes: Annotated[Quotes, _quotes("list")] = None

    def read(self, path: Path, ascending: bool | None) -> "pd.DataFrame":
        """The list in `path`."""
        from netgame.io.graphs import load_ranking

        return load_ranking(path, _hints(self), ascending)


def _hints(flags: Flags, **more: Any) -> "Hints":
    from netgame.io.cells import Hints

    told = {name.removeprefix("graph_"): value for name, value in asdict(flags).items()}
    told = {name: value for name, value in told.items() if name not in ("repeats", "symmetrise")}
    return Hints(**told | more, for_graph=isinstance(flags, GraphFlags))


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer a command's `Flags` parameters as their separate flags."""
    own = inspect.signature(command, eval_str=True).parameters.values()
    groups = {p.name: p.annotation for p in own if p.annotation in Flags.__subclasses__()}
    parameters = [parameter for parameter in own if parameter.name not in groups] + [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for group in groups.values()
        for parameter in inspect.signature(group).parameters.values()
    ]

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        flags = {
            name: group(**{flag.name: given.pop(flag.name) for flag in fields(group)})
            for name, group in groups.items()
        }
        command(**given, **flags)

    vars(gathered)["__signature__"] = inspect.Signature(parameters)
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return gathered


# How every command takes a game: as `GRAPH BENEFITS --beta X`, or as a game folder.

GameSource = Annotated[
    Path, typer.Argument(metavar="GRAPH", help="The ties, or a game folder on its own.")
]
BenefitsFile = Annotated[
    Path | None, typer.Argument(metavar="[BENEFITS]", help="A table of users × games.")
]
Beta = Annotated[
    float | None,
    typer.Option(help="The peer effect; negative for substitutes. Replaces a folder's own."),
]
NonNegative = Annotated[bool, typer.Option("--non-negative", help="Allow no action below zero.")]
Directed = Annotated[
    bool, typer.Option("--directed", help="Ties are one-way: a source responds to its target.")
]
RowNormalise = Annotated[
    bool, typer.Option("--row-normalise", help="Users respond to their friends' average.")
]


def with_rules(game: "QuadraticGame", **rules: bool) -> "QuadraticGame":
    """The game with the rules that flags add to a folder's own."""
    added: dict[str, Any] = {name: True for name, wanted in rules.items() if wanted}
    return replace(game, **added) if added else game


def game_files(source: Path, benefits: Path | None) -> list[Path]:
    """The files that `load_game` reads, which no output may replace."""
    from netgame.game.folder import GAME_FILES

    if source.is_dir():
        return [source / name for name in GAME_FILES]
    return [source, benefits] if benefits else [source]


def check_game_arguments(
    source: Path, benefits: Path | None, beta: float | None, needs_benefits: bool = True
) -> None:
    """Refuse arguments that name neither a game folder nor a whole game."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    if beta is not None:
        require_number("beta", beta)
    if source.is_dir():
        if benefits is not None:
            raise InputError(f"A game folder holds its own benefits. Leave out {benefits}.")
    elif (lacks_benefits := needs_benefits and benefits is None) or beta is None:
        missing = "BENEFITS" if lacks_benefits else "--beta"
        usage = "GRAPH BENEFITS" if needs_benefits else "GRAPH [BENEFITS]"
        raise InputError(f"{missing} is missing. Give {usage} --beta X, or a game folder.")


def load_game(
    source: Path,
    benefits: Path | None,
    beta: float | None,
    table: TableFlags,
    graph: GraphFlags,
    without_benefits: "Callable[[Any, float], QuadraticGame] | None" = None,
    /,
    *,
    directed: bool,
    non_negative: bool,
    row_normalise: bool,
) -> "QuadraticGame":
    """The game that a command's arguments name. Flags add rules to a folder's own.

    `without_benefits` makes the game from a graph and a beta, for a command that needs no more.
    """
    from netgame.game.folder import read_game
    from netgame.game.game import QuadraticGame

    check_game_arguments(source, benefits, beta, needs_benefits=not without_benefits)
    if source.is_dir() or beta is None:
        refuse_flags("to a game folder", **_given(table), **_given(graph))
        game = read_game(source)
        refuse_flags("to a game whose ties are mutual", directed=directed and not game.directed)
        game = game if beta is None else replace(game, beta=beta)
    else:
        values = benefits and table.read(benefits)
        # Weights that differ by direction would change the equilibrium, so the user must choose.
        ties = graph.read_network(source, None, directed=directed, averaged=row_normalise)
        if values is None and without_benefits:
            refuse_flags("without BENEFITS", **_given(table))
            game = without_benefits(ties, beta)
        else:
            game = QuadraticGame(ties, values, beta)
    return with_rules(game, non_negative=non_negative, row_normalised=row_normalise)


def _given(flags: TableFlags | GraphFlags) -> dict[str, bool]:
    return {flag.name: getattr(flags, flag.name) != flag.default for flag in fields(flags)}


def with_ids(inputs: list[Any], ids: Path | None, positional: bool) -> list[Any]:
    """The tables and graphs of a command, with `--ids` or `--positional` on the bare matrices."""
    from netgame.io.ids import read_ids

    is_bare = [getattr(one, "positional", False) for one in inputs]
    if (ids or positional) and not any(is_bare):
        raise InputError("--ids and --positional apply only to a bare matrix. Leave them out.")
    if ids is not None and positional:
        raise InputError("--ids and --positional contradict each other. Give one.")
    if any(is_bare) and ids is None and not positional:
        raise InputError(
            "A bare matrix has no user ids, and matching 0, 1, 2, … against real ids would show "
            "a false 'no leak'. Give --ids FILE, or --positional if the ids are the row numbers."
        )
    if positional:
        _require_row_numbers([one for one in inputs if one is not None])
    names = {} if ids is None else {"users": read_ids(ids, keep_order=True)}
    return [
        replace(one, positional=False, **names) if bare else one
        for one, bare in zip(inputs, is_bare, strict=True)
    ]


def _require_row_numbers(inputs: list[Any]) -> None:
    """Refuse ids that would match a bare matrix's 0, 1, 2, … without meaning its rows."""
    from netgame.data.ids import is_off_by_one

    for bare, named in permutations(inputs, 2):
        if getattr(bare, "positional", False) and not getattr(named, "positional", False):
            count, file_order = len(bare.users), named.file_order and named.file_order.rows
            if is_off_by_one(bare.users, named.users):
                raise InputError(
                    f"--positional numbers the matrix's users from 0 to {count - 1:,}, and the "
                    f"other file's run from 1 to {count:,}. Give --ids FILE, with each row's id."
                )
            if file_order is not None and len(file_order) == count:
                raise InputError(
                    "The matrix could follow the other file's row order or its ids, which are "
                    "out of order. Give --ids FILE, with the id of each row."
                )
            if "0" not in named.users:
                log.warning("The matrix's users count from 0, and the other file has no user 0.")
