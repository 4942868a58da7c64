import contextlib
import hashlib
import json
import re
import shutil
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
from dp_accounting.pld import common, privacy_loss_distribution

import netgame as ng
from netgame.audit.verdict import Gate
from netgame.cli.main import run
from netgame.privacy.registry import PROCEDURES
from netgame.report.note import guarantee_in_words, purpose_of, recipient_note

SAMPLES = Path(__file__).parents[1] / "contract/samples"
RELEASE = "release actions site/actions.csv --mechanism reassign --epsilon 6 --ids-are-public"
AUDIT = "audit release/release.csv --card release/card.json --truth site/friends.csv --known 0"
USEFUL = {"uses": {"totals": {"score": 0.9, "useful": True}}}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("made")):
        for line in (
            "simulate --platform --users 40 --items 120 --reviews 10 --seed 3 --out site",
            "ledger init budget.json --epsilon 20",
            f"{RELEASE} --epsilon 5 --ledger budget.json --out other",
            f"{RELEASE} --ledger budget.json --label <b>Acme</b> --out release",
            f"{AUDIT} --original site/actions.csv --out audit",
        ):
            assert run(line.split()) == 0
    return folder


@pytest.fixture(autouse=True)
def here(made, netgame):
    shutil.copytree(made, ".", dirs_exist_ok=True)


def load(path):
    return json.loads(Path(path).read_text())


def edit(path, **changes):
    Path(path).write_text(json.dumps(load(path) | changes))


def edit_card(**changes):
    edit("release/card.json", **changes)
    edit("audit/audit.json", card=load("release/card.json"))


def page():
    html = Path("statement/statement.html").read_text(encoding="utf-8")
    return " ".join(unescape(re.sub("<[^>]+>", " ", html.partition("<main>")[2])).split())


def stated(**audit):
    calm = {"leak_found": False, "grade": "none", "utility": USEFUL}
    edit("audit/audit.json", **calm | audit)
    return ng.write_statement("release", "audit")


def test_the_page_holds_the_files_hashes_the_audits_figures_and_the_budget(netgame):
    record = netgame("statement", "release", "--audit=audit", "--ledger=budget.json", "--json").json
    text, audit = page(), load("audit/audit.json")
    for file in ("release/release.csv", "release/card.json", "audit/audit.json"):
        assert hashlib.sha256(Path(file).read_bytes()).hexdigest() in text
    assert f"{audit['worst']['precision'] * audit['guesses']:,.0f} of {audit['guesses']:,}" in text
    assert all(caveat in text for caveat in audit["card"]["not_protected"])
    assert "spent epsilon 11, delta 0, which leaves epsilon 9" in text
    assert "Matches this release reassign <b>Acme</b> epsilon 6" in text  # a label stays text
    assert "Signature" in text
    assert record["budget"]["charge"] == 1
    assert sorted(path.name for path in Path("release").iterdir()) == ["card.json", "release.csv"]


def test_two_different_audits_give_the_same_note(netgame):
    netgame(*AUDIT.split(), "--seed=5", "--max-precision=0", "--out=second")
    first = ng.write_statement("release", "audit", "one", ledger=ng.Ledger("budget.json"))
    second = ng.write_statement("release", "second", "two")
    assert first["concerns"] != second["concerns"]
    assert Path("one/note.txt").read_bytes() == Path("two/note.txt").read_bytes()
    assert Path("one/note.txt").read_text() == recipient_note(load("release/card.json"))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda: shutil.copy("other/release.csv", "release"), "not the file that the card"),
        (lambda: shutil.copytree("other", "release", dirs_exist_ok=True), "another release"),
        (lambda: edit("release/card.json", epsilon=1), '"epsilon" differs'),
        (lambda: edit("audit/audit.json", card=None), "without a release's card"),
        (lambda: edit("audit/audit.json", format="netgame.tradeoff"), "not a netgame audit"),
        (lambda: edit("audit/audit.json", version=99), "Upgrade"),
        (lambda: edit("audit/audit.json", worst={"auc": 1}), "damaged"),
        (lambda: edit("audit/audit.json", worst=None), "damaged"),
        (lambda: Path("audit/audit.json").unlink(), "folder that netgame audit wrote"),
        (lambda: Path("release/card.json").unlink(), "folder that netgame release wrote"),
        (lambda: edit_card(created="2020-01-01T00:00:00Z"), "no charge"),
        (lambda: edit_card(created="2999-01-01T00:00:00Z"), "no charge"),
        (lambda: edit_card(created="yesterday"), "no charge"),
        (lambda: edit_card(epsilon=2), "no charge"),
        (lambda: edit_card(id_lists="others"), "no charge"),
    ],
)
def test_files_that_do_not_belong_together_are_refused(netgame, spoil, words):
    spoil()
    refused = netgame("statement", "release", "--audit", "audit", "--ledger", "budget.json")
    assert refused.code == 2 and words in refused.err
    assert not Path("statement").exists()


