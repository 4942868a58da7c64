"""`netgame learn` ranks pairs by how likely they are tied; `netgame score` judges a ranking."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.flags import (
    ActionsFile,
    Json,
    MeshDevice,
    Seed,
    Transform,
    TruthFile,
    path_option,
    refuse_flags,
    require_distinct,
    start_device,
    with_options,
)
from netgame.cli.reading import Flags, GraphFlags, ListFlags, TableFlags, with_reading_flags
from netgame.errors import InputError, require_choice, require_count
from netgame.feedback import log, quietly
from netgame.learn.registry import METHODS, all_options, having

if TYPE_CHECKING:
    import pandas as pd

    from netgame.data.graph import Graph
    from netgame.data.ranking import RankedTies
    from netgame.data.table import Actions
    from netgame.learn.estimator import Estimator

_LIKELY_FROM = 1.0  # standard errors


@with_options(all_options())
class EstimatorFlags(Flags):
    """An estimator, as `learn` is told of it."""

    method: Annotated[
        str, typer.Option(help=f"One of {', '.join(METHODS)}. With --known-ties, auto is informed.")
    ] = "auto"
    preset: Annotated[
        Literal["paper"] | None,
        typer.Option(help="Run homophilous network learning (hnl) at its paper's settings."),
    ] = None
    reference: Annotated[
        Path | None, typer.Option(help="True graph from which the paper's preset takes beta.")
    ] = None
    known_ties: Annotated[
        Path | None, typer.Option(help="Ties that are known: learn from them, and list the rest.")
    ] = None
    known_share: Annotated[
        float | None,
        typer.Option(
            metavar="X", help="If the known ties are a random sample, their share of all ties."
        ),
    ] = None
    known_users: Annotated[
        Path | None,
        typer.Option(help="Users who are known to have none of those ties, one id a line."),
    ] = None
    context: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="For context and informed: a column of places or categories; repeatable.",
        ),
    ] = None
    candidates: Annotated[
        Literal["auto", "on", "off"],
        typer.Option(help="Rank only likely pairs: approximate, for large tables."),
    ] = "auto"
    transform: Transform = None

    def __post_init__(self) -> None:
        if self.method == "auto" and self.known_ties is not None:
            object.__setattr__(self, "method", "informed")

    @property
    def files(self) -> list[Path | None]:
        """The files that `estimator` reads."""
        return [self.reference, self.known_ties, self.known_users]

    @property
    def learns_a_game(self) -> bool:
        return self.method in having("game")

    @property
    def reads_records(self) -> bool:
        return METHODS[self.method].reads_records

    @property
    def settings(self) -> dict[str, Any]:
        """The values of the registry's options."""
        return {option.name: getattr(self, option.name) for option in all_options()}

    def check(self) -> None:
        """Refuse, before any file is read, flags that do not go together."""
        require_choice("method", self.method, METHODS)
        if self.method != "informed":
            refuse_flags(f"to --method {self.method}", known_ties=self.known_ties)
            given = {"known_users": self.known_users, "known_share": self.known_share}
            refuse_flags("without --known-ties", **given)
        elif self.known_ties is None:
            raise InputError(
                "--method informed learns from ties already known. Give them with --known-ties "
                "FILE, or use --method ensemble, which needs none."
            )
        if self.settings["complete"] is False:
            refuse_flags("beside --no-complete", known_users=self.known_users)
        if self.known_share is not None:
            refuse_flags("beside --known-share", known_users=self.known_users)
        needs = METHODS[self.method].needs
        if needs.isdisjoint({"context", "known_ties"}):
            refuse_flags(f"to --method {self.method}", context=self.context or None)
        elif "context" in needs and not self.context:
            raise InputError(
                f"--method {self.method} reads a place or category. Give --context COLUMN."
            )
        if self.method not in ("auto", "hnl"):
            refuse_flags(f"to --method {self.method}", preset=self.preset)
        if self.preset is not None:
            given = {name: self.settings[name] for name in ("kind", "sign", "benefits")}
            refuse_flags("beside --preset paper, which fixes it", **given)
        if self.preset is None:
            seed = self.settings["seed"] if self.method in ("auto", "hnl") else None
            refuse_flags("without --preset paper", reference=self.reference, seed=seed)
        if self.reference is not None:
            refuse_flags("beside --reference, which sets it", beta=self.settings["beta"])

    def estimator(self, behaviour: "Actions", graph: GraphFlags) -> "Estimator":
        """The estimator for this table. `graph` says how to read the files of ties."""
        from netgame.data.graph import named_like

        path, settings = self.known_ties or self.reference, self.settings
        ties = named_like(behaviour, graph.read(path)) if path else None
        if ties is not None and self.method == "informed":
            chosen = _informed(
                behaviour, ties, self.known_users, settings["complete"], self.known_share
            )
        elif self.preset == "paper":
            chosen = _paper_preset(behaviour, settings["beta"], ties)
        else:
            chosen = METHODS[self.method].load()()
            if self.method != "auto" and self.learns_a_game and (sign := settings.pop("sign")):
                chosen = _with_sign(chosen, sign, settings["beta"])
        from netgame.learn.learn import with_settings  # JAX loads once every file is read

        return with_settings(chosen, transform=self.transform, **settings)


