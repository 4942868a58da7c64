"""`netgame demo`: every job of netgame, on made-up data."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.flags import Json, Seed

_WIDTH = 80


def demo(
    out: Annotated[Path, typer.Option(help="Folder for its files.")] = Path("netgame-demo"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """On made-up data: learn a network, see what is provable, and make private releases.

    \b
    Example:
      netgame demo --out demo
    """
    from netgame.report.demo import run_demo
    from netgame.report.demo_page import opening, steps

    with progress_bars() as progress:
        record = run_demo(out, seed=seed, progress=progress)
    paragraphs = [textwrap.fill(opening(record), _WIDTH)]
    for number, (name, step) in enumerate(steps(record).items(), 1):
        title = step.title if name == "ending" else f"{number}. {step.title}"
        text = textwrap.fill(step.text, _WIDTH - 3, break_on_hyphens=False)
        paragraphs.append(f"{title}\n{textwrap.indent(text, '   ')}")
    paragraphs.append(f"Open {out / 'report.html'} for the pictures and each step's command.")
    show_result(as_json, record, "\n\n".join(paragraphs))
