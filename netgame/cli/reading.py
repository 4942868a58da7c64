"""The flags for reading tables and graphs, declared once for every command.

@with_reading_flags
def audit(actions: ActionsFile, truth: Path, *, table: TableFlags, graph: GraphFlags) -> None:
    behaviour = table.read(actions)
    ties = graph.read(truth).aligned(behaviour.users)
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from netgame.core.actions import Actions
    from netgame.core.graph import Graph
    from netgame.core.records import Records

Decimal = Literal["point", "comma"] | None


@dataclass(frozen=True)
class Flags:
    """A group of flags that a command takes as one parameter."""

    def as_words(self) -> list[str]:
        """The arguments that would set these values."""
        words = []
        for flag in fields(self):
            name, value = flag.name.replace("_", "-"), getattr(self, flag.name)
            if value != flag.default:
                switch = [f"--{name}" if value else f"--no-{name}"]
                words += switch if isinstance(value, bool) else [f"--{name}", str(value)]
        return words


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
        typer.Option(help="How a repeated (user, item) merges."),
    ] = "mean"
    layout: Annotated[
        Literal["long", "wide", "matrix"] | None,
        typer.Option(help="A row is a record, a user's id and values, or values only."),
    ] = None
    header: Annotated[
        bool | None, typer.Option("--header/--no-header", help="Whether the table has a header.")
    ] = None
    decimal: Annotated[Decimal, typer.Option(help="The table's decimal mark.")] = None

    def read(self, path: Path) -> "Actions":
        """The table in `path`."""
        from netgame.io.tables import read_actions

        return read_actions(path, **asdict(self))

    def read_records(self, path: Path) -> "Records":
        """The records in `path`, with repeats kept."""
        from netgame.io.tables import read_records

        hints = {name: value for name, value in asdict(self).items() if name != "repeats"}
        return read_records(path, **hints)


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
        Literal["edges", "matrix"] | None,
        typer.Option(help="An edge list or an adjacency matrix."),
    ] = None
    graph_header: Annotated[
        bool | None,
        typer.Option("--graph-header/--no-graph-header", help="Whether the graph has a header."),
    ] = None
    graph_decimal: Annotated[Decimal, typer.Option(help="The graph's decimal mark.")] = None

    def read(self, path: Path, *, symmetrise: str | None = "max") -> "Graph":
        """The graph in `path`. `symmetrise` applies unless the user gave the flag."""
        from netgame.io.graphs import read_graph

        hints = {name.removeprefix("graph_"): value for name, value in asdict(self).items()}
        return read_graph(path, **{**hints, "symmetrise": self.symmetrise or symmetrise})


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
