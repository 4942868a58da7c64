"""The commands `audit`, `tradeoff` and `roa`."""

import shlex
from dataclasses import asdict, dataclass, replace
from functools import partial
from math import comb
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from netgame.cli.audit_synthetic import audit_made_up_users
from netgame.cli.audit_text import (
    describe_audit,
    describe_membership,
    describe_tradeoff,
    describe_without_ties,
)
from netgame.cli.console import OVER_THE_LIMIT, progress_bars, show_result
from netgame.cli.flags import (
    ActionsFile,
    Device,
    Json,
    MaxPrecision,
    Seed,
    Transform,
    enforce,
    path_option,
    refuse_flags,
)
from netgame.cli.reading import Flags, GraphFlags, TableFlags, with_ids, with_reading_flags
from netgame.cli.release_flags import CountFlags, ItemTableFlags, ReleaseFlags, ValueFlags
from netgame.errors import InputError
from netgame.feedback import one_line, quietly
from netgame.options import words_for
from netgame.privacy.registry import offered

if TYPE_CHECKING:
    from netgame.audit.result import Audit
    from netgame.audit.return_on_attack import AttackCosts
    from netgame.audit.tradeoff_result import Trial
    from netgame.audit.without_ties import AuditWithoutTies
    from netgame.privacy.card import Card

_SAMPLE_TO_AUDIT, _SAMPLE_TO_SEARCH = 2_000_000, 1_000_000  # records, of a table past the memory
_NO_TIES = "to a release without real users, which holds no ties to guess"
_NO_SAMPLE = (
    "This audit draws trial releases from the whole table, so a part of it will not do. The card's "
    "guarantee holds without an audit, and `netgame tradeoff TABLE --formal` measures the "
    "mechanism's utility on a sample."
)
_FEWER_PEOPLE = (
    "Only a single table of records, without a card, is sampled. Otherwise keep a random share of "
    "the people in the original, and release and audit those."
)


@dataclass(frozen=True)
class AuditFlags(Flags):
    """The flags that `audit` and `tradeoff` share."""

    known: Annotated[
        float,
        typer.Option(
            help="Also test an attacker who knows the ties among this share of the users; 0 "
            "skips that."
        ),
    ] = 0.2
    guesses: Annotated[
        int | None,
        typer.Option(help="How many ties the attacker guesses; by default 1,000, or all if fewer."),
    ] = None
    ids: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The user ids of a matrix that has none, in the order of its rows."
        ),
    ] = None
    positional: Annotated[
        bool, typer.Option("--positional", help="Take a matrix's row numbers, from 0, as user ids.")
    ] = False
    transform: Transform = None
    seed: Seed = 0
    device: Device = "auto"

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords for `audit_ties` and `find_tradeoff`."""
        names = "known", "guesses", "transform", "seed", "device"
        return {name: getattr(self, name) for name in names}

    @property
    def for_ties(self) -> dict[str, Any]:
        """The flags that were set and mean nothing without the true ties."""
        chosen = self.as_settings()
        return {name: chosen.get(name) for name in ("known", "guesses", "device")}

    def named(self, table: Any, *others: Any) -> list[Any]:
        """The inputs with their ids. A bare matrix needs none if it is matched to nothing."""
        if self.ids is None and not self.positional and all(one is None for one in others):
            return [table, *others]
        return with_ids([table, *others], self.ids, self.positional)


@dataclass(frozen=True)
class CostFlags(Flags):
    """The economics of an attack. Unset, each has the paper's value."""

    fixed_cost: Annotated[
        float | None, typer.Option(help="The attacker's labour cost, in dollars; by default 4040.")
    ] = None
    message_cost: Annotated[
        float | None, typer.Option(help="The cost of one message, in dollars; by default 0.01.")
    ] = None
    payoff: Annotated[
        float | None,
        typer.Option(help="The gain from one successful fraud, in dollars; by default 581.29."),
    ] = None
    success_rate: Annotated[
        float | None,
        typer.Option(
            help="How often a message from a supposed friend succeeds if the tie is real; by "
            "default 0.1."
        ),
    ] = None

    def costs(self) -> "AttackCosts":
        from netgame.audit.return_on_attack import AttackCosts

        given = {name: cost for name, cost in asdict(self).items() if cost is not None}
        return AttackCosts(**given)