@with_reading_flags
def learn(
    actions: ActionsFile,
    out: Annotated[
        Path, typer.Option(help="The CSV file to write: user_a, user_b and score, likeliest first.")
    ],
    top: Annotated[int, typer.Option(help="How many pairs to list.")] = 1000,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add columns that say what each pair rests on.")
    ] = False,
    picture: Annotated[
        Path | None, path_option("Draw the listed ties, as png, svg or pdf.")
    ] = None,
    truth: Annotated[
        Path | None, path_option("The true ties, used only to check the list.", "GRAPH")
    ] = None,
    game_out: Annotated[
        Path | None, typer.Option(help="Also save the learned game as a folder.")
    ] = None,
    game_ties: Annotated[
        int | None,
        typer.Option(
            help="How many ties that game keeps; by default, an estimate from the table or two "
            "for each user."
        ),
    ] = None,
    graph_out: Annotated[
        Path | None,
        typer.Option(help="Also save the ties that are stable when the games are resampled."),
    ] = None,
    splits: Annotated[
        int | None, typer.Option(help="How often --graph-out halves the games; 10 if unset.")
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Save a long fit's rounds here, and resume from them.")
    ] = None,
    device: MeshDevice = "auto",
    as_json: Json = False,
    *,
    chosen: EstimatorFlags,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Learn the likeliest ties from a behaviour table.

    \b
    Examples:
      netgame learn reviews.csv --top 1000 --out ties.csv
      netgame learn game/actions.csv --out ties.csv --graph-out graph.csv
      netgame learn ratings.txt --columns 1,2,4 --method adamic-adar --out ties.csv
      netgame learn checkins.csv --method timed-haunts --time when --out ties.csv
      netgame learn reviews.csv --known-ties some.csv --explain --out ties.csv
      netgame learn reviews.csv --truth friends.csv --picture ties.png --out ties.csv
      netgame learn reviews.csv --preset paper --reference friends.csv --out ties.csv
    """
    from netgame.data.records import Records
    from netgame.game.folder import check_game_output, describe_assumed, write_game
    from netgame.io.saving import atomic_file, check_output
    from netgame.io.tables import merge_as_read
    from netgame.io.write import GRAPH_SUFFIXES, check_suffix, picture_format, write_pairs

    require_count("top", top)
    chosen.check()
    if not chosen.learns_a_game:
        reason = f"to --method {chosen.method}, which learns no game"
        refuse_flags(reason, game_out=game_out, checkpoint=checkpoint)
    if graph_out is None:
        refuse_flags("without --graph-out", splits=splits)
    if game_out is None:
        refuse_flags("without --game-out", game_ties=game_ties)
    elif game_ties is not None:
        require_count("game_ties", game_ties)
    require_distinct(out, game_out, graph_out, checkpoint, picture)
    for path in filter(None, (out, graph_out)):
        check_suffix(path, *GRAPH_SUFFIXES, is_graph=path == graph_out)
    drawn_as = picture_format(picture) if picture else None
    for path in filter(None, (out, graph_out, checkpoint, picture)):
        check_output(path, actions, truth, *chosen.files)
    if game_out is not None:
        check_game_output(game_out, actions, truth, *chosen.files)

    read = (
        table.read_logged(actions, extra=chosen.context or ())
        if chosen.reads_records or truth  # whose simple scores read any times
        else table.read(actions)
    )
    with quietly():  # the library merges the repeats too, and says so
        behaviour = merge_as_read(read, table.repeats) if isinstance(read, Records) else read
    given = graph.read(truth) if truth else None
    estimator = chosen.estimator(behaviour, graph)
    writes = start_device(device)
    from netgame.learn.check import check_list, true_ties
    from netgame.learn.learn import learn_ties
    from netgame.learn.stability import learn_graph

    friends = None if given is None else true_ties(behaviour, given)
    data = read if chosen.reads_records else behaviour
    with progress_bars() as progress:
        how: dict[str, Any] = {"repeats": table.repeats, "candidates": chosen.candidates}
        how |= {"checkpoint": checkpoint, "device": device, "progress": progress}
        how |= {} if splits is None else {"splits": splits}
        learned = learn_graph(data, estimator, **how) if graph_out else None
        ties = learned.ties if learned else learn_ties(data, estimator, **how)
        if not writes:
            return
        ranked = ties.top(top, explain=explain, progress=progress)
        if friends is not None:
            checked = check_list(behaviour, read, ties, ranked, friends, progress)
    game = ties.fit.game(game_ties) if game_out else None
    drawing = _draw(ranked, friends, drawn_as) if drawn_as else b""
    write_pairs(ranked, out)
    record, text = _result(behaviour, ties, ranked, out)
    if friends is not None:
        record["truth"] = checked
        text += "\n" + _describe_check(record)
    if game and game_out:
        write_game(game, game_out)
        record["game"] = {"ties": game.graph.tie_count, "assumed": game.assumed}
        text += f"\nWrote the learned game, with {game.graph.tie_count:,} ties, to {game_out}."
        if game.assumed:
            text += " " + describe_assumed(game.assumed)
    if picture:
        with atomic_file(picture, "wb") as stream:
            stream.write(drawing)
        text += f"\nDrew the ties in {picture}. Keep it as confidential as the list."
    if learned and graph_out:
        write_pairs(learned.to_frame(), graph_out, behaviour.users)
        record["graph"] = learned.summary() | {"out": str(graph_out)}
        text += "\n" + _describe_graph(record)
    show_result(as_json, record, text)


@with_reading_flags
def score(
    ties: Annotated[
        Path, typer.Argument(metavar="TIES", help="A row per pair: two ids, and perhaps a score.")
    ],
    truth: TruthFile,
    actions: Annotated[
        Path | None, path_option("The table behind the list, for its users and their activity.")
    ] = None,
    users: Annotated[
        Path | None, path_option("Everyone's id; by default, all whom either file names.")
    ] = None,
    ascending: Annotated[
        bool | None,
        typer.Option("--ascending/--descending", help="Whether low scores are the likeliest ties."),
    ] = None,
    guesses: Annotated[
        int | None,
        typer.Option(
            help="How many of the top pairs to measure precision on; by default up to 1,000."
        ),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    *,
    listing: ListFlags,
    graph: GraphFlags,
) -> None:
    """Judge a ranked list of ties, from netgame or elsewhere, by the audit's metrics.

    Without scores the rows are in order, best first. Pairs that are not listed tie for last place.

    \b
    Examples:
      netgame score ties.csv --truth friends.csv
      netgame score theirs.tsv --columns i,j,p --ascending --truth friends.csv --actions plays.csv
    """
    from netgame.io.ids import read_ids
    from netgame.io.tables import read_actions

    ranked, true_ties = listing.read(ties, ascending), graph.read(truth)
    table = read_actions(actions) if actions else None
    everyone = read_ids(users) if users else None
    from netgame.audit.score import score_ties  # JAX loads once every file is read

    with progress_bars() as progress:
        settings: dict[str, Any] = {"guesses": guesses, "seed": seed, "progress": progress}
        record = score_ties(ranked, true_ties, actions=table, users=everyone, **settings).summary()
    show_result(as_json, record, _describe_score(record, has_activity=table is not None))


# From the flags to an estimator.


def _with_sign(game: Any, sign: str, beta: float | None) -> "Estimator":
    """A game method at its usual strength of beta, with this sign."""
    from netgame.learn.auto import SIGNS, Auto
    from netgame.learn.learn import with_settings

    Auto(sign=sign, beta=beta)  # refuses the two if they disagree
    return with_settings(game, beta=SIGNS[sign] * game.beta)


def _paper_preset(
    behaviour: "Actions", beta: float | None, reference: "Graph | None"
) -> "Estimator":
    from netgame.learn.hnl import HNL, stand_in_beta

    if reference is not None:
        return HNL.paper(reference=reference.aligned(behaviour.users))
    if beta is None:
        beta = stand_in_beta(behaviour.shape[0])
        log.warning(
            f"The paper takes beta from the true graph. Without --reference GRAPH or --beta, "
            f"beta = {beta:.4g} stands in."
        )
    return HNL.paper(beta=beta)


def _informed(
    behaviour: "Actions",
    ties: "Graph",
    known_users: Path | None,
    complete: bool | None,
    share: float | None,
) -> "Estimator":
    """The informed estimator, knowing those users of the table whom either file names."""
    from netgame.data.ids import require_overlap
    from netgame.io.ids import read_ids

    users = behaviour.users
    require_overlap(users, "the table", ties.users, "--known-ties")
    known = users.isin(ties.users)
    if known_users is not None:
        listed = read_ids(known_users)
        if absent := len(listed.difference(users)):
            log.warning(f"Dropped {absent:,} ids that are in {known_users} but not in the table.")
        known, complete = known | users.isin(listed), True
    from netgame.learn.supervised import Informed  # JAX loads once every file is read

    return Informed(known=ties.aligned(users[known]), complete=complete, share=share)


# What is printed and drawn.


def _draw(ranked: "pd.DataFrame", truth: "Graph | None", format: str) -> bytes:
    from netgame.report.network import plot_network
    from netgame.report.style import figure_bytes

    return figure_bytes(plot_network(ranked, truth), format)


def _result(
    behaviour: "Actions", ties: "RankedTies[Any]", ranked: "pd.DataFrame", out: Path
) -> tuple[dict[str, Any], str]:
    """What was done, as a JSON record and as text."""
    from netgame.data.ranking import expected_false
    from netgame.learn.game_fit import LearnedGame

    (users, items), pairs = behaviour.shape, len(ranked)
    record: dict[str, Any] = {"users": users, "items": items, "entries": behaviour.entries}
    record |= {"method": ties.method, "transform": ties.transform, "pairs": pairs, "out": str(out)}
    method = getattr(getattr(ties.fit, "choice", None), "method", ties.method)
    if kind := getattr(ties.fit, "kind", None):
        method = f"kind '{kind.name}'"
    text = f"Wrote the {pairs:,} likeliest ties to {out} ({method}, transform {ties.transform})."
    record["approximate"] = ties.approximate
    if ties.approximate:
        record["candidates"] = len(ties.fit.listed()[2])
        text += f"\nThe list is approximate: it ranks {record['candidates']:,} candidate pairs."
    if isinstance(ties.fit, LearnedGame):
        record |= ties.fit.summary()
        # On records the game is one feature among many, and --game-out says what it assumes.
        if kind is None:
            text += "\n" + "\n".join(_describe_game(record))
    elif hasattr(ties.fit, "converged"):
        record["converged"] = ties.fit.converged
    if ties.method == "informed":
        text += "\nPairs that are known already are left out."
    false = expected_false(ranked)
    record |= {"expected_false_ties": false, "basis": ties.basis}
    if false is None:
        return record, f"{text}\nNo probabilities are given. {ties.basis}"
    return record, (
        f"{text}\nBy their probabilities, about {false:,.0f} of the {pairs:,} are not ties. "
        f"{ties.basis}"
    )


def _describe_check(record: dict[str, Any]) -> str:
    return (
        "Of the {listed:,} listed pairs, {right:,} are true ties: a precision of {precision:.1%}, "
        "where chance gives {chance:.2%}.\nThe best simple score, {best_simple[method]}, finds "
        "{best_simple[right]:,}.".format(listed=record["pairs"], **record["truth"])
    )


def _describe_game(record: dict[str, Any]) -> list[str]:
    """What was chosen or assumed, and how the fit went."""
    choice, objective = record["choice"], record["objective"]
    if choice:
        lines = _describe_choice(choice, record["users"])
    else:
        sign = "complements" if record["beta"] > 0 else "substitutes"
        lines = [f"Beta is fixed at {record['beta']:.4g} ({sign}). --method auto tests the sign."]
    if choice and choice["expected_ties"] is not None:
        lines.append(
            "Regularisation, from the table: about {expected_ties:,.0f} ties, each with beta × "
            "weight near {tie_strength:.2g}.".format(**choice)
        )
    else:
        ending = {
            "schedule": "ran its fixed number of rounds, and was not asked to converge",
            "converged": "converged",
            "round limit": "reached its limit on rounds before it converged",
        }
        lines.append(
            f"The fit {ending[record['stopped']]}. Its objective went from {objective[0]:.6g} to "
            f"{objective[-1]:.6g}."
        )
    stable = "stable" if record["stable"] else "not stable"
    return [
        *lines,
        f"The learned game is {stable} (spectral radius {record['spectral_radius']:.3g}).",
    ]


def _describe_choice(choice: dict[str, Any], users: int) -> list[str]:
    if choice["untested"]:
        return [
            "Assumed {sign} and {benefits} benefits, which this table cannot confirm. {untested} "
            "--sign and --benefits set them.".format(**choice)
        ]
    lines = [
        f"Sign of beta: {choice['sign']} ({_how_sure(choice['sign_margin'])}).",
        f"Benefits: {choice['benefits']} ({_how_sure(choice['benefits_margin'])}).",
    ]
    if choice["users_tested"] < users:
        lines.append(f"The models were compared on {choice['users_tested']:,} of the users.")
    if choice["factors"]:
        lines.append(
            "A few shared tastes explain this table better than any network, so it cannot confirm "
            "the sign, and the ranking may show likeness and not ties."
        )
    elif not choice["network"]:
        lines.append(
            "No network explains this table clearly better than none, so the ranking may be "
            "noise. More games would help."
        )
    elif not choice["sure"]:
        lines.append("The other sign could reverse the ranking. If you know it, give --sign.")
    if (choice["sign"], choice["benefits"]) == ("substitutes", "homophilous"):
        lines.append(
            "Homophily makes tied users alike and substitutes make them unalike. The two can "
            "cancel, so the ranking may be poor even where the sign is sure."
        )
    return lines


def _how_sure(margin: float | None) -> str:
    from netgame.learn.game_fit import SURE_FROM

    if margin is None:
        return "a guess, which a group of the users cannot confirm"
    if margin < 0:
        return f"not supported: {-margin:.1f} standard errors behind the best alternative"
    word = "sure" if margin >= SURE_FROM else "likely" if margin >= _LIKELY_FROM else "unsure"
    return f"{word}: {margin:.1f} standard errors ahead of the best alternative"


def _describe_graph(record: dict[str, Any]) -> str:
    """The size of the graph that --graph-out wrote."""
    graph, is_tested = record["graph"], (record.get("choice") or {}).get("network")
    if not graph["ties"]:
        return "Wrote an empty graph to {out}: no ties hold up against chance.".format(**graph)
    text = (
        "Wrote a graph of {ties:,} ties to {out}. On average a tie was chosen from "
        "{mean_frequency:.0%} of {resamples} halves of the games.".format(**graph)
    )
    if not is_tested:
        text += " Steady pairs may be alike in taste, and not tied."
    return text


def _describe_score(record: dict[str, Any], has_activity: bool) -> str:
    titles = {
        "precision": f"Precision in the top {record['guesses']:,}",
        "average_precision": "Average precision",
        "auc": "AUC",
    }
    if has_activity:
        titles["matched_auc"] = "AUC at equal activity"
    lines = [
        "The list's {listed:,} pairs hold {right:,} of the {ties:,} true ties among {users:,} "
        "users.".format(**record)
    ]
    for key, title in titles.items():
        low, high = record["intervals"][key]
        lines.append(
            f"{title}: {record[key]:.3f} (95% interval {low:.3f} to {high:.3f}; chance "
            f"{record['chance'][key]:.3g})"
        )
    lines.append(
        "F1: {f1:.3f} for the whole list, and at best {best_f1:.3f}, for its first "
        "{best_length:,}.".format(**record)
    )
    if left_out := record["pairs"] - record["listed"]:
        lines.append(
            f"The {left_out:,} pairs that are not listed tie for last place, so a longer list "
            "may have a higher AUC."
        )
    return "\n".join(lines)
