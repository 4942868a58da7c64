"""The pages of docs/reference that follow from the flags, the docstrings and the registries."""

import inspect
import re
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import typer

import netgame as ng
from netgame.cli.main import app
from netgame.cli.reading import GraphFlags, TableFlags
from netgame.learn.registry import METHODS
from netgame.privacy.registry import PROCEDURES, offered
from tests.privacy.harness.neighbours import FORMAL, OPTIONS, choice_for

FOLDER = Path(__file__).resolve().parents[2] / "docs/reference"
READING = {one.name for flags in (TableFlags, GraphFlags) for one in fields(flags)}
COMMON = {"--json", "--seed", "--transform", "--device"}
# Where a command's flag has the same row as in one of these relatives, it links to that row.
RELATIVES = {
    "audit": ["roa"],
    "tradeoff": ["roa", "audit", "release actions"],
    "fit": ["solve"],
    "key-players": ["solve"],
    "intervene": ["solve"],
    "release game": ["release actions"],
    "release graph": ["release actions"],
    "model audit": ["audit"],
    "model audit-pretraining": ["model pretrain"],
}
VALUES = "value_min", "value_max"
# Users receive these and never build them, so their constructors are not listed.
RESULTS = """Audit CandidateFit Card Encoder EncoderAudit Equilibrium Figures GameFit Identification
Intervention JaxGame KeyGroup
LearnedGraph ModelAudit PeerEffect Platform PresenceAudit RankedTies Records Recovery Release Score
AuditWithoutTies SyntheticAudit Tradeoff YelpData
CensoredIdentification CensoredRecovery ExposingSet Withholding"""
# Members that only netgame's own layers use.
INTERNAL = """about admitting architecture as_records basis best_benefits blocks chance@Figures
cost expect first fit@settings given high homophilous informed_attacker is_full_table
low@Figures mechanism@Pretraining merged attacker recipe refit require_plain require_stable
right schedule scores@CandidateFit second size space states to_matrix transform_for trial
uses_candidates values@Figures views_per_step with_encoder without_beta
precision@Identification worst_of with_provenance file_order on@CandidateFit
by_rank theorems_summary under_sign weights_at unsigned listed@Identification
listed@CensoredIdentification state@CensoredIdentification listed@CensoredRecovery
cells@CensoredRecovery values@CensoredRecovery with_benefits cells@CensoredIdentification"""
COMMANDS = """# Commands

Every flag and `--json` key keeps working in later releases. `--json` prints one object on stdout;
notices and progress go to stderr. The exit code is 0 on success, 2 for bad input, 3 for a refused
budget, 4 for an audit over `--max-precision`, 5 for one that is inconclusive, 130 after
Ctrl-C, and 1 for anything else.
Required flags are bold. Each command names all its flags, and links to those explained elsewhere.
"""
FLAG_COLUMNS = "flag", "meaning"
NAMES = """# Python names

Everything on this page keeps working in later releases; other names and submodules may change.
[The API page](api.md) and `help(netgame.NAME)` give the arguments and an example of each.
A class shown without arguments is a result or an error.
Every mechanism also has the attributes of `Mechanism`.
"""
API = """# Python API

The site fills this page from the docstrings. Elsewhere, use `help(netgame.NAME)`.

::: netgame
"""


def pages():
    """Each page's path and text."""
    parts = {"commands": _commands, "names": _names, "api": _api, "registries": _registries}
    return {FOLDER / f"{name}.md": "\n".join(lines()) for name, lines in parts.items()}


def python_api():
    """(name, object, listed members) for everything public."""
    for module, prefix in ((ng, ""), (ng.report, "report.")):
        for name in sorted(module.__all__, key=str.lower):
            thing = getattr(module, name)
            if not inspect.ismodule(thing):
                yield prefix + name, thing, _members(name, thing)


