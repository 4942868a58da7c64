"""`netgame learn`: rank pairs of users by how likely they are tied."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.options import ActionsFile, Device, Json, Transform, refuse_flags
from netgame.cli.reading import GraphFlags, TableFlags, with_reading_flags
from netgame.core.errors import InputError, require_count
from netgame.core.feedback import log

if TYPE_CHECKING:
    from netgame.core.actions import Actions
    from netgame.core.graph import Graph
    from netgame.core.ranking import RankedTies
    from netgame.learn.estimator import Estimator

_METHODS = (
    "hnl, independent, correlation, spearman, cosine, partial, glasso, smooth, activity, shared, "
    "adamic-adar, resource, tfidf, ensemble or informed."
)
_ROUNDS_WHEN_CONVERGING, _STEPS_WHEN_CONVERGING = 200, 25


@with_reading_flags
def learn(
    actions: ActionsFile,
    out: Annotated[Path, typer.Option(help="CSV of user_a, user_b, score; likeliest first.")],
    method: Annotated[str, typer.Option(help=_METHODS)] = "hnl",
    top: Annotated[int, typer.Option(help="How many pairs to list.")] = 1000,
    game_out: Annotated[
        Path | None, typer.Option(help="Also save the learned game as a folder.")
    ] = None,
    preset: Annotated[
        Literal["paper"] | None, typer.Option(help="HNL at the paper's settings.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(help="True graph from which the paper's preset takes beta.")
    ] = None,
    beta: Annotated[float | None, typer.Option(help="Strength of the peer effect.")] = None,
    theta1: Annotated[float | None, typer.Option(help="Penalty on large weights.")] = None,
    theta2: Annotated[float | None, typer.Option(help="Penalty on the benefits.")] = None,
    rounds: Annotated[
        int | None, typer.Option(help="Rounds of G-step and B-step; glasso's limit.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Mirror-descent steps in a round.")] = None,
    tolerance: Annotated[
        float | None, typer.Option(help="Run until the relative optimality gap is this small.")
    ] = None,
    precision: Annotated[
        Literal["float32", "float64"] | None, typer.Option(help="Of the descent; float32 if unset.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of the paper's random start.")] = None,
    ridge: Annotated[
        float | None, typer.Option(help="partial: added to the diagonal; 1 if unset.")
    ] = None,
    penalty: Annotated[
        float | None, typer.Option(help="glasso: the L1 penalty; 0.1 if unset.")
    ] = None,
    degree: Annotated[
        int | None, typer.Option(help="smooth: ties wanted per user; 10 if unset.")
    ] = None,
    known_ties: Annotated[
        Path | None, typer.Option(help="informed: every tie among the known users.")
    ] = None,
    known_users: Annotated[
        Path | None, typer.Option(help="informed: known users without ties, one id a line.")
    ] = None,
    transform: Transform = None,
    device: Device = "auto",
    as_json: Json = False,
    *,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Learn the likeliest ties from a behaviour table.

    \b
    Examples:
      netgame learn reviews.csv --top 1000 --out ties.csv
      netgame learn ratings.txt --columns 1,2,4 --method adamic-adar --out ties.csv
      netgame learn reviews.csv --method informed --known-ties some.csv --out ties.csv
      netgame learn reviews.csv --preset paper --reference friends.csv --out ties.csv
    """
    from netgame.core.devices import find_device
    from netgame.io.atomic import check_output
    from netgame.io.writers import write_frame
    from netgame.learn.descent import Descent
    from netgame.learn.estimator import learn_ties
    from netgame.learn.methods import default_estimator, with_settings
    from netgame.workflows.game_folder import check_game_output, write_game

    require_count("--top", top)
    find_device(device)
    if method != "informed":
        refuse_flags("without --method informed", known_ties=known_ties, known_users=known_users)
    estimator = None if known_ties else default_estimator(method)
    if method != "hnl":
        refuse_flags(f"to --method {method}", preset=preset)
    if not isinstance(estimator, Descent):
        refuse_flags(f"to --method {method}, which learns no game", game_out=game_out)
    if preset is None:
        refuse_flags("without --preset paper", reference=reference, seed=seed)
    if reference is not None:
        refuse_flags("beside --reference, which sets it", beta=beta)
    inputs = [path for path in (actions, reference, known_ties, known_users) if path is not None]
    check_output(out, *inputs)
    if game_out is not None:
        check_game_output(game_out, *inputs)
        if game_out.resolve() == out.resolve():
            raise InputError("--out and --game-out are the same path. Give each its own.")

    behaviour = table.read(actions)
    if known_ties is not None:
        estimator = _informed(behaviour, graph.read(known_ties), known_users)
    elif preset == "paper":
        estimator = _paper_preset(behaviour, beta, graph.read(reference) if reference else None)
    elif tolerance is not None and isinstance(estimator, Descent):
        estimator = with_settings(
            estimator, rounds=_ROUNDS_WHEN_CONVERGING, steps=_STEPS_WHEN_CONVERGING
        )
    schedule = {"rounds": rounds, "steps": steps, "tolerance": tolerance, "precision": precision}
    model = {"beta": beta, "theta1": theta1, "theta2": theta2, "transform": transform}
    baselines = {"ridge": ridge, "penalty": penalty, "degree": degree}
    estimator = with_settings(estimator, seed=seed, **schedule, **model, **baselines)

    with progress_bars() as progress:
        ties = learn_ties(behaviour, estimator, device=device, progress=progress)
        ranked = ties.top(top, progress=progress)
    if game_out is not None:
        write_game(ties.fit.game(), game_out)
    write_frame(ranked, out)

    show_result(as_json, *_result(behaviour, ties, len(ranked), out, game_out))


