"""`audit --synthetic` on copies and on fresh users, beside the verdicts of Anonymeter.

For that comparison, install `anonymeter` in an environment of its own, and set ANONYMETER_PYTHON
to its interpreter.
"""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd

import netgame as ng
from benchmarks.measure import Figure
from benchmarks.membership import visits

_AUDITS, _SPLITS = 100, 3
_PEER_ITEMS = 100
# name: (behaviour file, its columns, graph file)
_DATA_SETS = {
    "lastfm": ("user_artists.dat", None, "user_friends.dat"),
    "filmtrust": ("ratings.txt", None, "trust.txt"),
    "ciao": ("rating.txt", "1,2,4", "trust.txt"),
    "delicious": ("actions.csv", None, "friends.csv"),
    "foursquare_nyc": ("actions.csv", None, "friends.csv"),
}
Tables = tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]  # the original, the holdout, other users


def run(data: Path | None) -> Iterator[Figure]:
    for model in (platform, heavy_tails, full_table):
        yield from simulated(model)
    if data is not None:
        for name in _DATA_SETS:
            yield from real(data, name)
        if peer := os.environ.get("ANONYMETER_PYTHON"):
            for name in ("lastfm", "filmtrust"):
                yield from beside_anonymeter(data, name, peer)


def platform(seed: int) -> tuple[pd.DataFrame, ng.Graph | None]:
    """Ratings by users who have friends, hubs among them."""
    made = ng.simulate_platform(600, 900, reviews=15, seed=seed)
    return made.actions.to_records(), made.graph


def heavy_tails(seed: int) -> tuple[pd.DataFrame, ng.Graph | None]:
    """Mostly short rows of popular items, which are often equal by chance."""
    return visits(seed, 900, 100, 6, True).to_frame(), None