def _members(name, thing):
    if not inspect.isclass(thing) or issubclass(thing, Exception):
        return []
    owner = "settings" if hasattr(thing, "cost") else name
    own = [field.name for field in fields(thing)] if is_dataclass(thing) else []
    internal = INTERNAL.split()
    if issubclass(thing, ng.Mechanism):
        internal += ["plan", "candidates"]
    return [
        member
        for member in sorted({*own, *dir(thing)})
        if not member.startswith("_")
        and member != "get_metadata_routing"  # scikit-learn's own
        and member not in internal
        and f"{member}@{owner}" not in internal
    ]


def signature(name, thing):
    """The signature of a function, method or constructor, or None."""
    if name in RESULTS.split() or not callable(thing) or name.endswith("Error"):
        return None
    parameters = [
        parameter.replace(annotation=parameter.empty, default=_shown(parameter.default))
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name != "self"
    ]
    return inspect.Signature(parameters)


def _shown(default):
    is_plain = isinstance(default, str | int | float | tuple | None)
    return default if is_plain or default is inspect.Parameter.empty else ...


def commands(group=None, path=()):
    """(name, command) for every command."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def _commands():
    yield COMMANDS
    rows = {name: _flag_rows(name, command) for name, command in commands()}
    common, reading = {}, {}
    for name, command in commands():
        arguments = [one.metavar for one in command.params if one.opts[0] not in rows[name]]
        yield f"## {name}\n\n`netgame {' '.join([name, *arguments])}`: {_summary(command.help)}\n"
        places = {
            "[Reading flags](#reading-flags)": reading,
            "[Common flags](#common-flags)": common,
            **{f"As in [{one}]({_anchor(one)})": rows[one] for one in RELATIVES.get(name, [])},
        }
        for flag, row in rows[name].items():
            if flag in COMMON:
                common.setdefault(flag, row)
            elif _is_reading(flag):
                reading.setdefault(flag, row)
        yield from _own_and_shared(rows[name], places)
    yield "## Common flags\n"
    yield from _table(FLAG_COLUMNS, common.values())
    yield from _reading_flags(reading)


def _own_and_shared(rows, places):
    """A table of a command's own flags, and the names of those that another place explains."""
    own, named = [], {place: [] for place in places}
    for flag, row in rows.items():
        place = next((one for one in places if places[one].get(flag) == row), None)
        if place is None or flag == "--out":
            own.append(row)
        else:
            named[place].append(f"`{flag}`")
    if own:
        yield from _table(FLAG_COLUMNS, own)
    for place in reversed(named):
        if named[place]:
            yield f"- {place}: {', '.join(named[place])}"
    yield ""


def _reading_flags(rows):
    """A graph's flag shares its row with the table's flag that has the same meaning."""
    yield "## Reading flags\n"
    merged = {}
    for name, about in rows.values():
        merged.setdefault(about, []).append(name)
    yield "`--symmetrise` and the `--graph-` flags read the graph."
    yield "The others read the table, or under `score` the ranked list.\n"
    yield from _table(FLAG_COLUMNS, [[", ".join(names), rest] for rest, names in merged.items()])


def _is_reading(flag):
    return flag[2:].replace("-", "_") in READING


def _anchor(heading):
    return "#" + heading.replace(" ", "-")


def _choices(kind):
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for part in get_args(kind) for choice in _choices(part)]


def _flag_rows(name, command):
    """Each flag's name, meaning and default."""
    kinds, rows = get_type_hints(command.callback), {}
    for one in command.params:
        flag, about, choices = one.opts[0], one.help or "", _choices(kinds[one.name])
        if not flag.startswith("--"):
            continue
        if flag == "--mechanism" and name.startswith("release"):  # whose help points to a list
            about, choices = "How to protect the data.", offered(command.name)
        if _is_reading(flag):  # whose help says which of the command's files it reads
            about = re.sub(r"(?i)(the) (table|graph|list)\b", r"\1 file", about)
        if choices:
            about += " One of " + ", ".join(f"`{choice}`" for choice in choices) + "."
        is_shown = one.show_default and one.default is not None and one.default is not False
        about = _summary(about) + f" Default: {one.default}." * (is_shown and not one.required)
        rows[flag] = [f"**`{flag}`**" if one.required else f"`{flag}`", about]
    return rows