def _result(
    behaviour: "Actions", ties: "RankedTies[Any]", pairs: int, out: Path, game_out: Path | None
) -> tuple[dict[str, Any], str]:
    """What was done, as a JSON record and as text."""
    from netgame.learn.game_fit import GameFit

    users, items = behaviour.shape
    record: dict[str, Any] = {"users": users, "items": items, "entries": behaviour.entries}
    record |= {"method": ties.method, "transform": ties.transform, "pairs": pairs, "out": str(out)}
    text = f"Wrote the {pairs:,} likeliest ties to {out} ({ties.method}, "
    text += f"transform {ties.transform})."
    if isinstance(ties.fit, GameFit):
        record |= ties.fit.summary()
        text += "\n" + _describe_fit(record)
    elif hasattr(ties.fit, "converged"):
        record["converged"] = ties.fit.converged
    if game_out is not None:
        text += f"\nWrote the learned game to {game_out}."
    return record, text


def _paper_preset(behaviour: "Actions", beta: float | None, reference: Any) -> "Estimator":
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


def _informed(behaviour: "Actions", ties: "Graph", known_users: Path | None) -> "Estimator":
    """The informed estimator, knowing those users of the table whom either file names."""
    from netgame.core.labels import require_overlap
    from netgame.io.ids import read_ids
    from netgame.learn.informed import Informed

    users = behaviour.users
    require_overlap(users, "the table", ties.users, "--known-ties")
    known = users.isin(ties.users)
    if known_users is not None:
        listed = read_ids(known_users)
        if absent := len(listed.difference(users)):
            log.warning(f"Dropped {absent:,} ids that are in {known_users} but not in the table.")
        known |= users.isin(listed)
    return Informed(known=ties.aligned(users[known]))


def _describe_fit(fit: dict[str, Any]) -> str:
    objective = fit["objective"]
    return (
        f"Objective {objective[0]:.6g} to {objective[-1]:.6g} in {len(objective) - 1} round(s); "
        f"stopped: {fit['stopped']}; optimality gap {fit['gap']:.3g}.\n"
        f"The learned game is {'stable' if fit['stable'] else 'not stable'} "
        f"(spectral radius {fit['spectral_radius']:.3g})."
    )
