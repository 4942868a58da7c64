"""`--help` in groups: the few flags that matter first, and those for reading files last."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import pairwise
from typing import Any

import typer
from typer.core import TyperCommand

from netgame.cli.reading import GraphFlags, TableFlags
from netgame.learn.registry import all_options
from netgame.privacy.registry import DELTA, Procedure, offered, unit_in_words

_MAIN, _MORE = "Main options", "More options"
_RELEASE = "mechanism epsilon delta unit out dry_run settings"
# Beside the required ones. A command that is not here has all its other flags first.
_FIRST = {
    "learn": "top method",
    "score": "actions",
    "identify": "known_benefits known_subgraph truth game out",
    "audit": "card original max_precision quick",
    "tradeoff": "max_precision use formal",
    "simulate": "games platform items seed",
    "solve": "beta",
    "fit": "covariates effects method",
    "key-players": "group exact beta",
    "intervene": "lower out beta",
    "yelp": "state city years users",
    "release game": f"{_RELEASE} beta",
    "release actions": _RELEASE,
    "release graph": _RELEASE,
}
_BOUNDS = {
    "Public bounds": "value_min value_max row_norm_max max_records benefit_min benefit_max "
    "weight_max rho_max degree_max"
}
_PRICES = {"Costs and gains of an attack": "fixed_cost message_cost payoff success_rate"}
_RULES = {"Rules of the game": "directed row_normalise non_negative"}
_RELEASING = {
    "Public ids, and the budget": "users items item_table item_group ids_are_public ledger label",
    **_BOUNDS,
    "Settings of this mechanism": "noise calibration sampler tau denoise transform beta "
    "time_step by count first_day last_day time_zone truth keep_records min_item_users",
}
_TOPICS = {
    "learn": {
        "Other outputs": "game_out graph_out splits checkpoint",
        "Settings of single methods": "preset reference known_ties known_users context "
        + " ".join(option.name for option in all_options()),
    },
    "identify": {
        "What else the observer knows": "benefits weights beta unknown_beta non_negative",
        "How to interpret the table": "zeros noise card",
        "Other outputs": "target ranges witness users_out picture",
        "Who exposes a tie, and what protects it": "expose expose_out protect protect_by "
        "protect_out withheld",
    },
    "audit": {
        "Synthetic data from any tool": "synthetic holdout",
        "What the attacker holds": "known known_ties_share known_records also context key",
        "For a release that had an item table": "item_table item_group",
        **_PRICES,
    },
    "tradeoff": {
        "What is tried": "mechanism min_utility draws delta users items item_table "
        "item_group transform",
        "Counts by keys, and times": "by count time_step first_day last_day",
        **_BOUNDS,
        **_PRICES,
    },
    "simulate": {
        "For a game": "graph degree rho benefits noise",
        "For a platform": "reviews times file_format yelp_release",
    },
    "fit": {"Groups and standard errors": "groups contextual cluster equal_variance", **_RULES},
    **dict.fromkeys(("solve", "key-players", "intervene"), _RULES),
    **dict.fromkeys(("release game", "release actions", "release graph"), _RELEASING),
}
_READING = {
    "Reading a table (only if a message asks)": " ".join(
        [*(flag.name for flag in fields(TableFlags)), "ids positional ascending"]
    ),
    "Reading a graph (only if a message asks)": " ".join(flag.name for flag in fields(GraphFlags)),
}
_GRAPH_FLAGS = {flag.name for flag in fields(GraphFlags)}
_OWN_FLAGS = (
    "For a mechanism's own flags: {} --mechanism NAME --help\n"
    "--dry-run takes the flags of all of them, such as their public bounds."
)


class GroupedCommand(TyperCommand):
    """A flag's group is its `rich_help_panel` if it has one, and else is in the tables above."""

    def shown_flags(self, ctx: Any) -> list[Any]:
        """The arguments and flags that the help lists."""
        return self.get_params(ctx)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        command = ctx.command_path.partition(" ")[2]
        first, topics = _FIRST.get(command), _TOPICS.get(command, {})
        named = {_MAIN: first or "", **topics, **_READING}
        groups: dict[str, list[Any]] = {title: [] for title in ("Arguments", _MAIN, *topics)}
        for flag in self.shown_flags(ctx):
            if flag.param_type_name == "argument":
                title = "Arguments"
            else:
                titles = (title for title, names in named.items() if flag.name in names.split())
                usual = _MAIN if flag.required or first is None else _MORE
                title = getattr(flag, "rich_help_panel", None) or next(titles, usual)
            groups.setdefault(title, []).append(flag)
        groups[_MAIN].sort(key=lambda flag: (not flag.required, _place(flag.name, first)))
        last = [_MORE, *_READING]
        for title in sorted(groups, key=lambda title: last.index(title) if title in last else -1):
            if rows := [row for flag in groups[title] if (row := flag.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(rows)


class ReleaseCommand(GroupedCommand):
    """Its help lists the common flags and, beside `--mechanism NAME`, that mechanism's own."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # `--help` prints before any other flag is parsed, so the mechanism is looked for here.
        words = [part for word in args for part in word.split("=", 1)]
        name = dict(pairwise(words)).get("--mechanism", "")
        ctx.meta["procedure"] = offered(str(self.name)).get(name)
        return super().parse_args(ctx, args)

    def shown_flags(self, ctx: Any) -> list[Any]:
        procedures = offered(str(self.name)).values()
        hidden = {option.name for one in procedures for option in one.options}
        if "truth" in hidden:  # and then the only graph to read is that one
            hidden |= _GRAPH_FLAGS
        if (chosen := ctx.meta.get("procedure")) is None:
            hidden.discard(DELTA.name)
        else:
            hidden.add(DELTA.name)
            if not chosen.units:
                hidden |= {"epsilon", "unit"}
            hidden -= {option.name for option in chosen.options}
            if "truth" not in hidden:
                hidden -= _GRAPH_FLAGS
        return [flag for flag in self.get_params(ctx) if flag.name not in hidden]

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        chosen = ctx.meta.get("procedure")
        procedures = [chosen] if chosen else offered(str(self.name)).values()
        lines = [line for one in procedures for line in _what_it_protects(one)]
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text("\n".join(["\b", *lines]))
            if chosen is None:
                formatter.write_paragraph()
                formatter.write_text("\b\n" + _OWN_FLAGS.format(ctx.command_path))


def _what_it_protects(procedure: Procedure) -> Iterator[str]:
    if not procedure.units:
        yield f"--mechanism {procedure.name} guarantees nothing"
    for unit, what in procedure.units.items():
        standard = unit_in_words(unit, procedure.input).removeprefix(f'"{unit}"')
        yield f"--mechanism {procedure.name} --unit {unit} protects {what}{standard}"


def _place(name: str, names: str | None) -> int:
    listed = (names or "").split()
    return listed.index(name) if name in listed else 0


def group_help(app: typer.Typer) -> None:
    """Give every command under `app` its help in groups."""
    for command in app.registered_commands:
        if command.cls is not ReleaseCommand:
            command.cls = GroupedCommand
    for group in app.registered_groups:
        group_help(group.typer_instance or typer.Typer())
