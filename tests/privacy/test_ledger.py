import json
import os
import shlex
import stat
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest

import netgame as ng
from netgame.errors import BudgetError, InputError
from netgame.privacy.card import Card
from netgame.privacy.ledger import Ledger

# Forks a process for each path and lets all go at once. Slow writes widen any gap in the lock.
RACE = """
import json, os, shlex, sys, time
from netgame.errors import NetgameError
from netgame.privacy.card import Card
from netgame.privacy.ledger import Ledger

job, card, *paths = sys.argv[1:]
if job.startswith("release"):
    import netgame.privacy.release
    from netgame.cli.main import run
card = Card.from_record(json.loads(card))
sys.addaudithook(lambda event, _: time.sleep(0.05) if event == "os.rename" else None)
gate, opener = os.pipe()
children = []
for number, path in enumerate(paths):
    if not (child := os.fork()):
        os.close(opener)
        os.read(gate, 1)
        try:
            if job == "charge":
                Ledger(path).charge(card)
            elif job == "create":
                Ledger.create(path, epsilon=number + 1)
            else:
                os._exit(run([*shlex.split(job), path]))
        except NetgameError as error:
            os._exit(error.exit_code)
        os._exit(0)
    children.append(child)
os.close(opener)
print([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children])
"""


def costing(epsilon, delta=0.0, **changes):
    facts = {"input": "actions", "mechanism": "direct", "formal": True, "unit": "entry"} | changes
    return Card(protects="A cell.", not_protected=(), epsilon=epsilon, delta=delta, **facts)


def race(job, card, paths):
    command = [sys.executable, "-c", RACE, job, json.dumps(card.to_record()), *map(str, paths)]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[2], timeout=100)
    return json.loads(printed.splitlines()[-1])


@pytest.fixture
def book(tmp_path):
    return Ledger.create(tmp_path / "budget.json", epsilon=1, delta=3e-6)


@pytest.mark.parametrize("costs", [[0.1, 0.9], [0.1] * 10, [0.2, 0.4, 0.3, 0.1]])
def test_decimals_fill_the_budget_exactly(book, costs):
    for epsilon in costs:
        book.charge(costing(epsilon))
    assert book.read().remaining.epsilon == 0
    with pytest.raises(BudgetError, match="used up"):
        book.charge(costing(1e-300))


def test_delta_is_summed_without_rounding(book):
    for delta in (1e-100, 1e-6, 1e-6):
        book.charge(costing(0.1, delta))
    assert Fraction(book.read().spent.delta) == Fraction(2, 10**6) + Fraction(1, 10**100)
    with pytest.raises(BudgetError):
        book.charge(costing(0.1, 1e-6))


def test_what_remains_can_be_spent_as_printed(book):
    book.charge(costing(1e-20, 1e-100))
    book.charge(costing(**book.read().remaining.to_floats()))
    assert 0 <= book.read().remaining.epsilon < 1e-15


@pytest.mark.parametrize("method", ["check", "charge"])
@pytest.mark.parametrize(
    ("card", "error", "words"),
    [
        (costing(0.6), BudgetError, "epsilon 0.4, delta 0 left"),
        (costing(0.1, 1e-9), BudgetError, "needs no delta"),
        (costing(0.1, unit="user"), InputError, "unit user"),
        (costing(0.1, input="graph"), InputError, "release of graph"),
    ],
)
def test_a_refusal_changes_nothing(book, method, card, error, words):
    book.charge(costing(0.6, 3e-6))
    before = book.path.read_bytes()
    with pytest.raises(error, match=words):
        getattr(book, method)(card)
    assert book.path.read_bytes() == before


def test_reading_and_checking_touch_nothing(book, tmp_path):
    copy = tmp_path / "alone" / "budget.json"
    copy.parent.mkdir()
    copy.write_bytes(book.path.read_bytes())
    before = copy.stat().st_mtime_ns, copy.read_bytes(), [copy]
    Ledger(copy).check(costing(1))
    copy.chmod(0o444)
    assert Ledger(copy).read().remaining.epsilon == 1
    assert (copy.stat().st_mtime_ns, copy.read_bytes(), list(copy.parent.iterdir())) == before


@pytest.mark.parametrize(
    "change",
    [
        "",
        '{"format": "netgame.ledger", "vers',
        "{}",
        {"version": 4},
        {"threshold_delta": "1e-7"},
        {"unguaranteed": [{"mechanism": "trim", "time": "", "origin": {"copies": [7]}}]},
        {"charges": []},
        {"charges": None},
        {"unit": None},
        {"spent": {"epsilon": "0", "delta": "0"}},
        {"budget": {"epsilon": "Infinity", "delta": "0"}},
        {"budget": {"epsilon": "0.1", "delta": "0"}},
        {"charges": [{"epsilon": "-0.5", "delta": "0", "mechanism": "direct", "time": ""}]},
    ],
)
def test_a_damaged_ledger_is_never_a_fresh_budget(book, change):
    book.charge(costing(0.5))
    record = json.loads(book.path.read_text())
    text = change if isinstance(change, str) else json.dumps(record | change)
    book.path.write_text(text)
    for call in (book.read, lambda: book.charge(costing(0.01))):
        with pytest.raises(InputError, match=r"budget\.json"):
            call()
    assert book.path.read_text() == text


def test_a_missing_ledger_is_not_created(tmp_path):
    with pytest.raises(InputError, match=r"Ledger\.create"):
        Ledger(tmp_path / "typo.json").charge(costing(0.1))
    assert not list(tmp_path.iterdir())


def test_hard_links_cannot_split_the_budget(book, tmp_path):
    os.link(book.path, tmp_path / "twin.json")
    with pytest.raises(InputError, match="hard links"):
        book.charge(costing(0.1))