def _names():
    yield NAMES
    functions, classes, estimators = [], [], []
    methods = [one.load() for one in METHODS.values()]
    inherited = _members("Mechanism", ng.Mechanism)
    for name, thing, members in python_api():
        found = signature(name, thing)
        call = f"`{name}{found or ''}`".replace("Ellipsis", "…")
        if not inspect.isclass(thing):
            functions.append([call, _summary(thing.__doc__)])
            continue
        known = [*getattr(found, "parameters", ())]
        known += inherited if ng.Mechanism in thing.__mro__[1:] else []
        known += ["name"] if thing in methods else []
        others = " ".join(f"`{one}`" for one in members if one not in known)
        if thing not in methods:
            classes.append([call, _summary(thing.__doc__), others])
        elif others or found.parameters:
            estimators.append(f"- {call}, which also has {others}" if others else f"- {call}")
    yield "## Functions\n"
    yield from _table(["function", "does"], functions)
    yield "## Classes\n"
    yield from _table(["class", "is", "also has"], classes)
    yield "## Estimators\n"
    yield "The classes in [the list of estimators](registries.md) keep working too."
    yield "Each has a `name`, and only these take arguments or have more attributes:\n"
    yield from [*estimators, ""]


def _api():
    yield API
    for _, thing, members in python_api():
        methods = [one for one in members if _is_ours(inspect.getattr_static(thing, one, None))]
        options = f"\n    options: {{members: [{', '.join(methods)}]}}" if methods else ""
        yield f"::: {thing.__module__}.{thing.__qualname__}{options}\n"


def _is_ours(member):
    """Whether it is a method or property of netgame's. Fields are in their class's docstring."""
    for holder in ("fget", "func", "__func__"):
        member = getattr(member, holder, member)
    return inspect.isfunction(member) and member.__module__.startswith("netgame")


def _registries():
    yield "# Estimators and mechanisms\n\n## Estimators\n"
    yield "[How ties are learned](../methods/estimators.md) has their formulas.\n"
    yield from _table(
        ["`--method`", "class", "looks at", "needs"],
        [
            [f"`{name}`", f"`{one.load().__name__}`", one.summary, _words(one.needs)]
            for name, one in METHODS.items()
        ],
    )
    yield "## Mechanisms\n\nThese are formal, and [proved](../methods/guarantees.md).\n"
    yield from _table(
        ["`release`", "`--mechanism`", "`--unit`", "protects", "needs beside `--epsilon`"],
        [_mechanism(*case.split()) for case in FORMAL],
    )


def _mechanism(kind, name, unit):
    """A formal unit's row, with the options that it cannot be planned without."""
    (units,) = (one.units for one in PROCEDURES if (one.input, one.name) == (kind, name))
    given = OPTIONS | {"noise": "gaussian" if name == "direct" else None}
    without = {o: dict.fromkeys(VALUES if o in VALUES else [o]) for o in OPTIONS}
    case = f"{kind} {name} {unit}"
    needed = [o for o in OPTIONS if not choice_for(case, given | without[o]).plan][1:]
    flags = ", ".join(f"`--{option.replace('_', '-')}`" for option in needed)
    return [f"`{kind}`", f"`{name}`", f"`{unit}`", units[unit], flags]


def _table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        yield "| " + " | ".join(map(str, row)) + " |"
    yield ""


def _words(names):
    return ", ".join(sorted(names)).replace("_", " ")


def _summary(docstring):
    return " ".join(inspect.cleandoc(docstring).split("\n\n")[0].split()).replace("|", "\\|")


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
