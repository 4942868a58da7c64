"""The study's output: summary.md, its pictures, and results.json."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from yelp import figures
from yelp.experiments import HNL
from yelp.judging import NOISE_AWARE, PAPERS_WAY, strongest
from yelp.published import CAMPAIGNS, TABLE_E1, TABLE_E2, Table
from yelp.store import Result, whole_file

SUMMARY = "summary.md"
SIMULATED = (
    "The data are simulated. These results say nothing about Yelp, and the published figures "
    "have not been reproduced here."
)
_DOWNLOADED = (
    "These results come from the download that was given. netgame's authors have not reproduced "
    "the published figures; Tables E.1 and E.2 show whether this selection matches the paper's."
)
_BY_DESIGN = "The simulation is shaped after the published tables, so a likeness is no evidence."
_ESTIMATORS = """\
Every pair of users is ranked. Recall is the share of ties found at that rate of false positives.
HNL at the paper's settings takes its β from the true graph. The methods below the graphical
lasso are netgame's own."""
_RELEASES = """\
DM adds Gaussian noise to the review lengths. IDM adds Laplace noise to the game that HNL learned
from their logarithms, and solves it. Neither has a formal guarantee at a given τ. Each row is one
unseeded draw. "Top" is the share of true ties among that many best guesses.

- **Paper's way:** the better of HNL and correlation on the log of the release, with negative
  lengths raised to 0.
- **Noise-aware:** the best of those and of estimators that allow for the noise; with no
  protection, the best in the table above. It is a lower bound on what leaks.
- **Error:** ‖release − original‖ / ‖original‖, in words, with negative lengths raised to 0."""


def write_summary(results: Result, out: Path) -> None:
    """Write the pictures and results.json, then the page that shows them."""
    # An earlier page must not be left beside pictures of other data.
    (out / SUMMARY).unlink(missing_ok=True)
    states, label = results["states"], "SIMULATED DATA. " * results["simulated"]

    def picture(name: str, figure: Figure) -> str:
        with whole_file(out / f"{name}.png") as stream:
            figure.savefig(stream, format="png", dpi=100)
        return f"![{figure.get_suptitle()}]({name}.png)"

    parts = [
        "# The Yelp study" + ", on simulated data" * results["simulated"],
        f"**{caveat(results)}**",
        "## Table E.1: review lengths",
        _beside_published(TABLE_E1, "values", results),
        *[_BY_DESIGN] * results["simulated"],
        "## Table E.2: friendships",
        _beside_published(TABLE_E2, "network", results),
        "## HNL against the baselines",
        _ESTIMATORS,
        *(f"### {name}\n\n{_estimators(state['original'])}" for name, state in states.items()),
        "## The direct and indirect mechanisms",
        _RELEASES,
        *(f"### {name}\n\n{_releases(state)}" for name, state in states.items()),
        picture("leakage", figures.leakage(states, f"{label}What leaks at each noise level")),
        "## Figure F.1: return on attack under each mechanism",
        *(
            picture(f"figure-F.1-{name}", figures.campaigns(state, f"{label}Figure F.1 for {name}"))
            for name, state in states.items()
        ),
        "## Figures B.1 to B.3: the cost model",
        *(picture(f"figure-{number}", figures.incentives(number)) for number in CAMPAIGNS),
    ]
    texts = {"results.json": json.dumps(results, indent=1), SUMMARY: "\n\n".join(parts)}
    for name, text in texts.items():
        with whole_file(out / name) as stream:
            stream.write(f"{text}\n".encode())


def caveat(results: Result) -> str:
    """What these results can and cannot be taken for."""
    return SIMULATED if results["simulated"] else _DOWNLOADED


def _beside_published(table: Table, part: str, results: Result) -> str:
    states: Mapping[str, Result] = results["states"]
    origins = ("simulated" if results["simulated"] else "here", "published")
    rows = []
    for key, (title, form, published) in table.items():
        pairs = [(one["statistics"][part][key], published[name]) for name, one in states.items()]
        rows.append([title, *(format(value, form) for pair in pairs for value in pair)])
    return _table(["", *(f"{name}, {origin}" for name in states for origin in origins)], rows)


def _estimators(audit: Result) -> str:
    header = ["method", "AUC", "average precision", f"precision, top {audit['guesses']:,}"]
    rows = []
    for name, one in {**audit["estimators"], "chance": audit["chance"]}.items():
        values = [one["auc"], one["average_precision"], one["precision"]]
        values += [one["recall_at"][rate] for rate in ("0.1", "0.2")]
        rows.append([name, *(f"{value:.3f}" for value in values)])
    return _table([*header, "recall at 10%", "recall at 20%"], rows)


def _releases(state: Result) -> str:
    original = state["original"]
    columns = [
        (way, metric) for metric in ("precision", "auc") for way in (PAPERS_WAY, NOISE_AWARE)
    ]
    titles = {"precision": f"top {original['guesses']:,}", "auc": "AUC"}
    rows = [
        [
            audit["mechanism"],
            f"{audit['tau']:g}",
            f"{audit['error']:.3g}",
            f"{audit['estimators'][HNL]['precision']:.3f}",
            *(f"{strongest(audit, way, metric)[1]:.3f}" for way, metric in columns),
            strongest(audit, NOISE_AWARE, "precision")[0],
        ]
        for audit in [original | {"mechanism": "none", "tau": 0, "error": 0}, *state["releases"]]
    ]
    measures = [f"{titles[metric]}: {way}" for way, metric in [("HNL", "precision"), *columns]]
    return _table(["mechanism", "τ", "error", *measures, "most precise estimator"], rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table, padded so that it also reads as plain text."""
    cells = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)
