"""The commands on a game: `solve`, `simulate`, `intervene` and `key-players`."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.flags import Json, MeshDevice, Seed, path_option, refuse_flags, start_device
from netgame.cli.reading import (
    BenefitsFile,
    Beta,
    Directed,
    GameSource,
    GraphFlags,
    NonNegative,
    RowNormalise,
    TableFlags,
    game_files,
    load_game,
    with_reading_flags,
)
from netgame.errors import InputError
from netgame.feedback import log, one_line

Report = tuple[dict[str, Any], str]  # what to print with --json, and without
_SHOWN = 5  # users


@with_reading_flags
def solve(
    source: GameSource,
    benefits: BenefitsFile = None,
    *,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where the actions go: .csv or .npy.")],
    beta: Beta = None,
    non_negative: NonNegative = False,
    row_normalise: RowNormalise = False,
    directed: Directed = False,
    solver: Annotated[
        Literal["auto", "dense", "sparse"],
        typer.Option(help="A factorisation (dense) or iteration (sparse)."),
    ] = "auto",
    device: MeshDevice = "auto",
    as_json: Json = False,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Compute the Nash equilibrium of a quadratic network game.

    \b
    Examples:
      netgame solve friends.csv benefits.csv --beta 0.02 --out actions.csv
      netgame solve game --out actions.csv
    """
    from netgame.io.write import write_actions

    writes = start_device(device) if device == "mesh" else True
    _check_output(out, source, benefits, ".npy")
    rules = {"directed": directed, "non_negative": non_negative, "row_normalise": row_normalise}
    game = load_game(source, benefits, beta, table, graph, **rules)
    from netgame.game.solve import solve_game  # it loads JAX, which a bad file need not wait for

    with progress_bars() as progress:
        equilibrium = solve_game(game, solver=solver, device=device, progress=progress)
        if not writes:
            return
        write_actions(equilibrium.actions, out, progress=progress)
    if origin := equilibrium.actions.provenance.origin:
        log.info(
            f"The game was {origin} from the data, so a release of {out} would protect nobody, "
            "whatever its card says. To protect people, release the original table."
        )
    if game.transform != "none":
        log.info(
            f"The game was {game.origin} after the {game.transform} transform, so the actions "
            f"are on the {game.transform} scale, not in the original units."
        )
    users, games = game.benefits.shape
    record = {
        "residual": equilibrium.residual,
        "spectral_radius": game.spectral_radius,
        "beta": game.beta,
        "solver": equilibrium.solver,
        "users": users,
        "games": games,
        "directed": game.directed,
        "origin": game.origin,
        "transform": game.transform,
        "assumed": game.assumed,
    }
    text = (
        f"Wrote the equilibrium of {users:,} users × {games:,} games to {out}.\n"
        f"|beta| × spectral radius: {game.spectral_radius:.6g}. "
        f"Residual: {equilibrium.residual:.1e} ({equilibrium.solver} solver)."
    )
    show_result(as_json, record, text)


def simulate(
    *,
    users: Annotated[int, typer.Option(help="How many users.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")],
    games: Annotated[int | None, typer.Option(help="How many games they play.")] = None,
    seed: Seed = 0,
    graph: Annotated[
        Literal["erdos-renyi", "watts-strogatz", "barabasi-albert", "blocks"] | None,
        typer.Option(help="The random graph.  [default: erdos-renyi]"),
    ] = None,
    degree: Annotated[float | None, typer.Option(help="Mean ties a user.  [default: 4]")] = None,
    rho: Annotated[
        float | None,
        typer.Option(help="beta × spectral radius; negative for substitutes.  [default: 0.8]"),
    ] = None,
    benefits: Annotated[
        Literal["homophilous", "independent", "sparse"] | None,
        typer.Option(
            help="Whether friends' benefits are alike. With --censored, sparse ones are negative "
            "but for a few large ones.  [default: homophilous]"
        ),
    ] = None,
    noise: Annotated[
        float | None,
        typer.Option(help="Relative noise on homophilous or sparse benefits.  [default: 0.1]"),
    ] = None,
    censored: Annotated[
        bool, typer.Option("--censored", help="Cut actions at zero, so that most cells are empty.")
    ] = False,
    filled: Annotated[
        float | None,
        typer.Option(help="With --censored, the share of positive benefits.  [default: 0.05]"),
    ] = None,
    platform: Annotated[
        bool, typer.Option("--platform", help="Simulate a review platform instead of a game.")
    ] = False,
    items: Annotated[int | None, typer.Option(help="The platform's places.")] = None,
    reviews: Annotated[
        float | None, typer.Option(help="The platform's mean reviews a user.  [default: 40]")
    ] = None,
    times: Annotated[
        bool, typer.Option("--times", help="Give the platform's reviews times.")
    ] = False,
    file_format: Annotated[
        Literal["yelp"] | None,
        typer.Option("--format", help="Write a platform for each of PA and LA, as Yelp's files."),
    ] = None,
    yelp_release: Annotated[
        Literal["2014", "2017", "2018", "2022"] | None,
        typer.Option(help="Which release's file format.  [default: 2022]"),
    ] = None,
    as_json: Json = False,
) -> None:
    """Make up a game, or a review platform.

    \b
    Examples:
      netgame simulate --users 200 --games 50 --seed 1 --out game
      netgame simulate --users 200 --games 500 --censored --benefits sparse --out censored
      netgame simulate --platform --users 2000 --items 15000 --seed 1 --out platform
      netgame simulate --format yelp --users 300 --seed 1 --out made-up-yelp
    """
    for_game = _given(
        games=games, graph=graph, degree=degree, rho=rho, benefits=benefits, noise=noise
    )
    for_game |= _given(censored=censored or None, filled=filled)
    for_platform = _given(items=items, reviews=reviews, times=times or None)
    if file_format is None:
        refuse_flags("without --format yelp", yelp_release=yelp_release)
    if file_format == "yelp":
        refuse_flags("to --format yelp", **for_game, times=times)
        record, text = _simulate_yelp(
            out, yelp_release or "2022", users=users, seed=seed, **for_platform
        )
    elif platform:
        refuse_flags("to a platform", **for_game)
        if items is None:
            raise InputError("--items is missing. Say how many places the platform has.")
        record, text = _simulate_platform(out, users=users, seed=seed, **for_platform)
    else:
        refuse_flags("without --platform", **for_platform)
        if benefits == "independent":
            refuse_flags("to independent benefits", noise=noise)
        if games is None:
            raise InputError("--games is missing. Say how many games, or use --platform.")
        record, text = _simulate_game(out, users=users, seed=seed, **for_game)
    show_result(as_json, {**record, "users": users, "seed": seed, "origin": "simulated"}, text)