def test_a_rerun_with_the_ledger_does_not_cover_the_release_that_forgot_it(netgame):
    shutil.rmtree("release")
    netgame(*RELEASE.split(), "--out", "release")
    netgame(*RELEASE.split(), "--ledger", "budget.json", "--out", "again")
    edit("audit/audit.json", card=load("release/card.json"))
    outcome = netgame("statement", "release", "--audit", "audit", "--ledger", "budget.json")
    assert outcome.code == 2 and "no charge" in outcome.err


@pytest.mark.parametrize(
    "out", ["release", "release/a/b", "link/a", "new/../release/a", "release/away/a"]
)
def test_the_page_never_lands_in_the_published_folder(netgame, out):
    Path("release/away").symlink_to("../site")
    Path("link").symlink_to("release")
    refused = netgame("statement", "release", "--audit", "audit", "--out", out)
    assert refused.code == 2 and "would be published" in refused.err
    assert len(list(Path("release").iterdir())) == 3 and not Path("site/a").exists()


@pytest.mark.parametrize(
    ("audit", "words"),
    [
        ({"settings": {"quick": True}}, "audit was quick"),
        ({"unexamined_columns": ["<i>city"]}, "unexamined: <i>city"),
        ({"gate": {"passed": False, "precision": 0.2, "max_precision": 0.1}}, "failed its audit"),
        ({"leak_found": True, "grade": "severe"}, "graded severe"),
        ({"utility": None}, "measured no utility"),
        ({"utility": {"score": 0.7, "item_total_error": 0.2}}, "not shown to be useful"),
    ],
)
def test_each_shortcoming_of_an_audit_is_said_and_only_then(audit, words):
    assert stated()["concerns"] == []
    (concern,) = stated(**audit)["concerns"]
    assert words in concern and concern in page()


@pytest.mark.parametrize(
    ("gate", "words"),
    [
        (None, "People can be re-identified: an attacker who knows 4 records"),
        (Gate(max_precision=0.2, precision=0.1, failures=("31 are linked.",)), "audit. 31 are"),
        (Gate(max_precision=0.2, precision=0.1, gaps=("It was quick.",)), "inconclusive, so"),
    ],
)
def test_linked_pseudonyms_and_a_gate_that_did_not_pass_head_the_page(gate, words):
    edit_card(formal=False, epsilon=None, delta=None, unit=None, mechanism="trim")
    linked = {"known_records": 4, "rows": 40, "linked": 31}
    record = stated(linked=linked, reidentified=not gate, gate=gate and gate.to_record())
    assert words in record["concerns"][0] and words in page().partition("For the data's owner")[0]
    assert "Within your limit" not in page()


def test_other_files_in_the_published_folder_are_named():
    Path("release/key.csv").touch()
    assert "key.csv" in stated()["concerns"][0]


@pytest.mark.parametrize(
    ("score", "claimed", "interval", "finding"),
    [
        (0.4, True, [0.3, 0.5], "Useful"),
        (0.4, True, [-0.1, 0.9], "Not shown to be useful"),
        (0.4, False, [0.3, 0.5], "Not shown to be useful"),
        (0.0, True, None, "Useless"),
        (-0.2, True, None, "Useless"),
        (None, True, None, "Not measured"),
    ],
)
def test_useful_means_above_the_baseline(score, claimed, interval, finding):
    recall = {"release": 0.18, "original": 0.3, "popularity": 0.1}
    utility = {"uses": {"recommend": {"score": score, "useful": claimed}}}
    record = stated(
        utility=utility | {"recommender": recall | {"lift": score, "lift_interval": interval}}
    )
    assert f"0% {finding}" in page() and "the baseline, finds 10.0%" in page()
    assert ("Useful" in page()) == bool(record["useful_for"]) == (finding == "Useful")


