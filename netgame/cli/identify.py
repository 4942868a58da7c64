"""`netgame identify`: which ties the actions determine."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.flags import (
    ActionsFile,
    Device,
    Json,
    Transform,
    path_option,
    refuse_flags,
    require_distinct,
)
from netgame.cli.reading import TableFlags, with_reading_flags
from netgame.errors import InputError
from netgame.feedback import log

if TYPE_CHECKING:
    from netgame.identify.pairs import PairStatuses
    from netgame.privacy.card import Card

_RANGES_SHOWN, _USERS_SHOWN = 20, 5


@with_reading_flags
def identify(
    actions: ActionsFile,
    known_benefits: Annotated[
        Path | None, path_option("The users whose benefits the observer knows (the set P).")
    ] = None,
    known_subgraph: Annotated[
        Path | None, path_option("The users among whom the observer knows every tie (the set S).")
    ] = None,
    target: Annotated[
        Path | None, path_option("Users whose ties get a verdict of their own.")
    ] = None,
    truth: Annotated[
        Path | None, path_option("The true ties, to see which of them are provable.", "GRAPH")
    ] = None,
    benefits: Annotated[Path | None, path_option("The known benefits, to recover weights.")] = None,
    weights: Annotated[
        Path | None, path_option("The ties inside S; absent pairs are zero.")
    ] = None,
    beta: Annotated[
        float | None, typer.Option(help="The game's peer effect; unknown if --benefits lacks it.")
    ] = None,
    unknown_beta: Annotated[
        bool, typer.Option("--unknown-beta", help="The observer does not know the peer effect.")
    ] = False,
    noise: Annotated[
        float | None,
        typer.Option(
            metavar="SD",
            help="The standard deviation of each action's error; by default, that of the table's "
            "rounding.",
        ),
    ] = None,
    card: Annotated[
        Path | None, path_option("A release's card, for its noise; by default, the one beside it.")
    ] = None,
    zeros: Annotated[
        str | None,
        typer.Option(
            metavar="actions|censored",
            help="Whether an absent cell is an action of zero, or censored. If unset, weights "
            "are certified only where both agree.",
        ),
    ] = None,
    game: Annotated[
        Path | None, path_option("A game folder from which to take the known values.", "DIR")
    ] = None,
    non_negative: Annotated[
        bool,
        typer.Option("--non-negative", help="Also recover what follows if no weight is negative."),
    ] = False,
    ranges: Annotated[
        Path | None, path_option("Pairs for which to find the least and greatest possible weight.")
    ] = None,
    witness: Annotated[
        Path | None, path_option("Write two different games that both give these actions.", "DIR")
    ] = None,
    expose: Annotated[
        Path | None,
        path_option(
            "Find the fewest users whose benefits would determine the ties of the users in "
            "this file."
        ),
    ] = None,
    expose_out: Annotated[
        Path | None, path_option("Write the set P with those users added, for --known-benefits.")
    ] = None,
    protect: Annotated[
        Path | None,
        path_option(
            "Find the least to withhold so that no tie of the users in this file is determined."
        ),
    ] = None,
    protect_by: Annotated[
        str | None,
        typer.Option(
            metavar="records|users",
            help="What --protect withholds as few of as it can; by default records.",
        ),
    ] = None,
    protect_out: Annotated[Path | None, path_option("Write those records, for --withheld.")] = None,
    withheld: Annotated[
        Path | None, path_option("Cells to take as unknown, a user and an item in each row.")
    ] = None,
    out: Annotated[
        Path | None, path_option("Write whether each pair is determined, and its weight.")
    ] = None,
    users_out: Annotated[
        Path | None, path_option("Write how many of each user's pairs are determined.")
    ] = None,
    picture: Annotated[Path | None, path_option("Draw the pairs, as png, svg or pdf.")] = None,
    transform: Transform = None,
    device: Device = "auto",
    as_json: Json = False,
    *,
    table: TableFlags,
) -> None:
    """Say which ties the actions determine, given side knowledge.

    A table with absent cells gets two verdicts: one if such a cell is an action of zero, and one
    if it only means "not enough to act". Id files list one user a line. Either verdict exits 0.

    \b
    Examples:
      netgame identify actions.csv --known-benefits p.txt --known-subgraph s.txt
      netgame identify reviews.csv --known-benefits p.txt --truth friends.csv --non-negative
      netgame identify game/actions.csv --game game --known-benefits p.txt --out pairs.csv
    """
    flags = dict(locals())  # each is a field of `Questions`
    from netgame.identify.files import Questions, identify_files
    from netgame.io.saving import check_output

    if game is not None:
        refuse_flags("beside --game", benefits=benefits, weights=weights)
    elif benefits is None:
        needing = {"weights": weights, "ranges": ranges, "witness": witness}
        refuse_flags("without --benefits or --game", **needing)
        if truth is None or unknown_beta:
            also = "" if unknown_beta else ", or --truth"
            refuse_flags(f"without --benefits or --game{also}", non_negative=non_negative)
    if unknown_beta:
        refuse_flags("beside --unknown-beta", beta=beta, expose=expose, protect=protect)
    if expose is None:
        refuse_flags("without --expose", expose_out=expose_out)
    if protect is None:
        refuse_flags("without --protect", protect_by=protect_by, protect_out=protect_out)
    if protect and not (truth or game):
        raise InputError("--protect needs the ties to protect. Give --truth GRAPH or --game DIR.")
    if zeros == "actions":
        refuse_flags("beside --zeros actions", protect=protect, withheld=withheld)
    if withheld:
        refuse_flags("beside --withheld", witness=witness)
    for path in filter(None, (out, users_out, picture, expose_out, protect_out)):
        check_output(path, card)
    require_distinct(out, users_out, picture, witness, expose_out, protect_out)
    flags |= {"transform": transform or "none", "protect_by": protect_by or "records"}
    flags["card"] = _read_card(card, actions, noise)
    request = Questions(**{field.name: flags[field.name] for field in fields(Questions)})
    with progress_bars() as progress:
        record = identify_files(request, table.read, _draw, progress)
    show_result(as_json, record, _describe(record))


def _read_card(path: Path | None, actions: Path, noise: float | None) -> "Card | None":
    """The card that was given, or without --noise the one that lies beside a release."""
    from netgame.io.saving import CARD_FILE

    if path is None and (noise is not None or not (actions.parent / CARD_FILE).is_file()):
        return None
    from netgame.audit.files import card_beside
    from netgame.identify.precision import stated_noise
    from netgame.privacy.publish import read_card, verify_release

    if path is not None:
        verify_release(card := read_card(path), actions)
        return card
    if (path := card_beside(actions)) is None:
        return None
    try:
        stated_noise(None, card := read_card(path))
    except InputError as error:
        log.warning(str(error))
        return None
    log.info(f"{actions} is a release, so the noise that its card states is allowed for.")
    return card


def _draw(found: "PairStatuses", censored: "PairStatuses | None", format: str) -> bytes:
    from netgame.report.pair_map import plot_pair_status
    from netgame.report.style import figure_bytes

    masks = found.has_benefits, found.in_subgraph
    within = None if censored is None else censored.status_matrix()
    figure = plot_pair_status(found.status_matrix(), found.users, *masks, censored=within)
    return figure_bytes(figure, format)


def _describe(record: dict[str, Any]) -> str:
    """The command's JSON record, in words."""
    lines = _describe_theorems(record)
    if censored := record.get("censored"):
        lines = [
            "What can be proved depends on what an absent cell, or a zero, means.",
            "",
            f"1. Zeros are actions (the paper's Theorems 1 and 2). {record['assumption']}",
            *(f"   {line}" for line in lines),
            "",
            f"2. Zeros are censored. {censored['assumption']}",
            *(f"   {line}" for line in _describe_censored(censored)),
            "",
        ]
    if record["transform"] != "none":
        lines.append(
            f"The game is taken to be played on the {record['transform']} scale. A transform "
            "changes the equations, so on another scale other pairs may be determined."
        )
    lines += _describe_recovery(record) + _describe_sign(record) + _describe_extras(record)
    if not (record["identifiable"] and (censored or record)["identifiable"]):
        lines.append(record["caution"])
    lines += _describe_inverse(record)
    return "\n".join(lines).rstrip()