def _simulate_game(out: Path, **settings: Any) -> Report:
    from netgame.game.folder import check_game_output, write_game
    from netgame.game.simulate import simulate_game
    from netgame.game.solve import solve_game

    check_game_output(out)
    with progress_bars() as progress:
        game = simulate_game(**settings, progress=progress)
        equilibrium = solve_game(game, progress=progress)
        write_game(game, out, equilibrium.actions, progress=progress)
    users, games = game.benefits.shape
    record = {
        "beta": game.beta,
        "spectral_radius": game.spectral_radius,
        "residual": equilibrium.residual,
        "games": games,
        "ties": game.graph.tie_count,
    }
    return record, (
        f"Simulated {users:,} users with {game.graph.tie_count:,} ties, playing {games:,} games "
        f"at beta = {game.beta:.6g}.\nWrote the game and its equilibrium (actions.csv) to {out}."
    )


def _simulate_platform(out: Path, **settings: Any) -> Report:
    from netgame.game.folder import check_platform_output, write_platform
    from netgame.game.platform import simulate_platform

    check_platform_output(out)
    made = simulate_platform(**settings)
    (users, items), entries, ties = made.actions.shape, made.actions.entries, made.graph.tie_count
    record = {"items": items, "entries": entries, "ties": ties}
    write_platform(made, out, {**settings, **record})
    return record, (
        f"Simulated {users:,} users with {ties:,} friendships and {entries:,} reviews of "
        f"{items:,} places.\nWrote actions.csv and friends.csv to {out}. None of it is real."
    )


def _simulate_yelp(out: Path, release: str, **settings: Any) -> Report:
    from netgame.game.yelp_dump import simulate_yelp

    with progress_bars() as progress:
        planted = simulate_yelp(out, release=release, **settings, progress=progress)
    states = {
        state: {
            "users": made.actions.shape[0],
            "items": made.actions.shape[1],
            "entries": made.actions.entries,
            "ties": made.graph.tie_count,
        }
        for state, made in planted.items()
    }
    lines = [
        f"Simulated {state}: {size['users']:,} connected users with {size['ties']:,} friendships "
        f"and {size['entries']:,} reviews of {size['items']:,} businesses."
        for state, size in states.items()
    ]
    ending = f"Wrote {out} in the format of Yelp's {release} release. None of it is real."
    return {"release": release, "states": states}, "\n".join([*lines, ending])


def _given(**flags: Any) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