def test_a_release_without_a_guarantee_is_never_covered_by_the_budget():
    changes = {"formal": False, "epsilon": None, "delta": None, "unit": None}
    edit_card(**changes, mechanism="trim", parameters={"pseudonyms": 1})
    picked = {"known_records": [2, 4], "without_times": [0.2, 0.75], "with_times": None}
    stated(picked_out=picked, linked={"known_records": 4, "rows": 40, "linked": 31})
    record = ng.write_statement("release", "audit", ledger=ng.Ledger("budget.json"))
    assert "no guarantee" in record["concerns"][0] and record["budget"]["charge"] is None
    assert "no guarantee" in record["note"] and "pseudonyms" in record["note"]
    for words in ("outside every budget", "for 75.0% of users", "links 31 of the 40"):
        assert words in page()
    assert "Differential privacy" not in page() + record["note"]


def test_a_false_claim_on_an_old_card_is_corrected_in_both_files():
    edit_card(person_epsilon=123.0)
    record = stated()
    for text in (page(), " ".join(record["note"].split())):
        assert "person_epsilon is false" in text and "epsilon 123" not in text


def test_a_release_and_an_audit_with_a_card_of_version_1():
    shutil.copytree(SAMPLES / "1/csv", "release", dirs_exist_ok=True)
    card = load("release/card.json")
    assert stated(card=card)["sha256"]["release"] == card["sha256"]


@pytest.mark.parametrize(("low", "is_broken"), [(0.48, False), (0.6, False), (0.8, True)])
def test_an_audit_of_membership(low, is_broken):
    edit_card(mechanism="synthetic", unit="person", users=None, items=None, ids="listed")
    audit = {"format": "netgame.presence-audit", "version": 1, "verdict": "A verdict."}
    audit |= {"leak_found": low > 0.5, "card": load("release/card.json"), "utility": USEFUL}
    audit["presence"] = {"auc": low + 0.03, "interval": [low, low + 0.06], "allowed": 0.73}
    audit["copies"] = None if is_broken else {"share": 0.02, "by_chance": 0.03}
    Path("audit/audit.json").write_text(json.dumps(audit))
    record = ng.write_statement("release", "audit")
    assert f"person's data. {low + 0.03:.1%}" in page() and "made-up users" in record["note"]
    assert bool(record["concerns"]) == is_broken != ("stayed within the guarantee" in page())
    assert ("more often than the guarantee allows" in page()) == is_broken
    assert ("2.0% 3.0%" in page()) != is_broken


@pytest.mark.parametrize(("epsilon", "delta"), [(0.1, 0), (1, 1e-6), (1, 0.2), (3, 0)])
def test_the_share_of_right_answers_is_that_of_the_worst_such_mechanism(epsilon, delta):
    worst = privacy_loss_distribution.from_privacy_parameters(
        common.DifferentialPrivacyParameters(epsilon, delta), 0.01
    )
    best = 50 + 50 * worst.get_delta_for_epsilon(0)  # that delta is the total variation
    words = guarantee_in_words(load("release/card.json") | {"epsilon": epsilon, "delta": delta})
    assert best <= float(re.search(r"at most ([\d.]+)%", words)[1]) <= best + 0.1


def audit_of_other(**changes):
    edit("other/card.json", **changes)
    shutil.copytree("audit", "other-audit")
    edit("other-audit/audit.json", card=load("other/card.json"))
    return ["release", "other"], ["other-audit", "audit"]


def test_one_statement_names_everything_and_rests_on_the_budget(netgame):
    audit_of_other()
    book = ng.Ledger("budget.json")
    book.charge(replace(ng.read_card("other"), formal=False, epsilon=None, charge=None))
    Path("statement").mkdir()
    Path("statement/note.txt").write_text("of an earlier statement")
    command = (
        "statement release other --audit other-audit --audit audit --ledger budget.json --json"
    )
    words = "--source=<i>Reviews --period=May --period=June --recipient=Acme"
    record = netgame(*command.split(), *words.split()).json
    assert [(one["charge"], one["period"]) for one in record["releases"]] == [
        (1, "May"),
        (0, "June"),
    ]
    assert record["bound"]["rests_on"] == "budget" and "say little" in record["concerns"][-2]
    assert "1 had no guarantee. The bound leaves those out" in record["concerns"][-1]
    for text in ("<i>Reviews", "May Acme", "June Acme", "The whole budget, epsilon 20"):
        assert text in page()
    assert page().count("the attacker may be right 99%") == 1 and "at most" not in page()
    assert {file.name for file in Path("statement").glob("*.txt")} == {"note-1.txt", "note-2.txt"}
    assert Path("statement/note-2.txt").read_text() == recipient_note(load("other/card.json"))
    fingerprint = book.read().charges[1].origin.fingerprint
    assert fingerprint not in Path("statement/statement.html").read_text("utf-8") + str(record)