@with_reading_flags
def audit(
    actions: ActionsFile,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Folder for report.html and audit.json.")
    ],
    truth: Annotated[Path | None, path_option("The true ties, if you have them.", "GRAPH")] = None,
    card: Annotated[
        Path | None, path_option("The release's card; by default, the one beside it.")
    ] = None,
    original: Annotated[
        Path | None, path_option("The table that the release was made from, to measure utility.")
    ] = None,
    synthetic: Annotated[
        bool,
        typer.Option(
            "--synthetic", help="ACTIONS is synthetic data that any tool made from --original."
        ),
    ] = False,
    holdout: Annotated[
        Path | None, path_option("Real users who were left out of that tool's training data.")
    ] = None,
    max_precision: MaxPrecision = None,
    also: Annotated[
        list[Path] | None,
        path_option(
            "Another release of the same people that the attacker holds; repeatable.", "RELEASE"
        ),
    ] = None,
    context: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="A column of categories or places that is published too; repeatable.",
        ),
    ] = None,
    key: Annotated[
        Path | None,
        path_option("The key to the pseudonyms, to audit as if every user were re-identified."),
    ] = None,
    known_ties_share: Annotated[
        float | None,
        typer.Option(help="Instead of --known, the attacker knows this random share of all ties."),
    ] = None,
    known_records: Annotated[
        int | None,
        typer.Option(
            help="How many of each person's records the attacker knows, to re-identify "
            "pseudonyms; by default 4."
        ),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Run only the fast attacks.")] = False,
    show_ids: Annotated[bool, typer.Option("--show-ids", help="Name the exposed users.")] = False,
    as_json: Json = False,
    *,
    about_items: ItemTableFlags,
    judging: AuditFlags,
    cost: CostFlags,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Count the true ties that an attacker could guess.

    Without --truth it says who can be singled out, who names whom, and which pairs act together.
    With --original, the table flags describe that file, and the release is read as it was written.

    \b
    Examples:
      netgame audit reviews.csv --truth friends.csv --out audit
      netgame audit reviews.csv --out audit
      netgame audit release/release.csv --card release/card.json --original reviews.csv \\
        --truth friends.csv --max-precision 0.05 --out audit-after
      netgame audit made-up.csv --synthetic --original train.csv --holdout holdout.csv --out audit
    """
    if synthetic:
        unused: dict[str, Any] = {"card": card, "max_precision": max_precision, "also": also}
        unused |= {"key": key, "known_ties_share": known_ties_share, "known_records": known_records}
        unused |= {"context": context, "quick": quick, "show_ids": show_ids}
        unused |= cost.as_settings() | judging.as_settings() | about_items.as_settings()
        audit_made_up_users(actions, original, holdout, truth, out, table, graph, as_json, **unused)
        return
    refuse_flags("without --synthetic", holdout=holdout)
    from netgame.audit.files import card_beside, read_other, read_published, released_file
    from netgame.io.content import if_too_large
    from netgame.privacy.pseudonyms import read_key
    from netgame.privacy.publish import read_card
    from netgame.privacy.registry import require_auditable
    from netgame.report.folders import check_report_output, write_audit

    inputs = actions, truth, card, original, judging.ids, key, about_items.item_table, *(also or ())
    check_report_output("audit", out, *inputs)
    actions = released_file(actions)
    card = card or card_beside(actions)
    stated = read_card(card) if card else None
    if stated is not None:
        require_auditable(stated.input, stated.mechanism)
    chosen: dict[str, Any] = {
        "max_precision": max_precision,
        "known_ties_share": known_ties_share,
        "known_records": known_records,
        "quick": quick,
    }
    if stated is not None and stated.unit == "person":
        for_ties = {"also": also, "key": key, "context": context, "show_ids": show_ids}
        refuse_flags(_NO_TIES, **chosen, **for_ties, **cost.as_settings())
        _audit_membership(
            actions, stated, original, truth, out, as_json, judging, table, graph, about_items
        )
        return
    refuse_flags("to an audit of ties", **about_items.as_settings())
    if truth is None:
        for_ties = judging.for_ties | cost.as_settings() | graph.as_settings()
        refuse_flags("without --truth", also=also, known_ties_share=known_ties_share, **for_ties)
        refuse_flags("without --truth", quick=chosen.pop("quick"))
        if original is None:
            refuse_flags("without --truth or --original", transform=judging.transform)
    if original is None:
        refuse_flags("without --original", known_records=known_records)
    if judging.known and (quick or known_ties_share):
        reason = "with --quick" if quick else "with --known-ties-share"
        refuse_flags(reason, known=judging.as_settings().get("known"))
    chosen = {name: value for name, value in chosen.items() if value is not None}
    costs = cost.costs()
    is_release = card is not None or original is not None
    ties = graph.read(truth) if truth else None
    read = partial(table.read_or_sample, room=_SAMPLE_TO_AUDIT, ties=ties, seed=judging.seed)
    if is_release or also or key:  # which are compared with other files, person by person
        read = partial((TableFlags() if is_release else table).read_logged)
    is_formal = stated is not None and stated.formal  # and so was made without faulty records
    with if_too_large(_FEWER_PEOPLE):
        published = read_published(
            actions, stated, partial(read, extra=context or (), keeps_spare=True)
        )
        others = [read_other(path, TableFlags().read_logged) for path in also or ()]
        before = table.read_logged(original, drops_faults=is_formal) if original else None
    published, ties, before = judging.named(published, ties, before)
    how = {"card": stated, "original": before, "key": read_key(key) if key else None}
    how |= chosen | {"repeats": table.repeats}
    result: Audit | AuditWithoutTies
    with progress_bars() as progress:
        if ties is None:
            from netgame.audit.without_ties import audit_without_ties

            how |= {"transform": judging.transform, "seed": judging.seed}
            result = audit_without_ties(published, progress=progress, **how)
        else:
            from netgame.audit.audit import audit_ties  # which loads JAX, unlike the other audits

            how |= judging.settings | {"also": others, "costs": costs}
            result = audit_ties(published, ties, progress=progress, **how)

    # The report ends with a command that repeats this audit.
    given = {"truth": truth, "out": "audit", "card": card, "original": original, "key": key}
    given |= {name.replace("_", "-"): one for name, one in chosen.items() if one is not False}
    words = ["netgame", "audit", str(actions)]
    words += words_for({name: value for name, value in given.items() if value is not None})
    words += [word for path in also or () for word in ("--also", str(path))]
    words += [word for column in context or () for word in ("--context", column)]
    words += [word for group in (judging, cost, table, graph) for word in group.as_words()]
    record = write_audit(result, out, show_ids=show_ids, additions={"command": shlex.join(words)})
    describe = describe_audit if truth else describe_without_ties
    show_result(as_json, record, describe(record, out))
    enforce(result.gate)


def _audit_membership(
    path: Path,
    card: "Card",
    original: Path | None,
    truth: Path | None,
    out: Path,
    as_json: bool,
    judging: AuditFlags,
    table: TableFlags,
    graph: GraphFlags,
    about_items: ItemTableFlags,
) -> None:
    """`audit` of a release without real users. It exits 4 on copied rows or a broken guarantee."""
    from netgame.audit.membership import audit_presence, require_item_table
    from netgame.io.content import if_too_large
    from netgame.privacy.publish import read_released
    from netgame.privacy.reading import columns_for
    from netgame.privacy.release import Release
    from netgame.report.folders import write_audit

    chosen = judging.as_settings() | table.as_settings()
    for_ties = ("known", "guesses", "transform", "device", "repeats")
    refuse_flags(_NO_TIES, **{name: chosen.get(name) for name in for_ties})
    if original is None:
        raise InputError(
            f"{card.mechanism} releases no real user, so the audit asks whether an attacker can "
            "tell who is in the data. Give the table that it was made from with --original."
        )
    values = "optional" if "value_min" in card.bounds else "unused"  # as the release read them
    with quietly():  # the audit itself says how it is read
        require_item_table(card, item_table := about_items.read())
    columns = columns_for(card.counted_by, item_table)
    with if_too_large(_NO_SAMPLE):
        before = table.read_logged(original, drops_faults=True, values=values, **columns)
    release, additions = Release(read_released(path, card), card), {}
    if truth is None:
        needless = graph.as_settings() | {name: chosen.get(name) for name in ("ids", "positional")}
        refuse_flags("without --truth", **needless)
    else:
        before, ties = with_ids([before, graph.read(truth)], judging.ids, judging.positional)
        # The baseline of an audit of ties, which is all that a release without names leaves.
        count, pairs = ties.aligned(before.users).tie_count, comb(len(before.users), 2)
        additions["blind_guessing"] = {"ties": count, "precision": count / max(pairs, 1)}
    with progress_bars() as progress:
        result = audit_presence(
            release, before, **asdict(about_items), seed=judging.seed, progress=progress
        )
    record = write_audit(result, out, additions=additions)
    show_result(as_json, record, describe_membership(record, out))
    if result.has_copies or result.breaks_guarantee:
        raise typer.Exit(OVER_THE_LIMIT)


@with_reading_flags
def tradeoff(
    actions: ActionsFile,
    out: Annotated[
        Path,
        typer.Option(metavar="DIR", help="Folder for report.html, tradeoff.json and release.toml."),
    ],
    truth: Annotated[
        Path | None, path_option("The true ties; --formal needs none.", "GRAPH")
    ] = None,
    max_precision: Annotated[
        float | None,
        typer.Option(
            help="The highest share of an attacker's guesses that may be right. By default, the "
            "target is that an attack does not pay."
        ),
    ] = None,
    use: Annotated[
        Literal["recommend", "totals", "rows", "counts", "times"] | None,
        typer.Option(
            help="What the release is for; by default recommend, if the original is good for that."
        ),
    ] = None,
    min_utility: Annotated[
        float,
        typer.Option(
            help="The lowest utility to accept: 0 is the trivial baseline, 1 the original."
        ),
    ] = 0.1,
    mechanism: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"Of {', '.join(offered('actions'))}; repeatable."),
    ] = None,
    formal: Annotated[
        bool, typer.Option("--formal", help="Try only differentially private settings.")
    ] = False,
    draws: Annotated[
        int, typer.Option(help="How many trial releases to audit for each setting.")
    ] = 3,
    delta: Annotated[
        float | None, typer.Option(help="The delta of (epsilon, delta)-DP; by default 1e-6.")
    ] = None,
    users: Annotated[Path | None, path_option("The public user ids, one a line.")] = None,
    items: Annotated[Path | None, path_option("The public item ids, one a line.")] = None,
    ids_are_public: Annotated[
        bool, typer.Option("--ids-are-public", help="Declare that every id in the table is public.")
    ] = False,
    as_json: Json = False,
    *,
    about_items: ItemTableFlags,
    counting: CountFlags,
    values: ValueFlags,
    judging: AuditFlags,
    cost: CostFlags,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Find a useful release that leaks little enough, with a guarantee if possible.

    It publishes nothing and charges no ledger. Its choice is outside any formal guarantee.

    \b
    Examples:
      netgame tradeoff reviews.csv --truth friends.csv --out tradeoff
      netgame tradeoff reviews.csv --formal --out tradeoff
      netgame tradeoff stars.csv --truth friends.csv --max-precision 0.05 --formal \\
        --items items.txt --value-min 1 --value-max 5 --out tradeoff
    """
    from netgame.audit.tradeoff import find_tradeoff
    from netgame.io.ids import read_ids
    from netgame.privacy.mechanism import bounds_of, flags_of
    from netgame.privacy.reading import columns_for
    from netgame.report.folders import SETTINGS, check_report_output, write_tradeoff_record

    costs, bounds = cost.costs(), bounds_of(asdict(values))
    check_report_output(
        "tradeoff", out, actions, truth, users, items, judging.ids, about_items.item_table
    )
    if truth is None:
        refuse_flags(
            "without --truth", **judging.for_ties, **cost.as_settings(), **graph.as_settings()
        )
    with quietly():  # the search itself says how it is read
        columns = columns_for(vars(counting)["by"], about_items.read(items))
    ties = graph.read(truth) if truth else None
    logged = table.read_or_sample(actions, _SAMPLE_TO_SEARCH, ties, judging.seed, **columns)
    if truth is None:
        _require_known_person(table, logged)
    behaviour, ties = judging.named(logged, ties)
    with progress_bars() as progress:
        result = find_tradeoff(
            behaviour,
            ties,
            max_precision=max_precision,
            use=use,
            min_utility=min_utility,
            mechanisms=mechanism,
            formal=formal,
            bounds=bounds,
            delta=delta,
            users=read_ids(users) if users else None,
            items=read_ids(items) if items else None,
            **asdict(about_items),
            **asdict(counting),
            ids_are_public=ids_are_public,
            repeats=table.repeats,
            draws=draws,
            costs=costs,
            progress=progress,
            **judging.settings,
        )

    def flags_for(trial: "Trial") -> dict[str, Any]:
        """The flags with which `release actions` makes this trial's release."""
        setting: Any = trial.setting
        keeps_repeats = offered("actions")[setting.name].takes == "records"
        # The person's column is the right one: it was named, or its users matched the ties' ids.
        reading = table.settled(logged) if trial.card.formal else table
        flags = (replace(reading, repeats="mean") if keeps_repeats else reading).as_settings()
        if hasattr(setting, "truth"):
            setting, flags = replace(setting, truth=truth), flags | graph.as_settings()
        lists = ReleaseFlags(
            users=users,
            ids_are_public=ids_are_public and trial.card.formal,
            pseudonyms=trial.pseudonyms,
        ).as_settings()
        lists |= {"items": items} if items else about_items.as_settings()
        return flags | flags_of(setting) | lists

    def command(trial: "Trial") -> str:
        words = ["netgame", "release", "actions", str(actions), *words_for(flags_for(trial))]
        return shlex.join([*words, "--out", "release"])

    record = result.to_record(command)
    chosen = result.recommended or result.totals_instead
    flags = flags_for(chosen) if chosen else {}
    write_tradeoff_record(record, out, flags)
    text = describe_tradeoff(record, out)
    if chosen:
        words = ["netgame", "release", "actions", str(actions), "--settings", str(out / SETTINGS)]
        if flags.get("ids-are-public"):
            words.append("--ids-are-public")
        text += f"\nTo release {chosen.label}:\n  {shlex.join(words)} --out release"
    show_result(as_json, record, text)


def _require_known_person(table: TableFlags, logged: Any) -> None:
    """A guarantee is for whoever the first column names, and no ties confirm a guess at that."""
    if table.columns is None and (guess := table.settled(logged).columns):
        raise InputError(
            "The table's columns were guessed, and a guarantee protects whoever the first one "
            f"names. If that is the person, give --columns {shlex.quote(one_line(guess))}."
        )


@with_reading_flags
def roa(
    precision: Annotated[float, typer.Option(help="Share of the guessed ties that are real.")],
    messages: Annotated[int, typer.Option(help="How many messages the attacker sends.")],
    as_json: Json = False,
    *,
    cost: CostFlags,
) -> None:
    """Work out what an impersonation campaign would earn from a leak.

    \b
    Example:
      netgame roa --precision 0.2 --messages 1000 --fixed-cost 1440
    """
    from netgame.audit.return_on_attack import return_on_attack

    costs = cost.costs()
    value, even = return_on_attack(precision, messages, costs), costs.break_even_precision(messages)
    outlook = "No precision pays." if even > 1 else f"It breaks even at a precision of {even:.2%}."
    record = {"roa": value, "break_even_precision": even, "costs": asdict(costs)}
    show_result(as_json, record, f"Return on attack: {value:,.0%}. {outlook}")