def _describe_theorems(record: dict[str, Any]) -> list[str]:
    if too_large := record.get("skipped", {}).get("theorems"):
        coverage = ["The network is not fully determined: the observer knows too few users."]
        return [*(coverage if record["fails"] else []), f"Single pairs not computed: {too_large}"]
    lines = [f"{_verdict(record)} {record['reason']}", f"Pairs: {_counts(record['pairs'])}."]
    if record["unknowns"]:
        lines += _describe_precision(record)
    if record["fewest_games"]:
        fewest, games = record["fewest_games"], record["games"]
        lines.append(f"For generic data {fewest:,} games suffice; the table has {games:,}.")
    return lines + _describe_people(record)


def _describe_censored(censored: dict[str, Any]) -> list[str]:
    lines = [_verdict(censored), f"Pairs: {_counts(censored['pairs'])}.", *_bounded(censored)]
    if censored["equations_used"] < censored["equations"]:
        lines.append(
            "The table is too large for all {equations:,} equations, so only the "
            "{equations_used:,} on the least held items were used.".format(**censored)
        )
    return lines + _describe_people(censored)


def _verdict(found: dict[str, Any]) -> str:
    if found["identifiable"] is None:
        return "Whether the network is determined could not be decided."
    if not found["identifiable"]:
        return "The network is not fully determined."
    scale = " up to scale" if found["beta_status"] == "undetermined" else ""
    return f"The network is determined{scale}."


