"""The tutorials run as written, and every link in the manual leads somewhere."""

import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest

from tests.contract.reference import commands

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, flags=re.DOTALL)


def run_python(page):
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    return names


def command_lines(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("netgame ")]


def run_commands(netgame, page):
    """Runs a page's commands in order, and returns all that they printed."""
    printed = ""
    for line in command_lines(page):
        outcome = netgame(*shlex.split(line, comments=True)[1:])
        assert outcome.code == 0, f"{line}\n{outcome.err}"
        printed += outcome.err + outcome.out
    return printed


def test_the_researchers_tutorial():
    names = run_python("docs/tutorials/researcher.md")
    assert names["right"] >= 15
    assert not names["found"].identifiable
    assert names["found"].target(names["public"])["identifiable"]
    assert names["fit"].interval[0] < names["beta"] < names["fit"].interval[1]
    assert set(names["players"].user[:2]) == {"0", "33"}


def test_the_audit_of_a_poor_generator(netgame):
    assert run_python("docs/tasks/synthetic-audit.md")["audit"].has_copies


def test_from_a_frame_to_a_statement_in_ten_lines(netgame):
    names = run_python("docs/tasks/python.md")
    assert len(blocks("docs/tasks/python.md", "python")[1].splitlines()) <= 10
    assert names["saved"].card.sha256 in Path("statement/statement.html").read_text("utf-8")


def test_the_privacy_officers_tutorial(netgame, quick_fits):
    page = "docs/tutorials/privacy-officer.md"
    run_python(page)
    printed = run_commands(netgame, page)
    assert "Leak found: severe" in printed
    assert "Useful for: counts" in printed
    assert re.search("Useful for: .*when people are active", printed)
    (partner,) = [one for one in blocks(page, "sh") if "--out partner-february" in one]
    rerun = shlex.split(partner.replace("\\\n", "").splitlines()[0])[1:-1]
    assert "nothing was charged" in netgame(*rerun, "partner-again").err
    first, again = (Path(f"partner-{run}/release.csv") for run in ["february", "again"])
    assert first.read_bytes() == again.read_bytes()
    assert netgame("ledger", "show", "budget.json", "--json").json["spent"]["epsilon"] == 7

    areas = pd.read_csv("venues.csv", index_col="venue").area
    real, made_up = (
        pd.to_datetime(visits.time).dt.hour.groupby(visits.item.map(areas)).mean()
        for visits in map(pd.read_csv, ["february.csv", "lab-february/release.csv"])
    )
    assert (real - made_up).abs().mean() < (real - real.mean()).abs().mean() / 2


def test_the_yelp_tutorial(netgame):
    printed = run_commands(netgame, "docs/tutorials/yelp-download.md")
    assert "Leak found" in printed
    assert Path("ties.png").exists()


def test_the_readme(netgame):
    assert "seq 0 9 > known.txt" in blocks("README.md", "sh")[1]
    Path("known.txt").write_text("".join(f"{user}\n" for user in range(10)), encoding="utf-8")
    printed = run_commands(netgame, "README.md")
    precision, chance = re.search(r"precision of (.*)%, where chance gives (.*)%", printed).groups()
    assert float(precision) > 4 * float(chance)
    assert re.search("Provable: [1-9]", printed)
    assert int(re.search(r"It has (\d+)% of the error", printed)[1]) < 75


def test_every_command_in_the_manual_has_its_flags():
    flags = {
        name: {flag for one in command.params for flag in one.opts + one.secondary_opts}
        for name, command in commands()
    }
    for line in (line for page in PAGES for line in command_lines(page)):
        words = shlex.split(line, comments=True)
        known = flags.get(" ".join(words[1:3])) or flags[words[1]]
        assert {word for word in words if word.startswith("--")} <= known, line


def test_the_table_of_the_papers_names_real_functions():
    text = (ROOT / "docs/methods/papers.md").read_text(encoding="utf-8")
    places = re.findall(r"`([\w.]+:\w+)`", text)
    assert len(places) > 20
    assert all(callable(resolve_name(f"netgame.{place}")) for place in places)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(
                r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.MULTILINE
            )
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]
