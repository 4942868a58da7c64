"""Audits and trade-offs of a sample of people, from a table past the memory limit."""

import os
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netgame as ng
from netgame.errors import TooLargeError

PEOPLE, CIRCLE, EACH = 1200, 6, 8


@pytest.fixture
def platform(tmp_path, monkeypatch):
    """Circles of friends, who take half their items from the circle's own. Rows are in no order."""
    random = np.random.default_rng(0)
    users = random.permutation(np.arange(PEOPLE).repeat(EACH))
    own = 100 + users // CIRCLE * 5 + random.integers(5, size=len(users))
    items = np.where(random.random(len(users)) < 0.5, own, random.integers(100, size=len(users)))
    frame = pd.DataFrame({"user": users, "item": items})
    frame.to_csv(tmp_path / "t.csv", index=False)
    ties = nx.caveman_graph(PEOPLE // CIRCLE, CIRCLE)
    ng.write_graph(ties, tmp_path / "ties.csv")
    monkeypatch.setattr("netgame.data.parts._LARGEST_PART", 30_000)
    return frame.astype(str), ties


@pytest.fixture
def too_large(monkeypatch):
    def refuse(*_, **__):
        raise TooLargeError("It does not fit.")

    monkeypatch.setattr("netgame.io.tables.load_logged", refuse)
    monkeypatch.setattr("netgame.cli.audit._SAMPLE_TO_AUDIT", 1000)
    monkeypatch.setattr("netgame.cli.audit._SAMPLE_TO_SEARCH", 1000)


def test_a_sample_has_whole_people_and_keeps_more_of_their_ties_than_chance(platform, tmp_path):
    frame, ties = platform
    shares = {}
    for name, given in {"by ties": ties, "at random": None}.items():
        sample = ng.read_sample(tmp_path / "t.csv", 1000, ties=given)
        expected = frame[frame.user.isin(sample.users)]
        assert sample.to_frame()[["user", "item"]].values.tolist() == expected.values.tolist()
        assert len(sample) == 1000
        kept = ties.subgraph(map(int, sample.users))
        shares[name] = 2 * kept.number_of_edges() / ((CIRCLE - 1) * len(sample.users))
        stated = sample.provenance.sample
        assert (stated.people, stated.records, stated.all_records) == (125, 1000, len(frame))
        assert stated.surviving_ties == (None if given is None else pytest.approx(shares[name]))
    assert shares["by ties"] > 0.95 and shares["at random"] < 0.2
    assert ng.read_sample(tmp_path / "t.csv", len(frame)).provenance.sample is None


@pytest.mark.parametrize("limit", [1, 0.01])
def test_an_audit_of_a_sample_says_so_and_never_passes(platform, tmp_path, limit):
    sample = ng.read_sample(tmp_path / "t.csv", 1000, ties=platform[1])
    audit = ng.audit_ties(sample, platform[1], estimators=["tfidf"], known=0, max_precision=limit)
    assert audit.leak_found and audit.precision > 0.5
    assert audit.gate.outcome == "inconclusive" and "a sample of 125 people" in audit.verdict
    assert any("never pass" in gap for gap in audit.gaps)


def test_long_texts_leave_room_for_fewer_records(platform, tmp_path, monkeypatch):
    platform[0].assign(text="word " * 100).to_parquet(tmp_path / "long.parquet")
    monkeypatch.setenv("NETGAME_MEMORY_GB", "0.004")
    assert len(ng.read_sample(tmp_path / "t.csv", 5000)) == 5000
    assert 500 < len(ng.read_sample(tmp_path / "long.parquet", 5000)) < 1000


def test_a_statement_takes_no_audit_of_a_sample(platform, tmp_path):
    frame, ties = platform
    made = ng.write_release(ng.release(frame, ng.Trim(keep_records=7)), tmp_path / "release")
    sample = ng.read_sample(tmp_path / "release/release.csv", 500, ties=ties)
    audit = ng.audit_ties(sample, ties, card=made.card, estimators=["tfidf"], known=0)
    ng.write_audit(audit, tmp_path / "audit")
    with pytest.raises(ng.InputError, match="is of a sample of the people"):
        ng.write_statement(tmp_path / "release", tmp_path / "audit", tmp_path / "statement")


def test_an_original_that_does_not_fit_is_refused_with_the_way_out(platform, netgame, monkeypatch):
    ng.write_release(ng.release("t.csv", ng.Totals(epsilon=1, delta=1e-6)), "release")
    monkeypatch.setenv("NETGAME_MEMORY_GB", "0.0001")
    outcome = netgame("audit", "release", "--original", "t.csv", "--out", "audit")
    assert "tradeoff TABLE --formal" in outcome.err and "Keep fewer" not in outcome.err


def test_a_pipe_is_not_read_a_second_time(too_large, netgame):
    os.mkfifo("pipe.csv")
    assert "a pipe cannot be read again" in netgame("audit", "pipe.csv", "--out", "audit").err


def test_the_commands_sample_a_table_that_does_not_fit(platform, too_large, netgame):
    outcome = netgame("audit", "t.csv", "--out", "audit", "--max-precision", "1")
    assert outcome.code == 5 and "a sample of 125 people" in outcome.out
    assert "a sample of 125 people" in Path("audit/report.html").read_text("utf-8")
    words = "tradeoff t.csv --truth ties.csv --use totals --draws 1 --out choice --json"
    record = netgame(*words.split(), "--mechanism", "totals", "--mechanism", "trim").json
    assert {trial["mechanism"] for trial in record["trials"]} == {"totals"}
    assert record["sample"]["records"] == 1000 and "more useful than" in record["verdict"]