def _bounded(found: dict[str, Any]) -> list[str]:
    if not found["undecided"]:
        return []
    return [
        f"That is only a lower bound: up to {found['undecided']:,} more pairs may be determined, "
        "which could not be decided."
    ]


def _describe_people(found: dict[str, Any]) -> list[str]:
    """What a verdict means for the targets, and for the true ties."""
    lines = []
    if target := found.get("target"):
        verdicts = {True: "all exposed", False: "not all determined", None: "perhaps all exposed"}
        verdict = verdicts[target["identifiable"]]
        lines.append(f"The ties of the {target['users']:,} target users are {verdict}.")
        lines.append(f"  Pairs touching them: {_counts(target['touching'])}.")
        lines.append(f"  Pairs among them: {_counts(target['among'])}.")
    if truth := found.get("truth"):
        line = (
            f"Provable: {truth['provable']:,} of the {truth['ties'] - truth['known']:,} true ties"
        )
        if truth["known"]:
            line += " that are not already known"
        if truth["touching_p"]:
            line += (
                " ({share:.1%}), or {share_touching_p:.1%} of the {touching_p:,} that touch a user "
                "whose benefits are known".format(**truth)
            )
        lines.append(f"{line}.")
        if truth.get("undecided"):
            lines.append(f"  Up to {truth['undecided']:,} more may be.")
        if exposed := truth["most_exposed"][:_USERS_SHOWN]:
            users = ", ".join("{user} ({provable:,} of {ties:,})".format(**one) for one in exposed)
            lines.append(
                f"  Users with a provable tie: {truth['exposed_users']:,}. Most exposed: {users}."
            )
    return lines


def _describe_precision(record: dict[str, Any]) -> list[str]:
    noise, margin = record["noise"], record["margin"]
    taken = {
        "exact": "The values are taken as exact; if they are not, give --noise SD.",
        "stated": "Each value is taken to have noise of SD {sd:.2g}.",
        "rounding": "The values show rounding to {written_as}, which is noise of SD {sd:.2g}; "
        "--noise 0 takes them as exact.",
    }
    lines = [taken[noise["source"]].format(**noise)]
    if noise["source"] == "stated" and not record["rank"]:
        lines.append("With that much noise, no equation says anything about a tie.")
    elif margin["flips_at"] is not None:
        side = "above" if record["rank"] == record["unknowns"] else "below"
        lines.append(
            f"Whether the games suffice would change at noise {side} SD {margin['flips_at']:.2g}."
        )
    elif "coverage" in record["fails"] or "rank" in record["fails"]:
        lines.append("More exact values would not change the verdict.")
    if margin["close"]:
        is_exact = noise["source"] == "exact"
        why = "other rounding could change it" if is_exact else "it rests on that noise"
        lines.append(f"The verdict is a close call: {why}.")
    if error := noise.get("error_in_beta_times_weight"):
        lines.append(f"The error in beta × weight is at most {error:.2g}; --out lists each pair's.")
    return lines