def test_what_several_releases_share_is_said_once():
    shared = load("release/card.json")["not_protected"]
    edit("audit/audit.json", settings={"quick": True}, skipped=["hnl"])
    both = audit_of_other(not_protected=[*shared, "The weather."])
    concerns = ng.write_statement(*both, planned=True)["concerns"]
    assert [one[:17] for one in concerns if "was quick" in one] == ["Releases 1 and 2:"]
    for words in (*shared, "found more: hnl.", "Not meant for", "Which of the listed users"):
        assert page().count(words) == 1
    assert f"Not protected in releases 1 and 2 {shared[0]}" in page()
    assert "Not protected in release 2 The weather." in page()
    assert "at its own epsilon and with its own risks" in page()  # which are 6 and 5


def test_one_charge_covers_one_release():
    first = load("release/card.json")
    both = audit_of_other(**{key: first[key] for key in ("epsilon", "created", "charge")})
    with pytest.raises(ng.InputError, match="same release"):
        ng.write_statement(*both, planned=True)
    edit_card(charge=None)
    edit("other/card.json", charge=None)
    edit("other-audit/audit.json", card=load("other/card.json"))
    book = ng.Ledger.create("late.json", epsilon=20)
    book.charge(ng.read_card("release"))
    edit("late.json", charges=[load("late.json")["charges"][0] | {"time": first["created"]}])
    with pytest.raises(ng.InputError, match=r"no charge .* of other"):
        ng.write_statement(*both, ledger=book)


def test_a_persons_bound_is_for_their_presence_and_not_for_lists_from_the_input():
    edit_card(unit="person")
    record = stated()
    assert "one lacks a person" in " ".join(record["note"].split())
    assert "up to twice as large" in page() and "bound does not hold" in record["concerns"][0]


def test_planned_releases_get_the_bound_of_their_own_noise():
    noise = {"noise": "gaussian", "delta": 1e-6, "sensitivity": 1}
    edit_card(**noise, scale=1 / 0.6, parameters={"threshold_delta": 1e-8})
    both = audit_of_other(**noise, scale=1 / 0.8)
    with pytest.raises(ng.InputError, match=r"Give ledger=.* planned=True"):
        ng.write_statement(*both)
    ng.write_statement(*both, planned=True)  # μ = 1, and Φ(1/2) = 0.6915
    assert re.findall(r"at most ([\d.]+%)", page()) == ["69.2%"]
    assert "1 in 100,000,000" in page()
    with pytest.raises(ng.InputError, match="period has 3 texts"):
        ng.write_statement(*both, planned=True, period=["a", "b", "c"])


@pytest.mark.parametrize("changes", [{"unit": "entry"}, {"id_lists": "others"}])
def test_guarantees_that_do_not_add_up_get_no_common_bound(changes):
    with pytest.raises(ng.InputError, match="do not add up"):
        ng.write_statement(*audit_of_other(**changes), planned=True)


def test_the_bound_says_which_release_it_leaves_out():
    both = audit_of_other(formal=False, epsilon=None, delta=None, unit=None, mechanism="trim")
    record = ng.write_statement(*both)
    assert "Holding release 1, the attacker" in page() and "and so release 2." in page()
    assert any(one.startswith("Release 2: There is no guarantee") for one in record["concerns"])
    with pytest.raises(ng.InputError, match="Audit the release in other"):
        ng.write_statement(both[0], "audit")
    with pytest.raises(ng.InputError, match="same release"):
        ng.write_statement(["release", "release"], "audit")


def test_a_large_epsilon_is_not_put_as_a_limit():
    words = guarantee_in_words(load("release/card.json") | {"epsilon": 1000})
    assert "99% of the time or more" in words and "at most" not in words


def test_a_new_mechanism_is_described_by_its_output(monkeypatch):
    graph = next(one for one in PROCEDURES if one.output == "graph")
    added = [replace(graph, name="new"), replace(graph, name="odd", output="cube")]
    monkeypatch.setattr("netgame.privacy.registry.PROCEDURES", added)
    card = load("release/card.json") | {"input": "graph"}
    assert "list of ties" in purpose_of(card | {"mechanism": "new"}).holds
    assert "ties" not in purpose_of(card | {"mechanism": "odd"}).holds