def test_a_charge_syncs_the_file_and_then_its_folder(book, monkeypatch):
    synced = []

    def note(descriptor):
        found = os.fstat(descriptor)
        synced.append((stat.S_ISDIR(found.st_mode), found.st_ino, len(book.read().charges)))

    monkeypatch.setattr(os, "fsync", note)
    book.charge(costing(0.1))
    file, folder = book.path.stat().st_ino, book.path.parent.stat().st_ino
    assert synced[:2] == [(False, file, 0), (True, folder, 1)]


@pytest.mark.parametrize(("epsilon", "runners", "winners"), [(0.6, 2, 1), (0.15, 16, 6)])
def test_racing_processes_spend_no_more_than_the_budget(book, tmp_path, epsilon, runners, winners):
    link = tmp_path / "elsewhere" / "link.json"
    link.parent.mkdir()
    link.symlink_to(book.path)
    codes = race("charge", costing(epsilon), [book.path, link] * (runners // 2))
    assert sorted(codes) == [0] * winners + [3] * (runners - winners)
    assert book.read().spent.epsilon == winners * Decimal(str(epsilon))
    assert link.is_symlink()


def test_one_of_many_racing_processes_creates_the_ledger(tmp_path):
    path = tmp_path / "new" / "budget.json"
    codes = race("create", costing(1), [path] * 8)
    assert sorted(codes) == [0] + [2] * 7
    assert Ledger(path).read().budget.epsilon == codes.index(0) + 1


def test_the_commands_start_and_show_a_ledger(netgame):
    assert netgame("ledger", "init", "b.json", "--epsilon", 1, "--delta", 1e-5).code == 0
    Ledger("b.json").charge(costing(0.7, 1e-6))
    again = netgame("ledger", "init", "b.json", "--epsilon", 9)
    assert again.code == 2 and "already exists" in again.err
    shown = netgame("ledger", "show", "b.json", "--json").json
    assert shown["spent"] == {"epsilon": 0.7, "delta": 1e-6}
    assert shown["remaining"] == {"epsilon": 0.3, "delta": 9e-6}
    assert "Remaining: epsilon 0.3, delta 9e-6" in netgame("ledger", "show", "b.json").out


@pytest.mark.parametrize(("epsilon", "delta"), [(0, 0), ("nan", 0), ("inf", 0), (1, 1), (1, -0.1)])
def test_a_meaningless_budget_is_refused(netgame, tmp_path, epsilon, delta):
    assert netgame("ledger", "init", "b.json", "--epsilon", epsilon, "--delta", delta).code == 2
    assert not list(tmp_path.iterdir())


def test_release_commands_that_lose_the_race_exit_3_and_write_nothing(book, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,value\na,x,1\nb,y,2\nc,x,3\n")
    command = ["release", "actions", tmp_path / "a.csv"]
    command += ["--mechanism", "reassign", "--unit", "author", "--epsilon", "0.4"]
    command += ["--ids-are-public", "--ledger", book.path, "--out"]
    folders = [tmp_path / f"out{number}" for number in range(4)]
    codes = race(shlex.join(map(str, command)), costing(0.4), folders)
    assert sorted(codes) == [0, 0, 3, 3]
    assert [out.exists() for out in folders] == [code == 0 for code in codes]
    assert book.read().spent.epsilon == Decimal("0.8")


@pytest.mark.parametrize(("unit", "warns"), [("person", False), ("edge", True)])
def test_only_a_unit_that_depends_on_id_lists_warns_of_unknown_ones(book, caplog, unit, warns):
    book.charge(costing(0.1, input="game", unit=unit))
    assert ("which id lists" in caplog.text) == warns


def test_a_whole_person_is_counted_under_any_lists(book):
    for lists in ("a", "b", None):
        book.charge(costing(0.1, input="game", unit="person", id_lists=lists))
    assert (len(book.read().charges), book.read().id_lists) == (3, None)


@pytest.mark.parametrize("label", ["", "two\nlines", "\x1b[2J", "\udcff", 7])
def test_a_label_that_is_not_a_line_of_text_costs_nothing(book, label):
    with pytest.raises(InputError, match="one line of text"):
        book.charge(costing(0.1), label=label)
    assert not book.read().charges


def test_a_label_reaches_the_ledger_and_needs_one(book):
    ties, label = [[0, 1], [1, 0]], "für Zoë <R&D>"
    ng.release(ties, ng.EdgeRand(epsilon=0.5), ids_are_public=True, ledger=book, label=label)
    book.charge(costing(0.1, input="graph", unit="edge"))
    assert [charge.label for charge in book.read().charges] == [label, None]
    with pytest.raises(InputError, match="Give ledger= too"):
        ng.release(ties, ng.EdgeRand(epsilon=0.5), ids_are_public=True, label=label)


def test_the_commands_that_charge_take_a_label(netgame):
    Path("g.csv").write_text("user_a,user_b\na,b\nb,c\nc,d\n")
    netgame("ledger", "init", "b.json", "--epsilon", 20)
    tiny = ["--steps=1", "--batch=2", "--view-size=4", "--width=2", "--rounds=1"]
    for command in (
        ["release", "graph", "g.csv", "--mechanism=edgerand"],
        ["model", "pretrain", "g.csv", "--method=edgerand", *tiny],
    ):
        command += ["--epsilon=9", "--ids-are-public", "--label", command[0], "--out", command[0]]
        refused = netgame(*command)
        assert refused.code == 2 and "Give --ledger too" in refused.err
        assert netgame(*command, "--ledger", "b.json").code == 0
    assert [charge.label for charge in Ledger("b.json").read().charges] == ["release", "model"]