@with_reading_flags
def intervene(
    source: GameSource,
    benefits: BenefitsFile = None,
    *,
    budget: Annotated[
        float, typer.Option(metavar="C", help="The limit on the sum of the squared changes.")
    ],
    lower: Annotated[bool, typer.Option("--lower", help="Lower welfare instead.")] = False,
    out: Annotated[Path | None, path_option("Where the changes go: .csv or .npy.")] = None,
    beta: Beta = None,
    directed: Directed = False,
    row_normalise: RowNormalise = False,
    as_json: Json = False,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Find the change in benefits that most raises or lowers welfare.

    \b
    Examples:
      netgame intervene game --budget 10 --out change.csv
      netgame intervene friends.csv benefits.csv --beta -0.1 --budget 10 --lower
    """
    from netgame.game import intervention
    from netgame.io.write import write_actions

    if out:
        _check_output(out, source, benefits, ".npy")
    rules = {"directed": directed, "non_negative": False, "row_normalise": row_normalise}
    game = load_game(source, benefits, beta, table, graph, **rules)
    found = intervention.intervene(game, budget, lower=lower)
    if out:
        with progress_bars() as progress:
            write_actions(found.change, out, progress=progress)
    costs = (found.change.to_frame() ** 2).sum(axis=1).nlargest(_SHOWN)
    top = [{"user": user, "cost": cost} for user, cost in costs.items() if cost]
    record = found.summary() | {"budget": budget, "lower": lower, "top": top}
    record |= {"transform": game.transform, "assumed": game.assumed}
    show_result(as_json, record, _describe_intervention(record, out))


def _describe_intervention(record: dict[str, Any], out: Path | None) -> str:
    optimum = "If a planner chose the actions it would be {social_optimum:.6g}."
    if math.isinf(record["social_optimum"]):
        optimum = "If a planner chose the actions it would have no limit."
    lines = [
        "Welfare at equilibrium is {welfare_before:.6g}. " + optimum,
        "The best change in benefits costs {cost:.6g}, and brings it to {welfare_after:.6g}.",
        "Changing every benefit by {uniform_change:.4g} brings it to {welfare_uniform:.6g}.",
    ]
    if record["transform"] != "none":
        lines.append("Benefits and welfare are on the {transform} scale.")
    lines = [line.format(**record) for line in lines]
    if record["top"]:
        lines.append("Most is spent on:")
        lines += [f"  {one_line(row['user'])}: {row['cost']:.4g}" for row in record["top"]]
    if out:
        lines.append(f"Wrote the changes to {out}.")
    return "\n".join(lines)


@with_reading_flags
def key_players(
    source: GameSource,
    benefits: BenefitsFile = None,
    *,
    out: Annotated[
        Path,
        typer.Option(metavar="FILE", help="The CSV file to write: user, loss and error, by loss."),
    ],
    group: Annotated[
        int | None, typer.Option(metavar="K", help="Find the best K users to remove together.")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Make every loss exact, also in a large game.")
    ] = False,
    beta: Beta = None,
    directed: Directed = False,
    row_normalise: RowNormalise = False,
    non_negative: NonNegative = False,
    as_json: Json = False,
    table: TableFlags,
    graph: GraphFlags,
) -> None:
    """Rank users by the total activity that is lost without them.

    Without BENEFITS every user has the benefit 1, which gives the classic key player.

    \b
    Examples:
      netgame key-players friends.csv --beta 0.02 --out players.csv
      netgame key-players game --out players.csv
      netgame key-players game --group 3 --out group.csv
      netgame key-players friends.csv benefits.csv --beta -0.1 --non-negative --out players.csv
    """
    from netgame.game import key_players as library
    from netgame.io.write import write_frame

    _check_output(out, source, benefits)
    rules = {"directed": directed, "non_negative": non_negative, "row_normalise": row_normalise}
    equal = library.with_equal_benefits
    game = load_game(source, benefits, beta, table, graph, equal, **rules)
    record: dict[str, Any] = {"users": len(game.graph.users), "transform": game.transform}
    record["assumed"] = game.assumed
    with progress_bars() as progress:
        if group is None:
            frame = library.key_players(game, exact=exact, progress=progress)
            record["largest_error"] = float(frame.error.max())
            record["top"] = frame.head(_SHOWN).to_dict("records")
        else:
            found = library.key_group(game, group, exact=exact, progress=progress)
            frame, record["group"] = found.to_frame(), vars(found)
    write_frame(frame, out)
    describe = _describe_key_players if group is None else _describe_key_group
    show_result(as_json, record, describe(record, out))


def _describe_key_players(record: dict[str, Any], out: Path) -> str:
    users = record["users"]
    lines = [f"Wrote the activity lost without each of {users:,} users to {out}."]
    lines.append("The key players, and the activity lost without each:")
    lines += [f"  {one_line(row['user'])}: {row['loss']:.6g}" for row in record["top"]]
    if record["largest_error"]:
        lines.append(
            "In a game this large only the leading losses are exact: see the column error."
        )
    return "\n".join(lines)


def _describe_key_group(record: dict[str, Any], out: Path) -> str:
    group = record["group"]
    quality = "It is the best that a search found, and no bound on the best of all is known."
    if group["gap"] is not None:
        quality = f"It is the best that a search found; no set loses over {group['gap']:.4g} more."
    names = ", ".join(map(one_line, group["users"]))
    lines = [
        f"Without {names}, the activity of {group['total']:.6g} falls by {group['loss']:.6g}.",
        "No set of that size loses more." if group["exact"] else quality,
        f"Removing as many of the top single players loses {group['top_players_loss']:.6g}.",
        f"Wrote the group to {out}.",
    ]
    return "\n".join(lines)


def _check_output(out: Path, source: Path, benefits: Path | None, *suffixes: str) -> None:
    """Refuse an output that is one of the game's files, or is not named as a table."""
    from netgame.io.saving import check_output
    from netgame.io.write import check_suffix

    check_suffix(out, *suffixes)
    check_output(out, *game_files(source, benefits))