def _describe_recovery(record: dict[str, Any]) -> list[str]:
    fit = record.get("recovery")
    is_censored = fit and record.get("zeros") in ("both", "censored")
    is_found = (record["censored"] if is_censored else record).get("beta_status") == "determined"
    lines = ["The known weights determine beta."] if is_found else []
    if not fit:
        return lines
    if fit["beta"] is None:
        sign = f" Its sign is that of {fit['sign']}." if fit["sign"] else ""
        lines.append(f"Without --beta, the weights stand for beta × weight.{sign}")
    elif is_found:
        lines.append("Beta is {beta:.6g}, within {beta_error:.2g}.".format(**fit))
    if not is_censored:
        if "zeros" in record:
            lines.append(
                "The weights take zeros as actions, and may be wrong if they are censored."
            )
        outcome = "Recovered" if fit["consistent"] else "INCONSISTENT: the nearest fit has"
        lines.append(
            f"{outcome} {fit['ties']:,} ties among the determined pairs (residual "
            f"{fit['residual']:.2g}; weights within {fit['error_bound']:.2g})."
        )
    elif not fit["consistent"]:
        lines.append("INCONSISTENT: no graph fits the present cells, so no weight is certified.")
    else:
        where = "under both readings" if record["zeros"] == "both" else "with zeros censored"
        lines.append(
            f"Certified {where}: {fit['certified']:,} weights, {fit['ties']:,} of them ties "
            f"(within {fit['error_bound']:.2g})."
            if fit["certified"]
            else "No weight is certified: the present cells fix no unknown one."
        )
        more = record.get("pairs", {}).get("determined", 0) - fit["certified"]
        if record["zeros"] == "both" and more > 0:
            lines.append(
                f"If you know that zeros are actions, --zeros actions recovers {more:,} more."
            )
    if fit["negative_weights"]:
        lines.append(f"{fit['negative_weights']:,} weights are negative: check beta's sign.")
    return lines


def _describe_sign(record: dict[str, Any]) -> list[str]:
    if not (gained := record.get("non_negative")):
        return []
    if gained["reason"]:
        return [gained["reason"]]
    pins = "pins {pinned_pairs:,} more pairs, {pinned_ties:,} of them ties".format(**gained)
    if "pairs" in gained:
        lines = [f"With zeros censored, knowing that no weight is negative {pins}."]
        more = [f"Pairs: {_counts(gained['pairs'])}.", *_bounded(gained)]
    else:
        estimates = "estimates {estimated_pairs:,}, {estimated_ties:,} of them ties".format(
            **gained
        )
        reading = "With zeros as actions, non-negativity" if "zeros" in record else "Non-negativity"
        lines, more = [f"{reading} {pins}, and {estimates}."], []
        if gained["estimated_pairs"] and gained["estimates_fit"]:
            more.append("Those estimates fit every equation, so they may well be the true weights.")
        if gained["estimated_pairs"] and not gained["joint"]:
            more.append(
                "That is only a lower bound: the users' equations were taken one at a time."
            )
    return lines + [f"   {line}" for line in more + _describe_people(gained)]


def _describe_extras(record: dict[str, Any]) -> list[str]:
    ranges, lines = record.get("ranges", []), []
    if ranges and "exact" in ranges[0]:
        lines.append("Ranges with zeros censored, which hold however zeros are read:")
    for pair in ranges[:_RANGES_SHOWN]:
        bound = "" if pair.get("exact", True) else " (only bounds: the range may be narrower)"
        lines.append("{user_a} – {user_b}: from {low:.6g} to {high:.6g}".format(**pair) + bound)
    if len(ranges) > _RANGES_SHOWN:
        lines.append(f"… --json lists all {len(ranges):,} ranges.")
    if "witness" in record:
        lines.append(record["witness"]["reason"])
    skipped = record.get("skipped", {})
    return lines + [f"Not computed: {why}" for part, why in skipped.items() if part != "theorems"]


def _describe_inverse(record: dict[str, Any]) -> list[str]:
    lines = []
    if "withheld" in record:
        lines.append(
            f"{record['withheld']:,} withheld cells are unknown where zeros are censored. The "
            "paper's verdict is on the whole table."
        )
    if found := record.get("expose"):
        lines += ["", f"To expose the targets: {found['reason']}"]
        lines += _some(found["users"], "--expose-out")
        if found["zeros"] == "censored" and record["zeros"] == "both":
            lines.append("--zeros actions gives the answer under the paper's reading.")
    if found := record.get("protect"):
        lines += ["", f"To protect the targets: {found['reason']}"]
        records = ["{user} on {item}".format(**one) for one in found["records"]]
        if found["count"]:
            lines += _some(records if found["by"] == "records" else found["users"], "--protect-out")
            lines.append(found["publishing"])
        lines.append(found["caution"])
    return lines


def _some(names: list[str], flag: str) -> list[str]:
    more = f", … {flag} writes all {len(names):,}" if len(names) > _USERS_SHOWN else ""
    return [f"  {', '.join(names[:_USERS_SHOWN])}{more}"] if names else []


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())
