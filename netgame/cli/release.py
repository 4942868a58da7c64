"""`netgame release game | actions | graph`: write protected data and its card, or compare ways."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netgame.cli.console import confirm_spending, progress_bars, show_result
from netgame.cli.flags import ActionsFile, refuse_flags
from netgame.cli.help import ReleaseCommand
from netgame.cli.reading import (
    BenefitsFile,
    Beta,
    Flags,
    GameSource,
    GraphFlags,
    TableFlags,
    check_game_arguments,
    game_files,
    with_reading_flags,
)
from netgame.cli.release_flags import (
    ActionsOptions,
    GameOptions,
    GraphOptions,
    ItemsFile,
    ItemTableFlags,
    ReleaseFlags,
)
from netgame.cli.release_text import (
    describe_advice,
    describe_card,
    describe_preview,
    describe_reading,
)
from netgame.device.workers import as_executor, dask_client
from netgame.errors import InputError
from netgame.feedback import log, one_line, quietly, unused_columns
from netgame.options import words_for
from netgame.privacy.registry import offered, procedure_for, require_sums

if TYPE_CHECKING:
    import pandas as pd

    from netgame.privacy.card import Card
    from netgame.privacy.id_lists import ItemTable
    from netgame.privacy.mechanism import Mechanism
    from netgame.privacy.request import Request

release = typer.Typer(no_args_is_help=True, help="Publish data with a stated privacy guarantee.")


@release.command("game", cls=ReleaseCommand)
@with_reading_flags
def release_game(
    source: GameSource,
    benefits: BenefitsFile = None,
    beta: Beta = None,
    items: ItemsFile = None,
    *,
    flags: ReleaseFlags,
    own: GameOptions,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Release the equilibrium of a game that you hold.

    direct is the paper's DM. indirect runs netgame's estimated game, and the paper's IDM only with
    --tau, with --unit learned, or with --unit coordinate and either --calibration classical or
    --noise laplace.
    synthetic makes up the players, and so protects whole people.
    statistics writes total activity, welfare and the spread of actions, with intervals.

    \b
    Example:
      netgame release game game --mechanism indirect --unit edge --epsilon 1 \\
        --weight-max 1 --rho-max 0.9 --out release
    """
    from netgame.game.folder import BENEFITS, GRAPH, is_directed_game, require_game_folder
    from netgame.game.game import not_proved

    check_game_arguments(source, benefits, beta)
    if is_directed_game(source):
        raise not_proved("A game's release", "a directed network")
    ties = _Part(source, graph, {"symmetrise": None})
    if benefits is None:
        require_game_folder(source)
        ties = _Part(source / GRAPH, graph, {"symmetrise": None, "layout": "edges"})
    values = _Part(benefits or source / BENEFITS, table, {"usually_wide": True})
    parts, files = {"table": values, "graph": ties}, game_files(source, benefits)
    _run(_Source("game", source, parts, files, items, benefits, beta), flags, own)


