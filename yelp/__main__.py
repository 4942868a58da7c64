"""Run the paper's Yelp study for PA and LA. Run it again to go on after an interruption.

Examples:
  python -m yelp yelp_dataset --out yelp-study
  python -m yelp --simulate
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import netgame as ng

_SIMULATED_USERS = 400
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    options = _parse(arguments)
    try:
        _run(options)
    except (ng.NetgameError, OSError) as error:
        _say(f"error: {error}")
        return error.exit_code if isinstance(error, ng.NetgameError) else 1
    except KeyboardInterrupt:
        _say("Interrupted. The finished steps are kept: run the same command to go on.")
        return _INTERRUPTED
    return 0


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m yelp", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument(
        "source", nargs="?", type=Path, metavar="DIR", help="Yelp's folder or tar archive"
    )
    data.add_argument("--simulate", action="store_true", help="use made-up data instead")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: yelp-study, or yelp-study-simulated"
    )
    parser.add_argument(
        "--taus", type=float, nargs="+", metavar="TAU", help="noise levels; default: 0.1 0.3 0.6 1"
    )
    parser.add_argument(
        "--users", type=int, help=f"simulated users in each state; default: {_SIMULATED_USERS}"
    )
    options = parser.parse_args(arguments)
    if options.users is not None and not options.simulate:
        parser.error("--users does not apply without --simulate. Leave it out.")
    return options


def _run(options: argparse.Namespace) -> None:
    from yelp.study import TAUS, claim_folder, run_study
    from yelp.summary import SUMMARY, caveat

    out = options.out or Path("yelp-study-simulated" if options.simulate else "yelp-study")
    source = options.source or out / "simulated-data"
    if options.simulate:
        claim_folder(out)
        _say(f"Writing made-up data to {source} ...")
        users = _SIMULATED_USERS if options.users is None else options.users
        ng.simulate_yelp(source, users=users, seed=0)
    results = run_study(source, out, options.taus or TAUS, _say)
    print(f"Wrote {out / SUMMARY}, its pictures and results.json.\n{caveat(results)}")


def _say(text: str) -> None:
    print(text, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
