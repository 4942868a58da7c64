"""The audit without ties: its figure beside the true leak, its false alarms, and mentions."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import netgame as ng
from benchmarks import kinds, measure
from benchmarks.measure import Figure
from benchmarks.verdict import KINDS, table_and_ties
from netgame.audit.mentions import find_mentions

_TOP, _INDEPENDENT, _LEAKING, _MENTIONS = 1000, 80, 10, 30
_FORMS = ("thanks @{}!", "see https://example.org/users/{}", "I went there with {} today")


def run(data: Path | None) -> Iterator[Figure]:
    yield from false_alarms()
    if data is not None:
        yield from mentions(data)
        for name in (*kinds.SETS, "deezer_ro"):
            yield from beside_the_true_leak(data, name)


def beside_the_true_leak(data: Path, name: str) -> Iterator[Figure]:
    table, truth = (kinds.load if name in kinds.SETS else measure.load)(data, name)
    start = time.process_time()
    together = ng.audit_without_ties(table).together
    yield Figure(f"{name}: CPU seconds", time.process_time() - start)
    for test, excess in together.excess.items():
        tied = truth.weights[excess.pairs] != 0 if len(excess.pairs[0]) else np.zeros(0)
        yield Figure(f"  pairs that stand out by {test}", len(tied))
        yield Figure("    share of the records examined", excess.examined)
        yield Figure("    in shuffled data", excess.by_chance)
        yield Figure("    true ties among them", tied.sum())
    best = ng.learn_ties(table).top(_TOP)
    ends = tuple(truth.users.get_indexer(best[end]) for end in ("user_a", "user_b"))
    yield Figure("  true ties in the default learner's top 1,000", np.sum(truth.weights[ends] != 0))
    pairs = len(truth.users) * (len(truth.users) - 1) / 2
    yield Figure("  true ties in 1,000 blind guesses", _TOP * truth.tie_count / pairs)


def false_alarms() -> Iterator[Figure]:
    rates = []
    for kind in (*KINDS, "regulars"):
        tables = (_independent(kind, seed) for seed in range(_INDEPENDENT))
        rates.append(np.mean([_has_finding(*one) for one in enumerate(tables)]))
        yield Figure(f"  finding in {_INDEPENDENT} independent tables, {kind}", float(rates[-1]))
    yield Figure("finding in all independent tables", float(np.mean(rates)), at_most=0.07)
    for kind in KINDS:
        tables = (table_and_ties(kind, seed, 20)[0] for seed in range(_LEAKING))
        rate = np.mean([_has_finding(*one) for one in enumerate(tables)])
        yield Figure(f"  finding in {_LEAKING} tables with 20 planted ties, {kind}", float(rate))


def _has_finding(seed: int, table: ng.Actions | ng.Records) -> bool:
    return ng.audit_without_ties(table, seed=seed).together.found


def _independent(kind: str, seed: int) -> ng.Actions | ng.Records:
    """Regulars act in sessions, more on some days than on others, and return to their items."""
    if kind != "regulars":
        return table_and_ties(kind, seed, 0)[0]
    random = np.random.default_rng(seed)
    records = table_and_ties("heavy-tailed", seed, 0)[0]
    assert isinstance(records, ng.Records)
    records = records.take(np.repeat(np.arange(len(records)), random.geometric(0.3, len(records))))
    busy = random.lognormal(size=30)
    sessions = random.choice(len(busy), (len(records.users), 5), p=busy / busy.sum())
    days = sessions[records.rows, random.integers(0, 5, len(records))]
    return replace(records, times=1.6e9 + 86_400.0 * days)


def mentions(data: Path) -> Iterator[Figure]:
    """Ciao's users, whose ids are 1 to 2,248, write the manual's sentences, full of numbers."""
    records, truth = kinds.load(data, "ciao")
    as_read = ng.read_records(data / "ciao/rating.txt", columns="1,2,4", extra=[3, 5, 6])
    found = find_mentions(as_read, [], truth).to_record()["pairs"]
    yield Figure("ciao: pairs wrongly found in its three other numeric columns", found, at_most=0)
    pages = sorted((Path(__file__).parents[1] / "docs").glob("*/*.md"))
    prose = [one for page in pages for one in re.split(r"\. |\n", page.read_text("utf-8")) if one]
    prose = [one for one in prose if "@" not in one]  # which are the manual's own mentions
    random = np.random.default_rng(0)
    texts = np.full(len(records), "", object)
    texts[random.choice(len(texts), len(prose), replace=False)] = prose
    chosen = random.permutation(np.unique(truth.edges()[0], return_index=True)[1])[:_MENTIONS]
    authors, friends = (ends[chosen] for ends in truth.edges()[:2])
    places = [random.choice(np.flatnonzero(records.rows == author)) for author in authors]
    for style in ("{}", "u{}"):
        users = records.users.map(style.format)
        planted = set(zip(users[authors], users[friends], strict=True))
        for form in ("", *_FORMS):
            texts[places] = [form.format(friend) for friend in users[friends]]
            table = replace(records, users=users, extra={"text": texts})
            named = find_mentions(table, [], replace(truth, users=users)).found
            pairs = set(zip(named["user"], named["named"], strict=True))
            if not form:
                yield Figure(
                    f"pairs wrongly found in prose, ids as {users[0]}", len(pairs), at_most=0
                )
                continue
            title = f"of {_MENTIONS} mentions such as {form.format(style.format(17))!r}, found"
            yield Figure(title, len(pairs & planted))
            yield Figure("  other pairs", len(pairs - planted))
