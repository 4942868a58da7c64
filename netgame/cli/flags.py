"""Arguments and flags that several commands share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from netgame.cli.console import INCONCLUSIVE, OVER_THE_LIMIT, say
from netgame.errors import InputError
from netgame.options import Option

if TYPE_CHECKING:
    from netgame.audit.verdict import Gate


Group = TypeVar("Group")
ActionsFile = Annotated[
    Path,
    typer.Argument(
        metavar="ACTIONS",
        help="The table of behaviour, with a row for each record (user, item, value) or each user.",
    ),
]
TruthFile = Annotated[Path, typer.Option(metavar="GRAPH", help="The true ties.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Device = Annotated[
    Literal["auto", "cpu", "gpu"],
    typer.Option(help="Where to compute; auto takes a GPU for large jobs."),
]
MeshDevice = Annotated[
    Literal["auto", "cpu", "gpu", "mesh"],
    typer.Option(help="Where to compute; auto takes a GPU for large jobs, and mesh all devices."),
]
Seed = Annotated[int, typer.Option(help="Seed of the random choices.")]
Transform = Annotated[
    Literal["none", "log", "log1p"] | None,
    typer.Option(help="Transform the values first; log is log(value + 0.001)."),
]
MaxPrecision = Annotated[
    float | None,
    typer.Option(
        help="The highest share of an attacker's guesses that may be right. The exit code is "
        "4 above it, and 5 if the audit is incomplete."
    ),
]


def with_options(options: Iterable[Option]) -> Callable[[type[Group]], type[Group]]:
    """Make a class of `Flags` a dataclass, with a flag for each of a registry's options."""

    def decorate(group: type[Group]) -> type[Group]:
        for option in dict.fromkeys(options):
            kind: Any = option.kind
            metavar = None if isinstance(kind, tuple) else {int: "N", float: "X"}.get(kind)
            kind = Literal.__getitem__(kind) if isinstance(kind, tuple) else kind
            group.__annotations__[option.name] = Annotated[
                kind | None, typer.Option(help=option.help, metavar=metavar)
            ]
            setattr(group, option.name, None)
        return dataclass(frozen=True)(group)

    return decorate


def path_option(text: str, metavar: str = "FILE") -> Any:
    """An option that names a file, or with `metavar="DIR"` a folder."""
    return typer.Option(metavar=metavar, help=text)


def start_device(device: str) -> bool:
    """Check the device, and join any cluster for "mesh". True if this process writes the output."""
    from netgame.device.cluster import is_first_process, join_from_environment
    from netgame.device.devices import find_device

    if device == "mesh":
        join_from_environment()
    find_device(device)
    return is_first_process()


def refuse_flags(reason: str, **given: object) -> None:
    """Refuse the flags among `given` that were set. `reason` ends "--flag does not apply …"."""
    for name, value in given.items():
        if value is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} does not apply {reason}. Leave it out.")


def require_distinct(*outputs: Path | None) -> None:
    """Refuse two outputs that would replace each other."""
    paths = [path.resolve() for path in outputs if path is not None]
    if len(set(paths)) < len(paths):
        raise InputError("Two outputs have the same path. Give each its own.")


def enforce(gate: "Gate | None") -> None:
    """End the command with an error, unless its gate passed or it has none."""
    if gate is not None and not gate.passed:
        say(str(gate), err=True)
        raise typer.Exit(OVER_THE_LIMIT if gate.failures else INCONCLUSIVE)