def full_table(seed: int) -> tuple[pd.DataFrame, ng.Graph | None]:
    """Everyone has a measurement of each of twelve items, which three factors drive."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(450, 3)) @ random.normal(size=(3, 12))
    return ng.Actions(values + random.normal(0, 0.3, values.shape)).to_records(), None


def simulated(model: Callable[[int], tuple[pd.DataFrame, ng.Graph | None]]) -> Iterator[Figure]:
    """Every audit is of a new population, a part of which stands for fresh draws from its model."""
    fresh, caught = [], []
    for seed in range(_AUDITS):
        random, (frame, truth) = np.random.default_rng(seed), model(seed)
        original, holdout, others = split(frame, random)
        fresh.append(audit(others, original, holdout, truth=truth))
        if seed % 10 == 0:
            copy = changed(original, 0.1, random)
            tables = copy, mixed(copy, others, 0.1, random)
            caught.append([audit(one, original, holdout).has_copies for one in tables])
    accused = sum(one.leak_found for one in fresh)
    name = model.__name__
    yield Figure(f"{name}: fresh draws accused, of {_AUDITS}", accused, at_most=0.05 * _AUDITS)
    yield Figure("  called inconclusive", sum(one.may_have_copies for one in fresh))
    whole, part = np.sum(caught, axis=0)
    yield Figure(f"  copies with a tenth changed caught, of {len(caught)}", whole, len(caught))
    yield Figure("  the same, if only a tenth of the users are copied", part)


def real(data: Path, name: str) -> Iterator[Figure]:
    """A third part of the real users stands for fresh draws."""
    frame, truth = _read(data, name)
    audits: dict[str, list[ng.SyntheticAudit]] = {}
    for seed in range(_SPLITS):
        random = np.random.default_rng(seed)
        original, holdout, _ = tables = split(frame, random)
        for case, made_up in releases(tables, random).items():
            found = audit(made_up, original, holdout, truth=truth)
            audits.setdefault(case, []).append(found)
    for case, done in audits.items():
        copies, doubts, ties = (
            sum(getattr(one, finding) for one in done)
            for finding in ("has_copies", "may_have_copies", "reveals_ties")
        )
        auc = np.mean([one.presence["auc"] for one in done])
        counts = f"{copies} copies, {doubts} inconclusive, {ties} ties, AUC {auc:.2f}"
        yield Figure(f"{name}, {case}: leaks ({counts})", sum(one.leak_found for one in done))


def beside_anonymeter(data: Path, name: str, python: str) -> Iterator[Figure]:
    """Both tools get the same tables. Anonymeter needs a column an item, so they are cut to few."""
    frame, random = _read(data, name)[0], np.random.default_rng(0)
    items = frame.item.value_counts().index[:_PEER_ITEMS]
    original, holdout, _ = tables = split(frame[frame.item.isin(items)].assign(value=1.0), random)
    made = {case: one for case, one in releases(tables, random).items() if "top" not in case}
    with TemporaryDirectory() as folder:
        for case, table in (made | {"original": original, "holdout": holdout}).items():
            wide = pd.crosstab(table.user, table.item).reindex(columns=items, fill_value=0)
            wide.clip(upper=1).add_prefix("item_").to_csv(Path(folder, f"{case}.csv"), index=False)
        command = [python, str(Path(__file__).with_name("anonymeter_peer.py")), folder, *made]
        risks = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    for case, table in made.items():
        found = audit(table, original, holdout)
        yield Figure(f"{name}, {case}: netgame finds a leak ({found.headline})", found.leak_found)
        for attack, (risk, low, high) in risks[case].items():
            yield Figure(
                f"  Anonymeter's {attack}: risk {risk:.2f}, {low:.2f} to {high:.2f}", low > 0
            )


def audit(*tables: pd.DataFrame, truth: ng.Graph | None = None) -> ng.SyntheticAudit:
    """Without the utility, which takes most of the time and has no part in the verdict."""
    with mock.patch("netgame.audit.synthetic.measure_on_holdout", return_value={"uses": {}}):
        return ng.audit_synthetic(*tables, truth=truth)


def releases(tables: Tables, random: np.random.Generator) -> dict[str, pd.DataFrame]:
    """What tools of several kinds would make of the original."""
    original, _, others = tables
    copy = changed(original, 0.1, random)
    popular = pd.concat(tables).item.value_counts().index[:200]
    return {
        "fresh": others,
        "fresh, only the top 200 items": others[others.item.isin(popular)],
        "a tenth changed": copy,
        "10% of users copied": mixed(copy, others, 0.1, random),
        "2% of users copied": mixed(copy, others, 0.02, random),
        "copied, only the top 200 items": copy[copy.item.isin(popular)],
        "items shuffled": changed(original, 1.0, random),
    }


def split(frame: pd.DataFrame, random: np.random.Generator) -> Tables:
    """The users in three random parts. The holdout is a quarter of the original's size."""
    codes, users = pd.factorize(frame.user)
    parts = random.choice(3, len(users), p=np.array([4, 1, 4]) / 9)[codes]
    return frame[parts == 0], frame[parts == 1], frame[parts == 2]


def changed(frame: pd.DataFrame, share: float, random: np.random.Generator) -> pd.DataFrame:
    """A renamed, shuffled copy, in which this share of the records are another record's."""
    rows = np.arange(len(frame))
    sources = np.where(random.random(len(rows)) < share, random.permutation(rows), rows)
    codes, users = pd.factorize(frame.user)
    names = [f"made-up {number}" for number in random.permutation(len(users))[codes]]
    return frame.iloc[sources].assign(user=names).sample(frac=1, random_state=random)


def mixed(
    copy: pd.DataFrame, others: pd.DataFrame, share: float, random: np.random.Generator
) -> pd.DataFrame:
    """This share of the copied users, among fresh ones."""
    users = copy.user.unique()
    chosen = random.choice(np.asarray(users), round(share * len(users)), replace=False)
    return pd.concat([copy[copy.user.isin(chosen)], others], ignore_index=True)


def _read(data: Path, name: str) -> tuple[pd.DataFrame, ng.Graph]:
    behaviour, columns, ties = _DATA_SETS[name]
    actions = ng.read_actions(data / name / behaviour, columns=columns)
    return actions.to_records(), ng.read_graph(data / name / ties)
