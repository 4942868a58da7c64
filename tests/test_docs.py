"""The tutorials run as written, and every link in the manual leads somewhere."""

import re
import shlex
from pathlib import Path
from pkgutil import resolve_name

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


def test_the_researchers_walks():
    names = run_python("docs/tutorials/researcher.md")
    assert names["fit"].interval[0] < names["beta"] < names["fit"].interval[1]
    assert run_python("docs/index.md")["efforts"].shape == (34, 200)


def test_the_audit_of_a_poor_generator(netgame):
    assert run_python("docs/tasks/synthetic-audit.md")["audit"].has_copies


def test_from_a_frame_to_a_statement_in_ten_lines(netgame, seeded_noise):
    names = run_python("docs/tasks/python.md")
    assert len(blocks("docs/tasks/python.md", "python")[1].splitlines()) <= 10
    assert names["saved"].card.sha256 in Path("statement/statement.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("pages", "report"),
    [
        (["README.md", "docs/index.md", "docs/tutorials/privacy-officer.md"], "after"),
        (["docs/tutorials/yelp-download.md"], "pa-audit"),
    ],
    ids=["officer", "yelp"],
)
def test_the_command_line_walks(netgame, seeded_noise, quick_fits, pages, report):
    for line in dict.fromkeys(line for page in pages for line in command_lines(page)):
        outcome = netgame(*shlex.split(line)[1:])
        assert outcome.code == 0, f"{line}\n{outcome.err}"
    assert "best guesses" in Path(report, "report.html").read_text(encoding="utf-8")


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
