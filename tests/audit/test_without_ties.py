"""The audit that has no true ties, and the users who name each other."""

import json
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import netgame as ng
from netgame.audit.mentions import find_mentions
from netgame.audit.together import Holdings

USERS = 60
NUMBERS = [str(user) for user in range(1, USERS + 1)]
CODES = [f"u{user}" for user in range(1, USERS + 1)]
WORDS = ["alice", "bob", "pizza", "Ann Lee", "x-Fq3_9ZkP0aa1Bv-", "dan.k", *CODES[6:]]
SPARSE = [str(one) for one in np.random.default_rng(0).integers(10**8, 10**9, USERS)]
COUPLES = [(user, user + 1) for user in range(0, 20, 2)]


def independent(ids=CODES, records=600):
    """Users and items of very unequal size, which have nothing to do with each other."""
    random = np.random.default_rng(1)
    activity, popularity = (random.lognormal(size=size) for size in (USERS, 200))
    users = np.r_[np.arange(USERS), random.choice(USERS, records, p=activity / activity.sum())]
    items = random.choice(200, len(users), p=popularity / popularity.sum())
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 9, len(users)), "D")
    return pd.DataFrame({"user": np.array(ids)[users], "item": items.astype(str), "time": days})


def named(ids, texts, column="text", truth=None):
    """The pairs that are found if the first users wrote these texts."""
    cells = np.array([*texts, *[""] * (USERS - len(texts))], object)
    records = replace(ng.Records.from_columns(ids, ["jazz"] * USERS), extra={column: cells})
    found = find_mentions(records, [], truth).found
    return set(zip(found["user"], found["named"], strict=True))


def graph(ids, pairs):
    return ng.Graph.from_frame(pd.DataFrame([(ids[i], ids[j]) for i, j in pairs]))


def test_shuffles_draw_every_table_with_these_margins_equally_often():
    table = np.array([[1, 1, 0], [1, 0, 0], [0, 1, 1]])
    every = (np.reshape(cells, (3, 3)) for cells in product((0, 1), repeat=9))
    possible = {
        one.tobytes()
        for one in every
        if all((one.sum(axis) == table.sum(axis)).all() for axis in (0, 1))
    }
    held = Holdings.of(ng.Records.from_columns(*np.nonzero(table)), by_day=False)
    random, seen = np.random.default_rng(0), Counter()
    for _ in range(200):
        held, cells = held.shuffled(random), np.zeros_like(table)
        np.add.at(cells, (held.user_of[held.holders], held.items), 1)
        seen[cells.tobytes()] += 1
    assert set(seen) == possible and stats.chisquare(list(seen.values())).pvalue > 0.01


def test_shuffles_by_day_keep_each_users_and_each_items_days():
    held = Holdings.of(ng.read_records(independent()), by_day=True)
    moved = held.shuffled(np.random.default_rng(0))
    before, after = (set(zip(one.holders, one.items, strict=True)) for one in (held, moved))
    assert len(before) == len(after) > 2 * len(before & after)
    assert Counter(held.holders) == Counter(moved.holders)
    days = (
        Counter(zip(one.items, one.period_of[one.holders], strict=True)) for one in (held, moved)
    )
    assert next(days) == next(days)


def test_couples_stand_out_and_independent_users_are_never_called_safe():
    table = independent()
    audit = ng.audit_without_ties(table, max_precision=1)
    assert not audit.together.found and audit.gate.outcome == "inconclusive"
    assert audit.to_record()["leak_found"] is None and "no leak" not in audit.verdict.lower()
    outings = [
        (CODES[user], f"trip {first} {day}", table["time"].min() + pd.Timedelta(days=day))
        for first, second in COUPLES
        for user, day in product((first, second), range(6))
    ]
    audit = ng.audit_without_ties(pd.concat([table, pd.DataFrame(outings, columns=table.columns)]))
    for excess in audit.together.excess.values():
        assert sorted(zip(*(ends[:10] for ends in excess.pairs), strict=True)) == sorted(
            tuple(sorted(audit.published.view.data.users.get_indexer([CODES[i], CODES[j]])))
            for i, j in COUPLES
        )
    assert "strangers with the same taste" in audit._repr_html_()


def test_a_full_table_is_judged_by_its_values():
    random = np.random.default_rng(0)
    values = random.standard_normal((30, 300)) + random.standard_normal((30, 1))
    assert not ng.audit_without_ties(values).together.found
    values[1] = values[0] + random.standard_normal(300)
    first, second = ng.audit_without_ties(values).together.excess["values"].pairs
    assert (first[0], second[0]) == (0, 1)


