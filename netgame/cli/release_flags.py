"""The flags of the three `release` commands, and `--settings`, which reads them from a file."""

import datetime
import difflib
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from types import UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import typer

from netgame.cli.flags import path_option, with_options
from netgame.cli.reading import Flags
from netgame.errors import InputError, require_choice
from netgame.options import Option
from netgame.privacy.registry import BY_KEYS, DELTA, ON_VALUES, TIME_STEP, offered

if TYPE_CHECKING:
    from netgame.privacy.id_lists import ItemTable

_WANTED = {bool: "true or false, without quotes", int: "a whole number", float: "a number"}

ItemsFile = Annotated[Path | None, path_option("The public item ids, one a line.")]


def use_settings(ctx: typer.Context, path: Path | None) -> Path | None:
    """The callback of --settings. The file's flags become defaults, so the command line wins."""
    if path is None:
        return None
    from netgame.io.stored import read_settings

    flags = {one.opts[0][2:]: one for one in ctx.command.params if one.opts[0].startswith("--")}
    del flags["settings"]
    kinds = get_type_hints(ctx.command.callback)
    defaults: dict[str, Any] = {}
    for key, value in read_settings(path).items():
        flag = flags.get(key.lstrip("-").replace("_", "-").lower())
        if flag is None:
            raise InputError(f"{path}: {_unknown(key, value, list(flags), ctx.command_path)}")
        if flag.name in defaults:
            raise InputError(f"{path}: {flag.opts[0][2:]} is given twice. Keep one.")
        defaults[str(flag.name)] = _checked(flag.opts[0][2:], kinds[str(flag.name)], value, path)
    ctx.default_map = defaults
    return path


def _unknown(key: str, value: object, known: list[str], command: str) -> str:
    if isinstance(value, dict):
        return f"[{key}] is a section, and settings have none. Remove that line, and keep its keys."
    near = difflib.get_close_matches(key.replace("_", "-"), known, n=1)
    fix = f"Did you mean {near[0]}?" if near else "Remove it."
    return f"{key!r} is no flag of {command}. {fix} The keys are the flags of --help, without --."


def _checked(name: str, kind: Any, value: Any, path: Path) -> Any:
    """The value as the command line would have it. A file's path starts from the settings' own."""
    if get_origin(kind) in (Union, UnionType):
        kind = get_args(kind)[0]
    where = f"{path}: {name} is {value!r}."
    if isinstance(value, list) and (name.endswith("columns") or name == "by"):
        value = ",".join(map(str, value))
    if isinstance(value, datetime.date) and name.endswith("-day"):
        value = str(value)
    if (kind is bool) != isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{where} Give {_WANTED.get(kind, 'one text in quotes')}.")
    if value == "":
        raise InputError(f"{where} Give it a value, or remove that line.")
    if kind is bool:
        return value
    if get_origin(kind) is Literal:
        require_choice(f"{path}: {name}", value, get_args(kind))
    elif kind is Path:
        return path.parent / os.path.expanduser(str(value))  # noqa: PTH111  # Path's may raise
    else:
        try:
            kind(str(value))
        except ValueError:
            raise InputError(f"{where} Give {_WANTED[kind]}.") from None
    return str(value)


@dataclass(frozen=True)
class ReleaseFlags(Flags):
    """What every release takes."""

    out: Annotated[Path | None, path_option("Folder for the release and its card.", "DIR")] = None
    mechanism: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the mechanisms listed below.")
    ] = None
    unit: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The unit of privacy: what the guarantee hides."),
    ] = None
    epsilon: Annotated[
        float | None,
        typer.Option(metavar="X", help="The epsilon of differential privacy; smaller is stronger."),
    ] = None
    delta: Annotated[float | None, typer.Option(metavar="X", help=DELTA.help)] = None
    ledger: Annotated[Path | None, path_option("The ledger whose privacy budget is charged.")] = (
        None
    )
    label: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="The release's name in the ledger. Rerunning it under that name costs no budget.",
        ),
    ] = None
    users: Annotated[Path | None, path_option("The public user ids, one a line.")] = None
    ids_are_public: Annotated[
        bool, typer.Option("--ids-are-public", help="Declare that every id in the input is public.")
    ] = False
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Compare the mechanisms; spend and write nothing.")
    ] = False
    settings: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A TOML file of these flags, as tradeoff writes it. The command line overrides "
            "it.",
            callback=use_settings,
            is_eager=True,
        ),
    ] = None
    pseudonyms: Annotated[
        bool, typer.Option("--pseudonyms", help="Give the users random names.")
    ] = False
    key: Annotated[
        Path | None, path_option("Where to save who has which pseudonym; by default beside --out.")
    ] = None
    reuse_key: Annotated[
        Path | None, path_option("Keep an earlier key's pseudonyms, which links the releases.")
    ] = None
    format: Annotated[
        Literal["csv", "npy", "parquet"], typer.Option(help="The release's file format.")
    ] = "csv"
    as_json: Annotated[bool, typer.Option("--json", help="Print the card as JSON.")] = False

    def options(self, own: Flags) -> dict[str, Any]:
        """The mechanism's options among these flags and a command's `own`."""
        return {"epsilon": self.epsilon, "delta": self.delta, "unit": self.unit} | asdict(own)


@dataclass(frozen=True)
class ItemTableFlags(Flags):
    """Public facts about a table's items."""

    item_table: Annotated[
        Path | None,
        path_option(
            "A table of public facts about the items, with the id first. It replaces --items."
        ),
    ] = None
    item_group: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="That table's column of item groups, if it has several columns."
        ),
    ] = None

    def read(self, items: object = None) -> "ItemTable | None":
        """The table, if one is named. It is refused beside a list of `items`."""
        from netgame.privacy.id_lists import ItemTable

        return ItemTable.given(self.item_table, self.item_group, items)


def _options_for(input: str) -> list[Option]:
    procedures = offered(input).values()
    return [option for one in procedures for option in one.options if option != DELTA]


@with_options(_options_for("game"))
class GameOptions(Flags):
    """What the mechanisms for a game take."""


@with_options(_options_for("actions"))
class ActionsOptions(Flags):
    """What the mechanisms for a table take."""


@with_options(_options_for("graph"))
class GraphOptions(Flags):
    """What the mechanisms for a graph take."""


@with_options(ON_VALUES)
class ValueFlags(Flags):
    """The public bounds of observed actions."""


@with_options((*BY_KEYS, TIME_STEP))
class CountFlags(Flags):
    """Which counts or times are wanted."""