@release.command("actions", cls=ReleaseCommand)
@with_reading_flags
def release_actions(
    actions: ActionsFile,
    items: ItemsFile = None,
    dask: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="The address of a Dask scheduler, to process a large table."
        ),
    ] = None,
    *,
    flags: ReleaseFlags,
    own: ActionsOptions,
    about_items: ItemTableFlags,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Release a table of observed behaviour.

    \b
    Examples:
      netgame release actions stars.csv --epsilon 5 --value-min 1 --value-max 5 --dry-run
      netgame release actions stars.csv --settings tradeoff/release.toml --out release
      netgame release actions stars.csv --mechanism synthetic --epsilon 3 --delta 1e-6 \\
        --items items.txt --value-min 1 --value-max 5 --ledger budget.json --out release
    """
    procedure = procedure_for("actions", flags.mechanism) if flags.mechanism else None
    if procedure and procedure.takes == "records":
        refuse_flags(
            f"to {flags.mechanism}, which takes each record", repeats=table.repeats != "mean"
        )
    if (truth := vars(own)["truth"]) is None and graph.as_words():
        raise InputError(f"{graph.as_words()[0]} applies only beside --truth. Leave it out.")
    parts, files = (
        {"table": _Part(actions, table, may_split=procedure is None or procedure.sums_people)},
        [actions, truth, about_items.item_table],
    )
    source = _Source("actions", actions, parts, files, items)
    source = replace(source, truth_flags=graph, about_items=about_items)
    if dask is None or procedure is None or flags.dry_run:
        return _run(source, flags, own)
    require_sums("actions", procedure.name)
    with dask_client(dask) as client:
        return _run(source, flags, own, as_executor(client))


@release.command("graph", cls=ReleaseCommand)
@with_reading_flags
def release_graph(
    source: Annotated[Path, typer.Argument(metavar="GRAPH", help="The ties.")],
    *,
    flags: ReleaseFlags,
    own: GraphOptions,
    graph: GraphFlags,
) -> None:
    """Release an unweighted graph.

    \b
    Example:
      netgame release graph friends.csv --mechanism blocks --epsilon 1 \\
        --users users.txt --out release
    """
    _run(_Source("graph", source, {"graph": _Part(source, graph)}, [source]), flags, own)


@dataclass(frozen=True)
class _Part:
    """A "table" or a "graph" in a file, with the flags for reading it."""

    path: Path
    flags: TableFlags | GraphFlags
    hints: Mapping[str, Any] = field(default_factory=dict)  # that follow from the kind of input
    may_split: bool = False  # whether a strict reading may leave its records in parts on disk

    def read(self, check: Callable[[Any], None] | None = None, /, **hints: Any) -> Any:
        """Its content. A table is read as records if the hints say whether times are wanted.

        `check` is called before a large table is split.
        """
        if not (isinstance(self.flags, TableFlags) and "wants_times" in hints):
            return self.flags.read(self.path, **self.hints, **hints)
        if self.may_split and hints.get("strict"):
            return self.flags.read_split(self.path, check, **self.hints, **hints)
        return self.flags.read_records(self.path, **self.hints, **hints)


@dataclass(frozen=True)
class _Source:
    """A release's input, as the command line names it."""

    kind: str  # "game", "actions" or "graph"
    path: Path
    parts: Mapping[str, _Part]
    files: Sequence[Path | None]  # which no output may replace
    items: Path | None = None  # the public list
    benefits: Path | None = None  # of a game
    beta: float | None = None  # likewise
    truth_flags: GraphFlags = field(default_factory=GraphFlags)
    about_items: ItemTableFlags = field(default_factory=ItemTableFlags)

    def joined(self, read: Mapping[str, Any]) -> Any:
        """The input for the library, from what the parts hold."""
        from netgame.privacy.request import GameFiles

        if self.kind == "game":
            return GameFiles(read["graph"], read["table"], self.beta, self.path, self.benefits)
        return read["graph" if self.kind == "graph" else "table"]


def _run(
    source: _Source, flags: ReleaseFlags, own: Flags, executor: Executor | None = None
) -> None:
    """Read the input, and make the release or its dry run."""
    from netgame.data.parts import Workers
    from netgame.io.ids import read_ids
    from netgame.privacy.accounting import check_label
    from netgame.privacy.ledger import Ledger
    from netgame.privacy.mechanism import require_small_delta, settings_of
    from netgame.privacy.publish import Output
    from netgame.privacy.reading import reading_for
    from netgame.privacy.release import Terms, make_release, refuse_early
    from netgame.privacy.request import lists_needed

    has_pseudonyms = flags.pseudonyms or flags.reuse_key is not None
    if not has_pseudonyms:
        refuse_flags("without --pseudonyms", key=flags.key)
    # The library checks these two as well. Here no file has been read, and dry runs pass too.
    check_label(flags.label, flags.ledger is not None)
    require_small_delta(flags.delta)
    kind, options, lists = source.kind, flags.options(own), (flags.users, source.items)
    settings = (
        settings_of(procedure_for(kind, flags.mechanism), options) if flags.mechanism else None
    )
    if not flags.dry_run and (settings is None or flags.out is None):
        names = ", ".join(offered(kind))
        raise InputError(f"Give --mechanism ({names}) and --out DIR, or compare with --dry-run.")
    if flags.dry_run and flags.epsilon is None and not options.get("tau"):
        raise InputError("Give --epsilon, the privacy loss that you accept.")
    users, items = (read_ids(path, keep_order=True).unique() if path else None for path in lists)
    if item_table := source.about_items.read(items):
        items = item_table.frame.index
    if flags.dry_run or settings is None or flags.out is None:
        return _dry_run(source, users, items, item_table, settings, flags, options)
    inputs = (*source.files, *lists, flags.reuse_key)
    output = Output(flags.out, flags.format, flags.key, inputs, progress_bars)
    terms = Terms(
        mechanism=settings,
        users=users,
        items=items,
        item_table=item_table,
        ids_are_public=flags.ids_are_public,
        ledger=Ledger(flags.ledger) if flags.ledger else None,
        label=flags.label,
        pseudonyms=has_pseudonyms,
        reuse_key=flags.reuse_key,
        workers=Workers(executor, progress_bars),
        output=output,
        confirm=confirm_spending,
    )
    check = partial(refuse_early, terms=terms)
    try:
        read = {
            name: part.read(check, **reading_for(kind, settings, name, item_table), item_list=items)
            for name, part in source.parts.items()
        }
    except InputError as error:  # say at once what the next run would be refused for
        procedure = procedure_for(kind, settings.name)
        is_formal = procedure.has_guarantee and settings.is_formal
        needs_lists = is_formal and kind != "game" and "person" not in procedure.units
        if needs_lists and not (flags.ids_are_public or _has_lists(kind, users, items)):
            error.args = (f"{error}\n{lists_needed(kind != 'graph')}",)
        raise
    if truth := options.get("truth"):
        options |= {"truth": source.truth_flags.read(truth)}
        settings = settings_of(procedure_for(kind, settings.name), options)
    made = make_release(source.joined(read), replace(terms, mechanism=settings))
    text = describe_card(made.card, flags.out, made.is_rerun)
    if made.key is not None:
        text += f"\nThe key to the pseudonyms is {output.key_file}. Never publish it."
    if left_out := unused_columns():
        text += f"\nColumns left out of the release: {', '.join(map(one_line, left_out))}."
    return show_result(flags.as_json, made.card.to_record(), text)


