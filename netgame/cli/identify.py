"""`netgame identify`: which ties the actions determine."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.options import ActionsFile, Json, Transform, refuse_flags
from netgame.cli.reading import TableFlags, with_reading_flags
from netgame.core.errors import InputError, TooLargeError

_PICTURES = ("png", "svg", "pdf")
_RANGES_SHOWN = 20


def _path(text: str, metavar: str = "FILE") -> Any:
    return typer.Option(help=text, metavar=metavar)


@with_reading_flags
def identify(
    actions: ActionsFile,
    known_benefits: Annotated[Path | None, _path("Ids whose benefits are known (P).")] = None,
    known_subgraph: Annotated[Path | None, _path("Ids whose mutual ties are known (S).")] = None,
    target: Annotated[Path | None, _path("Ids to give a verdict of their own.")] = None,
    benefits: Annotated[Path | None, _path("The known benefits, to recover weights.")] = None,
    weights: Annotated[Path | None, _path("The ties inside S; absent pairs are zero.")] = None,
    beta: Annotated[float | None, typer.Option(help="The game's peer effect.")] = None,
    game: Annotated[Path | None, _path("A game folder that holds those values.", "DIR")] = None,
    non_negative: Annotated[
        bool, typer.Option("--non-negative", help="Also recover what weights ≥ 0 fix.")
    ] = False,
    ranges: Annotated[Path | None, _path("Pairs whose feasible range is wanted.")] = None,
    witness: Annotated[Path | None, _path("Write two games with these actions.", "DIR")] = None,
    out: Annotated[Path | None, _path("Write every pair's status, and weight.")] = None,
    users_out: Annotated[Path | None, _path("Write the counts for each user.")] = None,
    picture: Annotated[Path | None, _path("Draw the pairs, as png, svg or pdf.")] = None,
    transform: Transform = None,
    as_json: Json = False,
    *,
    table: TableFlags,
) -> None:
    """Say which ties the actions determine, given side knowledge.

    Id files list one user a line. Either verdict exits 0.

    \b
    Examples:
      netgame identify actions.csv --known-benefits p.txt --known-subgraph s.txt
      netgame identify game/actions.csv --game game --known-benefits p.txt --out pairs.csv
    """
    from netgame.identify.nonnegative import recover_nonnegative
    from netgame.identify.ranges import feasible_ranges
    from netgame.identify.witness import find_witness
    from netgame.io.atomic import atomic_file
    from netgame.io.graphs import read_graph
    from netgame.io.ids import read_ids
    from netgame.io.writers import write_frame
    from netgame.workflows.game_folder import GAME_FILES
    from netgame.workflows.identify import SideKnowledge, examine_files, with_pinned, write_witness

    if game is not None:
        refuse_flags("beside --game", benefits=benefits, weights=weights)
    elif benefits is None:
        needing = {"weights": weights, "ranges": ranges, "witness": witness}
        refuse_flags("without --benefits or --game", non_negative=non_negative, **needing)
    knowledge = SideKnowledge(known_benefits, known_subgraph, benefits, weights, beta, game)
    inputs = [actions, known_benefits, known_subgraph, target, benefits, weights, ranges]
    inputs += [game / name for name in GAME_FILES] if game else []
    _check_outputs(inputs, out, users_out, picture, witness)

    chosen = read_ids(target) if target else None
    asked = read_graph(ranges, layout="edges").to_frame() if ranges else None
    found, recovery, truth, scale = examine_files(table.read(actions), knowledge, transform)
    record = found.summary() | {"transform": scale}
    pairs = (recovery.to_frame() if recovery else found.pairs()) if out else None
    if chosen is not None:
        record["target"] = found.target(chosen)
    if recovery is not None:
        record["recovery"] = recovery.summary()
        if non_negative:
            with _unless_too_large(record, "non_negative"), progress_bars() as progress:
                beyond_rank = recover_nonnegative(recovery, progress=progress)
                record["non_negative"] = beyond_rank.summary()
                pairs = None if pairs is None else with_pinned(pairs, beyond_rank)
        if asked is not None:
            listed = list(zip(asked.user_a, asked.user_b, strict=True))
            with _unless_too_large(record, "ranges"):
                record["ranges"] = feasible_ranges(recovery, listed).to_dict("records")
    drawing = _draw(found, picture) if picture else None
    if recovery is not None and witness is not None:
        with _unless_too_large(record, "witness"):
            twins = find_witness(recovery, truth=truth)
            record["witness"] = twins.summary()
            write_witness(twins, witness)
    if out is not None:
        write_frame(pairs, out)
    if users_out is not None:
        write_frame(found.per_user(), users_out)
    if picture is not None:
        with atomic_file(picture, "wb") as stream:
            stream.write(drawing)
    show_result(as_json, record, "\n".join(_describe(record)))


@contextmanager
def _unless_too_large(record: dict[str, Any], part: str) -> Iterator[None]:
    """An extra that is past its work limit is noted under "skipped", and the verdict stands."""
    try:
        yield
    except TooLargeError as error:
        record.setdefault("skipped", {})[part] = str(error)


def _check_outputs(
    inputs: list[Path | None],
    out: Path | None,
    users_out: Path | None,
    picture: Path | None,
    witness: Path | None,
) -> None:
    from netgame.io.atomic import check_output
    from netgame.io.writers import check_suffix
    from netgame.workflows.identify import check_witness_output

    if picture is not None and picture.suffix[1:].lower() not in _PICTURES:
        raise InputError(f"Cannot draw {picture}. End its name in .png, .svg or .pdf.")
    named = [path.resolve() for path in (out, users_out, picture, witness) if path]
    if len(set(named)) < len(named):
        raise InputError("Two outputs have the same path. Give each its own.")
    for path in filter(None, (out, users_out)):
        check_suffix(path)
    for path in filter(None, (out, users_out, picture)):
        check_output(path, *inputs)
    if witness is not None:
        check_witness_output(witness, *inputs)


def _draw(found: Any, picture: Path) -> bytes:
    from netgame.report.pair_map import plot_pair_status
    from netgame.report.style import figure_bytes

    status = found.status_matrix()
    figure = plot_pair_status(status, found.users, found.has_benefits, found.in_subgraph)
    return figure_bytes(figure, picture.suffix[1:].lower())


def _describe(record: dict[str, Any]) -> list[str]:
    verdict = "determined" if record["identifiable"] else "not fully determined"
    lines = [
        f"The network is {verdict}. {record['reason']}",
        f"Pairs: {_counts(record['pairs'])}.",
        "Unknowns {unknowns:,}, rank {rank:,}, nullity {nullity:,}.".format(**record),
    ]
    if record["unknowns"]:
        lines.append(
            "The rank decision was {}: singular values kept are at least {smallest_kept:.2g} times "
            "the tolerance, and those dropped at most {largest_dropped:.2g} times.".format(
                "close" if record["margin"]["close"] else "clear", **record["margin"]
            )
        )
    if record["fewest_games"]:
        lines.append(
            "For generic data {fewest_games:,} games suffice; the table has {games:,}.".format(
                **record
            )
        )
    if target := record.get("target"):
        verdict = "all exposed" if target["identifiable"] else "not all determined"
        lines.append(f"The ties of the {target['users']:,} target users are {verdict}.")
        lines.append(f"  Pairs touching them: {_counts(target['touching'])}.")
        lines.append(f"  Pairs among them: {_counts(target['among'])}.")
    lines += _describe_values(record)
    return lines if record["identifiable"] else [*lines, record["caution"]]


def _describe_values(record: dict[str, Any]) -> list[str]:
    lines = []
    if fit := record.get("recovery"):
        outcome = "Recovered" if fit["consistent"] else "INCONSISTENT: the nearest fit has"
        lines.append(
            f"{outcome} {fit['ties']:,} ties among the determined pairs (residual "
            f"{fit['residual']:.2g}; weights within {fit['error_bound']:.2g})."
        )
        if fit["negative_weights"]:
            lines.append(f"{fit['negative_weights']:,} weights are negative: check beta's sign.")
    if gained := record.get("non_negative"):
        lines.append(
            gained["reason"]
            or "Non-negativity pins {pinned_pairs:,} more pairs, {pinned_ties:,} of them ties, and "
            "estimates {estimated_pairs:,}, {estimated_ties:,} of them ties.".format(**gained)
        )
        if gained["estimated_pairs"] and gained["estimates_fit"]:
            lines.append(
                "Those estimates fit every equation, so they may well be the true weights."
            )
    for pair in record.get("ranges", [])[:_RANGES_SHOWN]:
        lines.append("{user_a} – {user_b}: from {low:.6g} to {high:.6g}".format(**pair))
    if len(record.get("ranges", [])) > _RANGES_SHOWN:
        lines.append(f"… --json lists all {len(record['ranges']):,} ranges.")
    if "witness" in record:
        lines.append(record["witness"]["reason"])
    lines += [f"Not computed: {reason}" for reason in record.get("skipped", {}).values()]
    return lines


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items())
