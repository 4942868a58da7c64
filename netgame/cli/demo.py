"""`netgame demo`: the main job on made-up data."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.options import Json, Seed


def demo(
    out: Annotated[Path, typer.Option(help="Folder for its files.")] = Path("netgame-demo"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn the friendships of a simulated review platform.

    \b
    Example:
      netgame demo --out demo
    """
    from netgame.io.atomic import check_output
    from netgame.workflows.demo import run_demo

    check_output(out, folder=True)
    with progress_bars() as progress:
        result = run_demo(out, seed=seed, progress=progress)
    text = (
        f"A simulated platform has {result.users:,} users and {result.ties:,} friendships.\n"
        f"From review lengths alone, {result.found:,} of HNL's {result.guesses:,} best guesses are "
        f"true ties; chance gives {result.by_chance:.0f}.\nThe data and the guesses are in {out}."
    )
    show_result(as_json, {"simulated": True, **asdict(result)}, text)