def _has_lists(kind: str, users: object, items: object) -> bool:
    return users is not None and (items is not None or kind == "graph")


def _dry_run(
    source: _Source,
    users: "pd.Index | None",
    items: "pd.Index | None",
    item_table: "ItemTable | None",
    settings: "Mechanism | None",
    flags: ReleaseFlags,
    options: dict[str, Any],
) -> None:
    """Print the mechanisms for this input, each with a command that runs, and how to read it."""
    from netgame.privacy.ledger import Ledger
    from netgame.privacy.mechanism import command_line
    from netgame.privacy.preview import ledger_answer, preview, recommendation
    from netgame.privacy.request import Request, delta_caveat, facts_of, plan_release

    needs_input = source.kind == "game" or not _has_lists(source.kind, users, items)
    reading: dict[str, Any] = {"flags": [], "dropped": {}, "refusal": None}
    request, origin = None, None
    if needs_input or all(part.path.exists() for part in source.parts.values()):
        source, read, reading = _tried_reading(source, items, item_table, settings)
        data, origin = source.joined(read), next(iter(read.values())).provenance.origin
        if needs_input or (flags.label and settings):
            request = Request.of(data, users, items, flags.ids_are_public, item_table)
    if needs_input and request:
        facts, needs_ids = request.facts, not (request.listed or request.ids_are_public)
    else:
        facts = replace(facts_of(users, items, item_table), origin=origin or "given")
        needs_ids = False
    choices = []
    for choice in preview(options, facts):
        choices.append(shown := choice.to_record())
        if choice.plan:
            card = choice.plan.card
            head, tail = _input_words(card, source), _output_words(card, flags, source)
            shown["command"] = command_line(head, choice.mechanism, tail)
            shown |= ledger_answer(card, Ledger(flags.ledger) if flags.ledger else None)
            if request and settings and not options.get("truth"):  # read as the release would
                shown |= _label_answer(request, choice.mechanism, flags)
            shown["delta_warning"] = delta_caveat(card)
    record: dict[str, Any] = {"dry_run": True, "options": choices, "needs_public_ids": needs_ids}
    advice = ""
    if facts.input == "game":
        choices.sort(key=lambda one: one.get("expected_error") or math.inf)
        record |= recommendation(choices, options)
        advice = describe_advice(record)
    record["input_reading"] = reading
    if settings is not None and (settings.unit or settings.tau or settings.name != "direct"):
        record = plan_release(settings, facts).card.to_record() | record
    if settings is not None and facts.input != "game":  # whose advice refers to all the options
        choices = [one for one in choices if one["mechanism"] == settings.name]
        needs_ids &= any(one.get("formal", True) and one["unit"] != "person" for one in choices)
        advice = "\n\nLeave out --mechanism to compare the others."
    text = describe_preview(choices, facts.input, needs_ids) + advice + describe_reading(reading)
    show_result(flags.as_json, record, text)


