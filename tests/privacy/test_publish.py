import errno
import hashlib
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pytest

from netgame.data.graph import Graph
from netgame.data.records import Records
from netgame.data.table import Actions
from netgame.errors import BudgetError, InputError, NetgameError
from netgame.privacy import publish as publishing
from netgame.privacy.card import Card
from netgame.privacy.ledger import Ledger
from netgame.privacy.mechanism import Plan
from netgame.privacy.mechanisms.dm import Direct
from netgame.privacy.publish import Output, read_card, verify_release
from netgame.privacy.release import Terms, make_release
from netgame.privacy.request import Request

CARD = Card(
    input="actions",
    mechanism="direct",
    formal=True,
    unit="entry",
    protects="One cell.",
    not_protected=("The ids.",),
    epsilon=0.6,
    delta=0.0,
    users=3,
    items=2,
)
TIES = replace(CARD, input="graph", mechanism="edgerand", unit="edge", items=None)
RECORDS = replace(CARD, mechanism="reassign", unit="author")
TABLE = Actions(
    np.array([[0.1 + 0.2, 0], [5e-324, -1e300], [1 / 3, 7]]), ["007", "é'", "É'"], [1, 2]
)

# Publishes again and again, killed one file-system step later each time, until a run finishes.
KILLS = """
import gc, itertools, os, signal, sys
from pathlib import Path
import numpy as np
import netgame as ng
from netgame.privacy.publish import Output
from netgame.privacy.release import Terms, make_release

stars = ng.Bounds(value_min=0, value_max=1)
sharp = ng.Direct(unit="entry", epsilon=500, noise="laplace", bounds=stars)

def publish(folder, ledger):
    output = Output(folder, "npy")
    make_release(np.ones((3, 2)), Terms(sharp, ids_are_public=True, ledger=ledger, output=output))

def may_change_files(event, arguments):
    if event == "open":
        return arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
    only_looks = event in ("os.kill", "os.listdir", "os.scandir")
    return event.startswith(("os.", "fcntl.")) and not only_looks

os.fsync = lambda descriptor: sys.audit("os.fsync")
ledger = ng.Ledger.create(Path(sys.argv[1], "first.json"), epsilon=500)
publish(Path(sys.argv[1], "first"), ledger)  # so that no import is a step
gc.disable()  # a collection would copy the memory of each child
for start in ("absent", "empty", "used"):
    for step in itertools.count():
        home = Path(sys.argv[1], start, str(step))
        ledger = ng.Ledger.create(home / "budget.json", epsilon=500)
        if start != "absent":
            (home / "out").mkdir()
        if start == "used":
            (home / "out" / "notes.txt").write_text("mine")
        if not (child := os.fork()):
            steps = itertools.count()

            def stop(event, arguments):
                if may_change_files(event, arguments) and next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)

            sys.addaudithook(stop)
            publish(home / "out", ledger)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code == 0:
            break
        assert code == -signal.SIGKILL
"""


