"""`python -m benchmarks.against CHECKOUT --data DIR`: everyday commands, here and there.

Each runs once from the shell, with nothing compiled beforehand.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import HERE, Figure, command_cost, settings_for

_LASTFM = "{data}/lastfm/user_artists.dat --truth {data}/lastfm/user_friends.dat --out out"
_DEEZER = "{data}/deezer_ro/RO_genres.json --truth {data}/deezer_ro/RO_edges.csv --out out"
_NEW_YORK = "{data}/foursquare_nyc/actions.csv --truth {data}/foursquare_nyc/friends.csv --out out"
_PLATFORM = "simulate --platform --users 5500 --items 20000 --reviews 50 --seed 0 --out site"
JOBS = {
    "learn": "learn site/actions.csv --top 1000 --out ties.csv",
    "audit": f"audit {_LASTFM}",
    "new-york": f"audit {_NEW_YORK}",
    "tradeoff": f"tradeoff {_LASTFM} --max-precision 0.05",
    "deezer": f"audit {_DEEZER}",
}
HOST_JOBS = ("paper-fit", "million-solve")  # the host's share, with the routes of a GPU


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against", description=__doc__)
    parser.add_argument("checkout", type=Path)
    jobs = [*JOBS, *HOST_JOBS]
    parser.add_argument("jobs", nargs="*", default=jobs, help=", ".join(jobs))
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    for job in arguments.jobs:
        if job in HOST_JOBS:
            other, own = (_host_seconds(place, job) for place in (arguments.checkout, HERE))
            print(
                Figure(
                    f"{job}: host seconds here ({own:.3g}), over there ({other:.3g})", own / other
                )
            )
            continue
        words = [word.format(data=arguments.data.resolve()) for word in JOBS[job].split()]
        with tempfile.TemporaryDirectory() as folder:
            if job == "learn":
                command_cost(HERE, _PLATFORM.split(), folder)
            theirs, ours = (
                command_cost(place, words, folder) for place in (arguments.checkout, HERE)
            )
        for name, other, own in zip(("CPU seconds", "peak GB"), theirs, ours, strict=True):
            print(Figure(f"{job}: {name} there ({other:.3g}), over here ({own:.3g})", other / own))


def _host_seconds(checkout: Path, job: str) -> float:
    command = [sys.executable, "-P", str(HERE / "benchmarks" / "host_work.py"), job]
    return float(subprocess.check_output(command, env=settings_for(checkout)))


if __name__ == "__main__":
    main()
