"""A program that follows the released manual keeps working, so that manual's examples still run."""

import json
import shlex
from pathlib import Path

import pandas as pd

from tests.test_docs import command_lines, run_python

RELEASED = "tests/contract/manual/3f277da.md"
SMALLER = {
    "--users 300 --items 2000 --reviews 25": "--users 60 --items 100 --reviews 10",
    "--format yelp --users 200": "--format yelp --users 30",
}
# Today's Yelp tutorial ends with this very command, and test_docs.py runs that.
RUN_ELSEWHERE = "netgame audit pa/actions.csv --truth pa/friends.csv --out pa-audit"


def test_the_commands_run_and_write_what_the_manual_promised(netgame, quick_fits, undrawn):
    assert RUN_ELSEWHERE in command_lines("docs/tutorials/yelp-download.md")
    for line in dict.fromkeys(command_lines(RELEASED)):
        for size, smaller in SMALLER.items():
            line = line.replace(size, smaller)
        if line != RUN_ELSEWHERE:
            outcome = netgame(*shlex.split(line)[1:])
            assert outcome.code == 0, f"{line}\n{outcome.err}"

    reports = [f"{folder}/report.html" for folder in ("first-look", "before", "choice", "after")]
    for file in [*reports, "statement/statement.html", "statement/note.txt", "chart/release.csv"]:
        assert Path(file).stat().st_size, file
    assert json.loads(Path("before/audit.json").read_bytes())["leak_found"]
    assert json.loads(Path("totals/card.json").read_bytes())["epsilon"] == 4
    assert netgame("ledger", "show", "budget.json", "--json").json["spent"]["epsilon"] == 4
    assert pd.read_csv("ties.csv")[["user_a", "user_b", "score"]].shape == (100, 3)


def test_the_python_examples_pass_their_own_assertions():
    assert run_python(RELEASED)["right"] >= 15
