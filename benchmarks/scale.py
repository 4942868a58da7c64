"""How the cost of whole commands grows with the users.

`python -m benchmarks.scale [JOB ...] [--sizes N ...] [--checkout DIR]` runs some of the jobs, here
or in another checkout. Each runs from the shell, with nothing compiled beforehand. To add a
job, add its command to `JOBS`.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import pandas as pd

import netgame as ng
from benchmarks.measure import HERE, Figure, command_cost

# In a folder with a review site, games of 20 and 100 items, and lists of ids.
JOBS = {
    "learn": "learn site/actions.csv --top 1000 --out ties.csv",
    "learn-full": "learn full/actions.csv --top 1000 --out ties.csv",
    "learn-hnl": "learn site/actions.csv --method hnl --top 1000 --out ties.csv",
    "identify": "identify site/actions.csv --known-benefits tenth.txt",
    "identify-game": "identify game/actions.csv --known-benefits p.txt --known-subgraph s.txt",
    "fit": "fit site/actions.csv site/friends.csv --transform log1p --out fitted",
    "key-players": "key-players game --out players.csv",
    "key-players-averaged": "key-players game --row-normalise --beta 0.8 --out players.csv",
    "key-players-cut": "key-players game --non-negative --out players.csv",
    "audit": "audit site/actions.csv --truth site/friends.csv --out audited",
    "tradeoff": "tradeoff site/actions.csv --truth site/friends.csv --out compared",
    "intervene": "intervene game --budget 1",
    "intervene-averaged": "intervene game --row-normalise --beta 0.8 --budget 1",
}
SIZES = (500, 1000, 2000, 4000, 5000, 10_000, 20_000, 50_000)
# Past this many users the job leaves out the paper's dense rank test, and so does less.
_DOES_LESS_PAST = {"identify": 5000}


def run(
    data: Path | None,
    jobs: Sequence[str] = tuple(JOBS),
    sizes: Sequence[int] = SIZES,
    checkout: Path = HERE,
    repeats: int = 1,
) -> Iterator[Figure]:
    costs: dict[str, dict[int, float]] = {job: {} for job in jobs}
    for users in sorted(sizes):
        with tempfile.TemporaryDirectory() as name:
            friends = _make_inputs(folder := Path(name), users)
            for job in jobs:
                truth = _make_full_table(folder, users) if job == "learn-full" else friends
                runs = (command_cost(checkout, JOBS[job].split(), name) for _ in range(repeats))
                costs[job][users], peak = min(runs)
                label = f"{job}, {users:,} users"
                yield Figure(f"{label}: CPU seconds, in {peak:.2f} GB", costs[job][users])
                if "ties.csv" in JOBS[job]:
                    chance = truth.tie_count / (users * (users - 1) / 2)
                    found = _precision(folder / "ties.csv", truth)
                    yield Figure(f"  precision, where chance gives {chance:.2g}", found)
    for job in jobs:
        yield from _growth(job, costs[job])


def _growth(job: str, costs: dict[int, float]) -> Iterator[Figure]:
    pairs, last = list(combinations(costs, 2)), _DOES_LESS_PAST.get(job, 0)
    if tenfold := [costs[large] / costs[small] for small, large in pairs if large == 10 * small]:
        yield Figure(f"{job}: the most that ten times the users cost", max(tenfold), at_most=15)
    cliffs = [
        costs[small] / costs[large]
        for small, large in pairs
        if large >= 2 * small and not small <= last < large
    ]
    if cliffs:
        yield Figure(f"{job}: the most over one twice as large or more", max(cliffs), at_most=1)


def _make_inputs(folder: Path, users: int) -> ng.Graph:
    """Write the jobs' inputs, and return the site's ties."""
    site = ng.simulate_platform(users, users, reviews=20, times=True, seed=0)
    assert site.records is not None
    (folder / "site").mkdir()
    site.records.to_frame().to_csv(folder / "site/actions.csv", index=False)
    ng.write_graph(site.graph, folder / "site/friends.csv")
    game = ng.simulate_game(users, 20, graph="barabasi-albert", benefits="independent", seed=0)
    ng.write_game(game, folder / "game", ng.solve_game(game).actions)
    lists = {
        "tenth": range(0, users, 10),
        "p": range(users * 9 // 10),
        "s": range(users * 6 // 10, users),
    }
    for name, ids in lists.items():
        (folder / f"{name}.txt").write_text("".join(f"{user}\n" for user in ids))
    return site.graph


def _make_full_table(folder: Path, users: int) -> ng.Graph:
    """Write the equilibria of 100 games with homophily, and return the ties."""
    game = ng.simulate_game(users, 100, seed=0)
    ng.write_game(game, folder / "full", ng.solve_game(game).actions)
    return game.graph


def _precision(file: Path, truth: ng.Graph) -> float:
    listed = pd.read_csv(file, dtype=str)
    ends = (truth.users.get_indexer(listed[end]) for end in ("user_a", "user_b"))
    return float((truth.weights[*ends] > 0).mean())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--checkout", type=Path, default=HERE)
    parser.add_argument("--repeats", type=int, default=1, help="the quickest run counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"no job is named {min(unknown)}; choose from {', '.join(JOBS)}")
    for figure in run(None, **vars(arguments)):
        print(figure, flush=True)


if __name__ == "__main__":
    main()
