import base64
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import netgame as ng
from netgame import notebook

HOSTILE = "<script>x</script>"
SITE = ng.simulate_platform(40, 120, reviews=8, seed=1)
NAMES = [f"{HOSTILE}{number}" for number in range(40)]
TABLE, TIES = ng.Actions(SITE.actions.values, NAMES), ng.Graph(SITE.graph.weights, NAMES)
GAME = ng.QuadraticGame(TIES, pd.Series(np.linspace(1, 2, 40), NAMES), 0.02)


def shown(result):
    page = BeautifulSoup(result._repr_html_(), "html.parser")
    assert not page.find("script") and len(repr(result)) < 400
    return page


def rows(page):
    return {row[0].text: [one.text for one in row[1:]] for r in page("tr") if (row := r("td"))}


def test_an_audit_shows_its_verdict_beside_chance_and_names_nobody():
    audit = ng.audit_ties(TABLE, TIES, estimators={"<i>own": ng.TfIdf()}, known=0, guesses=20)
    page = shown(audit)
    assert audit.verdict in page.text and HOSTILE not in page.text and not page.find("i")
    assert rows(page)["<i>own"][0] == f"{audit.precision:.1%}"
    assert rows(page)["chance"][0] == f"{TIES.tie_count / 780:.1%}"
    assert base64.b64decode(page.img["src"].partition(",")[2]).startswith(b"\x89PNG")


def test_a_release_shows_its_promise_and_never_its_key():
    made = ng.release(TABLE, ng.Reassign(epsilon=2), ids_are_public=True, pseudonyms=True)
    text = shown(made).text
    assert "epsilon 2 " in text and all(caveat in text for caveat in made.card.not_protected)
    assert HOSTILE not in text + repr(made)
    assert "no guarantee" in shown(ng.release(TABLE, ng.Trim(keep_records=2))).text


def test_a_useless_release_is_shown_as_useless(seeded_noise, tmp_path):
    ledger = ng.Ledger.create(tmp_path / "budget.json", epsilon=1, delta=1e-5)
    made = ng.release(TABLE, ng.Totals(epsilon=0.01, delta=1e-6), ledger=ledger, label=HOSTILE)
    assert rows(shown(ng.audit_presence(made, TABLE)))["Item totals"][1:] == ["0%", "Useless"]
    assert HOSTILE in shown(ledger).text and "epsilon 0.99" in shown(ledger).text


def test_the_other_results():
    ranked, actions = ng.learn_ties(TABLE, "tfidf"), ng.solve_game(GAME).actions
    recovery = ng.recover_weights(actions, beta=0.02, benefits=GAME.benefits)
    for result, words in [
        (ranked, ranked.top(1).user_b[0]),
        (ng.learn_graph(TABLE, "tfidf", splits=1), "enough in 2 resamples"),
        (ng.score_ties(TIES.to_frame()[:7], TIES), "7 pairs hold 7 of"),
        (recovery.identification, "not fully determined"),
        (recovery, "No weight follows exactly"),
        (ng.fit_game(actions, TIES), "beta = "),
        (ng.intervene(GAME, 1), "Welfare goes from"),
        (ng.key_group(GAME, 1), ng.key_players(GAME).user[0]),
    ]:
        assert words in shown(result).text


@pytest.mark.parametrize("is_notebook", [True, False])
def test_progress_shows_only_in_a_notebook_and_goes_with_the_cell(monkeypatch, is_notebook):
    drawn, events = [], {}

    def display(data, **_):
        drawn.append(data["text/html"])
        return SimpleNamespace(update=display)

    hooks = SimpleNamespace(
        register=events.__setitem__, unregister=lambda name, _: events.pop(name)
    )
    shell = SimpleNamespace(events=hooks, **{"kernel": 1} if is_notebook else {})
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr(notebook, "_FIRST_AFTER", 0)
    ng.audit_ties(TABLE, TIES, estimators=["tfidf", "shared"], known=0, explain=False)
    assert any("<progress" in one and "Auditing" in one for one in drawn) == is_notebook
    if is_notebook:
        notebook.notebook_progress("Interrupted", 1, 9)
        events["post_run_cell"](None)
        assert drawn[-1] == "" and not events
