"""`python -m benchmarks [NAME ...] [--data DIR]`: run some of the benchmarks, or all."""

import argparse
import logging
from importlib import import_module
from pathlib import Path

NAMES = (
    "hnl",
    "scale",
    "candidates",
    "agreement",
    "convex",
    "solvers",
    "recovery",
    "censored",
    "identify",
    "inverse",
    "peer_effects",
    "noise",
    "release",
    "large_release",
    "useful",
    "totals",
    "counts_by_keys",
    "membership",
    "any_tool",
    "equilibria",
    "made_up_players",
    "game_statistics",
    "audit",
    "verdict",
    "without_ties",
    "large_audit",
    "times",
    "calibration",
    "kinds",
    "link_audit",
    "models.top_of_the_list",
    "pretraining",
    "models.gap",
    "models.scenarios",
    "models.properties",
    "models.planted",
    "reading",
    "yelp",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument(
        "--data", type=Path, help="folder of the public data sets (docs/methods/data.md)"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {min(unknown)}; choose from {', '.join(NAMES)}")
    logging.getLogger("netgame").setLevel(logging.ERROR)
    if arguments.data is None:
        print("Without --data, the figures on public data are left out.")
    for name in arguments.names or NAMES:
        print(f"\n== {name}")
        for figure in import_module(f"benchmarks.{name}").run(arguments.data):
            print(figure, flush=True)


if __name__ == "__main__":
    main()