def _label_answer(
    request: "Request", mechanism: "Mechanism", flags: ReleaseFlags
) -> dict[str, Any]:
    """Whether a label that was used before makes this a free rerun, or has it refused."""
    from netgame.privacy.ledger import Ledger
    from netgame.privacy.pseudonyms import given_key
    from netgame.privacy.publish import Output
    from netgame.privacy.reruns import origin_of, rerun_answer

    if not (flags.ledger and flags.label):
        return {}
    key = given_key(flags.reuse_key) if flags.reuse_key else None
    origin = origin_of(flags.label, request, mechanism, flags.pseudonyms or key is not None, key)
    return rerun_answer(Ledger(flags.ledger), flags.label, origin, Output(flags.out or "release"))


def _tried_reading(
    source: _Source,
    items: "pd.Index | None",
    item_table: "ItemTable | None",
    settings: "Mechanism | None",
) -> tuple[_Source, dict[str, Any], dict[str, Any]]:
    """The source with the proposed flags, what its parts hold, and a record for the owner."""
    from netgame.privacy.reading import reading_for

    parts, read, words, refusals = dict(source.parts), {}, [], []
    dropped: Counter[str] = Counter()
    for name, part in source.parts.items():
        how = {"wants_times": True, "values": "optional"} if source.kind == "actions" else {}
        how = reading_for(source.kind, settings, name, item_table) if settings else how
        parts[name], read[name], refusal = _tried(part, {**how, "item_list": items})
        proposed = parts[name].flags.as_settings().items() - part.flags.as_settings().items()
        words += words_for(dict(sorted(proposed)))
        if refusal:
            refusals.append(refusal)
        dropped.update(read[name].provenance.reading.dropped)
    counts = {things: int(count) for things, count in dropped.items()}
    reading = {"flags": words, "dropped": counts, "refusal": " ".join(refusals) or None}
    return replace(source, parts=parts), read, reading


def _tried(part: _Part, how: dict[str, Any]) -> tuple[_Part, Any, str | None]:
    """The part with the flags that a guarantee needs, its content, and a refusal.

    Flags are proposed by looking at the records. The person's column is proposed only where there
    is no header, since a wrong one would make the card false.
    """
    try:
        with quietly(logging.ERROR):
            data = part.read(**how | {"strict": True})
        if not data.provenance.reading.dropped:
            return part, data, None
    except InputError as error:
        data, refusal = None, str(error)
    try:
        with quietly(logging.ERROR):
            guess = part.read(**how | {"strict": False, "drops_faults": True})
    except InputError:  # then the release's own reading says what is wrong
        return part, part.read(**how | {"strict": True}) if data is None else data, None
    if data is None and "person" in guess.provenance.reading.guessed:
        return part, guess, refusal
    proposed = replace(part, flags=part.flags.settled(guess))
    if proposed.flags != part.flags and not guess.provenance.reading.choices.get("header", True):
        log.warning(f"{part.path} has no header. Check that the proposed columns are right.")
    try:
        return proposed, proposed.read(**how | {"strict": True}), None
    except InputError as error:
        return part, guess, str(error)


def _input_words(card: "Card", source: _Source) -> list[Any]:
    """The arguments that name the input and read it, less any that this release would refuse."""
    words: list[Any] = [source.kind, source.path]
    if source.benefits is not None:
        words.append(source.benefits)
    if source.beta is not None:
        words += ["--beta", source.beta]
    for part in source.parts.values():
        words += part.flags.as_words()
    if card.mechanism == "strangers":
        words += source.truth_flags.as_words()
    if procedure_for(card.input, card.mechanism).takes != "records" or "--repeats" not in words:
        return words
    place = words.index("--repeats")
    return words[:place] + words[place + 2 :]


def _output_words(card: "Card", flags: ReleaseFlags, source: _Source) -> list[Any]:
    """The user's flags, less those that this release would refuse."""
    kept = ReleaseFlags(
        out=flags.out or Path("release"),
        ledger=flags.ledger,
        label=flags.label,
        format="csv" if flags.format == "npy" and not card.is_full_table else flags.format,
        users=flags.users,
        ids_are_public=flags.ids_are_public,
        pseudonyms=flags.pseudonyms and card.names_users,
        reuse_key=flags.reuse_key if card.names_users else None,
    )
    items = ["--items", source.items] if source.items else source.about_items.as_words()
    return [*kept.as_words(), *items]
