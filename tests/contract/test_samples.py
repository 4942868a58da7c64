"""Files that earlier releases stored still open whole. A sample is never edited."""

import shutil
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import netgame as ng
from netgame.privacy.publish import verify_release


@pytest.fixture(autouse=True)
def version_1(netgame, tmp_path):
    shutil.copytree(Path(__file__).parent / "samples/1", tmp_path, dirs_exist_ok=True)


def test_a_game_folder():
    game = ng.read_game("game")
    assert (game.beta, game.origin, game.transform) == (0.25, "fitted", "log1p")
    assert (game.non_negative, game.row_normalised) == (True, False)
    assert game.graph.to_frame().values.tolist() == [["007", "=1+1", 0.5], ["=1+1", "ann", 1.0]]
    assert game.benefits.to_frame().loc["ann"].to_dict() == {"jazz": 0.1, "rock": -2.0}


@pytest.mark.parametrize("format", ["csv", "npy", "parquet"])
def test_a_release_and_its_card(format):
    card = ng.read_card(format)
    verify_release(card, f"{format}/release.{format}")
    assert (card.formal, card.unit, card.epsilon, card.delta) == (True, "entry", 0.1, 1e-6)
    assert card.bounds == {"value_min": 0, "value_max": 5}
    assert card.scale == pytest.approx(5 * 36.30469043)
    table = ng.read_actions(f"{format}/release.{format}")
    assert (list(table.users), list(table.items)) == (["007", "=1+1", "ann"], ["jazz", "rock"])


def test_a_ledger_keeps_its_charges_and_its_limit():
    ledger, card = ng.Ledger("budget.json"), ng.read_card("csv")
    state = ledger.read()
    assert (state.spent.epsilon, state.spent.delta) == (Decimal("0.3"), Decimal("3e-6"))
    assert (len(state.charges), state.unit) == (3, "entry")
    assert ledger.charge(card).remaining.epsilon == 0
    with pytest.raises(ng.BudgetError):
        ledger.charge(card)


def test_an_old_ledger_warns_of_its_unknown_lists_and_then_holds_to_the_first(caplog):
    ledger, card = ng.Ledger("budget.json"), replace(ng.read_card("csv"), epsilon=0.01, delta=0.0)
    before = ledger.read().charges
    ledger.charge(replace(card, id_lists="a"))
    assert "which id lists 3 of its charges" in caplog.text
    assert ledger.read().charges[:3] == before
    with pytest.raises(ng.InputError, match="id lists"):
        ledger.charge(replace(card, id_lists="b"))


def test_an_old_card_with_a_false_claim_opens_whole_and_is_corrected(netgame, caplog):
    assert not ng.read_card("csv").person_epsilon and not caplog.text
    assert ng.read_card("reassign").person_epsilon == pytest.approx(0.2)
    assert "person_epsilon is false" in caplog.text
    audit = ["audit", "reassign/release.csv", "--card", "reassign", "--truth", "game/graph.csv"]
    assert netgame(*audit, "--known", 0, "--out", "audit").code == 0
    page = Path("audit/report.html").read_text()
    assert "person_epsilon is false" in page and "For all of one person" not in page


def test_a_card_and_a_ledger_of_version_2():
    folder = Path(__file__).parent / "samples/2"
    card, state = ng.read_card(folder / "npy"), ng.Ledger(folder / "budget.json").read()
    verify_release(card, folder / "npy/release.npy")
    assert card.labels_sha256 and card.reading["table"]["delimiter"] == "comma"
    assert (state.spent.epsilon, state.id_lists) == (Decimal("0.1"), card.id_lists)


def test_a_ledger_of_version_3_still_knows_its_rerun():
    shutil.copytree(Path(__file__).parent / "samples/3/monthly", "monthly")
    ledger, visits = ng.Ledger("monthly/budget.json"), ng.Records.from_columns("abb", "xxy")
    again = ng.release(visits, ng.Totals(epsilon=1, delta=1e-6), ledger=ledger, label="May")
    assert again.is_rerun and again.card == ng.read_card("monthly/may")
    state = ledger.read()
    assert (state.thresholds_spent, state.threshold_delta) == (Decimal("1e-8"), Decimal("1e-7"))
    assert [one.label for one in state.unguaranteed] == ["a sample"]


def test_a_label_of_an_older_ledger_is_only_a_note():
    ledger, card = ng.Ledger("budget.json"), replace(ng.read_card("csv"), epsilon=0.01, delta=0.0)
    for _ in range(2):
        ledger.charge(card, label="for Acme")
    assert len(ledger.read().charges) == 5


def test_a_directed_game_of_version_2():
    game = ng.read_game(Path(__file__).parent / "samples/2/game")
    assert (game.directed, game.beta) == (True, 0.25)
    assert game.graph.to_numpy().tolist() == [[0, 0.5, 0], [2, 0, 1], [0, 0, 0]]


def test_a_checkpoint_is_resumed(netgame):
    outcome = netgame("learn", "table.csv", "--checkpoint", "fit.npz", "--out", "again.csv")
    assert "after round 3" in outcome.err
    assert Path("again.csv").read_text() == Path("ties.csv").read_text()


def test_an_encoder_gives_the_same_embeddings(netgame):
    assert netgame("model", "embed", "encoder", "game/graph.csv", "--out", "again.csv").code == 0
    assert not ng.read_encoder("encoder").card.formal
    again, stored = (ng.read_actions(name).to_numpy() for name in ("again.csv", "embeddings.csv"))
    np.testing.assert_allclose(again, stored, atol=1e-4)


def test_an_encoder_of_version_2_has_its_eigenvectors():
    encoder = ng.read_encoder(Path(__file__).parent / "samples/2/encoder")
    assert (encoder.architecture.eigenvectors, encoder.weights["inner1"].shape) == (2, (19, 4))
    assert encoder.embed(ng.read_graph("game/graph.csv")).shape == (3, 4)


def test_counts_by_keys_with_a_card_of_version_3():
    made = ng.read_release(Path(__file__).parent / "samples/3/counts")
    assert made.card.counted_by == ["month", "area"] and made.card.settings["count"] == "records"
    assert made.data[["month", "area"]].values.tolist() == [["2024-01", "007"], ["2024-01", "=n"]]
    assert made.data["count"].tolist() == pytest.approx([200, 100], abs=10)