@pytest.mark.parametrize(
    ("ids", "text", "other"),
    [
        (WORDS, "thanks, @Bob!", 1),
        (WORDS, "see https://example.org/users/bob?tab=1", 1),
        (WORDS, "example: https://example.org/bob", 1),
        (WORDS, "ask @dan.k.", 5),
        (WORDS, "came with x-Fq3_9ZkP0aa1Bv-, who paid", 4),
        (NUMBERS, "as @37 said", 36),
        (NUMBERS, "https://example.org/user_details?userid=7", 6),
        (SPARSE, f"2 of us, {SPARSE[9]} and I, paid 35.", 9),
    ],
)
def test_one_plain_mention_is_found(ids, text, other):
    assert named(ids, [text]) == {(ids[0], ids[other])}


@pytest.mark.parametrize(
    ("ids", "texts"),
    [
        (WORDS, ["I am @alice", "great pizza", "mail me@bob.org", "pizza again"]),
        (CODES, ["u2 played", "I am u2"]),
        (NUMBERS, [f"{n % 5 + 1} stars, table for {n % 7}, meet @7, $37" for n in range(USERS)]),
        (NUMBERS, [str(n * 7 % 45) for n in range(USERS)]),
        (SPARSE, SPARSE),
    ],
)
def test_words_numbers_and_own_ids_are_no_mentions(ids, texts):
    assert not named(ids, texts, truth=graph(ids, COUPLES))


def test_short_ids_count_where_the_column_bears_them_out():
    onwards = [f"came with {user + 2}" for user in range(30)]
    assert not named(NUMBERS, onwards)
    chain = graph(NUMBERS, [(user, user + 1) for user in range(USERS - 1)])
    assert len(named(NUMBERS, onwards, truth=chain)) == 30
    assert len(named(NUMBERS, [f"came with {(user ^ 1) + 1}" for user in range(30)])) == 30
    assert len(named(NUMBERS, NUMBERS[5:10], column="invited_by")) == 5
    assert len(named(CODES, ["hi u17", "hi u18", "hi u19"])) == 3


@pytest.mark.parametrize("ties", [[], ["--truth", "ties.csv", "--quick"]])
def test_a_mention_fails_any_gate_and_stays_text(netgame, small_samples, ties):
    table = independent(["<i>ann</i>", *CODES[1:]], 100).drop(columns="time")
    table["<b>note</b>"] = ["with @u9", *["fine"] * (len(table) - 1)]
    table.to_csv("t.csv", index=False)
    pd.DataFrame(np.array(CODES[1:41]).reshape(-1, 2), columns=["user_a", "user_b"]).to_csv(
        "ties.csv", index=False
    )
    flags = "--max-precision", 1, "--show-ids", "--columns", "user,item"
    outcome = netgame("audit", "t.csv", *ties, *flags, "--out", "out")
    assert outcome.code == 4 and outcome.out.startswith("Leak found"), outcome.err
    record, page = (
        json.loads(Path("out/audit.json").read_text()),
        Path("out/report.html").read_text(),
    )
    assert record["leak_found"] and record["mentions"]["columns"] == {"<b>note</b>": 1}
    assert "users name each other" in page and "No leak found" not in page + outcome.out
    assert "&lt;i&gt;ann" in page and "<i>ann" not in page and "<b>note" not in page


def test_text_that_was_not_kept_leaves_a_gate_open():
    table = independent(records=100).assign(text="fine")
    audit = ng.audit_without_ties(ng.read_records(table), max_precision=1)
    assert "No users' ids were searched for in 'text'" in str(audit.gate)


def test_a_release_is_linked_without_ties_and_gets_no_statement(netgame):
    independent().drop(columns="time").to_csv("t.csv", index=False)
    trim = "--mechanism", "trim", "--keep-records", 30, "--pseudonyms"
    assert netgame("release", "actions", "t.csv", *trim, "--out", "release").code == 0
    words = "audit", "release", "--max-precision", 0.05, "--out", "out"
    outcome = netgame(*words, "--original", "t.csv")
    assert outcome.code == 4 and outcome.out.startswith("People can be re-identified")
    page = Path("out/report.html").read_text()
    assert "pseudonyms are linked to real users" in page and "covers only the rows" in page
    assert netgame(*words).code == 5 and "u17" not in Path("out/report.html").read_text()
    assert "without the true ties" in netgame("statement", "release", "--audit", "out").err
    assert "--quick does not apply without --truth" in netgame(*words, "--quick").err