def publish(card, draw, folder, format="csv", **more):
    """A release in which this card and this draw stand for a mechanism's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Request, "plan", lambda *_: Plan(card, lambda _: draw))
        patch.setattr(Request, "prepare", lambda *_: draw)
        return make_release(TABLE, Terms(Direct(), output=Output(folder, format), **more)).card


def never():
    raise AssertionError("noise was drawn")


def readable(folder):
    return {file.name for file in folder.glob("*") if file.is_file()}


@pytest.fixture
def book(tmp_path):
    return Ledger.create(tmp_path / "budget.json", epsilon=1)


@pytest.mark.parametrize("format", ["csv", "npy", "parquet"])
def test_the_card_names_its_file_and_equal_draws_give_equal_bytes(tmp_path, format):
    card = publish(CARD, lambda: TABLE, tmp_path / "a", format=format)
    file = tmp_path / "a" / f"release.{format}"
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert card.created
    assert (card.labels_sha256 is not None) == (format == "npy")
    written = {"file": file.name, "created": card.created, "labels_sha256": card.labels_sha256}
    assert card == replace(CARD, sha256=digest, **written)
    assert read_card(file.parent) == read_card(file.parent / "card.json") == card
    assert publish(CARD, lambda: TABLE, tmp_path / "b", format=format).sha256 == digest
    verify_release(card, file)
    file.write_bytes(file.read_bytes() + b"\n")
    with pytest.raises(InputError, match="SHA-256"):
        verify_release(card, file)


def test_parquet_keeps_ids_as_text_and_every_bit(tmp_path):
    publish(CARD, lambda: TABLE, tmp_path / "it's", format="parquet")
    table = duckdb.read_parquet(str(tmp_path / "it's" / "release.parquet"))
    assert table.columns == ["user", "item", "value"]
    cells = [(TABLE.users[i], str(j + 1), value) for (i, j), value in np.ndenumerate(TABLE.values)]
    assert table.fetchall() == cells


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("card", "drawn", "lines"),
    [
        (TIES, Graph.from_edges("cb", "aa"), ["user_a,user_b", "a,b", "a,c"]),
        (TIES, Graph(np.zeros((3, 3))), ["user_a,user_b"]),
        (
            RECORDS,
            Records.from_columns("bab", "xyx", [2, 1, 2]),
            ["user,item,value", "b,x,2.0", "a,y,1.0", "b,x,2.0"],
        ),
    ],
)
def test_lists_are_written_as_drawn(tmp_path, format, card, drawn, lines):
    file = tmp_path / publish(card, lambda: drawn, tmp_path, format=format).file
    if format == "csv":
        assert file.read_text().splitlines() == lines
    else:
        table = duckdb.read_parquet(str(file))
        assert [",".join(map(str, row)) for row in [table.columns, *table.fetchall()]] == lines
    assert {place.name for place in tmp_path.iterdir()} == {file.name, "card.json"}


@pytest.mark.parametrize(
    ("card", "format", "folder", "words"),
    [
        (TIES, "npy", "out", "holds a full table"),
        (RECORDS, "npy", "out", "holds a full table"),
        (CARD, "xlsx", "out", "format cannot"),
        (CARD, "csv", "budget.json", "is a file"),
        (CARD, "csv", "budget.json/out", "is a file"),
        (CARD, "npy", "paid", "already holds a release"),
        (replace(CARD, users=10**9, items=10**9), "npy", "out", "Make room"),
    ],
)
def test_a_bad_output_costs_nothing(tmp_path, book, card, format, folder, words):
    publish(CARD, lambda: TABLE, tmp_path / "paid")
    with pytest.raises(InputError, match=words):
        publish(card, never, tmp_path / folder, format=format, ledger=book)
    assert not book.read().charges and not (tmp_path / "out").exists()


def test_inputs_and_the_ledger_are_never_replaced(tmp_path):
    (tmp_path / "release.csv").write_text("private")
    with pytest.raises(InputError, match="also an input"):
        Output(tmp_path, inputs=(tmp_path / "release.csv",)).check(CARD)
    book = Ledger.create(tmp_path / "out" / "card.json", epsilon=1)
    with pytest.raises(InputError, match="also an input"):
        publish(CARD, never, tmp_path / "out", ledger=book)


def test_stopping_a_slow_draw_costs_nothing_and_leaves_no_key(tmp_path, book):
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        publish(CARD, interrupted, tmp_path / "out", ledger=book, pseudonyms=True)
    assert not book.read().charges and readable(tmp_path) <= {"budget.json", "budget.json.lock"}
    assert not [place for place in tmp_path.iterdir() if place.is_dir()]
    publish(CARD, lambda: TABLE, tmp_path / "out", ledger=book, pseudonyms=True)
    assert len(book.read().charges) == 1 and (tmp_path / "out.key.csv").exists()


def test_a_draw_that_cannot_be_paid_for_leaves_nothing(tmp_path, book):
    def overtaken():
        book.charge(CARD)
        return TABLE

    with pytest.raises(BudgetError):
        publish(CARD, overtaken, tmp_path / "out", ledger=book, pseudonyms=True)
    assert not [*tmp_path.rglob("release*"), *tmp_path.glob("out*")]


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_after_the_charge_does_not_lose_the_release(tmp_path, book, monkeypatch, name):
    write, before = publishing.write_actions, signal.getsignal(signal.Signals[name])

    def disturbed(*arguments, **options):
        signal.raise_signal(signal.Signals[name])
        write(*arguments, **options)

    monkeypatch.setattr(publishing, "write_actions", disturbed)
    card = publish(CARD, lambda: TABLE, tmp_path / "out", ledger=book)
    verify_release(card, tmp_path / "out" / "release.csv")
    assert signal.getsignal(signal.Signals[name]) == before


def test_a_quota_costs_nothing(tmp_path, book, monkeypatch):
    def over_quota(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr("os.posix_fallocate", over_quota, raising=False)
    with pytest.raises(InputError, match="quota exceeded"):
        publish(CARD, lambda: TABLE, tmp_path / "out", ledger=book)
    assert not book.read().charges


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("deep/audit.json", '{\n  "format": "netgame.audit"}'),
        ("guesses.csv", "user_a,user_b,score\n"),
        ("old.key.csv", "user,pseudonym\n"),
    ],
)
def test_a_folder_with_confidential_files_takes_no_release(tmp_path, name, text):
    (tmp_path / "deep").mkdir()
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="would be published with the release"):
        publish(CARD, never, tmp_path)


def test_a_release_may_lie_below_its_input_and_never_beside_it(tmp_path):
    (tmp_path / "data").mkdir()
    (table := tmp_path / "data" / "stars.xlsx").write_text("private")
    for folder in (tmp_path, tmp_path / "data"):
        with pytest.raises(InputError, match="would be published with the release"):
            Output(folder, inputs=(f"{table}:Sheet1",)).check(CARD)
    Output(tmp_path / "data" / "release", inputs=(table,)).check(CARD)
    book = Ledger.create(tmp_path / "out" / "budget.json", epsilon=1)
    with pytest.raises(InputError, match=r"holds .*budget\.json"):
        publish(CARD, never, tmp_path / "out", ledger=book)


def test_two_releases_to_one_folder_both_survive(tmp_path):
    def overtaken():
        publish(TIES, lambda: Graph.from_edges("a", "b"), tmp_path / "out")
        return TABLE

    with pytest.raises(NetgameError, match="appeared during this run") as caught:
        publish(CARD, overtaken, tmp_path / "out")
    (kept,) = tmp_path.glob("netgame-*/files")
    assert str(kept) in str(caught.value)
    for folder, mechanism in [(tmp_path / "out", "edgerand"), (kept, "direct")]:
        assert read_card(folder).mechanism == mechanism
        verify_release(read_card(folder), folder / "release.csv")


def test_a_kill_at_any_step_leaves_all_or_nothing_and_never_an_unpaid_release(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("os.fsync", lambda _: None)  # a kill loses nothing that was not synced
    command = [sys.executable, "-c", KILLS, str(tmp_path)]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=200)
    for start in ("absent", "empty", "used"):
        seen = set()
        for home in (tmp_path / start).iterdir():
            out, paid = home / "out", bool(Ledger(home / "budget.json").read().charges)
            files = readable(out) - {"notes.txt"}
            seen.add((paid, bool(files)))
            assert paid or not list(home.rglob("release*"))
            if files:
                assert files == {"card.json", "release.npy", "release.labels.json"}
                verify_release(read_card(out), out / "release.npy")
                assert np.load(out / "release.npy").round().tolist() == [[1, 1]] * 3
            else:
                assert not [file for file in out.rglob("release*") if file.is_file()]
                verify_release(publish(CARD, lambda: TABLE, out), out / "release.csv")
                assert not any(place.is_symlink() for place in out.iterdir())
                assert [file.parent for file in home.rglob("release*")] == [out]
            assert start != "used" or (out / "notes.txt").read_text() == "mine"
        assert seen == {(False, False), (True, False), (True, True)}
