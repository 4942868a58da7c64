"""What every page shares."""

import pytest
from bs4 import BeautifulSoup

from netgame.privacy.registry import unit_in_words
from netgame.report.page import name_cells


def test_each_cell_has_the_name_of_its_own_column_for_a_narrow_screen():
    page = name_cells(
        '<table><tr><th></th><th>Leak<small>"quick" &lt;b&gt;</small></th><th>AUC</th></tr>\n'
        '<tr><th>trim</th>\n<td class="words">1</td><td>2</td></tr></table>'
        "<table><tr><th>Item</th><th>Users</th></tr><tr><th>jazz</th><td>3</td></tr></table>"
    )
    cells = {one.text: one["data-column"] for one in BeautifulSoup(page, "html.parser")("td")}
    assert cells == {"1": 'Leak, "quick" <b>', "2": "AUC", "3": "Users"}


@pytest.mark.parametrize(
    ("unit", "input", "words"),
    [
        ("person", "actions", '"person" (user-level DP)'),
        ("person", "graph", '"person" (node-DP)'),
        ("user", "game", '"user" (bounded node-DP)'),
        ("edge", "game", '"edge" (edge-DP)'),
        ("learned", "actions", '"learned"'),
    ],
)
def test_a_unit_has_a_standard_name_only_for_the_guarantee_that_it_gives(unit, input, words):
    assert unit_in_words(unit, input) == words
