"""The pages of docs/reference that follow from the flags, the docstrings and the registries."""

import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

import typer

import netgame as ng
from netgame.cli.main import app
from netgame.cli.reading import GraphFlags, TableFlags
from netgame.learn.registry import METHODS
from netgame.privacy.registry import PROCEDURES
from tests.privacy.harness.neighbours import FORMAL, OPTIONS, choice_for

FOLDER = Path(__file__).resolve().parents[2] / "docs/reference"
READING = {one.name for flags in (TableFlags, GraphFlags) for one in fields(flags)}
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
precision@Identification worst_of with_provenance file_order
by_rank theorems_summary under_sign weights_at unsigned listed@Identification
listed@CensoredIdentification state@CensoredIdentification listed@CensoredRecovery
cells@CensoredRecovery values@CensoredRecovery with_benefits cells@CensoredIdentification"""
COMMANDS = """# Commands

Every flag and `--json` key keeps working in later releases. `--json` prints one object on stdout;
notices and progress go to stderr. The exit code is 0 on success, 2 for bad input, 3 for a refused
budget, 4 for an audit over `--max-precision`, 5 for one that is inconclusive, 130 after
Ctrl-C, and 1 for anything else.
Required flags are bold. Those for reading files are listed [once](#reading-flags).
"""
NAMES = """# Python names

Everything on this page keeps working in later releases; other names and submodules may change.
[The API page](api.md) and `help(netgame.NAME)` give the arguments and an example of each.
A class shown without arguments is a result or an error.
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
    reading, kinds = {}, {}
    for name, command in commands():
        flags = [one for one in command.params if one.opts[0].startswith("--")]
        usage = " ".join([name, *(one.metavar for one in command.params if one not in flags)])
        yield f"## {name}\n\n`netgame {usage}`: {_summary(command.help)}\n"
        shared = [one for one in flags if one.name in READING and _is_shared(one, reading)]
        kinds |= get_type_hints(command.callback)
        yield from _flags([one for one in flags if one not in shared], kinds)
        if shared:
            yield "Also " + " ".join(f"`{one.opts[0]}`" for one in shared) + ".\n"
    yield "## Reading flags\n"
    yield from _flags(reading.values(), kinds)


def _is_shared(flag, seen):
    return seen.setdefault(flag.opts[0], flag).help == flag.help


def _choices(kind):
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for part in get_args(kind) for choice in _choices(part)]


def _flags(flags, kinds):
    rows = []
    for one in flags:
        name = f"**`{one.opts[0]}`**" if one.required else f"`{one.opts[0]}`"
        is_shown = one.show_default and one.default is not None and one.default is not False
        default = one.default if is_shown and not one.required else ""
        choices = ", ".join(f"`{choice}`" for choice in _choices(kinds[one.name]))
        about = _summary(f"{one.help or ''} {f'One of {choices}.' if choices else ''}")
        rows.append([name, about, default])
    yield from _table(["flag", "meaning", "default"], rows)


def _names():
    yield NAMES
    functions, classes = [], []
    for name, thing, members in python_api():
        found = signature(name, thing)
        call = name if found is None else f"{name}{found}".replace("Ellipsis", "…")
        row = [f"`{call}`", _summary(thing.__doc__)]
        if inspect.isclass(thing):
            taken = getattr(found, "parameters", ())
            classes.append([*row, " ".join(f"`{one}`" for one in members if one not in taken)])
        else:
            functions.append(row)
    yield from _table(["function", "does"], functions)
    yield from _table(["class", "is", "also has"], classes)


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
