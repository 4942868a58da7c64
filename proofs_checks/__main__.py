"""Print every claim with its outcome, and exit 1 if any fails."""

import sys

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from proofs_checks.check import discover


def main() -> int:
    table = Table("Result", "Claim", "Outcome", "Found", box=box.SIMPLE_HEAD)
    outcomes = []
    for name, checks in discover().items():
        for check in checks():
            outcome = Text("holds", "green") if check.holds else Text("FAILS", "bold red")
            table.add_row(name, Text(check.claim), outcome, Text(check.detail))
            outcomes.append(bool(check.holds))
        table.add_section()
    Console().print(table, f"{sum(outcomes)} of {len(outcomes)} claims hold.")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
