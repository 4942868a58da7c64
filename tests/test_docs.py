"""The tutorials run as written, and every link in the manual leads somewhere."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    text = (ROOT / "docs/tutorials" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, flags=re.DOTALL)


def test_the_researchers_walk():
    names = {}
    exec("\n".join(blocks("researcher.md", "python")), names)
    assert names["fit"].interval[0] < names["beta"] < names["fit"].interval[1]


@pytest.mark.parametrize(
    ("page", "report"), [("privacy-officer.md", "after"), ("yelp.md", "pa-audit")]
)
def test_the_command_line_walks(netgame, seeded_noise, page, report):
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line)
        outcome = netgame(*arguments)
        assert (program, outcome.code) == ("netgame", 0), f"{line}\n{outcome.err}"
    assert "best guesses" in Path(report, "report.html").read_text(encoding="utf-8")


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
