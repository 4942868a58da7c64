"""`netgame yelp`: from Yelp's download to a table of reviews and a friendship graph."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import typer

from netgame.cli.console import progress_bars, show_result
from netgame.cli.flags import Json
from netgame.errors import InputError

_LABELS = {
    "percentage_nonzero": "Nonzero (%)",
    "std_dev": "Standard deviation",
    "quantile_25": "25% quantile",
    "quantile_75": "75% quantile",
    "central_95_lower": "95% central interval, lower",
    "central_95_upper": "95% central interval, upper",
    "num_nodes": "Users",
    "num_edges": "Ties",
}


def yelp(
    source: Annotated[
        Path, typer.Argument(metavar="DIR", help="Yelp's download: its folder, tar archive or zip.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Folder for actions.csv and friends.csv.")
    ],
    state: Annotated[str | None, typer.Option(help="Keep this state's businesses.")] = None,
    city: Annotated[str | None, typer.Option(help="Keep this city's businesses.")] = None,
    years: Annotated[
        str, typer.Option(metavar="FIRST-LAST", help="Years of the reviews, or one year.")
    ] = "2016-2018",
    users: Annotated[
        int,
        typer.Option(help="Take this many of the busiest users, and keep those who are connected."),
    ] = 2600,
    value: Annotated[
        Literal["length", "stars"],
        typer.Option(help="The value of a review: its length in words, or its stars."),
    ] = "length",
    skip_bad_lines: Annotated[
        bool, typer.Option("--skip-bad-lines", help="Leave out malformed lines, and count them.")
    ] = False,
    memory_gb: Annotated[
        float, typer.Option(help="Memory to use; the rest goes to the temporary folder.")
    ] = 2.0,
    as_json: Json = False,
) -> None:
    """Turn your Yelp download into reviews and friendships.

    \b
    Example:
      netgame yelp yelp_dataset.tar --state PA --out pa
    """
    from netgame.game.yelp_dump import is_simulated, write_converted
    from netgame.io.saving import check_output
    from netgame.io.yelp.reading import read_yelp

    check_output(out, folder=True)
    with progress_bars() as progress:
        data = read_yelp(
            source,
            state=state,
            city=city,
            years=_years(years),
            users=users,
            value=value,
            skip_bad_lines=skip_bad_lines,
            memory_gb=memory_gb,
            progress=progress,
        )
    statistics, simulated = data.statistics(), is_simulated(source)
    write_converted(data, out, simulated=simulated)
    (kept, items), entries, ties = data.actions.shape, data.actions.entries, data.graph.tie_count
    record = {"users": kept, "items": items, "entries": entries, "ties": ties}
    record |= {"simulated": simulated, "skipped": data.skipped}
    paragraphs = [
        _table("Words in a review" if value == "length" else "Stars", statistics["values"], 2),
        _table("Friendships", statistics["network"], 4),
        f"Wrote {kept:,} users × {items:,} businesses ({entries:,} filled cells) to "
        f"{out / 'actions.csv'}, and {ties:,} ties to {out / 'friends.csv'}.",
    ]
    if simulated:
        paragraphs.append("The data are simulated, and say nothing about Yelp.")
    show_result(as_json, record | statistics, "\n\n".join(paragraphs))


def _years(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{4})(?:\s*[-:,]\s*(\d{4}))?", text.strip())
    if not found:
        raise InputError(f"--years is {text!r}. Give a range such as 2016-2018, or one year.")
    return int(found[1]), int(found[2] or found[1])


def _table(title: str, rows: Mapping[str, float], decimals: int) -> str:
    lines = [title]
    for key, number in rows.items():
        label = _LABELS.get(key, key.replace("_", " ").capitalize())
        lines.append(f"  {label:<32}{number:>10,.{0 if isinstance(number, int) else decimals}f}")
    return "\n".join(lines)
